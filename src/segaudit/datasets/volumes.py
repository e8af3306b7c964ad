"""NIfTI volumes, slice by slice."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from segaudit.datasets.dataset import stamp
from segaudit.datasets.entries import Entry, Scene, Target, size_mismatch
from segaudit.datasets.masks import Labels, distinct, read_labels
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster, Unusable, intensity_range, reading, require_within_limit, to_rgb
from segaudit.datasets.sample import Slice
from segaudit.errors import SegauditError

MAX_VOXELS = 1_000_000_000
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


def is_volume(path: str) -> bool:
    return path.lower().endswith((".nii", ".nii.gz"))


@dataclass(eq=False)
class VolumeSlice(Entry):
    index: int = 0
    spacing: tuple[float, float] | None = None
    turn: tuple[tuple[int, int], ...] | None = None
    """How to bring the mask's axes into the image's order, where it was saved in another."""

    def read(self, options: DataOptions) -> Scene:
        image_path, mask_path = self.files
        reading_options = options.model_dump_json(include={"masks", "background", "ignore"})
        labels = _mask_volume(mask_path, stamp(mask_path), self.turn, options.axis, reading_options)
        volume, window = _image_volume(image_path, stamp(image_path), options.axis)
        codes = labels.codes.reshape(volume.shape)[self.index].copy()
        classes = (
            {} if options.masks == "merged" else {v: str(v) for v in labels.objects} | (options.classes or {})
        )
        targets = [
            Target(str(value), partial(np.equal, codes, value), classes.get(value))
            for value in sorted(set(distinct(codes).tolist()) & set(labels.objects))
        ]
        if not targets:
            raise Unusable("empty mask")
        ignore = None if labels.void is None else codes == labels.void
        return Scene(
            to_rgb(Raster(volume[self.index]), options.window or window), targets, ignore, self.spacing
        )


def slices(volume: Entry, axis: int, same_grid: bool = False) -> list[VolumeSlice]:
    """An entry for each slice, from the headers alone. With `same_grid`, the arrays match as stored."""
    image_path, mask_path, *others = volume.files
    if others or not (is_volume(image_path) and is_volume(mask_path)):
        raise SegauditError(
            f"A NIfTI volume needs one NIfTI mask, but these pair up: {', '.join(volume.files)}."
        )
    image, mask = _load(image_path), _load(mask_path)
    with reading(mask_path):
        turn = None if same_grid else _alignment(image, mask, image_path, mask_path)
    for cache in (_image_volume, _mask_volume):
        cache.cache_clear()
    shape, mask_shape = _shape(image), _shape(mask)
    if turn:
        mask_shape = tuple(size for _, size in sorted(zip(turn, mask_shape, strict=True)))
    if shape != mask_shape:
        raise size_mismatch(image_path, shape, mask_path, mask_shape)
    columns, rows = (other for other in range(3) if other != axis)
    require_within_limit(image_path, shape[columns], shape[rows])
    zooms, unit = (*image.header.get_zooms(), 1.0)[:3], image.header.get_xyzt_units()[0]
    scale = _MILLIMETRES.get(unit, 1.0)
    # Voxels of 1 x 1 x 1 in no unit are what an export writes when it does not know.
    known = unit != "unknown" or set(zooms) != {1}
    spacing = (float(zooms[rows]) * scale, float(zooms[columns]) * scale) if known else None
    group = volume.group or volume.name
    voxel = (float(zooms[axis]) * scale, *spacing) if spacing else None
    places = [Slice(volume.name, index, shape[axis], voxel) for index in range(shape[axis])]
    return [
        VolumeSlice(
            f"{at.volume}/{at.index:03d}",
            volume.files,
            group,
            volume.label,
            at,
            index=at.index,
            spacing=spacing,
            turn=turn,
        )
        for at in places
    ]


def _load(path: str) -> Any:
    import nibabel

    with reading(path):
        file: Any = nibabel.load(path, mmap=False)
    if np.prod(file.shape[3:]) > 1 or file.get_data_dtype().kind not in "uif":
        raise SegauditError(
            f"{path} has shape {file.shape} and type {file.get_data_dtype()}. Save one channel."
        )
    if np.prod(file.shape) > MAX_VOXELS:
        raise SegauditError(f"{path} is over the limit of {MAX_VOXELS:,} voxels. Crop it.")
    return file


def _shape(file: Any) -> tuple[int, ...]:
    return (*file.shape, 1)[:3]


def _alignment(image: Any, mask: Any, image_path: str, mask_path: str) -> tuple[tuple[int, int], ...] | None:
    from nibabel.orientations import inv_ornt_aff, io_orientation, ornt_transform

    def unplaced(file: Any) -> bool:
        """No header says where the volume lies: writers that were not told leave the origin at zero."""
        return not (file.header["sform_code"] or file.header["qform_code"]) or not file.affine[:3, 3].any()

    def agrees(affine: np.ndarray) -> bool:
        """The volume's corners land within half a voxel of the image's."""
        corners = np.c_[np.indices((2, 2, 2)).reshape(3, 8).T * _shape(image), np.ones(8)].T
        return np.allclose(np.linalg.solve(image.affine, affine @ corners), corners, atol=0.5)

    if (mask.affine == image.affine).all() or agrees(mask.affine):
        return None
    turn = ornt_transform(io_orientation(mask.affine), io_orientation(image.affine))
    if agrees(mask.affine @ inv_ornt_aff(turn, _shape(mask))):
        return tuple((int(axis), int(direction)) for axis, direction in turn)
    if unplaced(mask) or unplaced(image) or _shape(mask) != _shape(image):
        return None
    raise SegauditError(
        f"The headers of {image_path} and {mask_path} put them in different places. Resample the mask to the "
        "image, or give it the image's affine if the voxels already match."
    )


def _voxels(path: str, axis: int, turn: tuple[tuple[int, int], ...] | None = None) -> np.ndarray:
    """(slice, row, column), the file's first remaining axis running across as in a viewer."""
    from nibabel.orientations import apply_orientation

    file = _load(path)
    with reading(path):
        array = np.asarray(file.dataobj).reshape(_shape(file), order="F")
    array = np.moveaxis(apply_orientation(array, np.array(turn)) if turn else array, axis, 2).T
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


@lru_cache(maxsize=1)
def _image_volume(path: str, stamp: object, axis: int) -> tuple[np.ndarray, tuple[float, float]]:
    volume = _voxels(path, axis)
    return volume, intensity_range(volume)


@lru_cache(maxsize=1)
def _mask_volume(path: str, stamp: object, turn: Any, axis: int, options: str) -> Labels:
    """The slices are stacked into one tall picture, so that a value means the same in all of them."""
    volume = _voxels(path, axis, turn)
    tall = Raster(volume.reshape(-1, volume.shape[2]))
    return read_labels(tall, DataOptions.model_validate_json(options), path)
