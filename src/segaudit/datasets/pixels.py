"""From a file to an array, and from any array to the 8-bit RGB picture that a model is shown."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath

import cv2
import numpy as np
from PIL import ExifTags, Image

from segaudit.errors import SegauditError

MAX_PIXELS = 100_000_000
# EXIF orientation: swap rows and columns, then step through the rows and the columns in these directions.
_TURNS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


class Unusable(SegauditError):
    """A file with nothing to measure. It is skipped and listed, where any other mistake stops the reading."""


@dataclass(frozen=True)
class Raster:
    values: np.ndarray
    """(H, W) or (H, W, 3), as the file has them."""
    alpha: np.ndarray | None = None
    palette: np.ndarray | None = None
    """(256, 3), where `values` are indices."""
    lossy: bool = False
    orientation: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def upright(self) -> "Raster":
        if self.orientation not in _TURNS:
            return self
        swap, down, across = _TURNS[self.orientation]

        def turn(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(array.swapaxes(0, swap)[::down, ::across])

        alpha = None if self.alpha is None else turn(self.alpha)
        return replace(self, values=turn(self.values), alpha=alpha, orientation=1)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn a decoder's failure, of whichever type its library chose, into a reason to skip the file."""
    try:
        yield
    except (SegauditError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except Exception as error:
        name = "/".join(
            PurePath(path).parts[-2:]
        )  # a report lists this reason, and is read on other machines
        cause = (
            "absent"
            if isinstance(error, FileNotFoundError)
            else " ".join(str(error).replace(path, name).split())
        )
        raise Unusable(f"unreadable file: {name}, {cause}") from error


def require_within_limit(path: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: str) -> SegauditError:
    return SegauditError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale or tile it.")


def read_raster(path: str) -> Raster:
    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's remarks on large sizes and on damaged EXIF
        return _read_array(path) if path.lower().endswith(".npy") else _read_picture(path)


def _read_array(path: str) -> Raster:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3):
        array = array.transpose(1, 2, 0)
    channels = [(), (1,), (3,), *([(4,)] if array.dtype == np.uint8 else [])]  # four of floats are not RGBA
    if array.dtype.kind not in "buif" or array.ndim < 2 or array.shape[2:] not in channels or not array.size:
        raise SegauditError(f"{path} holds {array.dtype} of shape {array.shape}, which is not one picture.")
    require_within_limit(path, *array.shape[:2])
    return _from_channels(np.array(array, array.dtype.newbyteorder("="), order="C"))


def _read_picture(path: str) -> Raster:
    with Image.open(path) as file:
        require_within_limit(path, *file.size)
        if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
            size = file.size
            file.seek(1)
            if file.size == size:  # a smaller second page is a thumbnail
                raise SegauditError(f"{path} is a stack of pages. Save it as NIfTI, or as a file a slice.")
            file.seek(0)
        if file.mode in ("RGB", "RGBA") and file.tile and ";16" in str(file.tile[0].args):
            # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data black.
            deep = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))
            raster = _from_channels(deep[..., [2, 1, 0, 3][: deep.shape[2]]])
            if file.format == "TIFF":  # OpenCV has turned it upright
                return raster
        elif file.mode == "P":
            palette = np.zeros(768, np.uint8)
            colours = file.getpalette() or []
            palette[: len(colours)] = colours
            alpha = np.array(file.convert("RGBA"))[..., 3] if file.has_transparency_data else None
            raster = Raster(np.array(file), alpha, palette.reshape(256, 3))
        else:
            direct = file.mode in ("L", "LA", "RGB", "RGBA", "F") or file.mode.startswith("I")
            array = np.array(file if direct else file.convert("L" if file.mode == "1" else "RGB"))
            raster = _from_channels(array.astype(array.dtype.newbyteorder("="), copy=False))
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        return replace(raster, lossy=file.format in ("JPEG", "MPO"), orientation=orientation)


def _from_channels(array: np.ndarray) -> Raster:
    channels = array.shape[2] if array.ndim == 3 else 0
    values = array[..., :3] if channels >= 3 else array[..., 0] if channels else array
    return Raster(values, array[..., -1] if channels in (2, 4) else None)


def intensity_range(values: np.ndarray) -> tuple[float, float]:
    """The intensities to show as black and white.

    8-bit data is kept. So is data in 0..1 or 0..255 that spans a quarter of that range. Anything else is
    stretched between its 0.5th and 99.5th percentiles, or between its extremes where those two are equal.
    """
    if values.dtype == np.uint8:
        return 0, 255
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if not finite.size:
        raise Unusable("the image holds no finite value")
    least, most = float(finite.min()), float(finite.max())
    for top in (1, 255):
        if least >= 0 and most <= top and most - least >= top / 4:
            return 0, top
    low, high = np.percentile(finite, [0.5, 99.5]) if least < most else (least, most)
    return (float(low), float(high)) if low < high else (least, most if least < most else least + 1)


def to_rgb(raster: Raster, window: tuple[float, float] | None = None) -> np.ndarray:
    """(H, W, 3) uint8. Transparent pixels are laid over white, as a viewer shows them."""
    values = raster.values if raster.palette is None else raster.palette[raster.values]
    low, high = window or intensity_range(values)
    if values.dtype != np.uint8 or (low, high) != (0, 255):
        scaled = np.nan_to_num((values.astype(np.float32) - low) / (high - low))
        values = np.rint(scaled.clip(0, 1) * 255).astype(np.uint8)
    if values.ndim == 2:
        values = np.repeat(values[..., None], 3, axis=2)
    if raster.alpha is not None:
        opaque = np.iinfo(raster.alpha.dtype).max if raster.alpha.dtype.kind == "u" else raster.alpha.max()
        if raster.alpha.min() < opaque:
            cover = raster.alpha[..., None] / np.float32(opaque)
            values = np.rint(values * cover + 255 * (1 - cover)).astype(np.uint8)
    return np.ascontiguousarray(values)
