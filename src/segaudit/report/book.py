"""Execute the notebooks on a finished study, and render them with Jupyter Book."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from segaudit.bundle import ROOT
from segaudit.errors import SegauditError
from segaudit.study import Study

NOTEBOOKS = ("primary", "index", "attack", "users", "calibration", "heatmaps", "stress", "paired", "method")
"""The slowest first, so that the kernels finish together."""
_KERNELS = 2
_MARK = ".segaudit"
_RENDER = "from jupyter_book.cli.main import main; main()"


def check_destination(out: Path) -> None:
    """A build replaces `out/html` whole, so refuse one that holds anything but an earlier book."""
    html = Path(out) / "html"
    if html.exists() and not (html / _MARK).exists() and (not html.is_dir() or any(html.iterdir())):
        raise SegauditError(f"{html} is not a book that segaudit wrote. Move it, or choose another --out.")


def _render(source: Path) -> Path:
    command = [sys.executable, "-P", "-c", _RENDER, "build", str(source), "-W", "--keep-going", "-q"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    html = source / "_build" / "html"
    pages = [page.relative_to(source) for page in (*source.glob("*.ipynb"), *source.glob("manual/*.md"))]
    missing = [str(page) for page in pages if not (html / page).with_suffix(".html").exists()]
    if done.returncode or missing:
        raise RuntimeError(f"Jupyter Book failed. Missing pages: {missing}\n{done.stdout}\n{done.stderr}")
    return html


def build(study: Study) -> Path:
    """Write `executed/*.ipynb` and `html/` in the study's folder, and return the front page."""
    from segaudit.report.execute import execute  # slow to import, and the kernels have no use for it

    out = Path(study.out).resolve()
    check_destination(out)
    study.run()  # the notebooks reopen the folder, where an earlier study may lie
    executed, source = out / "executed", out / ".book"
    executed.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".book.lock"), tqdm(total=len(NOTEBOOKS) + 1, desc="book", unit="step") as progress:
        with ThreadPoolExecutor(_KERNELS) as pool:
            for _ in pool.map(lambda name: execute(name, executed), NOTEBOOKS):
                progress.update()
        shutil.rmtree(source, ignore_errors=True)
        shutil.copytree(ROOT / "book", source, copy_function=shutil.copyfile)
        for file in (
            ROOT / "_config.yml",
            ROOT / "_toc.yml",
            *(executed / f"{name}.ipynb" for name in NOTEBOOKS),
        ):
            shutil.copyfile(file, source / file.name)
        html = _render(source)
        (html / _MARK).touch()
        if (out / "html").exists():
            (out / "html").rename(source / "earlier")
        html.rename(out / "html")
        shutil.rmtree(source)
        progress.update()
    return out / "html" / "index.html"
