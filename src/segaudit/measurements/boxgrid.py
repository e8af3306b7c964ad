"""A heatmap: the IoU of every box that shares the tight box's centre."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from segaudit.measurements.adaptive import find_cliffs
from segaudit.realism import PUBLISHED, ciou_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAUSIBLE = float(PUBLISHED.quantile(0.5))
"""A box within this CIoU loss is as good as the better half of those that people draw."""
_ARRAYS = ("widths", "heights", "iou", "evaluated")


@dataclass(eq=False)
class Heatmap:
    """Cell (i, j) is the box of height `heights[i]` and width `widths[j]`, clipped to the image.

    About the integer centre (x, y), a box of width w runs from x - w // 2 to x + (w + 1) // 2, and likewise
    down. So at a step of one pixel, neighbouring boxes differ in one edge.
    """

    tight_box: tuple[int, int, int, int]
    size: tuple[int, int]
    """The image's (height, width)."""
    widths: np.ndarray = field(repr=False)
    heights: np.ndarray = field(repr=False)
    iou: np.ndarray = field(repr=False)
    """(heights, widths); interpolated where not `evaluated`."""
    evaluated: np.ndarray = field(repr=False)
    """(heights, widths) bool."""
    mask_choice: str = "single"
    method: str = "adaptive"
    step: int = 1
    masks: dict[tuple[int, ...], str] = field(default_factory=dict, repr=False)
    """By box, in COCO's run-length code: those on both sides of a few cliffs, the steepest first."""
    image: np.ndarray | None = field(default=None, repr=False)
    """The photograph, for `plot`. It is never stored."""

    @property
    def centre(self) -> tuple[int, int]:
        x1, y1, x2, y2 = self.tight_box
        return (x1 + x2) // 2, (y1 + y2) // 2

    @property
    def tight_cell(self) -> tuple[int, int]:
        """The tight box's cell, or the nearest one if a window leaves it out."""
        x1, y1, x2, y2 = self.tight_box
        return int(abs(self.heights - (y2 - y1)).argmin()), int(abs(self.widths - (x2 - x1)).argmin())

    @property
    def has_tight_box(self) -> bool:
        return tuple(self.boxes_at(*np.array(self.tight_cell))) == self.tight_box

    def cell_of(self, box: Sequence[int]) -> tuple[int, int]:
        """The row and the column of one of this map's boxes."""
        rows, columns = np.arange(len(self.heights)), np.arange(len(self.widths))
        same_row = (self.boxes_at(rows, columns[:1]) == box)[:, 1::2].all(1)
        same_column = (self.boxes_at(rows[:1], columns) == box)[:, ::2].all(1)
        return int(same_row.argmax()), int(same_column.argmax())

    def boxes_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The integer boxes (..., 4) of some cells."""
        sizes = np.stack(np.broadcast_arrays(self.widths[columns], self.heights[rows]), axis=-1)
        low, high = self.centre - sizes // 2, self.centre + (sizes + 1) // 2
        return np.concatenate([low.clip(min=0), np.minimum(high, np.array(self.size[::-1]) - 1)], axis=-1)

    @property
    def boxes(self) -> np.ndarray:
        """(heights, widths, 4): every cell's box."""
        rows, columns = np.arange(len(self.heights))[:, None], np.arange(len(self.widths))
        return self.boxes_at(rows, columns)

    @cached_property
    def cliffs(self) -> pd.DataFrame:
        """A row for each cliff, steepest first: drop, iou_high, iou_low, box_high, box_low, ciou_loss.

        Both boxes of each were evaluated. `ciou_loss` is that of the one that is further from the tight box.
        """
        high, low = (tuple(cells.T) for cells in find_cliffs(self.iou, self.evaluated))
        boxes_high, boxes_low = self.boxes_at(*high), self.boxes_at(*low)
        return pd.DataFrame(
            {
                "drop": self.iou[high] - self.iou[low],
                "iou_high": self.iou[high],
                "iou_low": self.iou[low],
                "box_high": boxes_high.tolist(),
                "box_low": boxes_low.tolist(),
                "ciou_loss": ciou_loss([boxes_high, boxes_low], self.tight_box).max(0),
            }
        )

    def plot(self) -> "Figure":
        """The map over the photograph, and the steepest cliff's two masks."""
        from segaudit.plots.heatmaps import plot_heatmap

        return plot_heatmap(self, self.image)

    def row(self) -> dict[str, Any]:
        """One row of a table: a summary, and in `arrays` the map itself, as the bytes of an .npz file."""
        arrays = io.BytesIO()
        grids = {name: getattr(self, name) for name in _ARRAYS}
        np.savez_compressed(arrays, mask_boxes=list(self.masks), **grids)
        return {
            "method": self.method,
            "mask_choice": self.mask_choice,
            "step": self.step,
            "height": self.size[0],
            "width": self.size[1],
            "box_tight": list(self.tight_box),
            "iou_tight": float(self.iou[self.tight_cell]) if self.has_tight_box else np.nan,
            "cells": self.iou.size,
            "evaluations": int(self.evaluated.sum()),
            "cliffs": len(self.cliffs),
            "steepest_drop": float(self.cliffs["drop"].max()) if len(self.cliffs) else 0.0,
            "cliff_masks": list(self.masks.values()),
            "arrays": arrays.getvalue(),
        }

    @classmethod
    def from_row(cls, row: Any) -> Self:
        """The inverse of `row`, from a dict or a row of a DataFrame."""
        x1, y1, x2, y2 = (int(value) for value in row["box_tight"])
        arrays = np.load(io.BytesIO(row["arrays"]))
        found = cls(
            (x1, y1, x2, y2),
            (int(row["height"]), int(row["width"])),
            mask_choice=row["mask_choice"],
            method=row["method"],
            step=int(row["step"]),
            **{name: arrays[name] for name in _ARRAYS},
        )
        if "mask_boxes" in arrays:
            boxes = arrays["mask_boxes"].tolist()
        else:  # a row that does not name them holds the steepest cliff's
            boxes = found.cliffs.head(1)[["box_high", "box_low"]].to_numpy().ravel()
        found.masks = dict(zip(map(tuple, boxes), row["cliff_masks"], strict=True))
        return found
