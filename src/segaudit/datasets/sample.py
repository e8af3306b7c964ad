"""One object in one image: the unit that everything is measured on."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Slice:
    """Where an image lies in its volume."""

    volume: str
    index: int
    count: int
    """How many slices the volume has, with a label or without."""
    spacing: tuple[float, float, float] | None = None
    """Millimetres from slice to slice, from row to row, and from column to column."""


@dataclass(frozen=True, eq=False)
class Sample:
    id: str
    image: np.ndarray = field(repr=False)
    """(H, W, 3) uint8, RGB."""
    mask: np.ndarray = field(repr=False)
    """(H, W) bool, never empty."""
    ignore: np.ndarray = field(repr=False)
    """(H, W) bool, apart from `mask`: pixels that are in neither intersection nor union."""
    group: str = ""
    """What intervals resample: the image, or the patient."""
    label: str | None = None
    spacing: tuple[float, float] | None = None
    """Millimetres from row to row, and from column to column."""
    slice: Slice | None = None

    @property
    def tight_box(self) -> np.ndarray:
        """The mask's inclusive extent (x1, y1, x2, y2), as integers."""
        xs, ys = np.flatnonzero(self.mask.any(0)), np.flatnonzero(self.mask.any(1))
        return np.array([xs[0], ys[0], xs[-1], ys[-1]])
