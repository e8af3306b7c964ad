"""Filling a grid of IoUs, of boxes or of clicks, from only as many evaluations as its cliffs need."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

CLIFF = 0.1
"""A cliff is a larger change of IoU than this between neighbouring cells."""
COARSEST = 8
"""The search starts from every eighth cell each way."""
ROUGH = CLIFF / 2
"""It halves a square of cells whose known IoUs span more than this."""
METHODS = ("adaptive", "exhaustive")
NEIGHBOURS = ((np.s_[:-1, :], np.s_[1:, :]), (np.s_[:, :-1], np.s_[:, 1:]))
"""Index pairs that set each cell beside the one below it, and the one to its right."""


def rounds(
    known: np.ndarray,
    valid: np.ndarray | None = None,
    *,
    method: str = "adaptive",
    start: Sequence[tuple[int, int]] = (),
) -> Iterator[np.ndarray]:
    """Yield (N, 2) rows and columns to evaluate, until the grid is known well enough to `interpolate`.

    `known` is (H, W), with NaN where a cell has not been evaluated. The caller writes each round's values
    into it before asking for the next. Only cells of `valid`, (H, W) bool, are asked for. The cells of
    `start` always are, and so is one cell of each separate piece of `valid`.

        for cells in rounds(known, valid):
            known[tuple(cells.T)] = score(cells)
    """
    valid = np.ones(known.shape, bool) if valid is None else valid
    nearest = _nearest_valid(valid)
    wanted = valid.copy() if method == "exhaustive" else _first_of_each_piece(valid)
    for cell in start:
        wanted[cell] = True
    while True:
        # A lattice point outside `valid` is stood in for by the nearest cell inside it.
        on_lattices = _lattice_cells(known[nearest], valid)
        wanted[nearest[0][on_lattices], nearest[1][on_lattices]] = True
        cells = np.argwhere(wanted & valid & np.isnan(known))
        if not len(cells):
            return
        yield cells
        if np.isnan(known[tuple(cells.T)]).any():
            raise ValueError("Every cell of a round must be given a number before the next round.")


def interpolate(known: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """The finished grid: NaNs filled bilinearly, each lattice from the next coarser. NaN outside `valid`."""
    valid = np.ones(known.shape, bool) if valid is None else valid
    filled = known[_nearest_valid(valid)]
    stride = COARSEST
    while stride > 1:
        for view, across in ((filled, stride), (filled.T, stride // 2)):
            coarse, fine = _lattice(len(view), stride), _lattice(len(view), stride // 2)
            for column in _lattice(view.shape[1], across):
                line = view[:, column]
                between = np.interp(fine, coarse, line[coarse])
                line[fine] = np.where(np.isnan(line[fine]), between, line[fine])
        stride //= 2
    filled[~valid] = np.nan
    return filled


def find_cliffs(iou: np.ndarray, evaluated: np.ndarray, drop: float = CLIFF) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 2) rows and columns on the high side of each cliff, and on its low side, steepest first.

    A cliff is a pair of neighbouring cells, both evaluated, whose IoUs differ by more than `drop`.
    """
    numbers, values = np.arange(iou.size).reshape(iou.shape), iou.ravel()
    pairs = []
    for near, far in NEIGHBOURS:
        steep = evaluated[near] & evaluated[far] & (abs(iou[near] - iou[far]) > drop)
        pairs.append([numbers[near][steep], numbers[far][steep]])
    first, second = np.hstack(pairs)
    high, low = np.where(values[first] > values[second], [first, second], [second, first])
    order = np.argsort(values[low] - values[high], kind="stable")
    return (
        np.column_stack(np.unravel_index(high[order], iou.shape)),
        np.column_stack(np.unravel_index(low[order], iou.shape)),
    )


def _nearest_valid(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the row and the column of the nearest valid one, which may be itself."""
    rows, columns = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return rows, columns


def _first_of_each_piece(valid: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(valid)
    firsts = np.zeros(valid.shape, bool)
    firsts.flat[np.unique(pieces, return_index=True)[1]] = True
    return firsts & valid


def _lattice(length: int, stride: int) -> np.ndarray:
    """Every `stride`-th index, and the last."""
    return np.unique([*range(0, length, stride), length - 1])


def _lattice_cells(known: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The cells to know: the corners of each coarse square, and the next finer lattice in every rough one.

    A square's known cells include those that its neighbours put on its sides. So a cliff that leaves one
    square makes the next one rough, and is followed to its end. Squares with no valid cell are left out.
    """
    wanted = np.zeros(known.shape, bool)
    _mark(wanted, _over_squares(np.logical_or, valid, COARSEST), COARSEST, spacing=COARSEST)
    stride = COARSEST
    while stride > 1:
        span = _over_squares(np.fmax, known, stride) - _over_squares(np.fmin, known, stride)
        rough = (span > ROUGH) & _over_squares(np.logical_or, valid, stride)
        _mark(wanted, rough, stride, spacing=stride // 2)
        stride //= 2
    return wanted


def _mark(wanted: np.ndarray, squares: np.ndarray, stride: int, spacing: int) -> None:
    """Set the cells that lie `spacing` apart in each chosen square of side `stride`, its sides included."""
    tops, lefts = (stride * index for index in np.nonzero(squares))
    height, width = wanted.shape
    for down in range(0, stride + 1, spacing):
        for across in range(0, stride + 1, spacing):
            wanted[np.minimum(tops + down, height - 1), np.minimum(lefts + across, width - 1)] = True


def _over_squares(function: np.ufunc, values: np.ndarray, stride: int) -> np.ndarray:
    """Reduce each square of side `stride` to one value. A square includes all four of its sides."""
    for _ in range(2):
        lines = _lattice(len(values), stride)
        if len(lines) > 1:
            values = function(function.reduceat(values, lines[:-1]), values[lines[1:]])
        values = values.T
    return values
