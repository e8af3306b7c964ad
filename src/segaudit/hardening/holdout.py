"""Which objects train a model, and which may judge it. A group, an image or a patient, is never split."""

import math
from collections.abc import Collection
from typing import NamedTuple

from tqdm import tqdm

from segaudit.datasets import Dataset
from segaudit.errors import SegauditError
from segaudit.models.record import image_digest
from segaudit.statistics import MIN_GROUPS

MOST_GROUPS = 40
"""That are held out unless more are asked for."""


class Split(NamedTuple):
    training: Dataset
    held_out: Dataset


def trained_groups(data: Dataset, images: Collection[str]) -> set[str]:
    """The groups with an image whose digest is among `images`. Other slices of a patient are too like it."""
    found: set[str] = set()
    if images:
        task = f"Looking for training images in {data.name}"
        for objects in tqdm(data.by_image(), task, unit="image", leave=False, delay=2, disable=None):
            if objects.groups[0] not in found and image_digest(objects[0].image) in images:
                found.add(objects.groups[0])
    return found


def default_hold_out(groups: int) -> int:
    """A quarter, but enough for an interval wherever as many are then left to train on."""
    if groups < 2 * MIN_GROUPS:
        return math.ceil(groups / 3)
    return min(max(MIN_GROUPS, groups // 4), MOST_GROUPS)


def split(drawn: Dataset, hold_out: int | None = None, seen: Collection[str] = ()) -> Split:
    """Hold out the first groups of a seeded draw, passing over those that the model has `seen`."""
    groups = list(dict.fromkeys(drawn.groups))
    if len(groups) < 2:
        raise SegauditError(f"{drawn.name} has one image or patient, and one must be held out to judge by.")
    if hold_out is not None and hold_out >= len(groups):
        raise SegauditError(
            f"Holding out {hold_out} of {len(groups)} images or patients leaves none to train on."
        )
    held_out = set(
        [group for group in groups if group not in seen][: hold_out or default_hold_out(len(groups))]
    )
    if not held_out:
        raise SegauditError(f"All of {drawn.name} trained this model already, so none of it can judge it.")
    objects = list(zip(drawn.ids, drawn.groups, strict=True))
    return Split(
        training=drawn.select(id for id, group in objects if group not in held_out),
        held_out=drawn.select(id for id, group in objects if group in held_out),
    )
