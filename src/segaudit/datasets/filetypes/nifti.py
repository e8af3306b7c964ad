"""NIfTI volumes, through nibabel."""

import math
from typing import Any

import numpy as np

from segaudit.datasets.pixels import Volume, native, reading
from segaudit.errors import SegauditError

ENDINGS = ".nii", ".nii.gz"
_NO_UNIT = 0
_MILLIMETRES = {_NO_UNIT: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}


def open_volume(path: str) -> Volume:
    import nibabel
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    with reading(path, ImageFileError, HeaderDataError):
        file: Any = nibabel.load(path, mmap=False)
    if file.get_data_dtype().kind not in "uif":
        raise SegauditError(f"{path} has the type {file.get_data_dtype()}. Save one channel.")
    header, shape = file.header, (*file.shape, 1, 1)[:3]

    def voxels() -> np.ndarray:
        with reading(path):
            return native(np.asarray(file.dataobj)).reshape((*shape, -1), order="F")

    zooms = (*header.get_zooms(), 1.0, 1.0)[:3]
    unit = int(header["xyzt_units"]) & 7  # the other bits are the unit of time
    # Voxels of 1 x 1 x 1 in no unit are what an export writes when it does not know.
    is_known = unit in _MILLIMETRES and (unit != _NO_UNIT or set(zooms) != {1})
    return Volume(
        shape,
        voxels,
        channels=math.prod(file.shape[3:]),
        affine=file.affine if header["sform_code"] or header["qform_code"] else None,
        spacing=tuple(float(zoom) * _MILLIMETRES[unit] for zoom in zooms) if is_known else None,
        unknown_unit=None if unit in _MILLIMETRES else unit,
    )
