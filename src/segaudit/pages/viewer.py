"""Maps of IoU to explore: point at a box or a click, and see it beside its most different neighbour."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from markupsafe import Markup
from matplotlib import colormaps, colors
from PIL import Image

from segaudit.measurements.adaptive import find_cliffs
from segaudit.measurements.boxgrid import PLAUSIBLE, Heatmap
from segaudit.metrics import decode_mask, extent
from segaudit.pages.assets import as_json, data_url, encode, photograph, render
from segaudit.plots.heatmaps import CLIFF_COLOUR
from segaudit.plots.pictures import PREDICTED, TRUE

LONGEST_SIDE = 1200
"""Of the photograph and the masks, as the viewer holds them."""
_ASPECT = 4 / 3

Cell = tuple[int, int]
"""A row and a column."""


@dataclass(frozen=True, eq=False)
class View:
    """One map. Cell (i, j) is the box from (lefts[j], tops[i]) to (rights[j], bottoms[i]), or that click."""

    title: str
    kind: str
    """Either "box" or "click"."""
    size: tuple[int, int]
    """The image's (height, width)."""
    lefts: np.ndarray
    tops: np.ndarray
    rights: np.ndarray
    bottoms: np.ndarray
    step: int
    iou: np.ndarray
    """NaN where there is no cell."""
    evaluated: np.ndarray
    jumps: Mapping[str, tuple[Cell, ...]]
    """A button's label, and its one cell or a cliff's two. The map opens on the first; the last is dashed."""
    masks: Mapping[Cell, str]
    """In COCO's run-length code. Those of the jumps' cells are shown."""
    image: np.ndarray | None
    truth: np.ndarray | None


def box_view(
    heatmap: Heatmap,
    title: str = "Heatmap",
    image: np.ndarray | None = None,
    truth: np.ndarray | None = None,
    plausible: float = PLAUSIBLE,
) -> View:
    """It opens on the steepest cliff between boxes within a CIoU loss of `plausible`, or on the steepest."""
    cliffs = heatmap.cliffs
    choices = {"Steepest plausible cliff": cliffs[cliffs.ciou_loss <= plausible], "Steepest cliff": cliffs}
    jumps: dict[str, tuple[Cell, ...]] = {
        label: (heatmap.cell_of(some.box_high.iloc[0]), heatmap.cell_of(some.box_low.iloc[0]))
        for label, some in choices.items()
        if len(some)
    }
    jumps["Tight box" if heatmap.has_tight_box else "Nearest the tight box"] = (heatmap.tight_cell,)
    rows, columns = np.arange(len(heatmap.heights)), np.arange(len(heatmap.widths))
    lefts, _, rights, _ = heatmap.boxes_at(rows[:1], columns).T
    _, tops, _, bottoms = heatmap.boxes_at(rows, columns[:1]).T
    return View(
        title=title,
        kind="box",
        size=heatmap.size,
        lefts=lefts,
        tops=tops,
        rights=rights,
        bottoms=bottoms,
        step=heatmap.step,
        iou=heatmap.iou,
        evaluated=heatmap.evaluated,
        jumps=jumps,
        masks={heatmap.cell_of(box): mask for box, mask in heatmap.masks.items()},
        image=image,
        truth=truth,
    )


def click_view(
    xs: np.ndarray,
    ys: np.ndarray,
    iou: np.ndarray,
    evaluated: np.ndarray,
    size: tuple[int, int],
    click: Sequence[float],
    title: str = "Click map",
    masks: Mapping[tuple[int, int], str] | None = None,
    image: np.ndarray | None = None,
    truth: np.ndarray | None = None,
) -> View:
    """`iou` is (ys, xs), with NaN off the object. `click` is the standard one, and `masks` are by (x, y)."""

    def nearest_cell(x: float, y: float) -> Cell:
        distances = np.where(np.isnan(iou), np.inf, np.hypot(xs - x, ys[:, None] - y))
        return divmod(int(distances.argmin()), len(xs))

    high, low = find_cliffs(iou, evaluated)
    jumps: dict[str, tuple[Cell, ...]] = {}
    if len(high):
        jumps["Steepest cliff"] = (tuple(high[0].tolist()), tuple(low[0].tolist()))
    jumps["Standard click"] = (nearest_cell(*click),)
    return View(
        title=title,
        kind="click",
        size=size,
        lefts=xs,
        tops=ys,
        rights=xs,
        bottoms=ys,
        step=int(max([1, *np.diff(xs[:2]), *np.diff(ys[:2])])),
        iou=iou,
        evaluated=evaluated,
        jumps=jumps,
        masks={nearest_cell(*place): mask for place, mask in (masks or {}).items()},
        image=image,
        truth=truth,
    )


def viewer_html(views: Sequence[View]) -> Markup:
    """One viewer with a menu of these maps, opened on the first. Empty if there are none.

    Each map's data is a script in a data URL, which a book moves to a file that is loaded when it is chosen.
    """
    options = []
    for view in views:
        script = f"document.currentScript.segauditMap = {as_json(_data(view))};"
        source = f"data:text/javascript;base64,{base64.b64encode(script.encode()).decode()}"
        options.append(Markup('<option data-source="{}">{}</option>').format(source, view.title))
    return Markup(render("viewer", ["viewer.js"], options="".join(options)) if options else "")


def _data(view: View) -> dict[str, Any]:
    """What the script reads. There, pairs are [across, down]."""
    stops = {cell for cells in view.jumps.values() for cell in cells}
    masks = {cell: decode_mask(mask, view.size) for cell, mask in view.masks.items() if cell in stops}
    reach = [view.lefts.min(), view.tops.min(), view.rights.max(), view.bottoms.max()]
    jumps = []
    for label, cells in view.jumps.items():
        jump: dict[str, Any] = {"label": label, "cell": cells[0][::-1]}
        if len(cells) > 1:
            jump["partner"] = cells[1][::-1]
        if shown := [masks[cell] for cell in cells if cell in masks]:
            prompts = [_box(view, cell) for cell in cells]
            outlined = [mask for mask in (*shown, view.truth) if mask is not None and mask.any()]
            jump["view"] = _around([*prompts, *map(_extent, outlined)], view.size)
        jumps.append(jump)
    return {
        "kind": view.kind,
        "size": [int(side) for side in view.size[::-1]],
        "scene": _around([reach], view.size),
        "lows": [view.lefts.tolist(), view.tops.tolist()],
        "highs": [view.rights.tolist(), view.bottoms.tolist()],
        "step": int(view.step),
        "cells": _packed(view),
        "jumps": jumps,
        "masks": {f"{column},{row}": _layer(mask, PREDICTED, 128) for (row, column), mask in masks.items()},
        "truth": None if view.truth is None else _layer(view.truth, TRUE, 0),
        "photograph": None
        if view.image is None
        else data_url(photograph(view.image, LONGEST_SIDE, 80), "jpeg"),
        "colours": [colors.to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, 101))],
        "cliffColour": CLIFF_COLOUR,
    }


def _packed(view: View) -> str:
    """Each cell's IoU in thousandths or -1, then its flags: 1 if evaluated, 2 if on top of a cliff."""
    thousandths = np.nan_to_num(np.rint(view.iou.astype(float) * 1000), nan=-1).astype(int)
    # IoU changes slowly along a row, so its differences compress well.
    changes = np.diff(thousandths.ravel(), prepend=0).astype("<i2")
    flags = view.evaluated.astype(np.uint8)
    tops, _ = find_cliffs(view.iou, view.evaluated)
    flags[tuple(tops.T)] |= 2
    return base64.b64encode(zlib.compress(changes.tobytes() + flags.tobytes())).decode()


def _box(view: View, cell: Cell) -> list[int]:
    row, column = cell
    return [view.lefts[column], view.tops[row], view.rights[column], view.bottoms[row]]


def _extent(mask: np.ndarray) -> list[int]:
    rows, columns = extent(mask)
    return [columns.start, rows.start, columns.stop - 1, rows.stop - 1]


def _around(boxes: Sequence[Sequence[int]], size: tuple[int, int]) -> list[int]:
    """The left, top, width and height of a part of the image that holds all the boxes, with a margin."""
    corners, whole = np.reshape(boxes, (-1, 2)), np.array(size[::-1])
    low, high = corners.min(0), corners.max(0) + 1
    height = max(1.2 * ((high - low) / [_ASPECT, 1]).max(), 24)
    span = np.minimum(np.ceil([_ASPECT * height, height]), whole)
    start = np.clip((low + high - span) // 2, 0, whole - span)
    return [int(value) for value in (*start, *span)]


def _layer(mask: np.ndarray, colour: str, opacity: int) -> str:
    """A PNG to lay over the image: a solid line around the mask, and `opacity` (0 to 255) inside it."""
    longest = np.clip(max(mask.shape), LONGEST_SIDE // 2, LONGEST_SIDE)  # a small mask gets a fine line too
    size = [max(1, round(side * longest / max(mask.shape))) for side in mask.shape[::-1]]
    inside = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    width = 1 + 2 * max(1, round(max(cv2.boundingRect(inside)[2:]) / 400))
    line = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, np.ones((width, width), np.uint8))
    picture = Image.fromarray(np.maximum(inside, 2 * line))
    picture.putpalette(bytes.fromhex(colour[1:]) * 3)
    return data_url(encode(picture, "png", transparency=bytes([0, opacity, 255])), "png")
