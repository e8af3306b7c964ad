"""From any array to the 8-bit RGB picture that a model is shown."""

from typing import NamedTuple

import numpy as np

from segaudit.datasets.pixels import Raster, Unusable
from segaudit.errors import SegauditError


class Window(NamedTuple):
    """The intensities shown as black and as white, and in words the rule that chose them."""

    low: float
    high: float
    rule: str


AS_STORED = Window(0, 255, "8-bit values, as stored")
SOFT_TISSUE = Window(-160, 240, "CT, in a soft-tissue window from -160 to 240 HU")
_STRETCHED = "stretched between the 0.5th and 99.5th percentiles of each image or volume"
_VALUES_TESTED = 1_000_000


def choose_window(values: np.ndarray, given: tuple[float, float] | None, is_ct: bool = False) -> Window:
    """The user's window, or else the first rule that fits. `is_ct` is what the files say."""
    if given:
        return Window(*given, f"in the window that was set, from {given[0]:g} to {given[1]:g}")
    if values.dtype == np.uint8:
        return AS_STORED
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if not finite.size:
        raise Unusable("the image holds no finite value")
    least, most = float(finite.min()), float(finite.max())
    for top in (1, 255):
        if least >= 0 and most <= top and most - least >= top / 4:
            return Window(0, top, f"scaled from the range 0 to {top}")
    # A CT that was normalised or offset is no longer in Hounsfield units, in which fat is below -50.
    if least < -50 and most > 0 and (is_ct or _is_in_hounsfield_units(finite)):
        return SOFT_TISSUE
    low, high = np.percentile(finite, [0.5, 99.5]) if least < most else (least, most)
    if low == high:
        low, high = least, most if least < most else least + 1
    return Window(float(low), float(high), _STRETCHED)


def _is_in_hounsfield_units(values: np.ndarray) -> bool:
    """Whether they gather where a body's do: at soft tissue, and apart from that at air or at bone."""
    some = values.ravel()[:: values.size // _VALUES_TESTED | 1]

    def share(low: float, high: float) -> float:
        return np.count_nonzero((some >= low) & (some < high)) / some.size

    soft_tissue, air, gap = share(-150, 150), share(-np.inf, -700), share(-600, -300)
    if air > max(gap, 0.005):
        return soft_tissue > share(-500, np.inf) / 3
    fat, bone = share(-130, -50), share(400, 3100)
    return soft_tissue > 0.5 and fat > 0.02 and bone > max(4 * gap, 0.005)


def channel_index(path: str, count: int, channel: str | None, names: tuple[str, ...] = ()) -> int:
    """Which of a file's `count` channels the setting means, by its number or by its name."""
    known = [name.lower() for name in names[:count]]
    if channel is not None and channel.lower() in known:
        return known.index(channel.lower())
    if channel is not None and channel.isdecimal() and int(channel) < count:
        return int(channel)
    choices = ", ".join(names) or f"0 to {count - 1}"
    raise SegauditError(f"{path} has {count} channels. Set `channel` to the one to show: {choices}.")


def to_rgb(raster: Raster, window: Window) -> np.ndarray:
    """(H, W, 3) uint8. Transparent pixels are laid over white, as a viewer shows them."""
    values = raster.values if raster.palette is None else raster.palette[raster.values]
    if values.dtype != np.uint8 or window[:2] != (0, 255):
        scaled = np.nan_to_num((values.astype(np.float32) - window.low) / (window.high - window.low))
        values = np.rint(scaled.clip(0, 1) * 255).astype(np.uint8)
    if raster.min_is_white:
        values = 255 - values
    if values.ndim == 2:
        values = np.repeat(values[..., None], 3, axis=2)
    if raster.alpha is not None:
        opaque = np.iinfo(raster.alpha.dtype).max if raster.alpha.dtype.kind == "u" else raster.alpha.max()
        if raster.alpha.min() < opaque:
            cover = raster.alpha[..., None] / np.float32(opaque)
            values = np.rint(values * cover + 255 * (1 - cover)).astype(np.uint8)
    return np.ascontiguousarray(values)


def show(raster: Raster, given: tuple[float, float] | None) -> tuple[np.ndarray, str]:
    """The picture, and the rule by which its intensities are shown."""
    window = choose_window(raster.shown_values, given, raster.is_ct)
    return to_rgb(raster, window), window.rule
