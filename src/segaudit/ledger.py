"""Which files segaudit wrote in a folder that it shares with its user. No other file is ever deleted."""

import hashlib
import itertools
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

from segaudit.writing import write_whole, writing

MARK = ".segaudit"
"""The record: a line for each file, as `sha256sum` prints them."""
_PARTIAL = f".{'[0-9a-f]' * 32}.partial"
"""What `write_whole` leaves if it is killed."""

log = logging.getLogger(__name__)


def _checksum(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()


class Ledger:
    """Writes files in `folder`, and takes them back. Names are relative to it, with forward slashes.

    A file that someone has edited since, or that is theirs and in the way, moves to `<folder>-set-aside`.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._mark = self.folder / MARK

    @property
    def is_ours(self) -> bool:
        """Whether segaudit has ever written here."""
        return self._mark.is_file()

    @cached_property
    def checksums(self) -> dict[str, str]:
        """Of each recorded file, as it was written."""
        lines = self._mark.read_text(encoding="utf-8", errors="replace").splitlines() if self.is_ours else []
        entries = (line.partition("  ") for line in lines)
        return {name: checksum for checksum, _, name in entries if self._is_inside(name)}

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that exist, and that segaudit did not write."""
        return [name for name in names if name not in self.checksums and _exists(self.folder / name)]

    def write(self, name: str, content: bytes) -> None:
        """The record comes first, so that an interrupted write can be withdrawn too."""
        path, checksum = self.folder / name, hashlib.sha256(content).hexdigest()
        with writing(self.folder):
            if _checksum(path) != checksum:
                self._take_away(name)
            self._record(name, checksum)
            if not path.exists():
                write_whole(path, content)

    def adopt(self, names: Iterable[str]) -> None:
        """Record those of `names` that exist: files that segaudit is known to have written with no record."""
        with writing(self.folder):
            for name in self.foreign(names):
                if checksum := _checksum(self.folder / name):
                    self._record(name, checksum)

    def withdraw(self) -> None:
        """Take away every recorded file, and the folders that this leaves empty."""
        if not self.is_ours:
            return
        folders = {self.folder / parent for name in self.checksums for parent in Path(name).parents}
        with writing(self.folder):
            for name in self.checksums:
                self._take_away(name)
            for folder in sorted(folders, reverse=True):
                for partial in folder.glob(_PARTIAL):
                    partial.unlink()
                with suppress(OSError):  # it is not empty
                    folder.rmdir()
            self.checksums.clear()
            # A comment, since an empty mark is that of a book from version 0.1.0.
            write_whole(self._mark, b"# The files that segaudit wrote here. It deletes no others.\n")

    def set_aside(self, name: str) -> None:
        """Move a file, if it exists, out of the folder that may be shared."""
        if not _exists(path := self.folder / name):
            return
        beside = self.folder.with_name(f"{self.folder.name}-set-aside")
        places = (beside / str(number) / name for number in itertools.count(1))
        place = next(place for place in places if not _exists(place))
        with writing(beside):
            place.parent.mkdir(parents=True, exist_ok=True)
            path.rename(place)
        log.warning("%s may hold your changes, so it is now %s.", path, place)

    def _is_inside(self, name: str) -> bool:
        """A folder may come from someone else, whose record must not reach beyond it."""
        inside = (self.folder / name).parent.resolve().is_relative_to(self.folder.resolve())
        return inside and Path(name).name not in ("", "..")

    def _record(self, name: str, checksum: str) -> None:
        if self.checksums.get(name) != checksum:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._mark.open("a", encoding="utf-8") as mark:
                mark.write(f"{checksum}  {name}\n")
            self.checksums[name] = checksum

    def _take_away(self, name: str) -> None:
        path = self.folder / name
        if name in self.checksums and _checksum(path) == self.checksums[name]:
            path.unlink()
        else:
            self.set_aside(name)


_UNRECORDED_NOTEBOOKS = (
    *("index", "primary", "paired", "stress", "calibration", "heatmaps", "attack", "users", "method"),
    *("claims", "models", "1_scoring_a_mask", "2_confidence", "3_cliffs", "4_writing_an_attack"),
)
_UNRECORDED_MANUAL = (
    *("api", "architecture", "boxes", "checkpoints", "clusters", "collect", "data", "families"),
    *("lessons", "metrics", "models", "notebooks", "report", "results", "speed", "studies"),
)


def _is_as_executed(notebook: Path, mark: Path) -> bool:
    """Whether it was last written just after its last cell ran, and before its book was marked."""
    ends = re.findall(r'"end_time": "(20[\d:T.+-]+)"', notebook.read_text(encoding="utf-8", errors="replace"))
    if not ends or not mark.is_file():
        return False
    finished = datetime.fromisoformat(max(ends)).timestamp()
    return notebook.stat().st_mtime <= min(finished + 15, mark.stat().st_mtime)


def _adopt_unrecorded_book(html: Ledger, executed: Ledger) -> None:
    """Version 0.1.0 left an empty mark in `html` and none in `executed`, so its files are told by content.

    A notebook that may have been edited gets a checksum that sets it aside.
    """
    if not executed.is_ours:
        for name in _UNRECORDED_NOTEBOOKS:
            notebook = executed.folder / f"{name}.ipynb"
            content = notebook.read_bytes() if notebook.is_file() else b""
            if b"segaudit" in content and b'"papermill"' in content:
                checksum = _checksum(notebook) if _is_as_executed(notebook, html._mark) else None
                executed._record(notebook.name, checksum or "unknown")
    if html.is_ours and not html._mark.stat().st_size:
        manual = [f"manual/{name}" for name in _UNRECORDED_MANUAL]
        names = [f"{name}.html" for name in (*_UNRECORDED_NOTEBOOKS, *manual, "credits", "search")]
        pages = {name: (html.folder / name).read_bytes() for name in html.foreign(names)}
        pages = {name: page for name, page in pages.items() if b"sphinx-book-theme" in page}
        pictures = [f"_images/{path.name}" for path in html.folder.glob(f"_images/{'[0-9a-f]' * 64}.*")]
        scripts = ["_static/segaudit.css", "_static/cards.js", "searchindex.js", "objects.inv", ".buildinfo"]
        html.adopt([*pages, *pictures, *scripts])


def book_ledgers(out: str | Path) -> tuple[Ledger, Ledger]:
    """Those of a study's `html` and `executed` folders."""
    html, executed = Ledger(Path(out, "html")), Ledger(Path(out, "executed"))
    with writing(Path(out)):
        _adopt_unrecorded_book(html, executed)
    return html, executed


def withdraw_book(out: str | Path) -> None:
    """Take away the pages and executed notebooks that segaudit wrote in a study's folder."""
    html, executed = book_ledgers(out)
    html.withdraw()
    for name in executed.checksums:  # Jupyter copies each notebook that it opens
        executed.set_aside(f".ipynb_checkpoints/{Path(name).stem}-checkpoint.ipynb")
    executed.withdraw()
