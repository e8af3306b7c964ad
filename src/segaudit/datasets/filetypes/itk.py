"""DICOM, NRRD and MetaImage, through SimpleITK. A DICOM series is the folder that holds its files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from segaudit.datasets.pixels import Volume, reading, require_within_limit, unreadable
from segaudit.errors import SegauditError

VOLUME_ENDINGS = ".nrrd", ".nhdr", ".mha", ".mhd"
DICOM_ENDINGS = ".dcm", ".dicom", ".ima"
ENDINGS = *VOLUME_ENDINGS, *DICOM_ENDINGS
_MODALITY = "0008|0060"
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def is_series(path: str) -> bool:
    """A folder's path is listed with a final slash, which saves asking the disk about every mask."""
    return path.endswith("/")


@contextmanager
def _library(path: str) -> Iterator[Any]:
    try:
        import SimpleITK
    except ModuleNotFoundError:
        raise SegauditError(
            f"{path} is DICOM, NRRD or MetaImage, which need the extra [itk]: pip install SimpleITK"
        ) from None
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    with reading(path):
        try:
            yield SimpleITK
        except RuntimeError as error:  # its last line gives the cause, and the others name its own sources
            raise unreadable(path, str(error).strip().splitlines()[-1]) from error


def _header(itk: Any, path: str) -> Any:
    reader = itk.ImageFileReader()
    reader.SetFileName(path)
    reader.ReadImageInformation()
    return reader


def _series_files(itk: Any, folder: str) -> tuple[str, ...]:
    """In the order of their positions, whatever their names."""
    series = itk.ImageSeriesReader.GetGDCMSeriesIDs(folder)
    if not series:
        raise unreadable(folder, "it holds no DICOM series")
    if len(series) > 1:
        raise SegauditError(f"{folder} holds {len(series)} DICOM series. Give each a folder of its own.")
    return itk.ImageSeriesReader.GetGDCMSeriesFileNames(folder, series[0])


def open_volume(path: str, is_mask: bool) -> Volume:
    path = path.rstrip("/")
    with _library(path) as itk:
        files = _series_files(itk, path) if Path(path).is_dir() else (path,)
        first, last = _header(itk, files[0]), _header(itk, files[-1])
    tags = {key: first.GetMetaData(key).strip() for key in first.GetMetaDataKeys()}
    if tags.get(_MODALITY) == "SEG":
        raise SegauditError(f"{path} is a DICOM segmentation object. Convert it to NRRD or NIfTI.")
    dimensions = first.GetDimension()
    shape, spacing = [*first.GetSize(), 1][:3], [*first.GetSpacing(), 1.0][:3]
    if len(files) > 1:
        shape[2] = len(files)
        length = float(np.linalg.norm(np.subtract(last.GetOrigin(), first.GetOrigin())))
        spacing[2] = length / (len(files) - 1) or spacing[2]
    require_within_limit(path, *shape)
    components, frames = first.GetNumberOfComponents(), int(np.prod(first.GetSize()[3:]))

    def voxels() -> np.ndarray:
        with _library(path) as itk:
            # A series would take its first file's type, though each file has a scale of its own.
            as_floats = len(files) > 1 and components == 1 and first.GetPixelID() != itk.sitkUInt8
            kind = itk.sitkFloat32 if as_floats else itk.sitkUnknown
            array = itk.GetArrayFromImage(itk.ReadImage(files if len(files) > 1 else files[0], kind))
        return array.reshape(frames, *shape[::-1], components).transpose(3, 2, 1, 0, 4).reshape(*shape, -1)

    spatial, affine = min(dimensions, 3), np.eye(4)
    direction = np.reshape(first.GetDirection(), (dimensions, dimensions))[:spatial, :spatial]
    affine[:spatial, :spatial] = direction * spacing[:spatial]
    affine[:spatial, 3] = first.GetOrigin()[:spatial]
    return Volume(
        tuple(shape),
        voxels,
        channels=components * frames,
        is_colour=components == 3
        and frames == 1
        and first.GetPixelID() == itk.sitkVectorUInt8
        and not is_mask,
        affine=_LPS_TO_RAS @ affine,
        spacing=None if set(spacing) == {1} else tuple(spacing),  # which ITK gives where it does not know
        is_ct=tags.get(_MODALITY) == "CT",
        segments=_slicer_segments(tags),
    )


def _slicer_segments(tags: dict[str, str]) -> dict[int, dict[int, str]]:
    """3D Slicer puts segments that overlap in layers. Before version 4.11, each had one to itself."""
    layers: dict[int, dict[int, str]] = {}
    for key, name in tags.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            layer = tags.get(f"Segment{match[1]}_Layer", "")
            value = tags.get(f"Segment{match[1]}_LabelValue", "")
            default_layer = 0 if value else int(match[1])
            names = layers.setdefault(int(layer) if layer.isdecimal() else default_layer, {})
            names[int(value) if value.isdecimal() else 1] = name.encode(errors="replace").decode()
    return layers
