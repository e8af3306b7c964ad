"""Pictures of corrective clicks: the rounds of an interaction, an attack's three ends, and a click map."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

from segaudit.datasets.sample import Sample
from segaudit.measurements.clickgrid import ClickMap
from segaudit.metrics import decode_mask, extent
from segaudit.plots.pictures import GROUND, overlays
from segaudit.plots.style import WIDTH, styled

Titled = list[tuple[Image.Image, str]]
_NO_BOX = np.empty((0, 4))
_MOST_PIXELS = 1200


def round_pictures(row: pd.Series, sample: Sample, rounds: Sequence[int]) -> Titled:
    """The masks after some rounds, counted from 1, of a row of the `clicks` table that keeps its masks."""
    box = _NO_BOX if row.start == "click" else np.array(row.box)
    clicks = np.column_stack([row["xs"], row["ys"], row["positives"]])
    made = [clicks[:number][~np.isnan(clicks[:number, 0])] for number in rounds]
    layers = [(decode_mask(row.predictions[number - 1], sample.mask.shape), box) for number in rounds]
    titles = [f"Round {number}: IoU {row.ious[number - 1]:.3f}" for number in rounds]
    return list(zip(overlays(sample.image, sample.mask, layers, made), titles, strict=True))


def attack_pictures(row: pd.Series, sample: Sample) -> Titled:
    """The worst, the standard and the best clicks of one round of the click attack."""
    ends = {"min": "Worst", "standard": "Standard", "max": "Best"}
    layers = [(decode_mask(row[f"prediction_{end}"], sample.mask.shape), _NO_BOX) for end in ends]
    clicks = [np.stack(row[f"clicks_{end}"]) for end in ends]
    noun = "click" if row.click == 1 else f"{row.click} clicks"
    titles = [f"{word} {noun}: IoU {row[f'iou_{end}']:.3f}" for end, word in ends.items()]
    return list(zip(overlays(sample.image, sample.mask, layers, clicks), titles, strict=True))


def _fill(axes: Axes, picture: Image.Image, title: str) -> None:
    axes.imshow(picture)
    axes.set_title(title)
    axes.set_axis_off()


@styled
def sheet(pictures: Titled) -> Figure:
    """Titled pictures, three to a row."""
    figure = Figure((10, 0.5 + 2.9 * len(pictures) / 3), dpi=150)
    for axes, (picture, title) in zip(figure.subplots(len(pictures) // 3, 3).flat, pictures, strict=True):
        _fill(axes, picture, title)
    return figure


def _draw_map(axes: Axes, found: ClickMap, image: np.ndarray | None, evaluated: bool) -> None:
    """IoU, or else which clicks were `evaluated`, over a grey photograph. A cross is the standard click."""
    rows, columns = extent(~np.isnan(found.iou))
    xs, ys, half = found.xs[columns], found.ys[rows], found.step / 2
    margin, (height, width) = max(np.ptp(xs), np.ptp(ys)) // 8 + 2 * found.step, found.size
    left, right = max(xs[0] - margin, 0), min(xs[-1] + margin + 1, width)
    top, bottom = max(ys[0] - margin, 0), min(ys[-1] + margin + 1, height)
    view = left - 0.5, right - 0.5, bottom - 0.5, top - 0.5
    if image is not None:
        stride = 1 + max(right - left, bottom - top) // _MOST_PIXELS
        grey = image[top:bottom:stride, left:right:stride].mean(2)
        axes.imshow(grey, "gray", vmin=0, vmax=255, extent=view)
    values = np.where(np.isnan(found.iou), np.nan, found.evaluated if evaluated else found.iou)
    shown = axes.imshow(
        values[rows, columns],
        ListedColormap(["#f3e3c3", "#d55e00"]) if evaluated else "viridis",
        vmin=0,
        vmax=1,
        extent=(xs[0] - half, xs[-1] + half, ys[-1] + half, ys[0] - half),
        interpolation="nearest",
    )
    axes.plot(*found.standard, "X", color="white", mec="black", markersize=9)
    axes.set(xlim=view[:2], ylim=view[2:], xlabel="x (pixels)", ylabel="y (pixels)", facecolor=GROUND)
    axes.grid(False)
    bar = axes.figure.colorbar(shown, ax=axes, label=None if evaluated else "IoU")
    if evaluated:
        bar.set_ticks([0.25, 0.75], labels=["interpolated", "evaluated"], rotation=90, va="center")


@styled
def plot_click_map(found: ClickMap, image: np.ndarray | None = None) -> Figure:
    """The map over the photograph, the clicks evaluated, and the steepest cliff as two masks."""
    has_cliff = len(found.cliffs) > 0
    layout, height = ("ab;cd", 7.4) if has_cliff else ("ab", 3.8)
    figure, axes = plt.subplot_mosaic(layout, figsize=(2.4 * WIDTH, height))
    _draw_map(axes["a"], found, image, evaluated=False)
    _draw_map(axes["b"], found, image, evaluated=True)
    axes["a"].set_title(f"IoU of one click. Cliffs: {len(found.cliffs):,}")
    axes["b"].set_title(f"Evaluated: {found.evaluated.sum():,} of {np.isfinite(found.iou).sum():,} clicks")
    if has_cliff:
        cliff = found.cliffs.iloc[0]
        clicks = tuple(cliff.click_high), tuple(cliff.click_low)
        pictures = overlays(image, None, [(decode_mask(found.masks[at], found.size), at) for at in clicks])
        for key, picture, at, iou in zip(
            "cd", pictures, clicks, (cliff.iou_high, cliff.iou_low), strict=True
        ):
            _fill(axes[key], picture, f"Click {at}: IoU {iou:.3f}")
    return figure
