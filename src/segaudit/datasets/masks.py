"""What the values of a mask file mean. Where they could mean two things, the user is asked."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster
from segaudit.errors import SegauditError

MAX_OBJECTS = 10_000
STRAY_PIXELS = 5
VOC_VOID = 0xE0E0C0
INVERTED_ADVICE = (
    "as an inverted mask has. Set `background` to that value (255 for white) if it is no object, or to 0 if "
    "it is one."
)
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

    def undecided(self) -> np.ndarray | None:
        return None if self.void is None else self.codes == self.void


class _Rules(NamedTuple):
    """The settings that say what a mask's values mean, with a colour as the value that it has in the file."""

    masks: str | None
    background: int | None
    ignore: int | None


class _Ambiguous(Exception):
    """What was found, and the settings that would decide."""


def distinct(codes: np.ndarray) -> np.ndarray:
    """`np.unique`, taken over the ends of runs, of which a mask has few."""
    flat = codes.ravel()
    return np.unique(np.append(flat[:-1][flat[:-1] != flat[1:]], flat[-1:]))


def read_labels(raster: Raster, options: DataOptions, path: str) -> Labels:
    rules = _Rules(options.masks, *(_as_value(v, raster) for v in (options.background, options.ignore)))
    try:
        labels = _indexed(raster, rules) if raster.palette is not None else _direct(raster, rules)
        if not options.masks and options.background is None:
            _require_not_inverted(labels)
    except _Ambiguous as doubt:
        raise SegauditError(f"The mask {path} {doubt}") from None
    if options.masks == "merged":
        return _one_object(np.isin(labels.codes, labels.objects), labels.undecided())
    if len(labels.objects) > MAX_OBJECTS:
        raise SegauditError(f"The mask {path} has more values than the limit of {MAX_OBJECTS:,} objects.")
    return labels


def _as_value(setting: int | str | None, raster: Raster) -> int | None:
    """The code that a setting has in this file. In a colour mask, a plain 255 means white, and not blue."""
    if setting is None or (isinstance(setting, int) and (raster.values.ndim == 2 or not 0 < setting < 256)):
        return setting
    colour = int(setting[1:], 16) if isinstance(setting, str) else setting * 0x010101
    if raster.palette is not None and isinstance(setting, str):
        found = distinct(raster.values)
        same = found[(raster.palette[found] == list(colour.to_bytes(3))).all(1)]
        return int(same[0]) if len(same) else -1
    return colour // 0x010101 if colour % 0x010101 == 0 and not pack(raster.values)[1] else colour


def rim(codes: np.ndarray) -> np.ndarray:
    """The values along the image's edge."""
    return np.r_[codes[0], codes[-1], codes[:, 0], codes[:, -1]]


def _require_not_inverted(labels: Labels) -> None:
    values = np.unique(rim(labels.codes))
    if len(values) == 1 and values[0] in labels.objects and not labels.codes.all():
        raise _Ambiguous(f"has an object all around its edge, {INVERTED_ADVICE}")


def _direct(raster: Raster, rules: _Rules) -> Labels:
    values = _visible(raster, rules)
    if values.dtype.kind == "f":
        values = _whole_numbers(values, rules)
    codes, coloured = pack(values)
    found = distinct(codes)
    brightness = _brightness(codes, coloured)
    if rules.masks == "soft":
        return _cut(brightness, _full_scale(int(brightness.max())), rules)
    background, void = rules.background or 0, rules.ignore
    if coloured and not raster.lossy and void not in found and VOC_VOID in found:
        void = VOC_VOID
    labels = Labels(codes, [int(v) for v in found if v not in (background, void)], void, coloured)
    if (rules.masks and not raster.lossy) or (
        len(labels.objects) < 2 and min(labels.objects, default=0) >= 0
    ):
        return labels
    return _several_values(labels, found, brightness, raster.lossy, rules)


def _visible(raster: Raster, rules: _Rules) -> np.ndarray:
    """The colours of an opaque file, and the alpha channel of a cut-out."""
    if raster.alpha is None or raster.alpha.min() == raster.alpha.max():
        return raster.values
    if rules.masks in ("merged", "soft"):
        return raster.alpha if rules.masks == "soft" else raster.alpha > raster.alpha.max() / 2
    opaque = raster.alpha == raster.alpha.max()
    codes, _ = pack(raster.values)
    colours = distinct(codes[opaque])
    if len(colours) > 1 and rules.masks == "labels":
        return raster.values * (opaque[..., None] if raster.values.ndim == 3 else opaque)
    if 1 < len(colours) <= 64 and _flat(codes)[opaque].mean() > 0.5:
        raise _Ambiguous(
            f"has {len(colours)} flat colours on a transparent ground. Set `masks: labels` for an object a "
            "colour, or `masks: merged` for one object."
        )
    return raster.alpha


def _whole_numbers(values: np.ndarray, rules: _Rules) -> np.ndarray:
    """Floats as integers: fractions in 0..1 become 0..255, with 0.5 falling just below the midpoint."""
    if not np.isfinite(values).all():
        raise _Ambiguous("holds NaN or infinite values.")
    rounded = np.rint(values)
    if np.abs(values - rounded).max() < 1e-3:
        return rounded.astype(np.int64)
    if values.max() < 1.5 and values.min() > -0.5:
        return np.ceil(values.astype(np.float64).clip(0, 1) * 255 - 0.5).astype(np.uint8)
    if values.max() < 128 and rules.masks != "soft":
        raise _Ambiguous(
            f"holds fractions from {values.min():g} to {values.max():g}, as labels do when resized with "
            "interpolation. Resize them by nearest neighbour."
        )
    return rounded.clip(0).astype(np.int64)


def pack(values: np.ndarray) -> tuple[np.ndarray, bool]:
    """One integer a pixel, and whether it is a colour. Grey stored as RGB is grey."""
    if values.min() >= 0 and values.max() < 1 << 16:
        values = values.astype(np.min_scalar_type(int(values.max())), copy=False)
    if values.ndim == 2:
        return values, False
    red, green, blue = np.moveaxis(values, 2, 0)
    if (red == green).all() and (green == blue).all():
        return np.ascontiguousarray(red), False
    if values.max() > 255:
        red, green, blue = red >> 8, green >> 8, blue >> 8
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32), True


def _brightness(codes: np.ndarray, coloured: bool) -> np.ndarray:
    """The strongest channel, so that a red mask is as bright as a white one."""
    return (
        np.maximum(np.maximum(codes >> 16, codes >> 8 & 255), codes & 255).astype(np.uint8)
        if coloured
        else codes
    )


def _indexed(raster: Raster, rules: _Rules) -> Labels:
    """Indices are objects, except where a GIF encoder or a PNG optimiser gave a plain mask a palette."""
    indices, palette, alpha = raster.values, np.asarray(raster.palette), raster.alpha
    found = distinct(indices)
    if rules.masks == "soft":
        return _direct(Raster(palette[indices], alpha), rules)
    if not rules.masks and rules.background is None and rules.ignore is None:
        colours = palette[found]
        transparent = alpha is not None and alpha.min() < alpha.max()
        if transparent and (len(found) == 2 or _flat(indices)[np.asarray(alpha) > 0].mean() < 0.5):
            return _cut(np.asarray(alpha), 255, rules)
        if len(found) > 4:
            codes, coloured = pack(palette[indices])
            brightness = _brightness(codes, coloured)
            if level := _soft_level(codes, distinct(codes), brightness, False, coloured):
                return _cut(brightness, level, rules)
        if (colours == 255).all() and len(found) == 1:
            return _one_object(np.ones(indices.shape, bool))
        if (colours == colours[:, :1]).all() and found[0] == 0 and colours[0].any() and not colours.all():
            raise _Ambiguous(
                "shows index 0 as light and another as black. Set `masks: soft` if the light part is the "
                "object, or `masks: labels` if index 0 is the background."
            )
    void = rules.ignore
    # Indices 0 and 255 alone are a plain mask that was given a palette, unless that palette is VOC's.
    if void is None and (set(found) - {0, 255} or tuple(palette[255]) == (224, 224, 192)):
        void = 255
    return Labels(indices, [int(v) for v in found if v not in (rules.background or 0, void)], void)


def _several_values(
    labels: Labels, found: np.ndarray, brightness: np.ndarray, lossy: bool, rules: _Rules
) -> Labels:
    """Tell one object with soft edges from several objects, or say why that cannot be done."""
    shown = ", ".join(f"{v:#08x}" if labels.coloured else str(v) for v in found[:8])
    shown += ", ..." if len(found) > 8 else ""
    if (least := labels.objects[0]) < 0:
        raise _Ambiguous(f"has the values {shown}. Set `ignore: {least}` or `background: {least}`.")
    if labels.void not in found and (
        level := _soft_level(labels.codes, found, brightness, lossy, labels.coloured)
    ):
        return _cut(brightness, level, rules)
    if lossy or _is_blended(labels.codes, found):
        raise _Ambiguous(
            f"has {len(found)} values ({shown}) that blend into each other, as after JPEG or resizing. Set "
            "`masks: soft` for one object cut at the midpoint, or save exact labels and set `masks: labels`."
        )
    if rules.background is None and 0 not in found:
        raise _Ambiguous(
            f"has the values {shown} and no 0. Set `background` to the value that is no object, or "
            "`masks: labels` if all are objects."
        )
    *_, second, top = labels.objects
    if rules.ignore is None and not labels.coloured and top in (255, 65535) and second < top - 1:
        likely = least if least >= 64 else top
        raise _Ambiguous(
            f"has the values {shown}. Set `ignore: {likely}` if that value marks undecided pixels, "
            "`masks: labels` if each value is an object, or `masks: merged` if together they are one."
        )
    return labels


def _extremes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value around each pixel."""
    exact = codes
    if codes.dtype not in (np.uint8, np.uint16):
        exact = codes.astype(np.float32 if codes.max() < 1 << 24 else np.float64)
    return cv2.erode(exact, _NEIGHBOURS), cv2.dilate(exact, _NEIGHBOURS)


def _flat(codes: np.ndarray) -> np.ndarray:
    return np.equal(*_extremes(codes))


def _full_scale(peak: int) -> int:
    return 255 if 128 <= peak <= 255 else peak


def _soft_level(
    codes: np.ndarray, found: np.ndarray, brightness: np.ndarray, lossy: bool, coloured: bool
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
    # Middle tones are at home only on an edge: never in a flat patch, nor over much of the picture.
    plateaus, middle = distinct(brightness[flat]), (brightness > peak / 8) & (brightness < peak * 3 / 4)
    if (middle & flat).any() or middle.mean() > 0.25:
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
    """Whether many values occur only on slopes between two others, or only as speckle."""
    darkest, brightest = _extremes(codes)
    slopes = len(found) - len(distinct(codes[(codes == darkest) | (codes == brightest)]))
    flat = darkest == brightest
    speckled = len(distinct(codes[flat])) < len(found) / 2 or flat[codes != 0].mean() < 0.25
    return slopes >= max(2, len(found) / 3) or (len(found) > 12 and speckled)


def _cut(brightness: np.ndarray, level: int, rules: _Rules) -> Labels:
    def as_brightness(value: int) -> int:
        return max(value.to_bytes(3)) if value > 255 and brightness.dtype == np.uint8 else value

    light_ground = as_brightness(rules.background or 0) > level / 2
    inside = (brightness > level / 2) != light_ground
    return _one_object(inside, None if rules.ignore is None else brightness == as_brightness(rules.ignore))


def _one_object(inside: np.ndarray, void: np.ndarray | None = None) -> Labels:
    codes = inside.astype(np.uint8)
    if void is not None:
        codes[void] = 2
    return Labels(codes, [1] if (codes == 1).any() else [], None if void is None else 2)
