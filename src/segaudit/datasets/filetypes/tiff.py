"""TIFF pictures and stacks, through tifffile."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from segaudit.datasets.filetypes import pillow
from segaudit.datasets.pixels import Raster, Volume, native, reading, require_within_limit, unreadable
from segaudit.errors import SegauditError

ENDINGS = ".tif", ".tiff"
SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_ODD_TAGS = RuntimeError, ZeroDivisionError, LookupError, TypeError
"""What tifffile and its codecs raise on a damaged file. They are caught around its own calls alone."""
_DARKEST_COLOUR = 64
_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "nm": 1e-6} | dict.fromkeys(("um", "µm", "\\u00B5m", "micron"), 1e-3)


class _Tiff:
    """A file's main picture, with its axes in tifffile's letters: S is samples, and Q and I are unnamed."""

    def __init__(self, path: str, file: Any) -> None:
        with reading(path, *_ODD_TAGS):
            first = next(iter(file.series), None)
        if first is None or 0 in first.shape or not {*"YX"} <= {*first.axes}:
            raise unreadable(path, "it holds no picture")
        self.path, self.file, self.page = path, file, first.keyframe
        self.kind = getattr(self.page.photometric, "name", "")
        # Pages that were written one by one are a series each. A smaller one is a thumbnail.
        self.series = [series for series in file.series if series.shape == first.shape]
        axes = first.axes
        if axes.endswith("QYX") and first.shape[-1] <= 4:  # colour that was saved without saying so
            axes = axes.removesuffix("QYX") + "YXS"
        sizes = zip("I" + axes, (len(self.series), *first.shape), strict=True)
        kept = [(axis, size) for axis, size in sizes if size > 1 or axis in "YX"]
        self.axes, self.shape = "".join(axis for axis, _ in kept), tuple(size for _, size in kept)
        self.pages = "".join(axis for axis in self.axes if axis not in "YXSC")
        """The axes that are neither a picture's nor its channels."""
        if len(self.pages) > 1:
            raise SegauditError(f"{path} has the axes {self.axes}. Save one stack a file.")
        require_within_limit(path, self.count("X"), self.count("Y"), self.count(self.pages + "SC"))

    def count(self, axes: str) -> int:
        return math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis in axes)

    def array(self, depth: str = "") -> np.ndarray:
        """(depth, rows, columns, channels), where every other axis counts as channels."""
        with reading(self.path, *_ODD_TAGS):
            parts = [series.asarray() for series in self.series]
        array = native(parts[0] if len(parts) == 1 else np.stack(parts)).reshape(self.shape)
        leading = [self.axes.index(axis) for axis in depth + "YX"]
        array = np.moveaxis(array, leading, range(len(leading)))
        return array.reshape(self.count(depth), self.count("Y"), self.count("X"), -1)

    @property
    def has_alpha(self) -> bool:
        return [getattr(sample, "name", "") for sample in self.page.extrasamples] in (
            ["ASSOCALPHA"],
            ["UNASSALPHA"],
        )


@contextmanager
def _opened(path: str) -> Iterator[_Tiff]:
    import tifffile

    with reading(path, *_ODD_TAGS):
        file = tifffile.TiffFile(path)
    with file, reading(path):
        yield _Tiff(path, file)


def is_stack(path: str) -> bool:
    """Whether a mask has slices. ImageJ's header calls them channels unless it is told otherwise."""
    with _opened(path) as tiff:
        if not (tiff.axes == "SYX" and tiff.file.is_shaped):
            return tiff.count(tiff.pages + "C") > 1
        planes = tiff.array()
    # tifffile saves three or four slices just as it saves the planes of a colour picture.
    differ = bool((planes != planes[..., :1]).any())
    if differ and planes.max() >= _DARKEST_COLOUR:
        raise SegauditError(
            f"The mask {path} could be {planes.shape[3]} slices or one colour picture. Set `stacks` to true "
            "or to false."
        )
    return differ


def read_raster(path: str, is_mask: bool) -> Raster:
    with _opened(path) as tiff:
        lossy = "JPEG" in getattr(tiff.page.compression, "name", "")
        if tiff.kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "") and not tiff.pages:
            return replace(pillow.read_raster(path), lossy=lossy)  # which converts CMYK, YCbCr and Lab
        if tiff.pages and (is_mask or tiff.pages in "ZT" or tiff.count("SC") > 1):
            advice = "Set `stacks: true` if all the masks are." if is_mask else "Its mask is one picture."
            raise SegauditError(f"{path} is a stack of pages. {advice}")
        array = tiff.array()[0]
        if tiff.kind == "PALETTE" and tiff.page.bitspersample <= 8 and array.shape[2] == 1:
            raster = Raster(array[..., 0].astype(np.uint8), palette=_palette(tiff.page.colormap))
        elif array.shape[2] == 1 or tiff.has_alpha:
            raster = Raster.with_alpha(array)
        else:
            raster = Raster(array[..., :3] if tiff.kind == "RGB" else array)
        orientation = int(tiff.page.tags.valueof("Orientation", 1))
        min_is_white = tiff.kind == "MINISWHITE"
        return replace(raster, lossy=lossy, orientation=orientation, min_is_white=min_is_white)


def _palette(colours: np.ndarray | None) -> np.ndarray | None:
    """The standard asks for 16 bits a colour, and some writers give 8."""
    if colours is None or colours.ndim != 2:
        return None
    palette = np.zeros((256, 3), np.uint8)
    palette[: colours.shape[1]] = colours.T[:256] >> (8 if colours.max() > 255 else 0)
    return palette


def open_volume(path: str) -> Volume:
    with _opened(path) as tiff:
        depth = tiff.pages or tiff.axes[0].strip("Y")
        others = "".join(axis for axis in "SC" if axis != depth)

        def voxels() -> np.ndarray:
            with _opened(path) as again:
                return again.array(depth).swapaxes(0, 2)

        return Volume(
            (tiff.count("X"), tiff.count("Y"), tiff.count(depth)),
            voxels,
            channels=tiff.count(others),
            is_colour="S" in others and tiff.count("S") in (3, 4),
            spacing=_imagej_spacing(tiff),
            min_is_white=tiff.kind == "MINISWHITE",
        )


def _imagej_spacing(tiff: _Tiff) -> tuple[float, ...] | None:
    about = tiff.file.imagej_metadata or {}
    scale, (across, down) = _MILLIMETRES.get(about.get("unit", "")), tiff.page.resolution
    if not (scale and across and down):
        return None
    return scale / across, scale / down, scale * abs(float(about.get("spacing", 1)))
