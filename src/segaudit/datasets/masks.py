"""What the values of a mask file mean. Where they could mean two things, the user is asked."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster
from segaudit.errors import SegauditError

MAX_OBJECTS = 10_000
STRAY_PIXELS = 5
VOC_VOID = 0xE0E0C0
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray
    """(H, W) integers: indices, grey values, or colours as 0xRRGGBB."""
    objects: list[int]
    void: int | None = None
    coloured: bool = False

    def key(self, value: int) -> str:
        return f"{value:06x}" if self.coloured else str(value)


class _Ambiguous(Exception):
    """What was found, and the settings that would decide."""


def distinct(codes: np.ndarray) -> np.ndarray:
    """`np.unique`, taken over the ends of runs, of which a mask has few."""
    flat = codes.ravel()
    return np.unique(np.append(flat[:-1][flat[:-1] != flat[1:]], flat[-1:]))


def read_labels(raster: Raster, options: DataOptions, path: str) -> Labels:
    try:
        labels = _interpret(raster, options)
    except _Ambiguous as doubt:
        raise SegauditError(f"The mask {path} {doubt}") from None
    if options.masks == "merged" and len(labels.objects) > 1:
        merged = np.isin(labels.codes, labels.objects).astype(np.uint8)
        if labels.void is None:
            return Labels(merged, [1])
        merged[labels.codes == labels.void] = 2
        return Labels(merged, [1], void=2)
    if len(labels.objects) > MAX_OBJECTS:
        raise SegauditError(f"The mask {path} has more values than the limit of {MAX_OBJECTS:,} objects.")
    return labels


def _interpret(raster: Raster, options: DataOptions) -> Labels:
    if raster.palette is not None:
        return _indexed(raster.values, raster.palette, options)
    values = _visible(raster, options)
    if values.dtype.kind == "f":
        values = _whole_numbers(values, options)
    codes, coloured = _pack(values)
    found = distinct(codes)
    void = options.ignore
    if coloured and void is None and not raster.lossy and VOC_VOID in found:
        void = VOC_VOID
    background = options.background or 0
    labels = Labels(codes, [int(v) for v in found if v not in (background, void)], void, coloured)
    if options.masks == "soft":
        brightness = values.max(2) if values.ndim == 3 else values
        return _cut(brightness, _full_scale(int(brightness.max())), options)
    if options.masks and not raster.lossy:
        return labels
    if len(found) == 1 or (len(labels.objects) < 2 and found[0] >= 0):
        return labels
    return _several_values(labels, found, values, raster.lossy, options)


def _visible(raster: Raster, options: DataOptions) -> np.ndarray:
    """The colours of an opaque file, and the alpha channel of a cut-out."""
    if raster.alpha is None or raster.alpha.min() == raster.alpha.max():
        return raster.values
    if options.masks in ("merged", "soft"):
        return raster.alpha if options.masks == "soft" else raster.alpha > raster.alpha.max() / 2
    opaque = raster.alpha == raster.alpha.max()
    codes, _ = _pack(raster.values)
    colours = distinct(codes[opaque])
    if len(colours) > 1 and options.masks == "labels":
        return raster.values * (opaque[..., None] if raster.values.ndim == 3 else opaque)
    darkest, brightest = _extremes(codes)
    if len(colours) > 1 and (darkest == brightest)[opaque].mean() > 0.5 and len(colours) <= 64:
        raise _Ambiguous(
            f"has {len(colours)} flat colours on a transparent ground. Set `masks: labels` for an object a "
            "colour, or `masks: merged` for one object."
        )
    return raster.alpha


def _whole_numbers(values: np.ndarray, options: DataOptions) -> np.ndarray:
    """Floats as integers: fractions in 0..1 become 0..255, with 0.5 falling just below the midpoint."""
    if not np.isfinite(values).all():
        raise _Ambiguous("holds NaN or infinite values.")
    rounded = np.rint(values)
    if np.abs(values - rounded).max() < 1e-3:
        return rounded.astype(np.int64)
    if values.max() < 1.5 and values.min() > -0.5:
        return np.ceil(values.astype(np.float64).clip(0, 1) * 255 - 0.5).astype(np.uint8)
    if values.max() < 128 and options.masks != "soft":
        raise _Ambiguous(
            f"holds fractions from {values.min():g} to {values.max():g}, as labels do when resized with "
            "interpolation. Resize them by nearest neighbour."
        )
    return rounded.clip(0).astype(np.int64)


def _pack(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """One integer a pixel, and whether it is a colour. Grey stored as RGB is grey."""
    if values.dtype == bool:
        values = values.astype(np.uint8)
    if values.ndim == 2:
        return values, False
    red, green, blue = np.moveaxis(values, 2, 0)
    if (red == green).all() and (green == blue).all():
        return np.ascontiguousarray(red), False
    if values.max() > 255:
        red, green, blue = red >> 8, green >> 8, blue >> 8
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32), True


def _indexed(indices: np.ndarray, palette: np.ndarray, options: DataOptions) -> Labels:
    """Indices are objects. Only a palette of greys, which PNG optimisers make of a plain mask, is looked at."""
    found = distinct(indices)
    colours = palette[found]
    if options.masks == "soft":
        return _cut(palette.max(1)[indices], 255, options)
    decided = options.masks or options.background is not None or options.ignore is not None
    if not decided and (colours == colours[:, :1]).all() and colours.any():
        greys = palette[:, 0][indices]
        if len(found) > 3 and (level := _soft_level(greys, distinct(greys), greys, lossy=False)):
            return _cut(greys, level, options)
        if len(found) == 1 and colours.min() == 255:
            return _cut(greys, 255, options)
        if found[0] == 0 and colours[0].any() and not colours.all():
            raise _Ambiguous(
                "shows index 0 as light and another as black. Set `masks: soft` if the light part is the "
                "object, or `masks: labels` if index 0 is the background."
            )
    void = options.ignore
    # Indices 0 and 255 alone are a plain mask that was converted to a palette, unless 255 has VOC's void colour.
    if void is None and (set(found) - {0, 255} or _pack(palette[None])[0][0, 255] == VOC_VOID):
        void = 255
    return Labels(indices, [int(v) for v in found if v not in (options.background or 0, void)], void)


def _several_values(
    labels: Labels, found: np.ndarray, values: np.ndarray, lossy: bool, options: DataOptions
) -> Labels:
    """Tell one object with soft edges from several objects, or say why that cannot be done."""
    brightness = values.max(2) if values.ndim == 3 else values
    shown = ", ".join(labels.key(int(v)) for v in found[:8]) + (", ..." if len(found) > 8 else "")
    if labels.void is None or labels.void not in found:
        if found[0] < 0:
            raise _Ambiguous(f"has the values {shown}. Set `ignore: {found[0]}` or `background: {found[0]}`.")
        if level := _soft_level(labels.codes, found, brightness, lossy, labels.coloured):
            return _cut(brightness, level, options)
    if lossy or _is_blended(labels.codes, found):
        raise _Ambiguous(
            f"has {len(found)} values ({shown}) that blend into each other, as after JPEG or resizing. Set "
            "`masks: soft` for one object cut at the midpoint, or save exact labels and set `masks: labels`."
        )
    if options.background is None and found[0] != 0:
        raise _Ambiguous(
            f"has the values {shown} and no 0. Set `background` to the value that is no object, or "
            "`masks: labels` if all are objects."
        )
    if not labels.coloured and labels.objects[-1] in (255, 65535) and labels.objects[-1] - 1 not in found:
        likely = labels.objects[0] if labels.objects[0] >= 64 else labels.objects[-1]
        if options.ignore is None:
            raise _Ambiguous(
                f"has the values {shown}. Set `ignore: {likely}` if that value marks undecided pixels, "
                "`masks: labels` if each value is an object, or `masks: merged` if together they are one."
            )
    return labels


def _extremes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value around each pixel."""
    exact = codes if codes.dtype in (np.uint8, np.uint16) else codes.astype(np.float64)
    return cv2.erode(exact, _NEIGHBOURS), cv2.dilate(exact, _NEIGHBOURS)


def _full_scale(peak: int) -> int:
    return 255 if 128 <= peak <= 255 else peak


def _soft_level(
    codes: np.ndarray, found: np.ndarray, brightness: np.ndarray, lossy: bool, coloured: bool = False
) -> int | None:
    """The brightness of the one object, if every other value is its edge, noise or a stray pixel."""
    peak = int(brightness.max())
    if peak < 64:
        return None
    darkest, brightest = _extremes(codes)
    flat = darkest == brightest
    white = np.count_nonzero(codes == (0xFFFFFF if coloured else 255))
    if np.count_nonzero(codes) - white <= min(STRAY_PIXELS, white / 100):
        return 255
    plateaus = distinct(brightness[flat])
    if ((plateaus > peak / 8) & (plateaus < peak * 3 / 4)).any():
        return None
    if coloured:
        rgb = np.stack([found >> 16, found >> 8 & 255, found & 255], axis=1).astype(float)
        bright = rgb[rgb.max(1) > rgb.max() / 2]
        hues = bright / np.linalg.norm(bright, axis=1, keepdims=True)
        if (hues @ hues[bright.sum(1).argmax()]).min() < 0.9:
            return None
    if not lossy:
        # An edge has many values, some of them bright, and it rises: a thin object does not.
        edge_values = np.setdiff1d(distinct(brightness), [0, peak, *plateaus])
        slope = (brightness > peak / 8) & (brightness < peak) & ~flat
        rising = np.count_nonzero((brightest > codes)[slope]) > np.count_nonzero(slope) / 2
        if len(edge_values) < 3 or edge_values[-1] < peak / 2 or not rising:
            return None
    return int(plateaus[-1]) if len(plateaus) and plateaus[-1] > peak / 2 else _full_scale(peak)


def _is_blended(codes: np.ndarray, found: np.ndarray) -> bool:
    """Whether many values occur only on slopes between a lower value and a higher one."""
    darkest, brightest = _extremes(codes)
    blends = len(found) - len(distinct(codes[(codes == darkest) | (codes == brightest)]))
    return blends >= max(3, len(found) / 3)


def _cut(brightness: np.ndarray, level: int, options: DataOptions) -> Labels:
    light_ground = (options.background or 0) > level / 2
    inside = (brightness > level / 2) != light_ground
    if options.ignore is None:
        return Labels(inside.astype(np.uint8), [1] if inside.any() else [])
    codes = np.where(brightness == options.ignore, 2, inside).astype(np.uint8)
    return replace(Labels(codes, [1] if (codes == 1).any() else []), void=2)
