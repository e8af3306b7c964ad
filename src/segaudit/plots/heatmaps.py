"""A heatmap over its photograph and as a grid of box sizes, and its steepest cliff."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from PIL import Image

from segaudit.measurements.adaptive import find_cliffs
from segaudit.measurements.boxgrid import Heatmap
from segaudit.metrics import decode_mask
from segaudit.plots.pictures import GROUND, overlays
from segaudit.plots.style import WIDTH, styled

CLIFF_COLOUR = "#ff2d55"
_MOST_PIXELS = 1200


def _cells(pixels: np.ndarray, centre: int, sizes: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: the cell whose box has an edge at each pixel, and whether the map has such a cell.

    Two sizes share each edge. The even one shows before the centre and the odd one after, so none is hidden.
    """
    wanted = np.where(pixels <= centre, 2 * (centre - pixels), 2 * (pixels - centre) - 1)
    cells = np.searchsorted((sizes[1:] + sizes[:-1]) / 2, wanted)
    edges = np.where(pixels <= centre, centre - sizes[cells] // 2, centre + (sizes[cells] + 1) // 2)
    return cells, abs(edges - pixels) <= step // 2


def corner_map(heatmap: Heatmap, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """(ys, xs): the IoU of a box with a corner at each of those pixels; NaN where the map has none."""
    rows, has_row = _cells(ys, heatmap.centre[1], heatmap.heights, heatmap.step)
    columns, has_column = _cells(xs, heatmap.centre[0], heatmap.widths, heatmap.step)
    return np.where(has_row[:, None] & has_column, heatmap.iou[np.ix_(rows, columns)], np.nan)


@styled
def draw_over_image(axes: Axes, heatmap: Heatmap, image: np.ndarray | None) -> None:
    """Each box's IoU at its corners, over a grey copy of the photograph, with the tight box."""
    reach = max(3 * max(heatmap.widths[-1], heatmap.heights[-1]) // 4, 24)
    stride = 1 + min(2 * reach, max(heatmap.size)) // _MOST_PIXELS
    xs, ys = (
        np.arange(max(centre - reach, 0), min(centre + reach, side), stride)
        for centre, side in zip(heatmap.centre, heatmap.size[::-1], strict=True)
    )
    span, values = (xs[0] - 0.5, xs[-1] + 0.5, ys[-1] + 0.5, ys[0] - 0.5), corner_map(heatmap, ys, xs)
    if image is not None:
        axes.imshow(image[np.ix_(ys, xs)].mean(2), "gray", vmin=0, vmax=255, extent=span)
    alpha = 0.7 if image is not None and np.isfinite(values).mean() > 0.5 else 1.0
    shown = axes.imshow(values, "viridis", vmin=0, vmax=1, extent=span, alpha=alpha, interpolation="nearest")
    x1, y1, x2, y2 = heatmap.tight_box
    axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="white", linewidth=0.8))
    axes.set(xlabel="x (pixels)", ylabel="y (pixels)", facecolor=GROUND)
    axes.grid(False)
    axes.figure.colorbar(shown, ax=axes, label="IoU")


@styled
def draw_grid(axes: Axes, heatmap: Heatmap, evaluated: bool = False) -> None:
    """IoU and cliffs by the box's size, or else which boxes were `evaluated`. A cross is the tight box."""
    xs, ys = (np.r_[s[0] - 0.5, (s[1:] + s[:-1]) / 2, s[-1] + 0.5] for s in (heatmap.widths, heatmap.heights))
    values = heatmap.evaluated.astype(float) if evaluated else heatmap.iou
    colours = ListedColormap(["#dddddd", "#333333"]) if evaluated else "viridis"
    shown = axes.pcolorfast(xs, ys, values, cmap=colours, vmin=0, vmax=1)
    if not evaluated:
        rows, columns = find_cliffs(heatmap.iou, heatmap.evaluated)[0].T
        dots = (
            np.clip(150 / max(heatmap.iou.shape), 1.4, 5) ** 2
        )  # about one cell, but never too small to see
        axes.scatter(heatmap.widths[columns], heatmap.heights[rows], dots, CLIFF_COLOUR, marker="s", lw=0)
    row, column = heatmap.tight_cell
    axes.plot(heatmap.widths[column], heatmap.heights[row], "X", color="white", mec="black", markersize=9)
    axes.set(xlabel="Box width (pixels)", ylabel="Box height (pixels)", xlim=xs[[0, -1]], ylim=ys[[-1, 0]])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.grid(False)
    bar = axes.figure.colorbar(shown, ax=axes, label=None if evaluated else "IoU")
    if evaluated:
        bar.set_ticks([0.25, 0.75], labels=["interpolated", "evaluated"], rotation=90, va="center")


def cliff_pictures(
    heatmap: Heatmap, image: np.ndarray | None, truth: np.ndarray | None = None
) -> list[tuple[Image.Image, str]]:
    """The masks on the two sides of the steepest cliff, each with a title. Empty if there is no cliff."""
    if not heatmap.masks:
        return []
    cliff = heatmap.cliffs.iloc[0]
    boxes, ious = (cliff.box_high, cliff.box_low), (cliff.iou_high, cliff.iou_low)
    layers = [(decode_mask(heatmap.masks[tuple(box)], heatmap.size), box) for box in boxes]
    titles = [f"Box {tuple(box)}: IoU {iou:.3f}" for box, iou in zip(boxes, ious, strict=True)]
    return list(zip(overlays(image, truth, layers), titles, strict=True))


@styled
def plot_heatmap(heatmap: Heatmap, image: np.ndarray | None = None) -> Figure:
    """The map over the photograph, the grid, the boxes evaluated, and the steepest cliff as two masks."""
    sides = cliff_pictures(heatmap, image)
    layout = "aabbcc" + ";dddeee" * bool(sides)
    figure, axes = plt.subplot_mosaic(layout, figsize=(3 * WIDTH, 7.4 if sides else 3.2))
    draw_over_image(axes["a"], heatmap, image)
    draw_grid(axes["b"], heatmap)
    draw_grid(axes["c"], heatmap, evaluated=True)
    axes["a"].set_title("IoU at each box's corners")
    axes["b"].set_title(f"Cliffs: {len(heatmap.cliffs):,}")
    axes["c"].set_title(f"Evaluated: {heatmap.evaluated.sum():,} of {heatmap.iou.size:,} boxes")
    for key, (picture, title) in zip("de", sides, strict=False):
        axes[key].imshow(picture)
        axes[key].set_title(title)
        axes[key].set_axis_off()
    return figure
