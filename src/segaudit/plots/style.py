"""The one style. A model keeps its colour and its marker in every chart."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
"""From Okabe and Ito's palette."""
MARKERS = "os^DvPX<>"
DASHES = ("-", "--", ":", "-.")
GUIDE: dict[str, Any] = {"color": "#888888", "linewidth": 0.8, "zorder": 1}
WIDTH = 3.9
"""Inches. One panel fills a phone's width, and two stand side by side on a desktop."""
UNIT = (-0.03, 1.03)
"""The limits of an axis from 0 to 1."""
_LONGEST_NAME = 40
_MOST_DOTS = 1000
"""More are saved as pixels."""

_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # a name with dollar signs is a name
    "svg.fonttype": "none",  # the browser draws the text, so every script has its glyphs
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "segaudit",
}
styled = mpl.rc_context(_SETTINGS)
"""Decorates a function that draws."""


def use_style() -> None:
    """Give one's own plots in a notebook the book's look."""
    mpl.rcParams.update(_SETTINGS | {"axes.prop_cycle": cycler(color=COLOURS), "figure.figsize": (5, 3.4)})


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


@styled
def panel(height: float = 2.9, **settings: Any) -> tuple[Figure, Axes]:
    figure, axes = plt.subplots(figsize=(WIDTH, height))
    axes.set(**settings)
    return figure, axes


def shortened(name: str, longest: int = _LONGEST_NAME) -> str:
    """Both ends of a long name."""
    start = longest // 2
    return name if len(name) <= longest else f"{name[:start]}…{name[start + 1 - longest :]}"


def by_model(rows: pd.DataFrame, *, markers: bool = False) -> dict[str, Any]:
    """seaborn's arguments that give each model its own colour, and its own marker if `markers`."""
    present = set(rows.model)
    looks = {name: look(place) for place, name in enumerate(rows.model.cat.categories) if name in present}
    arguments = {
        "hue": "model",
        "hue_order": list(looks),
        "palette": {k: v["color"] for k, v in looks.items()},
    }
    if markers:
        shapes = {name: style["marker"] for name, style in looks.items()}
        arguments |= {"style": "model", "style_order": list(looks), "markers": shapes}
    return arguments


@styled
def put_legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> Figure:
    """Put a legend of (name, handle) under the chart, which grows to hold it."""
    names = [shortened(name) for name, _ in entries]
    columns = 2 if max(map(len, names)) <= _LONGEST_NAME // 2 else 1
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
    handles = [handle for _, handle in entries]
    legend = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=columns)
    plt.setp(legend.get_lines(), markersize=5, alpha=1)  # however small and faint the chart's dots are
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # set afterwards: a label that starts with an underscore would be left out
    return figure


def legend_below(figure: Figure) -> Figure:
    """Move the legend that seaborn drew to under the chart, less the names of the columns."""
    axes = figure.axes[0]
    if (legend := axes.get_legend()) is None:
        return figure
    # Most of seaborn's plots add an empty line for each entry. A legend drops those named like "_private".
    keys = [line for line in axes.lines if not np.size(line.get_xdata())]
    keys = [line for line in keys if not same_color(line.get_color(), "white")]  # a column's name
    entries: list[tuple[str, Any]] = [
        (str(line.get_label()), line) for line in keys if not str(line.get_label()).startswith("_child")
    ]
    names = [text.get_text() for text in legend.get_texts()]
    legend.remove()
    return put_legend(figure, entries or list(zip(names, legend.legend_handles, strict=True)))


@styled
def _saved(figure: Figure, kind: str, metadata: dict[str, None]) -> bytes:
    for axes in figure.axes:
        for dots in axes.collections:
            if np.size(dots.get_offsets()) > 2 * _MOST_DOTS:
                dots.set_rasterized(True)
    saved = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(saved, format=kind, dpi=200, metadata=metadata)
    figure.set_layout_engine("none")  # laid out once, so every format shows the same
    plt.close(figure)
    return saved.getvalue()


def to_svg(figure: Figure) -> bytes:
    """The same bytes for the same figure, which is closed."""
    return _saved(figure, "svg", {"Date": None, "Creator": None})


def to_pdf(figure: Figure) -> bytes:
    """As `to_svg`, for a paper."""
    return _saved(figure, "pdf", {"CreationDate": None, "Creator": None, "Producer": None})
