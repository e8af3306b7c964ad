"""Estimates, intervals and tests. Objects of one image or patient are alike, so all of them resample groups.

A mean has a Bayesian bootstrap, a paired difference the interval of its sign-flip test, and any other
statistic a percentile bootstrap. Missing values are never dropped: they make the answer NaN.
"""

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
FLIPS = 2**14
ALPHA = 0.05
BINS = 10
UNSEEN_WEIGHT = 0.5
"""How many groups a mean imagines at each end of its range: a small sample may have missed the rare ones."""
_LONG_TAIL = 3
"""Distances and times have no upper end. Theirs is put this many times as far out as their largest value."""
_TIE = 1e-9
_CELLS = 2**20  # the most weights held at once

Statistic = Callable[[np.ndarray], np.ndarray]
"""From (R, N), how often each object counts in R resamples, to (R,). A row of ones gives its value."""
Bounds = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, whose ends are NaN where none can be given."""

    value: float
    low: float = np.nan
    high: float = np.nan

    @property
    def has_interval(self) -> bool:
        return bool(np.isfinite(self.low))


@dataclass(frozen=True)
class Comparison:
    """One candidate against a baseline, on the same objects. Wins are objects where its value is higher."""

    name: str
    difference: Estimate
    """Its interval is widened by Holm's correction, so it leaves out zero just when `significant`."""
    wins: int
    losses: int
    ties: int
    p: float
    """Two-sided and Holm-corrected among the candidates. NaN under `MIN_GROUPS` groups."""

    @property
    def pairs(self) -> int:
        return self.wins + self.losses + self.ties

    @property
    def significant(self) -> bool:
        return self.p < ALPHA


def _codes(values: ArrayLike) -> tuple[np.ndarray, int]:
    """Each value's place among the distinct ones, and their number. Sorted, so row order changes nothing."""
    codes, distinct = pd.factorize(np.asarray(values), sort=True)
    return codes, len(distinct)


def _blocks(total: int, width: int) -> Iterator[tuple[int, int]]:
    rows = max(1, _CELLS // width)
    return ((start, min(rows, total - start)) for start in range(0, total, rows))


@lru_cache(maxsize=8)
def _draws(groups: int, rows: int, seed: tuple[int, int]) -> np.ndarray:
    """(rows, groups): how often each resample draws each group."""
    drawn = np.random.default_rng(seed).integers(groups, size=(rows, groups))
    drawn += groups * np.arange(rows)[:, None]
    return np.bincount(drawn.ravel(), minlength=rows * groups).reshape(rows, groups).astype(float)


@lru_cache(maxsize=64)
def _unseen_weights(weight: float, seed: tuple[int, int]) -> np.ndarray:
    """(RESAMPLES, 2): the weight of the unseen group at each end of the range."""
    return np.random.default_rng((*seed, RESAMPLES)).gamma(weight, size=(RESAMPLES, 2))


@lru_cache(maxsize=24)
def _exponential_weights(groups: int, rows: int, seed: tuple[int, ...]) -> np.ndarray:
    """(rows, groups): each group's weight in a Bayesian bootstrap."""
    return np.random.default_rng(seed).standard_exponential((rows, groups))


@lru_cache(maxsize=16)
def _random_flips(groups: int, rows: int, seed: tuple[int, int]) -> np.ndarray:
    """(rows, groups): which groups change sign."""
    return np.random.default_rng(seed).integers(2, size=(rows, groups), dtype=bool)


def _resampled(statistic: Statistic, codes: np.ndarray, count: int, seed: int) -> np.ndarray:
    blocks = _blocks(RESAMPLES, len(codes))
    return np.concatenate([statistic(_draws(count, rows, (seed, start))[:, codes]) for start, rows in blocks])


def _widened_tail(count: int) -> float:
    """Hesterberg's (2015) share for each tail, which mends the bootstrap's narrowness on few groups."""
    return float(ndtr(math.sqrt(count / (count - 1)) * stdtrit(count - 1, ALPHA / 2)))


def bootstrap(statistic: Statistic, groups: ArrayLike, seed: int = SEED) -> Estimate:
    """A statistic with its percentile interval. There is none if the resamples agree or are undefined."""
    codes, count = _codes(groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, len(codes))))[0])
        if count < MIN_GROUPS or np.isnan(value):
            return Estimate(value)
        resampled = _resampled(statistic, codes, count, seed)
    if np.isnan(resampled).mean() > ALPHA / 2:
        return Estimate(value)
    tail = _widened_tail(count)
    low, high = np.nanquantile(resampled, [tail, 1 - tail])
    return Estimate(value, float(low), float(high)) if high - low > _TIE else Estimate(value)


def ratio(parts: ArrayLike, wholes: ArrayLike, groups: ArrayLike, seed: int = SEED) -> Estimate:
    """The sum of `parts` over the sum of `wholes`."""
    codes, count = _codes(groups)
    above, below = (np.bincount(codes, np.asarray(side, float)) for side in (parts, wholes))
    return bootstrap(lambda w: np.where(w @ below, w @ above / (w @ below), np.nan), np.arange(count), seed)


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
    codes, count = _codes(groups)
    sums, sizes = np.bincount(codes, values), np.bincount(codes).astype(float)
    per_group = np.column_stack([sums, sizes])
    blocks = _blocks(RESAMPLES, count)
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
    if _codes(groups)[1] < MIN_GROUPS or not np.isfinite(value) or np.ptp(numbers) <= _TIE:
        return Estimate(value)
    ends = _range_ends(numbers, bounds)
    return _with_interval(value, _plausible_means(numbers, groups, ends, UNSEEN_WEIGHT, (seed, 0)))


def in_pooled_datasets(datasets: ArrayLike, groups: ArrayLike) -> np.ndarray:
    """Which objects count in a mean over datasets: those of datasets with `MIN_GROUPS` groups or more.

    If there is no such dataset, all count, and the mean has no interval.
    """
    (strata, count), (codes, _) = _codes(datasets), _codes(groups)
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
    codes, count = _codes(np.asarray(datasets)[kept])
    strata = [codes == code for code in range(count)]
    if not strata:
        return Estimate(np.nan)
    value = float(np.mean([numbers[stratum].mean() for stratum in strata]))
    if _codes(names[strata[0]])[1] < MIN_GROUPS or not np.isfinite(value) or np.ptp(numbers) <= _TIE:
        return Estimate(value)
    ends, unseen_weight = _range_ends(numbers, bounds), UNSEEN_WEIGHT / count
    plausible = [
        _plausible_means(numbers[stratum], names[stratum], ends, unseen_weight, (seed, place))
        for place, stratum in enumerate(strata)
    ]
    return _with_interval(value, np.mean(plausible, axis=0))


class _SignFlips:
    """The sign-flip test of paired changes, for every true mean at once. Exact to 14 groups.

    A flip splits the groups in two. It is as extreme as the data just when the true mean lies between the
    means of the two parts, so the test and its interval are read from the same numbers.
    """

    def __init__(self, changes: ArrayLike, groups: ArrayLike, datasets: ArrayLike | None, seed: int) -> None:
        numbers, (codes, count) = np.asarray(changes, float), _codes(groups)
        weights, fewest_groups = np.ones(len(numbers)), count
        if datasets is not None and count:
            kept = in_pooled_datasets(datasets, groups)
            strata, _ = _codes(np.asarray(datasets)[kept])
            numbers, weights = numbers[kept], 1 / np.bincount(strata)[strata]
            fewest_groups = len(set(codes[kept][strata == 0]))
            codes, count = _codes(strata * count + codes[kept])
        self.value = float(np.average(numbers, weights=weights)) if count else np.nan
        self.testable = fewest_groups >= MIN_GROUPS and bool(np.isfinite(self.value))
        if self.testable:
            per_group = np.column_stack(
                [np.bincount(codes, numbers * weights), np.bincount(codes, weights), np.ones(count)]
            )
            self._split(per_group, seed)

    def _split(self, per_group: np.ndarray, seed: int) -> None:
        """`per_group` has the columns: sum of changes, weight, and 1."""
        count = len(per_group)
        if 2**count <= FLIPS:
            flips = [np.arange(2**count)[:, None] >> np.arange(count) & 1]
        else:
            flips = [np.zeros((1, count), bool)]  # the data as they are
            flips += (_random_flips(count, rows, (seed, start)) for start, rows in _blocks(FLIPS, count))
        sums, weights, groups = np.vstack([block @ per_group for block in flips]).T
        all_sums, all_weights, _ = per_group.sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.stack([sums / weights, (all_sums - sums) / (all_weights - weights)])
        means[abs(means) < _TIE] = 0
        both_parts = (groups > 0) & (groups < count)
        self.lows = np.where(both_parts, np.minimum(*means), -np.inf)
        self.highs = np.where(both_parts, np.maximum(*means), np.inf)

    @property
    def p(self) -> float:
        """Two-sided, for a true mean of zero."""
        return float(np.mean((self.lows <= 0) & (self.highs >= 0))) if self.testable else np.nan

    def estimate(self, level: float = ALPHA) -> Estimate:
        """With the interval of all true means whose p-value is at least `level`."""
        if not self.testable:
            return Estimate(self.value)
        place = math.ceil(level * len(self.lows)) - 1
        low, high = np.partition(self.lows, place)[place], -np.partition(-self.highs, place)[place]
        return Estimate(self.value, float(low), float(high)) if np.isfinite(low) else Estimate(self.value)


def difference(
    changes: ArrayLike, groups: ArrayLike, seed: int = SEED, *, datasets: ArrayLike | None = None
) -> Estimate:
    """The mean of paired changes, whose interval leaves out zero just when `sign_flip` is under `ALPHA`.

    With `datasets`, each of the `in_pooled_datasets` counts equally.
    """
    return _SignFlips(changes, groups, datasets, seed).estimate()


def sign_flip(differences: ArrayLike, groups: ArrayLike, seed: int = SEED) -> float:
    """Two-sided p-value for a mean paired difference of zero, flipping whole groups."""
    return _SignFlips(differences, groups, None, seed).p


def groups_needed(change: Estimate, groups: int, threshold: float = 0) -> int | None:
    """About how many groups in all would put the interval on one side of `threshold`, if the mean holds.

    None if the mean is on the threshold, so that no sample would.
    """
    if not change.has_interval:
        return MIN_GROUPS if groups < MIN_GROUPS else None
    distance = abs(change.value - threshold)
    if distance < _TIE:
        return None
    reach = change.value - change.low if change.value > threshold else change.high - change.value
    return max(groups, math.floor(groups * (reach / distance) ** 2) + 1)


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction. A NaN is a test that was not made: it stays, and is not counted."""
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return p


def _holm_levels(p_values: np.ndarray) -> np.ndarray:
    """The level at which Holm's procedure judges each test. It stops at the first that it cannot reject."""
    levels = np.full(len(p_values), ALPHA)
    left = int(np.isfinite(p_values).sum())
    for test in np.argsort(p_values)[:left]:
        levels[test] = ALPHA / left
        left -= int(p_values[test] * left < ALPHA)
    return levels


def compare(table: pd.DataFrame, column: str, baseline: str, by: str = "model") -> list[Comparison]:
    """Every other value of `by` against `baseline`, on the objects that both have, in order of appearance.

    `table` has `id`, `group`, and one row for each object and value of `by`. If it has several values of
    `dataset`, the difference is the mean over the `in_pooled_datasets`.
    """
    datasets, count = _codes(table.dataset if "dataset" in table else np.zeros(len(table)))
    objects, groups = _codes(table.id)[0] * count + datasets, _codes(table.group)[0]
    values, (sides, labels) = (
        table[column].to_numpy(float, na_value=np.nan),
        pd.factorize(table[by].to_numpy()),
    )
    if not pd.Index(objects * len(labels) + sides).is_unique:
        raise ValueError(f"An object has several rows for one {by}, so it cannot be paired.")
    is_baseline = labels[sides] == baseline
    partners = pd.Index(objects[is_baseline]).get_indexer(objects)
    names, tests, tallies = labels[labels != baseline].tolist(), [], []
    for side in np.flatnonzero(labels != baseline):
        paired = np.flatnonzero((sides == side) & (partners >= 0))
        if count > 1:
            paired = paired[in_pooled_datasets(datasets[paired], groups[paired])]
        change = values[paired] - values[is_baseline][partners[paired]]
        wins, losses = int((change > _TIE).sum()), int((change < -_TIE).sum())
        tests.append(_SignFlips(change, groups[paired], datasets[paired] if count > 1 else None, SEED))
        tallies.append((wins, losses, len(change) - wins - losses))
    p_values = np.array([test.p for test in tests])
    levels, corrected = _holm_levels(p_values), holm(p_values)
    return [
        Comparison(name, tests[place].estimate(levels[place]), *tallies[place], float(corrected[place]))
        for place, name in enumerate(names)
    ]


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(R, N): each object's rank within each resample, from 1, equal values sharing the mean of theirs."""
    order = np.argsort(values)
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    first, last = np.searchsorted(values[order], values), np.searchsorted(values[order], values, "right")
    return np.where(np.isnan(values), np.nan, (below[:, first] + below[:, last] + 1) / 2)


def correlation(x: ArrayLike, y: ArrayLike, groups: ArrayLike, *, ranked: bool = False) -> Estimate:
    """Pearson's, or Spearman's if `ranked`. NaN under `MIN_GROUPS` groups, or if either side is constant."""
    sides = np.asarray(x, float), np.asarray(y, float)
    if _codes(groups)[1] < MIN_GROUPS or not all(np.ptp(side) > _TIE for side in sides):
        return Estimate(np.nan)

    def statistic(weights: np.ndarray) -> np.ndarray:
        shares = weights / weights.sum(1, keepdims=True)
        a, b = (_ranks(side, weights) if ranked else side for side in sides)
        a, b = (side - (shares * side).sum(1, keepdims=True) for side in (a, b))
        spread = np.sqrt((shares * a * a).sum(1) * (shares * b * b).sum(1))
        return np.where(spread > _TIE**1.5, (shares * a * b).sum(1) / spread, np.nan)

    return bootstrap(statistic, groups)


def rank_agreement(first: ArrayLike, second: ArrayLike, groups: ArrayLike) -> Estimate:
    """Kendall's tau-b between the models' means in two tables of (objects, models). 1 is the same order."""

    def statistic(weights: np.ndarray) -> np.ndarray:
        means = (weights @ np.asarray(side, float) for side in (first, second))
        a, b = (np.sign(mean[:, :, None] - mean[:, None]).reshape(len(weights), -1) for mean in means)
        return (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1))

    return bootstrap(statistic, groups)


def _bins(scores: np.ndarray) -> np.ndarray:
    """Equal bins from 0 to 1. Raw scores outside that range fall in the end bins."""
    return np.searchsorted(np.arange(1, BINS) / BINS, scores)


def calibration_error(scores: ArrayLike, ious: ArrayLike, groups: ArrayLike) -> Estimate:
    """The gap between a bin's mean score and its mean IoU, averaged over objects.

    Chance alone leaves a gap in every bin. So each group's gap counts in the direction that the other groups
    show, and the interval allows for chance in all bins at once. With too few groups, it is the plain gap.
    """
    score, (codes, count) = np.asarray(scores, float), _codes(groups)
    gaps = np.zeros((count, BINS))
    np.add.at(gaps, (codes, _bins(score)), score - np.asarray(ious, float))
    sizes = np.bincount(codes)
    in_bins = gaps.sum(0) / len(score)
    plain = float(abs(in_bins).sum())
    if count < MIN_GROUPS or np.isnan(plain):
        return Estimate(plain)
    others = gaps.sum(0) - gaps
    directions = np.sign(np.where(abs(others) > _TIE, others, others.sum(1, keepdims=True)))
    value = max(0.0, float((directions * gaps).sum() / len(score)))

    def chance(weights: np.ndarray) -> np.ndarray:
        return abs(weights @ gaps / (weights @ sizes)[:, None] - in_bins).sum(1)

    reach = float(np.quantile(_resampled(chance, np.arange(count), count, SEED), 1 - _widened_tail(count)))
    if reach <= _TIE:
        return Estimate(value)
    return Estimate(value, max(0.0, min(value, plain - reach)), plain + reach)


def auroc(
    confidence: ArrayLike, failed: ArrayLike, groups: ArrayLike, less: ArrayLike | None = None
) -> Estimate:
    """The chance that a failure has less confidence than a success; minus that for `less`, if it is given.

    NaN unless there are both. An interval needs `MIN_GROUPS` groups with a failure, as many with a success.
    """
    bad, members = np.asarray(failed, bool), np.asarray(groups)

    def area(signal: ArrayLike, weights: np.ndarray) -> np.ndarray:
        successes, failures = weights @ ~bad, weights @ bad
        ranks = (weights * _ranks(np.asarray(signal, float), weights)) @ ~bad
        return (ranks - successes * (successes + 1) / 2) / (successes * failures)

    found = bootstrap(lambda w: area(confidence, w) - (0 if less is None else area(less, w)), members)
    enough = min(len(set(members[bad])), len(set(members[~bad]))) >= MIN_GROUPS
    return found if enough else Estimate(found.value)


def frontier(quality: ArrayLike, seconds: ArrayLike) -> np.ndarray:
    """Whether each model is unbeaten: no other is as good and as fast, and better in one of the two."""
    merits = np.stack([np.asarray(quality, float), -np.asarray(seconds, float)], 1)
    margins = merits[None] - merits[:, None]
    return ~((margins >= 0).all(2) & (margins > 0).any(2)).any(1)
