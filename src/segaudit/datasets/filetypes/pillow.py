"""JPEG, PNG and all else that Pillow reads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from segaudit.datasets.pixels import Raster, Size, reading, require_within_limit, too_large, unreadable


@contextmanager
def _opened(path: str, content: IO[bytes] | None = None) -> Iterator[Any]:
    # Pillow reports a broken chunk as a SyntaxError, and broken AVIF as a RuntimeError.
    damage = [SyntaxError, RuntimeError] if path.lower().endswith(".avif") else [SyntaxError]
    with reading(path, *damage), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its remarks on large sizes and on damaged EXIF
        try:
            with Image.open(content or path) as file:
                require_within_limit(path, *file.size)
                yield file
        except Image.DecompressionBombError:
            raise too_large(path) from None


def read_header(path: str) -> tuple[Size, int]:
    """The size as stored and the EXIF orientation, with no pixel decoded."""
    with _opened(path) as file:
        return file.size, _orientation(file) if "exif" in file.info else 1


def read_raster(path: str, content: IO[bytes] | None = None) -> Raster:
    """`content` is a picture that is embedded in the file at `path`."""
    with _opened(path, content) as file:
        if file.mode in ("RGB", "RGBA") and file.tile and ";16" in str(file.tile[0][3]) and not content:
            raster = _deep_colour(path)
        elif file.mode == "P":
            raster = _indexed(file)
        else:
            direct = file.mode in ("L", "LA", "RGB", "RGBA", "F") or file.mode.startswith("I")
            picture = file if direct else file.convert("L" if file.mode == "1" else "RGB")
            raster = Raster.with_alpha(np.array(picture))
        return replace(raster, lossy=file.format in ("JPEG", "MPO"), orientation=_orientation(file))


def _orientation(file: Any) -> int:
    return file.getexif().get(ExifTags.Base.Orientation, 1)


def _deep_colour(path: str) -> Raster:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data black."""
    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if deep is None:
        raise unreadable(path, "its 16-bit pixels cannot be decoded")
    return Raster.with_alpha(deep[..., [2, 1, 0, 3][: deep.shape[2]]])


def _indexed(file: Any) -> Raster:
    palette = np.zeros(768, np.uint8)
    colours = file.getpalette() or []
    palette[: len(colours)] = colours
    transparent = "transparency" in file.info or (file.palette and file.palette.mode == "RGBA")
    alpha = np.array(file.convert("RGBA"))[..., 3] if transparent else None
    return Raster(np.array(file), alpha, palette.reshape(256, 3))
