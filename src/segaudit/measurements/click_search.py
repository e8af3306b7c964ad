"""The search among a round's valid clicks for the worst or the best. It needs no gradients and no seed.

IoU changes slowly with where a click lands, but for cliffs at which the model changes its mind. So the
search spreads its clicks evenly, to meet each plateau. It then tries the ground between clicks that
disagree, where slivers of a third answer lie. Last, it closes in around the most extreme clicks.
"""

from collections.abc import Callable

import numpy as np

from segaudit.measurements.adaptive import CLIFF

BATCH = 4
"""Clicks that are chosen together, before the model is asked about them."""


class ClickSearch:
    """The clicks tried among `pixels` (N, 2). `score` gives the IoUs of any of those."""

    def __init__(self, pixels: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> None:
        self.pixels, self.score = pixels, score
        self.xs, self.ys = np.ascontiguousarray(pixels.T)
        self.tried: list[int] = []
        self.ious = np.empty(0)
        self.nearest = np.zeros((2, len(pixels)), int)
        """For each pixel, the places in `tried` of the nearest click and of the next nearest."""
        self.gaps = np.full((2, len(pixels)), np.inf)
        """The squared distances to those two."""

    def explore(self, first: tuple[int, int], count: int) -> None:
        """Try `count` clicks, starting with `first`: half evenly, and half along cliffs if there are any."""
        goal = min(count, len(self.pixels))
        self._choose(int(np.flatnonzero((self.pixels == first).all(1))[0]))
        self._try_farthest(None, goal // 2)
        while len(self.tried) < goal:
            near, next_near = self.ious[self.nearest]
            contested = (abs(near - next_near) > CLIFF) & (self.gaps[0] > 0)
            stop = min(len(self.tried) + BATCH, goal)
            self._try_farthest(contested if contested.any() else None, stop)

    def close_in(self, sign: int, count: int) -> None:
        """Try `count` more. Each click with a low `sign` x IoU gives the farthest pixel it is nearest to."""
        goal = min(len(self.tried) + count, len(self.pixels))
        while len(self.tried) < goal:
            stop = min(len(self.tried) + BATCH, goal)
            for place in np.argsort(sign * self.ious, kind="stable"):
                self._choose_farthest(self.nearest[0] == place)
                if len(self.tried) == stop:
                    break
            self._score_chosen()

    def extreme(self, sign: int) -> tuple[int, int]:
        """The pixel (x, y) with the lowest `sign` x IoU, and the first tried of equals."""
        x, y = self.pixels[self.tried[(sign * self.ious).argmin()]]
        return int(x), int(y)

    def _try_farthest(self, among: np.ndarray | None, stop: int) -> None:
        for _ in range(stop - len(self.tried)):
            self._choose_farthest(among)
        self._score_chosen()

    def _choose_farthest(self, among: np.ndarray | None) -> None:
        """Choose the pixel farthest from every click so far, unless all of `among` have been tried."""
        gaps = self.gaps[0] if among is None else self.gaps[0] * among
        index = int(gaps.argmax())
        if gaps[index]:
            self._choose(index)

    def _choose(self, index: int) -> None:
        gap = (self.xs - self.xs[index]) ** 2 + (self.ys - self.ys[index]) ** 2
        is_nearest, among_two = gap < self.gaps
        for known, new in ((self.gaps, gap), (self.nearest, len(self.tried))):
            np.copyto(known[1], new, where=among_two)
            np.copyto(known[1], known[0], where=is_nearest)
            np.copyto(known[0], new, where=is_nearest)
        self.tried.append(index)

    def _score_chosen(self) -> None:
        waiting = self.tried[len(self.ious) :]
        self.ious = np.concatenate([self.ious, self.score(self.pixels[waiting])])
