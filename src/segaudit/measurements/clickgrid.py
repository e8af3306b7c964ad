"""A click map: the IoU that the first click gives, at every pixel of the object."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from segaudit.measurements.adaptive import find_cliffs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pixel = tuple[int, int]
"""(x, y)."""


@dataclass(eq=False)
class ClickMap:
    """Cell (i, j) is the click at (`xs[j]`, `ys[i]`). At a step of one pixel, the grid is the image's own."""

    standard: Pixel
    """The protocol's first click, which is always a cell."""
    size: tuple[int, int]
    """The image's (height, width)."""
    iou: np.ndarray = field(repr=False)
    """(ys, xs); interpolated where not `evaluated`, and NaN off the object."""
    evaluated: np.ndarray = field(repr=False)
    """(ys, xs) bool."""
    mask_choice: str = "best_score"
    method: str = "adaptive"
    step: int = 1
    masks: dict[Pixel, str] = field(default_factory=dict, repr=False)
    """Those of the standard click and of the steepest cliff's two, in COCO's run-length code."""
    image: np.ndarray | None = field(default=None, repr=False)
    """The photograph, for `plot`. It is never stored."""

    @property
    def xs(self) -> np.ndarray:
        return np.arange(self.standard[0] % self.step, self.size[1], self.step)

    @property
    def ys(self) -> np.ndarray:
        return np.arange(self.standard[1] % self.step, self.size[0], self.step)

    @property
    def standard_cell(self) -> tuple[int, int]:
        return self.standard[1] // self.step, self.standard[0] // self.step

    def clicks_at(self, cells: np.ndarray) -> np.ndarray:
        """The (N, 2) clicks (x, y) of (N, 2) rows and columns."""
        return np.column_stack([self.xs[cells[:, 1]], self.ys[cells[:, 0]]])

    @cached_property
    def cliffs(self) -> pd.DataFrame:
        """A row for each cliff, steepest first: drop, iou_high, iou_low, click_high, click_low.

        Both clicks of each were evaluated.
        """
        high, low = find_cliffs(self.iou, self.evaluated)
        ious = {"iou_high": self.iou[tuple(high.T)], "iou_low": self.iou[tuple(low.T)]}
        clicks = {"click_high": self.clicks_at(high).tolist(), "click_low": self.clicks_at(low).tolist()}
        return pd.DataFrame({"drop": ious["iou_high"] - ious["iou_low"], **ious, **clicks})

    def cells(self) -> pd.DataFrame:
        """A row for each cell on the object: x, y, iou, evaluated."""
        on_object = ~np.isnan(self.iou)
        xs, ys = self.clicks_at(np.argwhere(on_object)).T
        return pd.DataFrame(
            {"x": xs, "y": ys, "iou": self.iou[on_object], "evaluated": self.evaluated[on_object]}
        )

    def plot(self) -> "Figure":
        """The map over the photograph, and the steepest cliff's two masks."""
        from segaudit.plots.clicks import plot_click_map

        return plot_click_map(self, self.image)

    def row(self) -> dict[str, Any]:
        """One row of a table: a summary, and in `arrays` the map itself, as the bytes of an .npz file."""
        np.savez_compressed(arrays := io.BytesIO(), iou=self.iou, evaluated=self.evaluated)
        return {
            "method": self.method,
            "mask_choice": self.mask_choice,
            "step": self.step,
            "height": self.size[0],
            "width": self.size[1],
            "click_standard": list(self.standard),
            "iou_standard": float(self.iou[self.standard_cell]),
            "iou_anywhere": float(np.nanmean(self.iou)),
            "cells": int(np.isfinite(self.iou).sum()),
            "evaluations": int(self.evaluated.sum()),
            "cliffs": len(self.cliffs),
            "steepest_drop": float(self.cliffs["drop"].to_numpy().max(initial=0)),
            "mask_clicks": [list(click) for click in self.masks],
            "masks": list(self.masks.values()),
            "arrays": arrays.getvalue(),
        }

    @classmethod
    def from_row(cls, row: Any) -> Self:
        """The inverse of `row`, from a dict or a row of a DataFrame."""
        standard, *masked = ((int(x), int(y)) for x, y in [row["click_standard"], *row["mask_clicks"]])
        arrays = np.load(io.BytesIO(row["arrays"]))
        return cls(
            standard,
            (int(row["height"]), int(row["width"])),
            arrays["iou"],
            arrays["evaluated"],
            row["mask_choice"],
            row["method"],
            int(row["step"]),
            dict(zip(masked, row["masks"], strict=True)),
        )
