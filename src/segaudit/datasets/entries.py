"""An entry names one image's files. Reading it gives a scene: the image and its objects."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from segaudit.datasets.masks import MAX_OBJECTS, Labels, read_labels
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster, Unusable, read_raster, to_rgb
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

    def read(self, options: DataOptions) -> Scene:
        """Raises `Unusable` where there is nothing to measure."""
        raise NotImplementedError


class Pair(Entry):
    """An image file, with a mask file or several."""

    stored_frame = False
    """Whether the masks were drawn with no regard to EXIF rotation."""

    def read(self, options: DataOptions) -> Scene:
        image_path, *mask_paths = self.files
        image, masks = read_raster(image_path), [read_raster(path) for path in mask_paths]
        image, masks = line_up(image, masks, self.files, self.stored_frame)
        targets, skipped, ignore = [], [], None
        for number, (path, mask) in enumerate(zip(mask_paths, masks, strict=True), 1):
            labels = read_labels(mask, options, path)
            prefix = f"{number}-" if len(masks) > 1 else ""
            if prefix and not labels.objects:
                skipped.append((f"{self.name}#{number}", "empty mask"))
            classes = {} if options.masks == "merged" else options.classes or self.classes(labels)
            for value in labels.objects:
                key = str(number) if prefix and len(labels.objects) == 1 else prefix + labels.key(value)
                targets.append(Target(key, partial(np.equal, labels.codes, value), classes.get(value)))
            if labels.void is not None:
                void = labels.codes == labels.void
                ignore = void if ignore is None else ignore | void
        if not targets:
            raise Unusable("empty mask")
        return Scene(to_rgb(image, options.window), targets, ignore, skipped=skipped)

    def classes(self, labels: Labels) -> dict[int, str]:
        """The class of each mask value, for layouts that record it."""
        return {}


def line_up(
    image: Raster, masks: list[Raster], paths: tuple[str, ...], stored_frame: bool
) -> tuple[Raster, list[Raster]]:
    """The image and its masks in one frame: upright, unless they only fit as stored."""
    frames = [(image.upright(), [mask.upright() for mask in masks]), (image, masks)]
    for picture, fitted in frames[::-1] if stored_frame else frames:
        if all(mask.size == picture.size for mask in fitted):
            return picture, fitted
    picture, fitted = frames[0]
    path, mask = next(pair for pair in zip(paths[1:], fitted, strict=True) if pair[1].size != picture.size)
    raise size_mismatch(paths[0], picture.size, path, mask.size)


def size_mismatch(
    image: str, image_size: tuple[int, ...], mask: str, mask_size: tuple[int, ...]
) -> SegauditError:
    sizes = [" x ".join(map(str, size)) for size in (image_size, mask_size)]
    return SegauditError(
        f"The image {image} is {sizes[0]}, but its mask in {mask} is {sizes[1]}. Nothing is resized."
    )


def split_components(target: Target) -> list[Target]:
    """A target for each part of a mask. Pixels that touch at a corner are connected."""
    mask = np.ascontiguousarray(target.mask(), np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    shape, box = mask.shape, np.s_[y : y + height, x : x + width]
    # This algorithm numbers the parts in row order, so ids do not depend on OpenCV's default.
    count, parts = cv2.connectedComponentsWithAlgorithm(mask[box], 8, cv2.CV_32S, cv2.CCL_SAUF)
    if count - 1 > MAX_OBJECTS:
        raise SegauditError(
            f"A mask has {count - 1:,} components, over the limit of {MAX_OBJECTS:,} objects."
        )

    def part(number: int) -> np.ndarray:
        whole = np.zeros(shape, bool)
        whole[box] = parts == number
        return whole

    if count == 2:
        return [target]
    return [Target(f"{target.key}.{n}", partial(part, n), target.label) for n in range(1, count)]
