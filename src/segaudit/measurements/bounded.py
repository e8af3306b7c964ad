"""The search for the worst and the best box within a hard limit on CIoU loss. It needs no gradients.

A box is a direction in which the tight box's four edges move, and the share of the limit that it spends. The
first boxes explore. Then, round by round, a forecast picks the next few from many that are proposed.
"""

import itertools
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from segaudit.measurements.boxes import Scorer
from segaudit.measurements.candidates import CandidateScorer, Outcomes
from segaudit.measurements.forecast import Forecast
from segaudit.realism import boxes_at

_OUTWARD = np.array([-1, -1, 1, 1])
_MOVES = np.array(sorted(itertools.product((-1.0, 0.0, 1.0), repeat=4), key=np.count_nonzero)[1:])
"""Each way to move some edges equally: first the 8 that move one edge, then the 24 that move two."""
_EXPLORING, _UPWARD = 0.35, 0.2
"""The share of the evaluations that explores, and the share of the rest that seeks the best box."""
_ROUNDS, _SMALLEST_ROUND = 12, 5
_PROPOSED, _MOST_PROPOSED = 60, 3000
"""Boxes for each one that is tried, and in one round."""
_MOST_KNOWN = 400
"""Boxes that a forecast rests on."""
_SCATTERS = (0.3, 0.1, 0.03)
"""How far a proposal goes from the box that it is a neighbour of."""
_LENGTH = 0.8
"""The distance over which outcomes stay alike, as a share of the limit."""


class _Boxes(NamedTuple):
    corners: np.ndarray
    directions: np.ndarray
    shares: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "_Boxes":
        return _Boxes(*(part[rows] for part in self))


class BoundedSearch:
    """Every box tried on one object. Widen the limit from call to call, and earlier boxes still count."""

    def __init__(self, score: Scorer, rng: np.random.Generator, enclosing: bool, bar: tqdm) -> None:
        self.score, self.rng, self.enclosing, self.bar = CandidateScorer(score), rng, enclosing, bar
        self.tight, self.size = score.sample.tight_box, score.sample.mask.shape
        self.tried = _Boxes(self.tight[None].astype(float), np.zeros((1, 4)), np.zeros(1))
        self.outcomes = self.score(self.boxes)
        self.limit = 0.0

    @property
    def boxes(self) -> np.ndarray:
        return self.tried.corners

    @property
    def ious(self) -> np.ndarray:
        return self.outcomes.ious

    def run(self, limit: float, evaluations: int) -> None:
        """Try up to `evaluations` more boxes, with losses of at most `limit`."""
        self.tried = self.tried._replace(shares=self.tried.shares * self.limit / limit)
        self.limit, end = limit, len(self.ious) + evaluations
        self._explore(max(round(_EXPLORING * evaluations), min(8, evaluations)))
        rounds = min(_ROUNDS, -(-(end - len(self.ious)) // _SMALLEST_ROUND))
        for left in range(rounds, 0, -1):
            self._follow_forecast((end - len(self.ious)) // left)

    def _explore(self, count: int) -> None:
        """At the limit: the directions that were worst within the last one, one edge, two, then any."""
        worst = np.argsort(self.ious, kind="stable")[: min(len(self.ious) - 1, count // 8)]
        fixed = [self.tried.directions[worst], _MOVES[:8], self.rng.permutation(_MOVES[8:32])[: count // 3]]
        directions = np.vstack([*fixed, self._any_directions(4 * count)])
        self._try(self._new_boxes(directions, np.ones(len(directions))).take(slice(count)))

    def _follow_forecast(self, count: int) -> None:
        proposed = self._propose(min(_PROPOSED * count, max(_MOST_PROPOSED, 2 * count)))
        if not len(proposed.shares):  # a tiny object in a tiny image has few boxes
            return
        known = self._informative()
        outcomes = Outcomes(*(part[known] for part in self.outcomes))
        forecast = Forecast(
            self._places(self.boxes[known]), outcomes, self._places(proposed.corners), self.rng
        )
        upward = forecast.promising(round(_UPWARD * count), -1)
        chosen = dict.fromkeys([*upward, *forecast.promising(count, 1)])
        self._try(proposed.take(np.array(list(chosen)[:count])))

    def _propose(self, count: int) -> _Boxes:
        """Half are anywhere, mostly at the limit. Half are neighbours of the worst and best boxes so far."""
        rng, half, ranked = self.rng, count // 2, np.argsort(self.ious, kind="stable")
        parents = rng.choice([*ranked[:2], *ranked[:10], *ranked[-3:]], half)
        scatter = rng.choice(_SCATTERS, half)
        directions = self.tried.directions[parents] + scatter[:, None] * rng.normal(size=(half, 4))
        shares = abs(self.tried.shares[parents] + scatter * rng.normal(0.5, 1, half))
        return self._new_boxes(
            np.vstack([self._any_directions(half), directions]),
            np.concatenate([rng.uniform(0, 3, half), shares]).clip(max=1),
        )

    def _any_directions(self, count: int) -> np.ndarray:
        # Cubes put most of the move on one or two edges, which is where the worst boxes tend to be.
        return self.rng.normal(size=(count, 4)) ** self.rng.choice([1, 3], (count, 1))

    def _informative(self) -> np.ndarray:
        """The indices of all boxes so far, or of the worst, the best and a random part of the rest."""
        ranked = np.argsort(self.ious, kind="stable")
        if len(ranked) <= _MOST_KNOWN:
            return ranked
        worst, rest, best = np.split(ranked, [_MOST_KNOWN // 4, -_MOST_KNOWN // 20])
        return np.concatenate([worst, best, self.rng.permutation(rest)])[:_MOST_KNOWN]

    def _places(self, boxes: np.ndarray) -> np.ndarray:
        extent = np.tile(self.tight[2:] - self.tight[:2] + 1, 2)
        return (boxes - self.tight) / (extent * self.limit * _LENGTH)

    def _new_boxes(self, directions: np.ndarray, shares: np.ndarray) -> _Boxes:
        """In order, without those that repeat a box."""
        if self.enclosing:
            directions = (directions * _OUTWARD).clip(min=0) * _OUTWARD
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-12)
        corners = boxes_at(shares * self.limit, directions, self.tight, self.size)
        first = np.unique(np.vstack([self.boxes, corners]), axis=0, return_index=True)[1] - len(self.boxes)
        return _Boxes(corners, directions, shares).take(np.sort(first[first >= 0]))

    def _try(self, boxes: _Boxes) -> None:
        outcomes = self.score(boxes.corners, self.bar)
        self.tried = _Boxes(*map(np.concatenate, zip(self.tried, boxes, strict=True)))
        self.outcomes = Outcomes(*map(np.concatenate, zip(self.outcomes, outcomes, strict=True)))
