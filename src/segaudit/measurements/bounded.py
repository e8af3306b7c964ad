"""The search for the worst and the best box within a hard limit on CIoU loss. It needs no gradients.

A candidate is a direction in which the tight box's four edges move, and the share of the limit that it
spends. The first half of the evaluations explores; the rest mutate the extremes found so far.
"""

import itertools

import numpy as np
from tqdm import tqdm

from segaudit.measurements.boxes import Scorer
from segaudit.realism import boxes_at

_OUTWARD = np.array([-1, -1, 1, 1])
_MOVES = np.array(sorted(itertools.product((-1.0, 0.0, 1.0), repeat=4), key=np.count_nonzero)[1:])
"""Each way to move some edges equally: first the 8 that move one edge, then the 24 that move two."""
_SPREADS = (0.6, 0.45, 0.3, 0.2, 0.1)
"""How far a mutation goes, round by round."""


class BoundedSearch:
    """Every box tried on one object. Widen the limit from call to call, and earlier boxes still count."""

    def __init__(self, score: Scorer, rng: np.random.Generator, enclosing: bool, bar: tqdm) -> None:
        self.score, self.rng, self.enclosing, self.bar = score, rng, enclosing, bar
        self.tight = score.sample.tight_box
        self.boxes, self.directions, self.shares = (
            self.tight[None].astype(float),
            np.zeros((1, 4)),
            np.zeros(1),
        )
        self.ious = score(self.boxes)
        self.limit = 0.0

    def run(self, limit: float, evaluations: int) -> None:
        """Try up to `evaluations` more boxes, with losses of at most `limit`."""
        self.shares *= self.limit / limit
        self.limit, rng, start = limit, self.rng, len(self.ious)
        inner, surface = evaluations // 10, evaluations // 2
        promising = self.directions[np.argsort(self.ious, kind="stable")[: min(start - 1, surface // 8)]]
        fixed = [promising, _MOVES[:8], rng.permutation(_MOVES[8:32])[: surface // 3]]
        # Cubes put most of the move on one or two edges, which is where the worst boxes tend to be.
        spread = rng.normal(size=(4 * surface, 4)) ** rng.choice([1, 3], (4 * surface, 1))
        self._try(np.vstack([*fixed, spread]), 1.0, surface)
        self._try(rng.normal(size=(4 * inner, 4)), rng.uniform(size=4 * inner), inner)
        for done, scatter in enumerate(_SPREADS):
            count = (start + evaluations - len(self.ious)) // (len(_SPREADS) - done)
            self._mutate(self.ious, scatter, count - count // 4, push=scatter)
            self._mutate(-self.ious, scatter, count // 4, push=0)

    def _mutate(self, cost: np.ndarray, scatter: float, count: int, push: float) -> None:
        """Try neighbours of the few cheapest boxes. `push` leans them towards the limit."""
        best = np.argsort(cost, kind="stable")[: max(1, round(10 * scatter))]
        parents = best[np.arange(4 * count) % len(best)]
        directions = self.directions[parents] + scatter / 2 * self.rng.normal(size=(len(parents), 4))
        shares = self.shares[parents] + push + scatter / 2 * self.rng.normal(size=len(parents))
        self._try(directions, np.minimum(abs(shares), 1), count)

    def _try(self, directions: np.ndarray, shares: np.ndarray | float, count: int) -> None:
        """Score the first `count` candidates that are new boxes."""
        if self.enclosing:
            directions = (directions * _OUTWARD).clip(min=0) * _OUTWARD
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True).clip(min=1e-12)
        shares = np.broadcast_to(shares, len(directions))
        boxes = boxes_at(shares * self.limit, directions, self.tight, self.score.sample.mask.shape)
        first = np.unique(np.vstack([self.boxes, boxes]), axis=0, return_index=True)[1] - len(self.boxes)
        new = np.sort(first[first >= 0])[:count]
        self.ious = np.concatenate([self.ious, self.score(boxes[new], self.bar)])
        self.boxes, self.directions = (
            np.vstack([self.boxes, boxes[new]]),
            np.vstack([self.directions, directions[new]]),
        )
        self.shares = np.concatenate([self.shares, shares[new]])
