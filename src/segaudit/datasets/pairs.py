"""An image whose objects are the values of a mask file, or of several."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from segaudit.datasets import frames
from segaudit.datasets.entries import Doubt, Entry, Scene, Skipped, Target, size_mismatch
from segaudit.datasets.filetypes import pillow, read_image, read_mask
from segaudit.datasets.intensities import to_rgb
from segaudit.datasets.legends import NO_LEGEND, Legend
from segaudit.datasets.masks import INVERTED_ADVICE, Labels, pack, rim
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster, Size, Unusable
from segaudit.errors import SegauditError

MASKS_SURVEYED = 20


@dataclass(eq=False)
class Pair(Entry):
    legend: Legend = NO_LEGEND

    def read(self, options: DataOptions) -> Scene:
        image_path, *mask_paths = self.files
        image, masks = self._lined_up(read_image(image_path, options.channel), self.masks(), options)
        targets: list[Target] = []
        skipped: list[Skipped] = []
        ignore = None
        for number, (path, mask) in enumerate(zip(mask_paths, masks, strict=True), 1):
            found, void = self.objects(mask, options, path)
            if len(masks) > 1:
                keys = [f"{number}-{target.key}" for target in found] if len(found) > 1 else [str(number)]
                skipped += [] if found else [(f"{self.name}#{number}", "empty mask")]
                found = [replace(target, key=key) for target, key in zip(found, keys, strict=False)]
            targets += found
            if void is not None:
                ignore = void if ignore is None else ignore | void
        if not targets:
            raise Unusable("empty mask")
        window = self.legend.window(image, options)
        return Scene(to_rgb(image, window), window.rule, targets, ignore, image.spacing, skipped)

    def masks(self) -> list[Raster]:
        return [read_mask(path) for path in self.files[1:]]

    def objects(
        self, mask: Raster, options: DataOptions, path: str
    ) -> tuple[list[Target], np.ndarray | None]:
        """The objects of one mask, and its undecided pixels."""
        labels = self.legend.labels(mask, options, path)
        if not (options.masks or options.background is not None or self.legend.colours):
            self._require_not_inverted(labels, path)
        return self.legend.targets(labels, options), labels.undecided()

    def mask_size(self) -> Size | None:
        size, orientation = pillow.read_header(self.files[1])
        return size if orientation == 1 else None

    def _lined_up(
        self, image: Raster, masks: list[Raster], options: DataOptions
    ) -> tuple[Raster, list[Raster]]:
        """The image and its masks in one frame. Where only one frame fits, it is that one."""
        candidates = [(image.upright(), [mask.upright() for mask in masks]), (image, masks)]
        if masks[0].orientation != 1:  # the mask carries the rotation too, so the two turn together
            stored = options.exif == "stored"
        else:
            stored = frames.is_stored(self, image, options, lambda: _plainly(masks[0]))
        for picture, fitted in candidates[::-1] if stored else candidates:
            if all(mask.size == picture.size for mask in fitted):
                return picture, fitted
        picture, fitted = candidates[0]
        path, mask = next(p for p in zip(self.files[1:], fitted, strict=True) if p[1].size != picture.size)
        raise size_mismatch(self.files[0], picture.size, path, mask.size)

    def _require_not_inverted(self, labels: Labels, path: str) -> None:
        """A large object may well hold most of the image's edge, but not in most of a dataset's masks."""
        if _rim_share(labels) > 0.5 and _polarity_of_others not in self.answers:
            message = f"The mask {path} has an object along most of its edge, {INVERTED_ADVICE}"
            raise Doubt(message, _polarity_of_others)


def _plainly(mask: Raster) -> np.ndarray:
    """Codes whose outlines are a mask's own, whatever its values turn out to mean."""
    if mask.alpha is not None and mask.alpha.min() < mask.alpha.max():
        return mask.alpha > mask.alpha.max() / 2
    if mask.lossy:
        return np.atleast_3d(mask.values).max(2) > mask.values.max() / 2
    return pack(mask.values)[0]


def _rim_share(labels: Labels) -> float:
    """How much of the image's edge a mask's only object holds, if it leaves any background."""
    if len(labels.objects) != 1:
        return 0.0
    share = float(np.mean(rim(labels.codes) == labels.objects[0]))
    return 0.0 if share and labels.codes.all() else share


def _polarity_of_others(entries: Sequence[Entry], options: DataOptions) -> str | None:
    shares = []
    for entry in entries[:: -(-len(entries) // MASKS_SURVEYED)]:
        if isinstance(entry, Pair):
            with suppress(SegauditError):
                labels = entry.legend.labels(entry.masks()[0], options, entry.files[1])
                shares += [_rim_share(labels)] if labels.objects else []
    return "as drawn" if shares and np.mean(shares) <= 0.6 else None
