"""Image encoders' outputs, kept in a folder so that no image is encoded twice.

An encoding can reveal its picture, so the folder tells git to ignore it. Listing and deleting load no torch.
"""

import contextlib
import hashlib
import logging
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from segaudit.errors import SegauditError
from segaudit.writing import write_whole, writing

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)
CAP = 8 * 10**9
"""Bytes: about 1,900 images for SAM, or 190 for SAM 2.1 tiny."""
_SPARE_DISK = 10**9
"""Bytes of the disk that are always left for results."""
_ABANDONED_SECONDS = 3600
_IGNORE = b"# Encodings can reveal their pictures.\n*\n"
_CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Encodings:
    """A folder of at most `cap` bytes, from which the least recently used encodings go first.

    Give it to a model as `model.encodings`. Any number of processes may share it. A file is a checksum and
    then safetensors. What cannot be read back whole, or cannot be written, is simply encoded again.
    """

    folder: Path
    cap: int = CAP

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).absolute())

    def read(self, key: str) -> "list[Tensor] | None":
        from safetensors.torch import load

        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, payload):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path(key))
        tensors = load(payload)
        return [tensors[str(index)] for index in range(len(tensors))]

    def write(self, key: str, tensors: "list[Tensor]") -> None:
        from safetensors.torch import save

        if sum(tensor.nbytes for tensor in tensors) > self.cap:
            return
        payload = save({str(index): tensor.cpu() for index, tensor in enumerate(tensors)})
        try:
            if not (self.folder / ".gitignore").exists():
                write_whole(self.folder / ".gitignore", _IGNORE)
            if shutil.disk_usage(self.folder).free > len(payload) + _SPARE_DISK:
                write_whole(self._path(key), _checksum(key, payload) + payload)
            self._evict()
        except (OSError, SegauditError) as error:
            log.debug(f"An encoding was not kept: {error}")

    def size(self) -> int:
        """Bytes in use."""
        return sum(status.st_size for _, status in self._files())

    def delete(self) -> int:
        """Delete every encoding, and the folder if nothing else is in it. Gives the bytes freed."""
        files, ignore = self._files(), self.folder / ".gitignore"
        with writing(self.folder):
            for path, _ in files:
                path.unlink(missing_ok=True)
            if list(self.folder.glob("*")) == [ignore] and ignore.read_bytes() == _IGNORE:
                ignore.unlink()
                self.folder.rmdir()
        return sum(status.st_size for _, status in files)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.encoding"

    def _files(self) -> list[tuple[Path, os.stat_result]]:
        """Encodings, and unfinished writes of them, most recently used first."""
        files = []
        for path in (*self.folder.glob("*.encoding"), *self.folder.glob(".*.partial")):
            with contextlib.suppress(FileNotFoundError):  # another process has just removed it
                files.append((path, path.stat()))
        return sorted(files, key=lambda file: -file[1].st_mtime_ns)

    def _evict(self) -> None:
        total = 0
        for path, status in self._files():
            if path.suffix == ".partial":
                surplus = time.time() - status.st_mtime > _ABANDONED_SECONDS
            else:
                total += status.st_size
                surplus = total > self.cap
            if surplus:
                path.unlink(missing_ok=True)


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key too, so that a file under another's name is not believed."""
    total = hashlib.sha256(key.encode())
    total.update(payload)
    return total.digest()
