"""What a file holds, whatever its type: one picture or a volume. And what becomes of one that is damaged."""

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from zipfile import BadZipFile

import numpy as np

from segaudit.errors import SegauditError

MAX_PIXELS = 100_000_000
MAX_VOXELS = 1_000_000_000
# EXIF orientation: swap rows and columns, then step through the rows and the columns in these directions.
TURNS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}
_DAMAGE = (OSError, EOFError, ValueError, zlib.error, struct.error, BadZipFile)

Size = tuple[int, int]
"""Width and height."""


class Unusable(SegauditError):
    """A file with nothing to measure. It is skipped and listed, where any other mistake stops the reading."""


@dataclass(frozen=True)
class Raster:
    values: np.ndarray
    """(H, W) or (H, W, channels), as the file has them."""
    alpha: np.ndarray | None = None
    palette: np.ndarray | None = None
    """(256, 3), where `values` are indices."""
    lossy: bool = False
    orientation: int = 1
    min_is_white: bool = False
    """A viewer shows the lowest value as white. The values of a mask mean the same either way."""
    is_ct: bool = False
    spacing: tuple[float, float] | None = None

    @classmethod
    def with_alpha(cls, array: np.ndarray) -> "Raster":
        """From an array of grey or of RGB, in which a second or a fourth channel is alpha."""
        array = native(array)
        channels = array.shape[2] if array.ndim == 3 else 0
        values = array[..., :3] if channels >= 3 else array[..., 0] if channels else array
        return cls(values, array[..., -1] if channels in (2, 4) else None)

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    @property
    def shown_values(self) -> np.ndarray:
        """The intensities that occur."""
        return self.values if self.palette is None else self.palette

    def nonzero(self) -> np.ndarray:
        """(H, W) bool: where any channel is."""
        return np.asarray(np.atleast_3d(self.values).any(2))

    def upright(self) -> "Raster":
        if self.orientation not in TURNS:
            return self
        swap, down, across = TURNS[self.orientation]

        def turn(array: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(array.swapaxes(0, swap)[::down, ::across])

        alpha = None if self.alpha is None else turn(self.alpha)
        return replace(self, values=turn(self.values), alpha=alpha, orientation=1)


@dataclass(frozen=True)
class Volume:
    """A volume as its header describes it. x runs across a slice, and y down."""

    shape: tuple[int, ...]
    """(x, y, z)."""
    voxels: Callable[[], np.ndarray]
    """Reads them, as (x, y, z, channels)."""
    channels: int = 1
    is_colour: bool = False
    affine: np.ndarray | None = None
    """From voxels to NIfTI's space (RAS), where the header places the volume."""
    spacing: tuple[float, ...] | None = None
    """Millimetres along x, y and z."""
    unknown_unit: int | None = None
    """The header's code for its unit, where that means nothing."""
    min_is_white: bool = False
    is_ct: bool = False
    segments: dict[int, dict[int, str]] = field(default_factory=dict)
    """The names that a mask gives its own values, for each of its channels."""


def native(array: np.ndarray) -> np.ndarray:
    """In this machine's byte order, which OpenCV takes for granted."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)


@contextmanager
def reading(path: str, *damage: type[Exception]) -> Iterator[None]:
    """Turn a decoder's complaint about a file into a reason to skip it.

    `damage` adds that decoder's own types. Any other error is a fault of the code, and is left to show.
    """
    complaints: tuple[type[Exception], ...] = _DAMAGE + damage
    try:
        yield
    except SegauditError:
        raise
    except complaints as error:
        raise unreadable(path, cause_of(error)) from error


def cause_of(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "absent"
    return f"it lacks the key {error}" if isinstance(error, KeyError) else " ".join(str(error).split())


def unreadable(path: str, cause: str) -> Unusable:
    """A report lists this reason and is read on other machines, so only the path's end is given."""
    folder = PurePath(path).parent
    cause = cause.replace(str(folder), folder.name)
    return Unusable(f"unreadable file: {folder.name}/{PurePath(path).name}, {cause}")


def require_within_limit(path: str, width: int, height: int, depth: int = 1) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(path)
    if width * height * depth > MAX_VOXELS:
        raise SegauditError(f"{path} is over the limit of {MAX_VOXELS:,} voxels. Crop it.")


def too_large(path: str) -> SegauditError:
    return SegauditError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale or tile it.")
