"""Where a mask volume's voxels lie among its image's, by the two headers. Nothing is ever resampled."""

from dataclasses import dataclass

import numpy as np

from segaudit.datasets.entries import size_mismatch
from segaudit.datasets.pixels import Volume
from segaudit.errors import SegauditError

_DEFAULT_AFFINES = np.eye(4), np.diag([-1.0, -1.0, 1.0, 1.0])
"""What nibabel's users and ITK write when they save a bare array."""


@dataclass(frozen=True)
class Placement:
    """For each of the image's axes: the mask's axis, its direction, and the voxel at which it starts."""

    axes: tuple[int, ...] = (0, 1, 2)
    directions: tuple[int, ...] = (1, 1, 1)
    start: tuple[int, ...] = (0, 0, 0)

    def extent(self, mask: Volume) -> tuple[int, ...]:
        return tuple(mask.shape[axis] for axis in self.axes)

    def apply(self, voxels: np.ndarray, shape: tuple[int, ...], background: int) -> np.ndarray:
        """The mask's (x, y, z) voxels on an image of `shape`."""
        turned = voxels.transpose(self.axes)[tuple(slice(None, None, step) for step in self.directions)]
        if turned.shape == shape:
            return turned
        inside = turned[
            tuple(slice(max(-at, 0), side - at) for at, side in zip(self.start, shape, strict=True))
        ]
        before = np.maximum(self.start, 0)
        return np.pad(inside, np.c_[before, shape - before - inside.shape], constant_values=background)


def place(image: Volume, mask: Volume, paths: tuple[str, str], align: str | None) -> Placement:
    """`align` is the user's word, where the headers leave doubt."""
    placement = Placement()
    if align != "voxels" and _is_placed(image) and _is_placed(mask):
        turn, fits = _by_headers(image, mask)
        if fits:
            return turn
        if align == "directions":
            placement = Placement(turn.axes, turn.directions)
        elif turn.extent(mask) == image.shape or mask.shape == image.shape:
            _require_no_doubt(image, mask, turn, paths)
    if placement.extent(mask) != image.shape:
        raise size_mismatch(paths[0], image.shape, paths[1], placement.extent(mask))
    return placement


def _is_placed(volume: Volume) -> bool:
    affine = volume.affine
    return affine is not None and bool(np.isfinite(affine).all() and np.linalg.det(affine))


def _is_bare(volume: Volume) -> bool:
    return any(np.array_equal(np.asarray(volume.affine), default) for default in _DEFAULT_AFFINES)


def _has_origin(volume: Volume) -> bool:
    return bool(np.asarray(volume.affine)[:3, 3].any())


def _by_headers(image: Volume, mask: Volume) -> tuple[Placement, bool]:
    """The nearest placement, and whether it is what the headers say: the same grid, or a crop of it."""
    from nibabel.orientations import io_orientation

    to_image = np.linalg.solve(np.asarray(image.affine), np.asarray(mask.affine))
    goes_to, direction = io_orientation(to_image, tol=0).astype(int).T
    whole = np.eye(4)
    whole[:3] = np.c_[np.eye(3)[:, goes_to] * direction, np.rint(to_image[:3, 3])]
    corners = np.c_[np.indices((2, 2, 2)).reshape(3, 8).T * (np.array(mask.shape) - 1), np.ones(8)].T
    first, last = (whole @ corners)[:3].min(1), (whole @ corners)[:3].max(1)
    axes = np.argsort(goes_to)
    placement = Placement(*(tuple(map(int, part)) for part in (axes, direction[axes], first)))
    if not np.allclose(to_image @ corners, whole @ corners, atol=0.5):
        return placement, False
    margins = np.r_[first, np.array(image.shape) - 1 - last]
    # Equal headers over unequal arrays are more often a copied header than a crop from the very corner.
    is_crop = (whole != np.eye(4)).any() and not _is_bare(mask) and (min(margins) >= 0 or max(margins) <= 0)
    return placement, bool(not margins.any() or is_crop)


def _require_no_doubt(image: Volume, mask: Volume, turn: Placement, paths: tuple[str, str]) -> None:
    """Voxels match as stored where a header says nothing, or lacks only its origin."""
    is_turned = (turn.axes, turn.directions) != ((0, 1, 2), (1, 1, 1))
    says_nothing = _is_bare(mask) or (_is_bare(image) and _has_origin(mask))
    if not says_nothing and (is_turned or (_has_origin(image) and _has_origin(mask))):
        flipped = ", `align: directions` to flip the mask as its header says" if is_turned else ""
        raise SegauditError(
            f"The headers of {paths[0]} and {paths[1]} put them in different places. Set `align: voxels` if "
            f"the arrays already match{flipped}, or resample the mask to the image."
        )
