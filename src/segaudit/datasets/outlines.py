"""An image whose objects are shapes in an annotation file: polygons, runs, or small masks with an offset."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import cv2
import numpy as np

from segaudit.datasets import frames
from segaudit.datasets.entries import Entry, Scene, Skipped, Target, size_mismatch
from segaudit.datasets.filetypes import read_image
from segaudit.datasets.intensities import show
from segaudit.datasets.masks import MAX_OBJECTS
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster, Size, Unusable
from segaudit.errors import SegauditError

NO_MASK = "annotation with no mask"
_ROUNDING_PX = 0.01
"""A pixel's coordinate that was saved as a share of the image can come back just below itself."""


class Shape(NamedTuple):
    key: str
    label: str | None
    draw: Callable[[Size], np.ndarray]
    """Its mask in an image of that size. Raises `Unusable`, or whatever malformed numbers lead to."""


class Annotation(NamedTuple):
    shapes: Sequence[Shape]
    size: Size | None = None
    """Of the image, where the file says it."""
    undecided: Sequence[Shape] = ()


@dataclass(eq=False)
class Outlined(Entry):
    source: str = ""
    """The annotation file."""

    def annotation(self, options: DataOptions) -> Annotation:
        raise NotImplementedError

    def picture(self, options: DataOptions) -> Raster:
        return read_image(self.files[0], options.channel)

    def mask_size(self) -> Size | None:
        return self.annotation(DataOptions()).size

    def read(self, options: DataOptions) -> Scene:
        shapes, size, undecided = self.annotation(options)
        if not shapes:
            raise Unusable("image with no mask")
        if len(shapes) > MAX_OBJECTS:
            raise SegauditError(f"{self.source} gives {self.name} over the limit of {MAX_OBJECTS:,} objects.")
        stored = self.picture(options)
        candidates = [stored.upright(), stored]
        if frames.is_stored(
            self, stored, options, lambda: _union(self._drawn(shapes, stored.size)[0], stored.size)
        ):
            candidates.reverse()
        image = next((image for image in candidates if size in (None, image.size)), None)
        if image is None:
            raise size_mismatch(self.files[0], candidates[0].size, self.source, size or ())
        targets, skipped = self._drawn(shapes, image.size)
        ignore = _union(self._drawn(undecided, image.size)[0], image.size) if undecided else None
        return Scene(*show(image, options.window), targets, ignore, image.spacing, skipped)

    def _drawn(self, shapes: Iterable[Shape], size: Size) -> tuple[list[Target], list[Skipped]]:
        """Each shape is drawn once to try it, and again when it is wanted, so that no mask is kept."""
        targets, skipped = [], []
        for shape in shapes:
            try:
                if not shape.draw(size).any():
                    raise Unusable("degenerate shape")
            except Unusable as reason:
                skipped.append((f"{self.name}#{shape.key}", str(reason)))
            except SegauditError:
                raise
            except (ValueError, TypeError, LookupError, OverflowError) as error:
                skipped.append((f"{self.name}#{shape.key}", f"malformed shape: {error}"))
            else:
                targets.append(Target(shape.key, partial(shape.draw, size), shape.label))
        return targets, skipped


def _union(targets: Iterable[Target], size: Size) -> np.ndarray:
    return reduce(np.logical_or, (target.mask() for target in targets), np.zeros(size[::-1], bool))


def points_of(coordinates: Any, size: Size, scale: Any = 1) -> np.ndarray:
    """(N, 2) in pixels. Libraries allocate in proportion to an outline's length, so that is bounded."""
    flat = np.asarray(coordinates, float).ravel()
    points = flat.reshape(-1, 2) * scale if len(flat) % 2 == 0 else None
    if points is None or not np.abs(points).max(initial=0) < 10 * max(size):
        raise ValueError("coordinates that are unpaired or far outside the image")
    return points


def whole_pixels(shares: Any, size: Size) -> np.ndarray:
    """(N, 2) integers, from coordinates that are shares of the image's width and height."""
    return np.floor(points_of(shares, size, size) + _ROUNDING_PX).astype(np.int32)


def fill_shares(polygons: Iterable[Any], size: Size) -> np.ndarray:
    """Polygons in shares of the image, filled by OpenCV, as Ultralytics and FiftyOne fill them."""
    mask = np.zeros(size[::-1], np.uint8)
    outlines = [whole_pixels(polygon, size) for polygon in polygons]
    if outlines := [outline for outline in outlines if len(outline) >= 3]:
        cv2.fillPoly(mask, outlines, (1,))
    return mask.view(bool)
