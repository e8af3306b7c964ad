"""An entry names one image's files. Reading it gives a scene: the image and its objects."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from segaudit.datasets.masks import MAX_OBJECTS
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Size
from segaudit.datasets.sample import Slice
from segaudit.errors import SegauditError

Skipped = tuple[str, str]
"""A name, and the reason why it is left out."""


@dataclass(frozen=True)
class Target:
    key: str
    """Tells the object from the others in its image."""
    mask: Callable[[], np.ndarray]
    """Made on demand, so that an image of a thousand objects holds one mask at a time."""
    label: str | None = None


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    intensities: str
    """The rule by which the file's values became the image's."""
    targets: list[Target]
    ignore: np.ndarray | None = None
    spacing: tuple[float, float] | None = None
    skipped: list[Skipped] = field(default_factory=list)

    @cached_property
    def digest(self) -> bytes:
        """Of the image alone."""
        return hashlib.sha256(self.image.data).digest() + repr(self.image.shape).encode()


@dataclass(eq=False)
class Entry:
    name: str
    files: tuple[str, ...]
    """The image, and then its masks."""
    group: str = ""
    label: str | None = None
    slice: Slice | None = None
    image_id: str | None = None
    """The image's id in a COCO file, by which a detector's results name it."""
    answers: dict["Survey", str] = field(default_factory=dict)
    """What the other entries told, where this one was in doubt."""

    def read(self, options: DataOptions) -> Scene:
        """Raises `Unusable` where there is nothing to measure, and `Doubt` where the others may tell."""
        raise NotImplementedError

    def mask_size(self) -> Size | None:
        """The size of the picture that was annotated, where a header says it."""
        return None


Listing = tuple[list[Entry], list[Skipped]]
Survey = Callable[[Sequence[Entry], DataOptions], str | None]
"""Looks through a dataset for the way in which its files were made. None if they do not tell."""


class Doubt(SegauditError):
    """A file could mean two things. The message is for the user, if neither `survey` nor `likely` tells."""

    def __init__(self, message: str, survey: Survey, likely: str | None = None) -> None:
        super().__init__(message)
        self.survey, self.likely = survey, likely


def size_mismatch(
    image: str, image_size: Sequence[int], mask: str, mask_size: Sequence[int]
) -> SegauditError:
    sizes = [" x ".join(map(str, size)) for size in (image_size, mask_size)]
    return SegauditError(
        f"The image {image} is {sizes[0]}, but its mask in {mask} is {sizes[1]}. Nothing is resized."
    )


def pasted(part: np.ndarray, left: int, top: int, size: Size) -> np.ndarray:
    """A whole mask from the part of it that starts at (left, top). What lies past the edge is lost."""
    whole = np.zeros(size[::-1], bool)
    part = part[max(-top, 0) :, max(-left, 0) :]
    place = whole[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]]
    place[...] = part[: place.shape[0], : place.shape[1]]
    return whole


def split_components(target: Target) -> list[Target]:
    """A target for each part of a mask. Pixels that touch at a corner are connected."""
    mask = np.ascontiguousarray(target.mask()).view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    size, crop = (mask.shape[1], mask.shape[0]), mask[top : top + height, left : left + width]
    # This algorithm numbers the parts in row order, so ids do not depend on OpenCV's default.
    count, parts = cv2.connectedComponentsWithAlgorithm(crop, 8, cv2.CV_32S, cv2.CCL_SAUF)
    if count - 1 > MAX_OBJECTS:
        raise SegauditError(
            f"A mask has {count - 1:,} components, over the limit of {MAX_OBJECTS:,} objects."
        )
    if count == 2:
        return [target]
    parts = parts.astype(np.min_scalar_type(count))

    def part(number: int) -> np.ndarray:
        return pasted(parts == number, left, top, size)

    return [Target(f"{target.key}.{n}", partial(part, n), target.label) for n in range(1, count)]
