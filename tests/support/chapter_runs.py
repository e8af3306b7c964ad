"""Run a chapter's cells in this process, where any warning is an error."""

import ast
import re
import warnings
from types import SimpleNamespace
from unittest import mock

import jupytext
from matplotlib import pyplot as plt

from segaudit.bundle import ROOT
from segaudit.report import render


def _unsaved(figure):
    plt.close(figure)
    return b""


def run_chapter(name, study, *, saves_charts=False, **parameters):
    """On a finished study. Returns the notebook's `variables`, and the `html` and `text` of all it shows.

    Saving charts is most of a chapter's time, so by default they are drawn and thrown away.
    """
    variables, shown = {}, []
    place = SimpleNamespace(display=lambda _: None, update=lambda finding: shown.insert(0, finding))
    savers = {} if saves_charts else {"to_pdf": _unsaved, "to_svg": _unsaved}
    with warnings.catch_warnings(), mock.patch.multiple(render, DisplayHandle=lambda: place, **savers):
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", module="pycocotools")
        for cell in jupytext.read(ROOT / "notebooks" / f"{name}.py").cells:
            if cell.cell_type != "code":
                continue
            *steps, last = ast.parse(cell.source).body
            is_shown = isinstance(last, ast.Expr)
            exec(ast.unparse(steps if is_shown else [*steps, last]), variables)
            if is_shown and (output := eval(ast.unparse(last), variables)) is not None:
                shown.append(output)
            if "parameters" in cell.metadata.get("tags", ()):
                variables |= {"out": study.out, **parameters}
    text = "\n".join(map(repr, shown))
    assert not re.search(r"\b(nan|inf|None)\b", text)
    html = "".join(output._repr_html_() for output in shown)
    return SimpleNamespace(variables=variables, html=html, text=text)
