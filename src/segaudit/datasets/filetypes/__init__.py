"""One module for each type of file. Each gives a `Raster` or a `Volume`, and knows nothing of objects."""

from dataclasses import replace
from pathlib import Path

from segaudit.datasets.filetypes import arrays, itk, nifti, pillow, tiff
from segaudit.datasets.intensities import channel_index
from segaudit.datasets.pixels import Raster, Volume, reading
from segaudit.errors import SegauditError


def read_image(path: str, channel: str | None = None) -> Raster:
    """Grey or RGB. `channel` takes one channel of several."""
    raster = _read(path, is_mask=False)
    count = raster.values.shape[2] if raster.values.ndim == 3 else 1
    if count == 1 or (count == 3 and not (channel or "").isdecimal()):
        return raster
    return replace(raster, values=raster.values[..., channel_index(path, count, channel)])


def read_mask(path: str) -> Raster:
    raster = _read(path, is_mask=True)
    if raster.values.shape[2:] not in ((), (3,)):
        raise SegauditError(f"The mask {path} has {raster.values.shape[2]} channels. Save one channel.")
    return raster


def is_volume(path: str) -> bool:
    """Whether a mask's type of file makes it one. A TIFF has to be opened to tell: see `tiff.is_stack`."""
    if path.lower().endswith(".npz"):
        return arrays.is_volume(path)
    return path.lower().endswith((*nifti.ENDINGS, *itk.VOLUME_ENDINGS)) or itk.is_series(path)


def open_volume(path: str, is_mask: bool) -> Volume:
    """Reads the header alone."""
    if path.lower().endswith(nifti.ENDINGS):
        return nifti.open_volume(path)
    if path.lower().endswith(".npz"):
        return arrays.open_volume(path, is_mask)
    if path.lower().endswith(tiff.ENDINGS):
        return tiff.open_volume(path)
    if path.lower().endswith(itk.ENDINGS) or Path(path).is_dir():
        return itk.open_volume(path, is_mask)
    raise SegauditError(f"{path} is one picture, but the file that it pairs up with is a volume.")


def _read(path: str, is_mask: bool) -> Raster:
    if path.lower().endswith((".npy", ".npz")):
        return arrays.read_raster(path, is_mask)
    if path.lower().endswith((*nifti.ENDINGS, *itk.ENDINGS)):
        return _only_slice(path, open_volume(path, is_mask))
    # Pillow goes by a file's content and not by its name, and so does this.
    with reading(path), Path(path).open("rb") as file:
        is_tiff = file.read(4) in tiff.SIGNATURES
    return tiff.read_raster(path, is_mask) if is_tiff else pillow.read_raster(path)


def _only_slice(path: str, volume: Volume) -> Raster:
    if volume.shape[2] > 1:
        raise SegauditError(f"{path} is a volume of {volume.shape[2]} slices, but its mask is one picture.")
    values = volume.voxels()[:, :, 0].swapaxes(0, 1)
    spacing = (volume.spacing[1], volume.spacing[0]) if volume.spacing else None
    return Raster(values[..., 0] if volume.channels == 1 else values, is_ct=volume.is_ct, spacing=spacing)
