"""Where a user would click on an object, or put a box around it."""

import hashlib

import numpy as np

from segaudit.datasets.sample import Sample
from segaudit.errors import require_known
from segaudit.metrics import centroid, distances, extent
from segaudit.seeds import SEED

POINT_STRATEGIES = ("deepest", "centroid", "random", "near_boundary")
STRATEGIES = (*POINT_STRATEGIES, "box")
JITTER = 0.1


def object_rng(sample: Sample, seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one object, the same whichever objects were measured before it."""
    return np.random.default_rng(
        list(hashlib.sha256(ascii((int(seed), purpose, sample.id)).encode()).digest())
    )


def make_prompt(sample: Sample, strategy: str = "deepest", seed: int = SEED) -> np.ndarray:
    """A pixel (x, y) of the object, or for "box" its tight box (x1, y1, x2, y2), as integers.

    Depth is the distance to the background, which includes all that lies beyond the image's edge.
    Of equally good pixels, "deepest" and "centroid" take the first in row order.
    """
    require_known("prompt", strategy, STRATEGIES)
    if strategy == "box":
        return sample.tight_box
    rows, columns = extent(sample.mask)
    part = np.pad(sample.mask[rows, columns], 1)
    ys, xs = np.nonzero(part)
    rng = object_rng(sample, seed, strategy)
    if strategy == "random":
        chosen = rng.integers(len(xs))
    elif strategy == "centroid":
        x, y = centroid(part)
        chosen = ((xs - x) ** 2 + (ys - y) ** 2).argmin()
    elif strategy == "deepest":
        chosen = distances(part, ~part).argmax()
    else:
        depth = distances(part, ~part)
        miss = np.abs(depth - depth.max() / 10)
        chosen = rng.choice(np.flatnonzero(miss < miss.min() + 0.5))
    return np.array([xs[chosen] + columns.start - 1, ys[chosen] + rows.start - 1])


def jitter(prompt: np.ndarray, prediction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four prompts near `prompt`, inside the image. Only the model's own `prediction` sets the scale.

    A point moves a tenth of the root of the predicted area, at least a pixel, in four directions at right
    angles. Each edge of a box moves by up to a tenth of the box's width or height.
    """
    if len(prompt) == 2:
        angles = rng.uniform(0, np.pi / 2) + np.arange(4) * np.pi / 2
        radius = max(1, JITTER * np.sqrt(np.count_nonzero(prediction)))
        moves = radius * np.stack([np.cos(angles), np.sin(angles)], 1)
    else:
        moves = rng.uniform(-JITTER, JITTER, (4, 4)) * np.tile(prompt[2:] - prompt[:2], 2)
    height, width = prediction.shape
    return np.clip(prompt + moves, 0, np.resize([width - 1, height - 1], len(prompt)))
