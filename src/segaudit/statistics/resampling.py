"""What every interval shares, and the percentile bootstrap of groups."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from segaudit.seeds import SEED

MIN_GROUPS = 10
"""With fewer groups there is no interval, correlation, test or verdict."""
RESAMPLES = 2000
ALPHA = 0.05
TIE = 1e-9
_CELLS = 2**20  # the most weights held at once
Statistic = Callable[[np.ndarray], np.ndarray]
"""From (R, N), how often each object counts in R resamples, to (R,). A row of ones gives its value."""


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, whose ends are NaN where none can be given."""

    value: float
    low: float = np.nan
    high: float = np.nan

    @property
    def has_interval(self) -> bool:
        return bool(np.isfinite(self.low))


def codes_of(values: ArrayLike) -> tuple[np.ndarray, int]:
    """Each value's place among the distinct ones, and their number. Sorted, so row order changes nothing."""
    codes, distinct = pd.factorize(np.asarray(values), sort=True)
    return codes, len(distinct)


def in_blocks(total: int, width: int) -> Iterator[tuple[int, int]]:
    rows = max(1, _CELLS // width)
    return ((start, min(rows, total - start)) for start in range(0, total, rows))


@lru_cache(maxsize=8)
def _draws(groups: int, rows: int, seed: tuple[int, int]) -> np.ndarray:
    """(rows, groups): how often each resample draws each group."""
    drawn = np.random.default_rng(seed).integers(groups, size=(rows, groups))
    drawn += groups * np.arange(rows)[:, None]
    return np.bincount(drawn.ravel(), minlength=rows * groups).reshape(rows, groups).astype(float)


def resample(statistic: Statistic, codes: np.ndarray, count: int, seed: int) -> np.ndarray:
    blocks = in_blocks(RESAMPLES, len(codes))
    return np.concatenate([statistic(_draws(count, rows, (seed, start))[:, codes]) for start, rows in blocks])


def widened_tail(count: int) -> float:
    """Hesterberg's (2015) share for each tail, which mends the bootstrap's narrowness on few groups."""
    return float(ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, ALPHA / 2)))


def bootstrap(statistic: Statistic, groups: ArrayLike, seed: int = SEED) -> Estimate:
    """A statistic with its percentile interval. There is none if the resamples agree or are undefined."""
    codes, count = codes_of(groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, len(codes))))[0])
        if count < MIN_GROUPS or np.isnan(value):
            return Estimate(value)
        resampled = resample(statistic, codes, count, seed)
    if np.isnan(resampled).mean() > ALPHA / 2:
        return Estimate(value)
    tail = widened_tail(count)
    low, high = np.nanquantile(resampled, [tail, 1 - tail])
    return Estimate(value, float(low), float(high)) if high - low > TIE else Estimate(value)


def ratio(parts: ArrayLike, wholes: ArrayLike, groups: ArrayLike, seed: int = SEED) -> Estimate:
    """The sum of `parts` over the sum of `wholes`."""
    codes, count = codes_of(groups)
    above, below = (np.bincount(codes, np.asarray(side, float)) for side in (parts, wholes))
    return bootstrap(lambda w: np.where(w @ below, w @ above / (w @ below), np.nan), np.arange(count), seed)
