"""Execute the notebooks on a finished study, and put the book in its folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from segaudit.bundle import ROOT
from segaudit.errors import SegauditError
from segaudit.ledger import book_ledgers, withdraw_book
from segaudit.report.parameters import address_of
from segaudit.study import Study
from segaudit.study.manifest import NAME as MANIFEST
from segaudit.writing import writing

CHAPTERS: dict[str, tuple[str, ...]] = {
    "primary": ("primary", "latency"),
    "attack": ("attack",),
    "users": ("users",),
    "clicks": ("clicks", "click_attack", "click_map"),
    "hardening": ("repair",),
    "calibration": ("primary",),
    "index": (),
    "heatmaps": ("heatmap",),
    "stress": ("stress",),
    "paired": ("primary",),
    "method": (),
}
"""Each notebook, with the tables of which a study must have one. The slowest are started first."""
_MOST_KERNELS = 4


@dataclass(frozen=True)
class Page:
    notebook: str
    """A jupytext script's path in `notebooks/`, without its suffix."""
    parameters: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return Path(self.notebook).name

    @property
    def is_lesson(self) -> bool:
        return self.notebook.startswith("lessons/")


def chapters_of(study: Study) -> list[str]:
    """The notebooks of a study's book."""
    tables = set(study.settings.tables)
    return [name for name, needed in CHAPTERS.items() if not needed or tables.intersection(needed)]


def check_destination(out: Path) -> None:
    """Refuse a folder in which a book would displace someone's own site or notebooks."""
    html, executed = book_ledgers(out)
    for folder in (html.folder, executed.folder):
        if folder.exists() and not folder.is_dir():
            raise SegauditError(f"{folder} is in the book's way. Move it, or choose another --out.")
    if not html.is_ours and (
        any(html.folder.glob("*.htm*")) or html.foreign(["_static", "manual", "downloads"])
    ):
        raise SegauditError(
            f"{html.folder} is not a book that segaudit wrote. Move it, or choose another --out."
        )
    names = [f"{path.stem}.ipynb" for path in (ROOT / "notebooks").rglob("*.py")]
    if taken := executed.foreign(sorted(names)):
        path = executed.folder / taken[0]
        raise SegauditError(
            f"{path} is not a notebook that segaudit wrote. Move it, or choose another --out."
        )


def _in_turns(pages: Sequence[Page], run: Callable[[Iterator[Page]], None]) -> None:
    """Call `run` on several threads, which take pages from one queue. A failure or Ctrl-C empties it."""
    waiting = list(pages)
    queue = iter(waiting)
    threads = min(os.cpu_count() or 1, _MOST_KERNELS, len(pages))
    with ThreadPoolExecutor(_MOST_KERNELS) as pool:
        try:
            for done in as_completed([pool.submit(run, queue) for _ in range(threads)]):
                done.result()
        finally:
            waiting.clear()


def _make(pages: Sequence[Page], out: Path) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The files of `html` and of `executed`, by their paths there."""
    # These are slow to import, and a kernel has no use for them.
    import jupytext
    import nbformat

    from segaudit.report import lessons
    from segaudit.report.execute import kernel, set_defaults
    from segaudit.report.site import render_site

    executed, downloads = {}, {}

    def run(turns: Iterable[Page]) -> None:
        with kernel(out) as execute:
            for page in turns:
                source = ROOT / "notebooks" / f"{page.notebook}.py"
                notebook = lessons.read_lesson(source) if page.is_lesson else jupytext.read(source)
                notebook.metadata.pop("jupytext", None)
                set_defaults(notebook, page.parameters)
                offered = lessons.for_students(notebook) if page.is_lesson else notebook
                downloads[f"downloads/{page.name}.ipynb"] = nbformat.writes(offered).encode()
                executed[page.name] = execute(notebook)
                progress.update()

    with tqdm(total=len(pages) + 1, desc="book", unit="step") as progress:
        _in_turns([page for page in pages if not page.is_lesson], run)
        if lesson_pages := [page for page in pages if page.is_lesson]:
            run(lesson_pages)  # one at a time: a model takes every core
        html = render_site(executed) | downloads
        progress.update()
    return html, {f"{name}.ipynb": nbformat.writes(notebook).encode() for name, notebook in executed.items()}


def build_pages(pages: Sequence[Page], out: Path, check: Callable[[], None] = lambda: None) -> Path:
    """Write `executed/*.ipynb` and `html/` in `out`, and return the front page.

    An earlier book stays until the new one is ready. `check` is called just then, and may raise.
    """
    out = Path(out).resolve()
    check_destination(out)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".book.lock").acquire()
    with lock:
        made = _make(pages, out)
        check()
        withdraw_book(out)
        for ledger, files in zip(book_ledgers(out), made, strict=True):
            for name in sorted(files, key=lambda name: name == "index.html"):  # the front page comes last
                ledger.write(name, files[name])
    return out / "html" / "index.html"


def build(study: Study) -> Path:
    """Write a study's book in its folder, and return the front page."""
    out = Path(study.out).resolve()
    check_destination(out)
    if study.private:
        withdraw_book(out)
    study = study.run()  # the notebooks reopen the folder, where an earlier study may lie
    manifest = (out / MANIFEST).read_bytes()

    def is_still_the_folders_study() -> None:
        if (out / MANIFEST).read_bytes() != manifest:
            raise SegauditError(f"Another run changed the study in {out} meanwhile. Build its book again.")

    parameters = {"out": address_of(out)}
    return build_pages(
        [Page(name, parameters) for name in chapters_of(study)], out, is_still_the_folders_study
    )
