"""NumPy's files: a `.npy` picture, and MedSAM's `.npz` archive of a picture or a volume with its mask."""

import math
from tokenize import TokenError  # which NumPy raises on a damaged header
from zipfile import ZipFile

import numpy as np

from segaudit.datasets.pixels import Raster, Volume, native, reading, require_within_limit, unreadable
from segaudit.errors import SegauditError

IMAGE_KEYS, MASK_KEYS = ("imgs", "image", "img"), ("gts", "label", "mask")


def find_key(path: str, is_mask: bool) -> str | None:
    """The name under which an archive holds its mask, or its image."""
    with reading(path, TokenError), ZipFile(path) as archive:
        names = archive.namelist()
    return next((key for key in (MASK_KEYS if is_mask else IMAGE_KEYS) if f"{key}.npy" in names), None)


def _header(path: str, is_mask: bool) -> tuple[str, tuple[int, ...]]:
    """The key and the shape of an archive's array, which stays packed."""
    if not (key := find_key(path, is_mask)):
        raise unreadable(path, f"it holds no {'mask' if is_mask else 'image'}")
    with reading(path, TokenError), ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        return key, read(file)[0]


def _unpack(path: str, key: str) -> np.ndarray | None:
    with reading(path, TokenError), np.load(path, allow_pickle=False) as archive:
        return native(archive[key]) if key in archive else None


def is_volume(path: str) -> bool:
    shape = _header(path, is_mask=True)[1]
    return len(shape) == 3 and shape[2] > 4


def read_raster(path: str, is_mask: bool) -> Raster:
    if path.lower().endswith(".npz"):
        key, shape = _header(path, is_mask)
        require_within_limit(path, math.prod(shape[:2]), 1, math.prod(shape[2:]))
        array = np.asarray(_unpack(path, key))
    else:
        with reading(path, TokenError):
            array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and array.shape[0] in (1, 3):
        array = array.transpose(1, 2, 0)
    channels = [(), (1,), (3,), *([(4,)] if array.dtype == np.uint8 else [])]  # four of floats are not RGBA
    if array.dtype.kind not in "buif" or array.ndim < 2 or array.shape[2:] not in channels or not array.size:
        raise SegauditError(f"{path} holds {array.dtype} of shape {array.shape}, which is not one picture.")
    require_within_limit(path, *array.shape[:2])
    return Raster.with_alpha(np.array(array, order="C"))


def open_volume(path: str, is_mask: bool) -> Volume:
    """The arrays are (z, y, x) and `spacing` is (x, y, z), both as SimpleITK gives them."""
    key, shape = _header(path, is_mask)
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)) or 0 in shape:
        raise SegauditError(f"{path} holds {key} of shape {shape}, which is not one volume.")
    spacing = _unpack(path, "spacing")
    is_known = spacing is not None and spacing.shape == (3,) and spacing.dtype.kind in "uif"
    return Volume(
        shape[2::-1],
        lambda: np.reshape(np.asarray(_unpack(path, key)), (*shape[:3], -1)).swapaxes(0, 2),
        channels=(*shape, 1)[3],
        is_colour=shape[3:] == (3,),
        spacing=tuple(np.asarray(spacing, float).tolist()) if is_known else None,
    )
