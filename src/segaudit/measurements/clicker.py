"""Where the simulated annotator of RITM and SimpleClick clicks next: deep in the largest error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segaudit.datasets.sample import Sample
from segaudit.metrics import distances, extent

STARTS = ("click", "box", "user")
"""What the first round may be: a click, the tight box, or a simulated user's box."""
VALID_DEPTH = 0.5
"""A valid click is at least this share as deep as the standard one."""
CLICK_EVALUATIONS = 128
"""The clicks that the attack tries in each round, for the worst and again for the best."""


class Click(NamedTuple):
    x: int
    y: int
    positive: bool


class Correction(NamedTuple):
    """The pixels of one error map, in row order: the missed ones if `positive`, else the extra ones."""

    positive: bool
    xs: np.ndarray
    ys: np.ndarray
    depths: np.ndarray
    """The distance to the nearest pixel outside the map, or beyond the image. It is 0 where clicked."""

    @property
    def deepest(self) -> float:
        return float(self.depths.max(initial=0))

    @property
    def standard(self) -> Click:
        """The protocol's click: the deepest pixel, and the first of equals."""
        index = self.depths.argmax()
        return Click(int(self.xs[index]), int(self.ys[index]), self.positive)

    def valid(self, share: float) -> np.ndarray:
        """(N, 2): the pixels (x, y) not yet clicked whose depth is at least `share` of the deepest's."""
        # The allowance keeps a depth that is exactly at the limit from being lost to rounding.
        deep = (self.depths > 0) & (self.depths >= share * self.deepest - 1e-9)
        return np.column_stack([self.xs[deep], self.ys[deep]])


def correction(sample: Sample, prediction: np.ndarray, clicked: Sequence[Click] = ()) -> Correction | None:
    """The error map that the next click corrects: the deeper one, and the extra pixels on a tie.

    None if no wrong pixel is left to click.
    """
    counted = ~sample.ignore
    missed = _error_map(sample.mask & ~prediction & counted, True, clicked)
    extra = _error_map(prediction & ~sample.mask & counted, False, clicked)
    deeper = missed if missed.deepest > extra.deepest else extra
    return deeper if deeper.deepest else None


def _error_map(wrong: np.ndarray, positive: bool, clicked: Sequence[Click]) -> Correction:
    # Nothing outside the map's own extent is nearer than the ring around it, so that crop gives exact depths.
    rows, columns = extent(wrong)
    crop = np.pad(wrong[rows, columns], 1)
    ys, xs = np.divmod(np.flatnonzero(crop), crop.shape[1])
    xs, ys = xs + columns.start - 1, ys + rows.start - 1
    depths = distances(crop, ~crop)
    for click in clicked:
        if wrong[click.y, click.x]:
            depths[(xs == click.x) & (ys == click.y)] = 0
    return Correction(positive, xs, ys, depths)
