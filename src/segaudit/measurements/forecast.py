"""Which untried boxes are most worth trying: expected improvement under a Gaussian process.

The chosen mask's IoU jumps where the choice changes, but each candidate's IoU and score mostly do not. So
those are what is interpolated, and the choice is made afresh in each random draw from the forecast.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from segaudit.measurements.candidates import Outcomes

_NOISE = 1e-3
"""The share of the variance that no neighbour explains."""
_DRAWS = 24


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Matern's, of order 3/2, between places that are measured in its length."""
    distances = np.sqrt(3) * cdist(first, second)
    return (1 + distances) * np.exp(-distances)


class Forecast:
    """Of the IoU at `places` (M, 4), from the `outcomes` at `known` places."""

    def __init__(
        self, known: np.ndarray, outcomes: Outcomes, places: np.ndarray, rng: np.random.Generator
    ) -> None:
        leads = outcomes.candidate_scores - outcomes.candidate_scores.mean(1, keepdims=True)
        values = np.nan_to_num(np.hstack([outcomes.candidate_ious, leads]))
        factor = np.linalg.cholesky(_correlation(known, known) + _NOISE * np.eye(len(known)))
        reach = solve_triangular(factor, _correlation(known, places), lower=True)
        surprises = solve_triangular(factor, values - values.mean(0), lower=True)
        expected = values.mean(0) + reach.T @ surprises
        self._doubt = np.sqrt((1 + _NOISE - np.square(reach).sum(0)).clip(min=0))
        sizes = np.sqrt(np.square(surprises).mean(0))
        # Heavy tails, since a mask can also collapse by itself.
        draws = expected + self._doubt[:, None] * sizes * rng.standard_t(4, (_DRAWS, 1, values.shape[1]))
        ious, scores = np.split(draws, 2, axis=2)
        self._ious = np.take_along_axis(ious, scores.argmax(2)[..., None], 2)[..., 0].clip(0, 1)
        self._places = places
        self._known_ious = outcomes.candidate_ious[np.arange(len(known)), leads.argmax(1)]

    def promising(self, count: int, sign: int) -> np.ndarray:
        """The indices of `count` places, apart from each other, that promise a lower `sign` x IoU."""
        gains = ((sign * self._known_ious).min() - sign * self._ious).clip(min=0).mean(0)
        worth, chosen = gains + 1e-6 * (self._doubt + 1e-6), []
        for _ in range(min(count, len(worth))):
            chosen.append(best := worth.argmax())
            worth = worth * (1 - _correlation(self._places, self._places[[best]])[:, 0] ** 4)
            worth[chosen] = -1
        return np.array(chosen, int)
