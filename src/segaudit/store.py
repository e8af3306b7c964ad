"""Measured rows, in Parquet files that survive a kill, a full disk and a second writer.

A file is written whole, synced, and renamed to the hash of its bytes, so it is either right or known to be
damaged. Rows that share a `key` are always in one file. Files are never changed, only merged.
"""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from segaudit.errors import SegauditError
from segaudit.writing import write_whole, writing

FORMAT = 1
MERGE_AT_FILES = 128
MERGE_UNDER_BYTES = 8 * 2**20
"""Larger files are left alone, so that merging costs no more as the store grows."""
_NAME_DIGITS = 20

log = logging.getLogger(__name__)


def require_format(found: object, path: Path) -> None:
    if found != FORMAT:
        raise SegauditError(
            f"{path} has results format {found}, and this segaudit reads format {FORMAT}. "
            "If that is newer, upgrade segaudit; or use another folder."
        )


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue().to_pybytes()


def _file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:_NAME_DIGITS]}.parquet"


def _union(parts: list[pa.Table]) -> pa.Table:
    """All parts as one table. A key that is in several parts keeps the rows of the first."""
    seen: set[str] = set()
    kept = []
    for part in parts:
        keys = set(part["key"].to_pylist())
        if repeated := keys & seen:
            part = part.filter(~pc.field("key").isin(list(repeated)))
        seen |= keys
        kept.append(part)
    return pa.concat_tables(kept, promote_options="permissive")


class Store:
    """A folder with a subfolder of Parquet files for each table. Nothing is created until `create`."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.scratch = self.root / ".scratch"
        self.encodings = self.root / "encodings"
        """Where models keep their encodings. They are no results, and are never copied."""
        self._lock = FileLock(self.scratch / "store.lock")
        self._keys: dict[str, dict[str, set[str]]] = defaultdict(dict)
        if (marker := self.root / "format.json").exists():
            try:
                found = json.loads(marker.read_bytes())["format"]
            except (ValueError, KeyError, TypeError) as error:
                raise SegauditError(f"{marker} is damaged. Delete it, and it is written again.") from error
            require_format(found, self.root)

    def create(self) -> None:
        for path, content in {
            self.root / "format.json": json.dumps({"format": FORMAT}),
            self.scratch / ".gitignore": "*",
        }.items():
            if not path.exists():
                write_whole(path, f"{content}\n".encode())

    def missing(self, table: str, keys: Collection[str]) -> set[str]:
        """Those of `keys` that have no rows. Only files that are new since the last call are read."""
        with self._locked():
            known, files = self._keys[table], {file.name: file for file in self._files(table)}
            for name in known.keys() - files:
                del known[name]
            for name in files.keys() - known:
                if (part := self._read(files[name], ["key"])) is not None:
                    known[name] = set(part["key"].to_pylist())
        absent = set(keys)
        for stored in known.values():
            absent -= absent & stored
        return absent

    def read(self, table: str, keys: Collection[str], columns: list[str] | None = None) -> pd.DataFrame:
        """The rows stored under `keys`, each once."""
        return self._rows(table, keys, columns).to_pandas()

    def copy_from(self, other: "Store", table: str, keys: Collection[str]) -> None:
        if len(rows := other._rows(table, self.missing(table, keys))):
            with writing(self.root), self._lock:
                self._add(table, rows)

    def write(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Store rows, each of which has a `key`."""
        names = dict.fromkeys(name for row in rows for name in row)
        part = pa.table({name: [row.get(name) for row in rows] for name in names})
        with writing(self.root), self._lock:
            self._add(table, part)
            if len(self._keys[table]) >= MERGE_AT_FILES:
                self.merge(table)

    def merge(self, table: str) -> None:
        """Join a table's small files. The old ones go only once the new one is on disk."""
        with writing(self.root), self._lock:
            for leftover in (self.root / table).glob(".*.partial"):
                leftover.unlink(missing_ok=True)
            small = [file for file in self._files(table) if file.stat().st_size < MERGE_UNDER_BYTES]
            if len(small) < 2:
                return
            parts = {file: part for file in small if (part := self._read(file)) is not None}
            merged = self._add(table, _union(list(parts.values()))) if parts else None
            for file in parts.keys() - {merged}:
                file.unlink()
                self._keys[table].pop(file.name, None)

    def _rows(self, table: str, keys: Collection[str], columns: list[str] | None = None) -> pa.Table:
        with self._locked():
            parts = [part for file in self._files(table) if (part := self._read(file, columns)) is not None]
        empty = pa.schema(dict.fromkeys(columns or ["key"], pa.string())).empty_table()
        return _union(parts or [empty]).filter(pc.field("key").isin(pa.array(list(keys), pa.string())))

    def _add(self, table: str, part: pa.Table) -> Path:
        content = parquet_bytes(part)
        file = self.root / table / _file_name(content)
        write_whole(file, content)
        self._keys[table][file.name] = set(part["key"].to_pylist())
        return file

    def _files(self, table: str) -> list[Path]:
        """Largest first, so that after a merge that was cut short the merged rows are the ones read."""
        files = (self.root / table).glob("[0-9a-f]" * _NAME_DIGITS + ".parquet")
        return sorted(files, key=lambda file: (-file.stat().st_size, file.name))

    def _read(self, file: Path, columns: list[str] | None = None) -> pa.Table | None:
        content = file.read_bytes()
        if _file_name(content) == file.name:
            return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
        aside = self.root / "damaged" / f"{file.parent.name}-{file.name}"
        log.warning(
            "%s is damaged. It is set aside in %s, and a run measures its rows again.", file, aside.parent
        )
        with writing(self.root):
            aside.parent.mkdir(exist_ok=True)
            file.replace(aside)
        return None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep a merge from moving files under a reader. A store that no one can write needs no lock."""
        held = False
        if self.scratch.is_dir():
            with suppress(OSError):
                held = bool(self._lock.acquire())
        try:
            yield
        finally:
            if held:
                self._lock.release()
