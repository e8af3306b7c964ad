"""A heatmap: the IoU of every box that shares the tight box's centre."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from segaudit.measurements.adaptive import find_cliffs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    cliff_masks: tuple[str, ...] = field(default=(), repr=False)
    """The masks on the high and the low side of the steepest cliff, in COCO's run-length code, if any."""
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
        """A row for each cliff, steepest first: drop, iou_high, iou_low, box_high, box_low.

        Both boxes of each were evaluated.
        """
        high, low = (tuple(cells.T) for cells in find_cliffs(self.iou, self.evaluated))
        return pd.DataFrame(
            {
                "drop": self.iou[high] - self.iou[low],
                "iou_high": self.iou[high],
                "iou_low": self.iou[low],
                "box_high": self.boxes_at(*high).tolist(),
                "box_low": self.boxes_at(*low).tolist(),
            }
        )

    def plot(self) -> "Figure":
        """The map over the photograph, and the steepest cliff's two masks."""
        from segaudit.plots.heatmaps import plot_heatmap

        return plot_heatmap(self, self.image)

    def row(self) -> dict[str, Any]:
        """One row of a table: a summary, and in `arrays` the map itself, as the bytes of an .npz file."""
        arrays = io.BytesIO()
        np.savez_compressed(arrays, **{name: getattr(self, name) for name in _ARRAYS})
        has_tight = tuple(self.boxes_at(*np.array(self.tight_cell))) == self.tight_box
        return {
            "method": self.method,
            "mask_choice": self.mask_choice,
            "step": self.step,
            "height": self.size[0],
            "width": self.size[1],
            "box_tight": list(self.tight_box),
            "iou_tight": float(self.iou[self.tight_cell]) if has_tight else np.nan,
            "cells": self.iou.size,
            "evaluations": int(self.evaluated.sum()),
            "cliffs": len(self.cliffs),
            "steepest_drop": float(self.cliffs["drop"].max()) if len(self.cliffs) else 0.0,
            "cliff_masks": list(self.cliff_masks),
            "arrays": arrays.getvalue(),
        }

    @classmethod
    def from_row(cls, row: Any) -> Self:
        """The inverse of `row`, from a dict or a row of a DataFrame."""
        x1, y1, x2, y2 = (int(value) for value in row["box_tight"])
        arrays = np.load(io.BytesIO(row["arrays"]))
        return cls(
            (x1, y1, x2, y2),
            (int(row["height"]), int(row["width"])),
            mask_choice=row["mask_choice"],
            method=row["method"],
            step=int(row["step"]),
            cliff_masks=tuple(row["cliff_masks"]),
            **{name: arrays[name] for name in _ARRAYS},
        )
