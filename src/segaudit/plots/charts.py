"""Charts of results with intervals, which seaborn cannot take ready-made.

Each takes rows whose `model` is categorical: its code picks the colour. `settings` go to `Axes.set`.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from segaudit.plots.style import DASHES, GUIDE, look, panel, put_legend, shortened, styled


def _models(rows: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame]]:
    for name, part in rows.groupby("model", observed=True):
        yield name, look(rows.model.cat.categories.get_loc(name)), part


def _with_legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> Figure:
    return put_legend(figure, [(name, Line2D([], [], **style)) for name, style in entries])


def _model_entries(rows: pd.DataFrame, **style: Any) -> list[tuple[str, dict[str, Any]]]:
    return [(name, own | style) for name, own, _ in _models(rows)]


@styled
def bands(result: pd.DataFrame, x: str, y: str, dashes: str | None = None, **settings: Any) -> Figure:
    """A line a model through `y`, in a band from `y_low` to `y_high`. Each value of `dashes` has a line."""
    figure, axes = panel(**settings)
    kinds = result[dashes] if dashes else pd.Series("", result.index)
    patterns = dict(zip(kinds.unique(), cycle(DASHES)))
    for _, style, rows in _models(result.assign(line_kind=kinds.to_numpy())):
        for kind, line in rows.sort_values(x).groupby("line_kind", sort=False):
            spacing = 0.2 if len(line) > 12 else None
            axes.plot(line[x], line[y], linestyle=patterns[kind], markevery=spacing, **style)
            if f"{y}_low" in line:
                ends = line[f"{y}_low"], line[f"{y}_high"]
                axes.fill_between(line[x], *ends, color=style["color"], alpha=0.15, linewidth=0)
    named = [
        (str(kind), {"color": "#555555", "linestyle": dash}) for kind, dash in patterns.items() if dashes
    ]
    return _with_legend(figure, _model_entries(result) + named)


@styled
def bars(result: pd.DataFrame, category: str, y: str, zero: bool = False, **settings: Any) -> Figure:
    """A row for each `category`, and in it each model's `y`, with a bar from `y_low` to `y_high`."""
    names, models = list(result[category].unique()), list(_models(result))
    figure, axes = panel(1 + len(names) * (0.16 + 0.1 * len(models)), **settings)
    for place, (_, style, rows) in enumerate(models):
        offset = 0.7 * ((place + 0.5) / len(models) - 0.5)
        heights = np.array([names.index(name) for name in rows[category]]) + offset
        axes.hlines(heights, rows[f"{y}_low"], rows[f"{y}_high"], color=style["color"])
        axes.plot(rows[y], heights, linestyle="", **style)
    if zero:
        axes.axvline(0, **GUIDE)
    axes.set_yticks(range(len(names)), [shortened(str(name)) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)
    axes.grid(False, axis="y")
    return _with_legend(figure, _model_entries(result))


@styled
def frontier(result: pd.DataFrame, **settings: Any) -> Figure:
    """Each model's `iou` with its interval against `seconds`, and a line through the `unbeaten`."""
    figure, axes = panel(xlim=(0, 1.1 * result.seconds.max()), **settings)
    best = result[result.unbeaten].sort_values("seconds")
    axes.step(best.seconds, best.iou, where="post", **GUIDE)
    for _, style, rows in _models(result):
        axes.vlines(rows.seconds, rows.iou_low, rows.iou_high, color=style["color"])
        axes.plot(rows.seconds, rows.iou, markersize=7, **style)
    axes.locator_params("x", nbins=5)
    return _with_legend(figure, _model_entries(result, linestyle=""))
