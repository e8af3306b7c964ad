"""The lessons, as notebooks to hand to a class."""

import copy
import json
import os
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from segaudit.bundle import LESSONS
from segaudit.errors import SegauditError
from segaudit.report import installing
from segaudit.writing import write_whole

_SET_UP = """\
# Set-up: install segaudit if it is missing, as on Colab. That takes a few minutes, once.
import importlib.util
import subprocess
import sys
import warnings

SOURCE = {source}  # what pip installs it from: a repository, a folder or a wheel
if importlib.util.find_spec("segaudit") is None:
    if not SOURCE:
        raise ImportError("segaudit is not installed. Set SOURCE to where you got it.")
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", SOURCE], check=True)
    importlib.invalidate_caches()
warnings.filterwarnings("ignore", "IProgress not found")  # progress bars are then plain text"""


def _link(source: Path) -> str:
    title = jupytext.read(source).cells[0].source.partition("\n")[0].lstrip("# ")
    return f"[{title}]({source.stem}.ipynb)"


def _fold(cell: NotebookNode, label: str, tags: list[str]) -> None:
    """JupyterLab still shows a folded cell's first line, so that becomes a label."""
    cell.source = f"# {label}\n{cell.source}"
    cell.metadata.update(jupyter={"source_hidden": True}, tags=tags)


def read_lesson(source: Path, origin: str = "") -> NotebookNode:
    """With links to its neighbours, and a set-up cell that installs from the repository or `origin`."""
    notebook = jupytext.read(source)
    del notebook.metadata["jupytext"]
    address = installing.repository()
    set_up = _SET_UP.format(source=json.dumps(f"git+{address}" if address else origin))
    folded = {"tags": ["hide-input"], "mystnb": {"code_prompt_show": "Set-up", "code_prompt_hide": "Hide"}}
    notebook.cells.insert(1, new_code_cell(set_up, metadata=folded))
    for cell in notebook.cells:
        if "check" in cell.metadata.get("tags", ()):  # its code may give the answer away
            _fold(cell, "Run this cell to check your answer.", ["check", "hide-input"])
    place = LESSONS.index(source)
    links = [f"Before this: {_link(LESSONS[place - 1])}"] if place else []
    links += [f"Next: {_link(following)}" for following in LESSONS[place + 1 : place + 2]]
    notebook.cells.append(new_markdown_cell("\n\n".join(links)))
    return notebook


def _solutions(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if "solution" in cell.metadata.get("tags", ())]


def for_students(lesson: NotebookNode) -> NotebookNode:
    """A copy in which each solution gives way to a cell that names what the checks will look for."""
    notebook = copy.deepcopy(lesson)
    for cell in _solutions(notebook):
        blanks = [f"{name} = ..." for name in cell.metadata.get("answers", ())]
        cell.source, cell.metadata = "\n".join(["# Your answer", *blanks]), {}
    return notebook


def for_teachers(lesson: NotebookNode) -> NotebookNode:
    """A copy with the solutions folded."""
    notebook = copy.deepcopy(lesson)
    for cell in _solutions(notebook):
        _fold(cell, "Solution", ["hide-cell"])
    return notebook


def write_lessons(out: Path, *, solutions: bool = False) -> list[Path]:
    """Write each lesson to `out`, with empty cells for its solutions, or with the solutions folded."""
    sources = {out / f"{path.stem}.ipynb": path for path in LESSONS}
    if taken := [path for path in sources if os.path.lexists(path)]:
        raise SegauditError(f"{taken[0]} exists, and may hold someone's answers. Choose another --out.")
    for path, source in sources.items():
        lesson = read_lesson(source, installing.origin())
        write_whole(
            path, nbformat.writes(for_teachers(lesson) if solutions else for_students(lesson)).encode()
        )
    return list(sources)
