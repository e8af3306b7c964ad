"""How one quantity follows another: correlations, calibration, detection and rankings."""

import numpy as np
from numpy.typing import ArrayLike

from segaudit.seeds import SEED
from segaudit.statistics.resampling import (
    MIN_GROUPS,
    TIE,
    Estimate,
    bootstrap,
    codes_of,
    resample,
    widened_tail,
)

BINS = 10


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(R, N): each object's rank within each resample, from 1, equal values sharing the mean of theirs."""
    order = np.argsort(values)
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    first, last = np.searchsorted(values[order], values), np.searchsorted(values[order], values, "right")
    return np.where(np.isnan(values), np.nan, (below[:, first] + below[:, last] + 1) / 2)


def correlation(x: ArrayLike, y: ArrayLike, groups: ArrayLike, *, ranked: bool = False) -> Estimate:
    """Pearson's, or Spearman's if `ranked`. NaN under `MIN_GROUPS` groups, or if either side is constant."""
    sides = np.asarray(x, float), np.asarray(y, float)
    if codes_of(groups)[1] < MIN_GROUPS or not all(np.ptp(side) > TIE for side in sides):
        return Estimate(np.nan)

    def statistic(weights: np.ndarray) -> np.ndarray:
        shares = weights / weights.sum(1, keepdims=True)
        a, b = (_ranks(side, weights) if ranked else side for side in sides)
        a, b = (side - (shares * side).sum(1, keepdims=True) for side in (a, b))
        spread = np.sqrt((shares * a * a).sum(1) * (shares * b * b).sum(1))
        return np.where(spread > TIE**1.5, (shares * a * b).sum(1) / spread, np.nan)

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
    score, (codes, count) = np.asarray(scores, float), codes_of(groups)
    gaps = np.zeros((count, BINS))
    np.add.at(gaps, (codes, _bins(score)), score - np.asarray(ious, float))
    sizes = np.bincount(codes)
    in_bins = gaps.sum(0) / len(score)
    plain = float(abs(in_bins).sum())
    if count < MIN_GROUPS or np.isnan(plain):
        return Estimate(plain)
    others = gaps.sum(0) - gaps
    directions = np.sign(np.where(abs(others) > TIE, others, others.sum(1, keepdims=True)))
    value = max(0.0, float((directions * gaps).sum() / len(score)))

    def chance(weights: np.ndarray) -> np.ndarray:
        return abs(weights @ gaps / (weights @ sizes)[:, None] - in_bins).sum(1)

    reach = float(np.quantile(resample(chance, np.arange(count), count, SEED), 1 - widened_tail(count)))
    if reach <= TIE:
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
