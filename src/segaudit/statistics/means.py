"""Means, with a Bayesian bootstrap that allows for groups which a small sample has missed."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from segaudit.seeds import SEED
from segaudit.statistics.resampling import (
    ALPHA,
    MIN_GROUPS,
    RESAMPLES,
    TIE,
    Estimate,
    codes_of,
    in_blocks,
)

UNSEEN_WEIGHT = 0.5
"""How many groups a mean imagines at each end of its range: a small sample may have missed the rare ones."""
_LONG_TAIL = 3
"""Distances and times have no upper end. Theirs is put this many times as far out as their largest value."""
Bounds = tuple[float, float]


@lru_cache(maxsize=64)
def _unseen_weights(weight: float, seed: tuple[int, int]) -> np.ndarray:
    """(RESAMPLES, 2): the weight of the unseen group at each end of the range."""
    return np.random.default_rng((*seed, RESAMPLES)).gamma(weight, size=(RESAMPLES, 2))


@lru_cache(maxsize=24)
def _exponential_weights(groups: int, rows: int, seed: tuple[int, ...]) -> np.ndarray:
    """(rows, groups): each group's weight in a Bayesian bootstrap."""
    return np.random.default_rng(seed).standard_exponential((rows, groups))


def _range_ends(values: np.ndarray, bounds: Bounds | None) -> Bounds:
    """Where the unseen groups lie: at the bounds, and where there are none, at the values' own extremes."""
    least, most, centre = values.min(), values.max(), values.mean()
    if bounds is None:
        bounds = (0, 1) if least >= 0 and most <= 1 else (0 if least >= 0 else -math.inf, math.inf)
    low, high = bounds
    if math.isfinite(low) and not math.isfinite(high):
        return low, centre + _LONG_TAIL * (most - centre)
    return (low if math.isfinite(low) else least), (high if math.isfinite(high) else most)


def _plausible_means(
    values: np.ndarray, groups: ArrayLike, ends: Bounds, unseen_weight: float, seed: tuple[int, int]
) -> np.ndarray:
    """(RESAMPLES,) draws of the population's mean, with an unseen group at each of `ends`."""
    codes, count = codes_of(groups)
    sums, sizes = np.bincount(codes, values), np.bincount(codes).astype(float)
    per_group = np.column_stack([sums, sizes])
    blocks = in_blocks(RESAMPLES, count)
    totals, objects = np.vstack(
        [_exponential_weights(count, rows, (*seed, start)) @ per_group for start, rows in blocks]
    ).T
    typical_size = sizes @ sizes / sizes.sum()  # of the group that a random object is in
    unseen = typical_size * _unseen_weights(unseen_weight, seed)
    return (totals + unseen @ ends) / (objects + unseen.sum(1))


def _with_interval(value: float, plausible: np.ndarray) -> Estimate:
    low, high = np.quantile(plausible, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, min(float(low), value), max(float(high), value))


def mean(values: ArrayLike, groups: ArrayLike, seed: int = SEED, *, bounds: Bounds | None = None) -> Estimate:
    """The mean over objects. For paired changes, use `difference`.

    `bounds` are the least and the most that a value can be. Without them, values that all lie in 0..1 are
    taken for shares, as IoU is. Equal values get no interval.
    """
    numbers = np.asarray(values, float)
    value = float(numbers.mean()) if len(numbers) else np.nan
    if codes_of(groups)[1] < MIN_GROUPS or not np.isfinite(value) or np.ptp(numbers) <= TIE:
        return Estimate(value)
    ends = _range_ends(numbers, bounds)
    return _with_interval(value, _plausible_means(numbers, groups, ends, UNSEEN_WEIGHT, (seed, 0)))


def in_pooled_datasets(datasets: ArrayLike, groups: ArrayLike) -> np.ndarray:
    """Which objects count in a mean over datasets: those of datasets with `MIN_GROUPS` groups or more.

    If there is no such dataset, all count, and the mean has no interval.
    """
    (strata, count), (codes, _) = codes_of(datasets), codes_of(groups)
    distinct_groups = np.unique(codes * count + strata)
    large = np.bincount(distinct_groups % max(count, 1), minlength=count)[strata] >= MIN_GROUPS
    return large if large.any() else ~large


def mean_of_means(
    values: ArrayLike,
    datasets: ArrayLike,
    groups: ArrayLike,
    seed: int = SEED,
    *,
    bounds: Bounds | None = None,
) -> Estimate:
    """The mean over the `in_pooled_datasets` of each one's mean. Each dataset is resampled on its own."""
    kept = in_pooled_datasets(datasets, groups)
    numbers, names = np.asarray(values, float)[kept], np.asarray(groups)[kept]
    codes, count = codes_of(np.asarray(datasets)[kept])
    strata = [codes == code for code in range(count)]
    if not strata:
        return Estimate(np.nan)
    value = float(np.mean([numbers[stratum].mean() for stratum in strata]))
    if codes_of(names[strata[0]])[1] < MIN_GROUPS or not np.isfinite(value) or np.ptp(numbers) <= TIE:
        return Estimate(value)
    ends, unseen_weight = _range_ends(numbers, bounds), UNSEEN_WEIGHT / count
    plausible = [
        _plausible_means(numbers[stratum], names[stratum], ends, unseen_weight, (seed, place))
        for place, stratum in enumerate(strata)
    ]
    return _with_interval(value, np.mean(plausible, axis=0))
