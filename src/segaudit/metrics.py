"""How well a predicted mask matches the true one.

Masks are (H, W) bool arrays. `ignore` marks pixels that count for nothing. A ratio with nothing to divide
by is 0 and a distance to nothing is the image's diagonal, so an empty mask is a failure, never a NaN.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco
from scipy.spatial import KDTree

from segaudit.errors import SegauditError

TOLERANCES_PX = (0, 1, 2, 3, 5, 8, 12, 20)
"""Where the curve of boundary F1 against tolerance is sampled."""
RELATIVE_TOLERANCE = 0.008
BAND_WIDTH = 0.02
"""Both are shares of the image's diagonal."""
CATASTROPHIC_IOU = 0.25
CONFIDENT_SCORE = 0.70
SCORE_RANGE = (-0.25, 1.25)
"""Where a predicted IoU can lie. SAM's comes from a linear layer, so it passes 0 and 1 a little."""

Spacing = tuple[float, float]
"""Millimetres from row to row, and from column to column."""

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class ContourDistances(NamedTuple):
    """From each contour pixel of one mask to the other's contour. Both are empty if either mask is."""

    from_prediction: np.ndarray
    from_truth: np.ndarray
    diagonal: float

    def f1(self, tolerance: float) -> float:
        """The harmonic mean of the shares of each contour that lie within `tolerance` of the other."""
        precision, recall = (_ratio(int((d <= tolerance).sum()), len(d)) for d in self[:2])
        return _ratio(2 * precision * recall, precision + recall)

    def hd95(self) -> float:
        """The larger of the two directions' 95th percentiles."""
        if not len(self.from_prediction):
            return self.diagonal
        return float(max(np.percentile(self.from_prediction, 95), np.percentile(self.from_truth, 95)))


def overlap(prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None = None) -> dict[str, float]:
    """IoU, Dice, precision, recall, and the predicted area over the true area."""
    prediction, mask, ignore = _cropped(prediction, mask, ignore)
    if ignore is not None:
        prediction, mask = prediction & ~ignore, mask & ~ignore
    both, predicted, true = (int(np.count_nonzero(part)) for part in (prediction & mask, prediction, mask))
    return {
        "iou": _ratio(both, predicted + true - both),
        "dice": _ratio(2 * both, predicted + true),
        "precision": _ratio(both, predicted),
        "recall": _ratio(both, true),
        "area_ratio": _ratio(predicted, true),
    }


def iou(prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None = None) -> float:
    """Intersection over union. Ignored pixels are in neither."""
    return overlap(prediction, mask, ignore)["iou"]


def boundary_iou(prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None = None) -> float:
    """IoU of the masks' inner bands (Cheng et al. 2021). Ignored pixels go after the bands are made."""
    width = max(1, round(BAND_WIDTH * math.hypot(*mask.shape)))
    prediction, mask, ignore = _cropped(prediction, mask, ignore)
    square = np.ones((2 * width + 1,) * 2, np.uint8)
    return iou(_rim(prediction, square), _rim(mask, square), ignore)


def contour_distances(
    prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None = None, spacing: Spacing = (1, 1)
) -> ContourDistances:
    """Distances between contours, in the unit of `spacing`. An ignored pixel takes the prediction's value.

    A contour pixel is an object pixel with background, or the image's edge, on one of its four sides.
    """
    shape = mask.shape
    prediction, mask, ignore = _cropped(prediction, mask, ignore)
    diagonal = math.hypot(*np.multiply(shape, spacing))
    truth = mask if ignore is None else (mask & ~ignore) | (prediction & ignore)
    if not (prediction.any() and truth.any()):
        return ContourDistances(np.empty(0), np.empty(0), diagonal)
    crop = extent(prediction | truth)
    ours, theirs = _rim(prediction[crop], _CROSS), _rim(truth[crop], _CROSS)
    return ContourDistances(distances(ours, theirs, spacing), distances(theirs, ours, spacing), diagonal)


def distances(sources: np.ndarray, targets: np.ndarray, spacing: Spacing = (1, 1)) -> np.ndarray:
    """For each pixel of `sources`, in row order, the Euclidean distance to the nearest of `targets`."""
    # A search among the pixels is quicker for contours, which have few. It also copes with oblong pixels.
    if spacing[0] != spacing[1] or np.count_nonzero(sources | targets) < sources.size / 20:
        starts, ends = (np.column_stack(divmod(np.flatnonzero(m), m.shape[1])) for m in (sources, targets))
        return KDTree(ends * spacing, leafsize=32, balanced_tree=False).query(starts * spacing)[0]
    found = cv2.distanceTransform((~targets).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[sources]
    # Squared distances are whole numbers. Rounding them keeps float32 error from deciding a tie.
    return np.sqrt(np.rint(np.square(found, dtype=float))) * spacing[0]


def centroid(mask: np.ndarray) -> np.ndarray:
    """The mean (x, y) of a mask that is not empty."""
    rows, columns = extent(mask)
    moments = cv2.moments(mask[rows, columns].astype(np.uint8))
    # The sums are whole numbers. Moved before they are divided, they give what the whole image would.
    sums = np.array([moments["m10"], moments["m01"]]) + moments["m00"] * np.array([columns.start, rows.start])
    return sums / moments["m00"]


def geometry(mask: np.ndarray) -> dict[str, float]:
    """An object's share of the image, its width over its height, and its share of its convex hull."""
    part = mask[extent(mask)]
    area = int(np.count_nonzero(part))
    if not area:
        return {"area_share": 0.0, "aspect": 0.0, "solidity": 0.0}
    ys = np.flatnonzero(part.any(1))
    left, right = part.argmax(1)[ys], part.shape[1] - part[:, ::-1].argmax(1)[ys]
    corners = np.concatenate([np.stack([xs, ys + down], 1) for xs in (left, right) for down in (0, 1)])
    hull = cv2.contourArea(cv2.convexHull(corners.astype(np.int32)))
    return {"area_share": area / mask.size, "aspect": part.shape[1] / part.shape[0], "solidity": area / hull}


def all_metrics(
    prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None = None, spacing: Spacing | None = None
) -> dict[str, float | str]:
    """Every measure of one prediction. HD95 is in mm given a `spacing`; other distances are in pixels."""
    pixels = contour_distances(prediction, mask, ignore)
    physical = pixels if spacing is None else contour_distances(prediction, mask, ignore, spacing)
    predicted, counted = extent(prediction), np.zeros(prediction.shape, bool)
    counted[predicted] = (
        prediction[predicted] if ignore is None else prediction[predicted] & ~ignore[predicted]
    )
    placed = counted.any() and mask.any()
    return {
        **overlap(prediction, mask, ignore),
        "boundary_f1": pixels.f1(2),
        "boundary_f1_relative": pixels.f1(RELATIVE_TOLERANCE * pixels.diagonal),
        "boundary_iou": boundary_iou(prediction, mask, ignore),
        "hd95": physical.hd95(),
        "hd95_unit": "px" if spacing is None else "mm",
        **geometry(mask),
        "centroid_error": math.dist(centroid(counted), centroid(mask)) if placed else pixels.diagonal,
        "components": cv2.connectedComponents(prediction[predicted].astype(np.uint8))[0] - 1,
        **{f"f1_at_{tolerance}px": pixels.f1(tolerance) for tolerance in TOLERANCES_PX},
    }


def extent(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold a mask; a single pixel if it is empty."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, bool).view(np.uint8))
    return slice(y, y + max(height, 1)), slice(x, x + max(width, 1))


def encode_mask(mask: np.ndarray) -> str:
    """The `counts` string of COCO's compressed run-length encoding."""
    by_column, crop = np.zeros(mask.shape, np.uint8, order="F"), extent(mask)
    by_column[crop] = mask[crop]
    return coco.encode(by_column)["counts"].decode()


def decode_mask(text: str, size: tuple[int, int]) -> np.ndarray:
    """The inverse of `encode_mask`, for an image of `size` (H, W)."""
    return np.ascontiguousarray(coco.decode({"counts": text, "size": [int(side) for side in size]}), bool)


def _cropped(
    prediction: np.ndarray, mask: np.ndarray, ignore: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows and columns that hold both masks. Nothing outside them changes a measure."""
    _check(prediction, mask, ignore)
    sides = zip(extent(prediction), extent(mask), strict=True)
    crop = tuple(slice(min(ours.start, theirs.start), max(ours.stop, theirs.stop)) for ours, theirs in sides)
    return prediction[crop], mask[crop], None if ignore is None else ignore[crop]


def _rim(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """What erosion by `kernel` removes, with background beyond the array's edge."""
    rim, crop = np.zeros(mask.shape, bool), extent(mask)
    eroded = cv2.erode(mask[crop].astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    rim[crop] = mask[crop] > eroded
    return rim


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _check(*masks: np.ndarray | None) -> None:
    given = [mask for mask in masks if mask is not None]
    if any(mask.dtype != bool or mask.ndim != 2 or mask.shape != given[0].shape for mask in given):
        found = ", ".join(f"{mask.dtype} {mask.shape}" for mask in given)
        raise SegauditError(f"Masks must be boolean arrays of one (height, width), not {found}.")


def reads_as_probability(scores: ArrayLike) -> bool:
    """Whether all of one model's scores can be predicted IoUs. Others, such as 87, only rank its masks."""
    values = np.asarray(scores, float)
    return bool(((values >= SCORE_RANGE[0]) & (values <= SCORE_RANGE[1])).all())
