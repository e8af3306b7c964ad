"""What lies under a folder, and the text of the files that describe it."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from segaudit.datasets.pixels import cause_of
from segaudit.errors import SegauditError

# HEIC cannot be read. It is listed so that it shows up as skipped, and does not vanish.
_PICTURE = re.compile(
    r"(.+)\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|jp2|p[bgp]m|heic|npy|nii|nii\.gz"
    r"|dcm|dicom|ima|nrrd|nhdr|mha|mhd)",
    re.I,
)
_PEEK_BYTES = 1 << 16
MALFORMED = LookupError, TypeError, AttributeError, OverflowError, RecursionError
"""What taking a JSON or YAML document apart raises, where it is not built as expected."""

Files = list[tuple[str, str]]
"""Names and paths. A name is the path from the folder, with forward slashes and no extension."""


@dataclass(eq=False)
class Folder:
    """A path, with what is found under it kept, so that recognising and listing walk it once."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def has(self, *parts: str) -> bool:
        return all((self.path / part).exists() for part in parts)

    @cached_property
    def children(self) -> list["Folder"]:
        if not self.path.is_dir():
            return []
        with os.scandir(self.path) as items:
            paths = sorted(Path(item) for item in items if item.is_dir() and is_visible(item.name))
        return [Folder(path) for path in paths]

    def child(self, name: str) -> "Folder":
        return next((child for child in self.children if child.name == name), Folder(self.path / name))

    def named(self, setting: str, name: str) -> "Folder":
        """The folder that a setting names, from this one."""
        path = self.path / Path(name).expanduser()
        if not path.is_dir():
            raise SegauditError(f"There is no folder {path}. `{setting}` is relative to the dataset.")
        return next((known for known in (self, *self.children) if known.path == path), Folder(path))

    @cached_property
    def files(self) -> Files:
        """Every visible file at any depth. These names keep their extensions."""
        return list(_walk(self.path)) if self.path.is_dir() else []

    @cached_property
    def pictures(self) -> Files:
        return sorted((match[1], path) for name, path in self.files if (match := _PICTURE.fullmatch(name)))

    def with_ending(self, ending: str) -> Files:
        return sorted(
            (name[: -len(ending)], path) for name, path in self.files if name.lower().endswith(ending)
        )

    @cached_property
    def _names(self) -> str:
        return "".join(f"/{name}\n" for name, _ in self.pictures)

    def holds(self, pattern: str) -> bool:
        """Whether some picture's name, at any depth, fits. One search of all keeps a large folder quick."""
        return bool(re.search(f"/{pattern}\n", self._names))

    def all_named(self, pattern: str) -> bool:
        return bool(self.pictures) and all(re.fullmatch(pattern, name) for name, _ in self.pictures)


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _walk(folder: str | Path, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that holds this one
        return
    with os.scandir(folder) as items:
        for item in items:
            # macOS stores accents apart from their letters, and other systems do not.
            name = unicodedata.normalize("NFC", item.name)
            if not is_visible(name):
                continue
            if item.is_dir():
                yield from _walk(item.path, f"{prefix}{name}/", (*above, real))
            else:
                yield prefix + name, item.path


def by_name(files: Files) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, path in files:
        if paths.setdefault(name, path) != path:
            raise SegauditError(f"{paths[name]} and {path} differ only in their extension. Remove one.")
    return paths


def stem(name: str) -> str:
    return name.rpartition("/")[2]


def short_names(names: Iterable[str]) -> list[str]:
    """The stems alone, unless two folders hold the same one."""
    names = list(names)
    stems = [stem(name) for name in names]
    return stems if max(Counter(stems).values(), default=1) == 1 else names


def words(name: str) -> list[str]:
    """A name's runs of letters, in lower case, also where only a capital parts them."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def as_posix(written: str) -> PurePosixPath:
    """A path as an annotation tool wrote it, on whichever system."""
    return PurePosixPath(written.replace("\\", "/"))


def locate(written: PurePosixPath, home: Path, least: int = 1) -> Path | None:
    """Where a path that may have been written on another machine now leads.

    That is its longest ending, of `least` parts or more, that exists under `home`, or else the path itself.
    """
    parts = [part for part in written.parts if part not in ("/", "..")]
    endings = [parts[start:] for start in range(max(len(parts) - least, 0) + 1)]
    candidates = [*(home.joinpath(*ending) for ending in endings), home / written]
    return next((path for path in candidates if os.path.exists(path)), None)  # noqa: PTH110 - never raises


def stamp(path: str) -> tuple[Any, ...]:
    """Changes when the file, or a file of the folder, is written or replaced."""
    with suppress(OSError):
        if path.endswith("/"):
            return tuple(stamp(str(file)) for file in sorted(Path(path).iterdir()))
        status = os.stat(path)  # noqa: PTH116
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


def read_text(path: str | Path) -> str:
    """With its accents composed, as those of file names are."""
    encoding = json.detect_encoding(Path(path).read_bytes()[:4])
    return unicodedata.normalize("NFC", Path(path).read_text(encoding))


def peek(path: str | Path) -> str:
    """The start and the end of a JSON file, which tell its format without parsing it."""
    with Path(path).open("rb") as file:
        ends = file.read(_PEEK_BYTES)
        file.seek(max(len(ends), Path(path).stat().st_size - _PEEK_BYTES))
        ends += file.read()
    return ends.decode(json.detect_encoding(ends), errors="replace")


@contextmanager
def parsing(path: str | Path, what: str) -> Iterator[None]:
    """Turn a document that is not built as its format says into one line."""
    try:
        yield
    except SegauditError:
        raise
    except (ValueError, *MALFORMED) as error:
        advice = " Save it as UTF-8." if isinstance(error, UnicodeError) else ""
        raise SegauditError(f"{path} is not {what}: {cause_of(error)}.{advice}") from None
