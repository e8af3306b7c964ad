"""What a model gives for careless boxes and for clicks, used in one of the ways that need no training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from segaudit import metrics
from segaudit.datasets.sample import Sample
from segaudit.measurements.interaction import interact
from segaudit.measurements.users import simulate_boxes
from segaudit.models.base import Decoded, Embedding, Model
from segaudit.models.frame import Frame, Size
from segaudit.realism import Realism


class Loosened(Model):
    """A model that moves each edge of a box outwards first, by `margin` of the box's width or height."""

    prompts = ("box",)

    def __init__(self, model: Model, margin: float) -> None:
        super().__init__(name=model.name, device=model.device)
        self.model, self.margin = model, margin
        self.thread_safe, self.max_batch = model.thread_safe, model.max_batch

    def frame(self, size: Size) -> Frame:
        return self.model.frame(size)

    def _encode(self, image: np.ndarray, frame: Frame) -> Embedding:
        return self.model.embed(image)

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        (height, width), step = embedding.frame.size, self.margin * (prompts[:, 2:] - prompts[:, :2] + 1)
        boxes = (prompts + torch.cat([-step, step], dim=1)).clamp(min=0)
        boxes = boxes.minimum(boxes.new_tensor([width - 1, height - 1] * 2))
        return self.model.decode(embedding.features, boxes, mask_choice)


def box_figures(
    model: Model, sample: Sample, mask_choice: str, users: int, seed: int, realism: Realism
) -> dict[str, Any]:
    """IoU from the tight box and from simulated users', and how far the scores of those are from it."""
    boxes = np.vstack([sample.tight_box, simulate_boxes(sample, users, seed, realism)])
    ious, scores = [], []
    for start in range(0, len(boxes), model.max_batch):
        masks, some_scores = model.predict(sample.image, boxes[start : start + model.max_batch], mask_choice)
        ious += [metrics.iou(mask, sample.mask, sample.ignore) for mask in masks]
        scores += list(some_scores)
    errors = np.abs(np.clip(scores, 0, 1) - ious)
    return {"iou_tight": ious[0], "iou_users": np.mean(ious[1:]), "score_error": errors[1:].mean()}


def click_figures(model: Model, sample: Sample, mask_choice: str, clicks: int) -> dict[str, Any]:
    """IoU after the first and the last of the standard protocol's clicks."""
    ious = interact(model, sample, clicks, mask_choice=mask_choice).iou
    return {f"iou_at_{click}": ious.iloc[click - 1] for click in (1, clicks)}
