"""From boxes to IoU: the inner loop of heatmaps, attacks and users' boxes."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.models import MASK_CHOICES
from segaudit.models.base import Decoded, Model, Patch
from segaudit.models.frame import WHOLE, Crop
from segaudit.models.prompts import Prompts
from segaudit.realism import ordered


class Scorer:
    """One object, ready to be scored under many prompts: its image embedded, its mask on the device."""

    def __init__(self, model: Model, sample: Sample, mask_choice: str, kind: str = "box") -> None:
        require_known("mask_choice", mask_choice, MASK_CHOICES)
        # Refuse a model that takes no such prompts before it encodes.
        model.as_prompts(np.zeros((1, 4 if kind == "box" else 2)))
        self.model, self.sample, self.mask_choice = model, sample, mask_choice
        self.embedding = model.embed(sample.image)
        self.counted = torch.from_numpy(~sample.ignore).to(model.device)
        self.mask = torch.from_numpy(sample.mask & ~sample.ignore).to(model.device)
        self.area = self.mask.count_nonzero()
        self._ignores = bool(sample.ignore.any())

    def iou(self, logits: Tensor) -> Tensor:
        """(N, H, W) -> (N,), without waiting for the device."""
        if logits.is_cpu:
            return torch.stack([self._iou_of(WHOLE, mask) for mask in logits.detach().float().numpy() > 0])
        predicted = (logits > 0) & self.counted
        overlap = (predicted & self.mask).sum((1, 2))
        return overlap / (predicted.sum((1, 2)) + self.area - overlap)

    def _iou_of(self, crop: Crop, predicted: np.ndarray) -> Tensor:
        """On a CPU, where NumPy compares and counts several times faster than torch."""
        if self._ignores:
            predicted = predicted & self.counted.numpy()[crop]
        overlap = int(np.count_nonzero(predicted & self.mask.numpy()[crop]))
        return torch.tensor(overlap) / (self.area + int(np.count_nonzero(predicted)) - overlap)

    def __call__(self, given: np.ndarray | Prompts, bar: tqdm | None = None) -> np.ndarray:
        prompts = self.model.as_prompts(given)
        ious = torch.empty(len(prompts), device=self.model.device)

        def keep_patch(row: int, patch: Patch) -> None:
            ious[row] = self._iou_of(patch.crop, patch.mask)
            if bar is not None:
                bar.update()

        def keep_batch(rows: slice, decoded: Decoded) -> None:
            ious[rows] = self.iou(decoded.logits)
            if bar is not None:
                bar.update(rows.stop - rows.start)

        if ious.is_cpu:
            self.model.each_patch(self.embedding, prompts, self.mask_choice, keep_patch)
        else:  # masks stay on the device
            self.model.each_batch(self.embedding, prompts, self.mask_choice, keep_batch)
        return ious.cpu().numpy().astype(float)


def progress(total: int, description: str, unit: str = "box") -> tqdm:
    """A bar that shows only once the work has proved long."""
    return tqdm(total=total, desc=description, unit=unit, delay=3, leave=False, disable=None)


def clean_boxes(boxes: ArrayLike, size: tuple[int, ...]) -> np.ndarray:
    """(N, 4) boxes with their corners ordered, then clipped to an image of `size` (H, W)."""
    try:
        array = np.asarray(boxes, dtype=float)
    except (TypeError, ValueError) as error:
        raise SegauditError("Boxes must be rows of four numbers: x1, y1, x2, y2.") from error
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != 4):
        raise SegauditError(f"Boxes must have shape (N, 4), as x1, y1, x2, y2, not {array.shape}.")
    if not np.isfinite(array).all():
        raise SegauditError("Boxes must be finite numbers.")
    return ordered(array.reshape(-1, 4)).clip(0, [size[1] - 1, size[0] - 1] * 2)


def score_boxes(
    model: Model, sample: Sample, boxes: ArrayLike, mask_choice: str = "best_score"
) -> np.ndarray:
    """The IoU (N,) of the mask that each of `boxes` (N, 4) gives, at the image's own size.

    Boxes are (x1, y1, x2, y2) in image pixels. Their corners are ordered, then clipped to the image.
    """
    cleaned = clean_boxes(boxes, sample.mask.shape)
    with progress(len(cleaned), "Scoring") as bar:
        return Scorer(model, sample, mask_choice)(cleaned, bar)
