"""Execute the notebooks on a finished study, and render them with Jupyter Book."""

import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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


def _execute(name: str, folder: Path) -> None:
    """One notebook, run in `folder` on the study that lies just above it."""
    import jupytext
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        """With no folder of kernels to search, `python3` is this interpreter, whatever else is installed."""

        def __init__(self, **settings: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)
            self.ip, self.transport_encryption = "127.0.0.1", "auto"

    try:
        notebook = papermill.execute_notebook(
            jupytext.read(ROOT / "notebooks" / f"{name}.py"),
            None,
            {"out": ".."},
            kernel_name="python3",
            progress_bar=False,
            start_timeout=300,
            kernel_manager_class=OwnKernel,
            resources={"metadata": {"path": str(folder)}},
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == SegauditError.__name__:
            raise SegauditError(error.evalue) from None
        raise
    del notebook.metadata["papermill"]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            shows = any(output.output_type != "stream" for output in cell.outputs)
            cell.metadata.tags.append("hide-input" if shows else "remove-cell")
    jupytext.write(notebook, folder / f"{name}.ipynb")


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
    out = Path(study.out).resolve()
    check_destination(out)
    study.run()  # the notebooks reopen the folder, where an earlier study may lie
    logging.getLogger("papermill.translators").setLevel(
        logging.ERROR
    )  # it misses Black, which it does not need
    executed, source = out / "executed", out / ".book"
    executed.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".book.lock"), tqdm(total=len(NOTEBOOKS) + 1, desc="book", unit="step") as progress:
        with ThreadPoolExecutor(_KERNELS) as pool:
            for _ in pool.map(lambda name: _execute(name, executed), NOTEBOOKS):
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
