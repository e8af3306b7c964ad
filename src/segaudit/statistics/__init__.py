"""Estimates, intervals and tests. Objects of one image or patient are alike, so all of them resample groups.

A mean has a Bayesian bootstrap, a paired difference the interval of its sign-flip test, and any other
statistic a percentile bootstrap. Missing values are never dropped: they make the answer NaN.
"""

from segaudit.statistics.association import (
    BINS,
    auroc,
    calibration_error,
    correlation,
    frontier,
    rank_agreement,
)
from segaudit.statistics.means import Bounds, in_pooled_datasets, mean, mean_of_means
from segaudit.statistics.paired import FLIPS, Comparison, compare, difference, groups_needed, holm, sign_flip
from segaudit.statistics.resampling import ALPHA, MIN_GROUPS, RESAMPLES, Estimate, bootstrap, ratio

__all__ = [
    "ALPHA",
    "BINS",
    "FLIPS",
    "MIN_GROUPS",
    "RESAMPLES",
    "Bounds",
    "Comparison",
    "Estimate",
    "auroc",
    "bootstrap",
    "calibration_error",
    "compare",
    "correlation",
    "difference",
    "frontier",
    "groups_needed",
    "holm",
    "in_pooled_datasets",
    "mean",
    "mean_of_means",
    "rank_agreement",
    "ratio",
    "sign_flip",
]
