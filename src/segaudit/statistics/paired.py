"""Paired differences, whose test and interval both come from flipping the signs of groups."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from segaudit.seeds import SEED
from segaudit.statistics.means import in_pooled_datasets
from segaudit.statistics.resampling import (
    ALPHA,
    MIN_GROUPS,
    TIE,
    Estimate,
    codes_of,
    in_blocks,
)

FLIPS = 2**14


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


@lru_cache(maxsize=16)
def _random_flips(groups: int, rows: int, seed: tuple[int, int]) -> np.ndarray:
    """(rows, groups): which groups change sign."""
    return np.random.default_rng(seed).integers(2, size=(rows, groups), dtype=bool)


class _SignFlips:
    """The sign-flip test of paired changes, for every true mean at once. Exact to 14 groups.

    A flip splits the groups in two. It is as extreme as the data just when the true mean lies between the
    means of the two parts, so the test and its interval are read from the same numbers.
    """

    def __init__(self, changes: ArrayLike, groups: ArrayLike, datasets: ArrayLike | None, seed: int) -> None:
        numbers, (codes, count) = np.asarray(changes, float), codes_of(groups)
        weights, fewest_groups = np.ones(len(numbers)), count
        if datasets is not None and count:
            kept = in_pooled_datasets(datasets, groups)
            strata, _ = codes_of(np.asarray(datasets)[kept])
            numbers, weights = numbers[kept], 1 / np.bincount(strata)[strata]
            fewest_groups = len(set(codes[kept][strata == 0]))
            codes, count = codes_of(strata * count + codes[kept])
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
            flips += (_random_flips(count, rows, (seed, start)) for start, rows in in_blocks(FLIPS, count))
        sums, weights, groups = np.vstack([block @ per_group for block in flips]).T
        all_sums, all_weights, _ = per_group.sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.stack([sums / weights, (all_sums - sums) / (all_weights - weights)])
        means[abs(means) < TIE] = 0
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
    if distance < TIE:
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
    datasets, count = codes_of(table.dataset if "dataset" in table else np.zeros(len(table)))
    objects, groups = codes_of(table.id)[0] * count + datasets, codes_of(table.group)[0]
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
        wins, losses = int((change > TIE).sum()), int((change < -TIE).sum())
        tests.append(_SignFlips(change, groups[paired], datasets[paired] if count > 1 else None, SEED))
        tallies.append((wins, losses, len(change) - wins - losses))
    p_values = np.array([test.p for test in tests])
    levels, corrected = _holm_levels(p_values), holm(p_values)
    return [
        Comparison(name, tests[place].estimate(levels[place]), *tallies[place], float(corrected[place]))
        for place, name in enumerate(names)
    ]
