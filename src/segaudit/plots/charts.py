"""One-panel charts. Each takes rows whose `model` is categorical: its code picks the colour.

`settings` go to `Axes.set`. seaborn is imported where it is used, since that takes a second.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from segaudit.plots.style import DASHES, GUIDE, UNIT, look, panel, put_legend, shortened, styled


def _models(rows: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame]]:
    for name, part in rows.groupby("model", observed=True):
        yield name, look(rows.model.cat.categories.get_loc(name)), part


def _with_legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> Figure:
    return put_legend(figure, [(name, Line2D([], [], **style)) for name, style in entries])


def _model_entries(rows: pd.DataFrame, **style: Any) -> list[tuple[str, dict[str, Any]]]:
    return [(name, own | style) for name, own, _ in _models(rows)]


@styled
def distribution(rows: pd.DataFrame, column: str, **settings: Any) -> Figure:
    """For each model, the share of rows at or under each value of a column that runs from 0 to 1."""
    import seaborn as sns

    figure, axes = panel()
    for _, style, part in _models(rows):
        sns.ecdfplot(x=part[column].to_numpy(), ax=axes, markevery=0.2, **style)
    axes.set(xlim=UNIT, ylim=UNIT, **settings)
    return _with_legend(figure, _model_entries(rows))


@styled
def scatter(rows: pd.DataFrame, x: str, y: str, diagonal: bool = False, **settings: Any) -> Figure:
    import seaborn as sns

    figure, axes = panel()
    dots = {
        "s": np.clip(4000 / len(rows), 9, 30),
        "alpha": 0.7,
        "linewidth": 0,
        "rasterized": len(rows) > 2000,
    }
    for _, style, part in _models(rows):
        sns.scatterplot(x=part[x].to_numpy(), y=part[y].to_numpy(), ax=axes, **style, **dots)
    if diagonal:
        axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(**settings)
    if axes.get_xscale() == "log":
        axes.set_xlim(rows[x].min() / 1.6, rows[x].max() * 1.6)
        narrow = rows[x].max() < 30 * rows[x].min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.locator_params("x", nbins=6)
    return _with_legend(figure, _model_entries(rows, linestyle=""))


@styled
def curves(points: pd.DataFrame, diagonal: bool = False, **settings: Any) -> Figure:
    """`value` against `x`, in a band from `low` to `high` if given. Each `kind`, if any, has its dashes."""
    figure, axes = panel(**settings)
    points = points if "kind" in points else points.assign(kind="")
    dashes = dict(zip(points.kind.unique(), DASHES, strict=False))
    for _, style, part in _models(points):
        for kind, line in part.groupby("kind", sort=False):
            spacing = 0.2 if len(line) > 12 else None
            axes.plot(line.x, line.value, linestyle=dashes[kind], markevery=spacing, **style)
            if "low" in line:
                axes.fill_between(line.x, line.low, line.high, color=style["color"], alpha=0.15, linewidth=0)
    if diagonal:
        axes.plot([0, 1], [0, 1], **GUIDE)
    kinds = [(kind, {"color": "#555555", "linestyle": dash}) for kind, dash in dashes.items() if kind]
    return _with_legend(figure, _model_entries(points) + kinds)


@styled
def intervals(points: pd.DataFrame, zero: bool = False, **settings: Any) -> Figure:
    """A row for each value of `x`, and in it each model's `value`, with a bar from `low` to `high`."""
    names, models = list(points.x.unique()), list(_models(points))
    figure, axes = panel(1 + len(names) * (0.16 + 0.1 * len(models)), **settings)
    for place, (_, style, part) in enumerate(models):
        ys = np.array([names.index(x) for x in part.x]) + 0.7 * ((place + 0.5) / len(models) - 0.5)
        axes.hlines(ys, part.low, part.high, color=style["color"])
        axes.plot(part.value, ys, linestyle="", **style)
    if zero:
        axes.axvline(0, **GUIDE)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params("x", nbins=4)
    axes.grid(False, axis="y")
    return _with_legend(figure, _model_entries(points))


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
