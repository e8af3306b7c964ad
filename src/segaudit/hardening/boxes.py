"""The lesson on boxes: from any likely box, all four masks are the object's, and the scores are true."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from segaudit.hardening.examples import Target
from segaudit.hardening.losses import mask_loss
from segaudit.hardening.views import View
from segaudit.measurements.candidates import cell_iou
from segaudit.models.decoder import Decoder
from segaudit.models.prompts import Prompts
from segaudit.realism import Realism, boxes_at

TIGHT_SHARE, REPLAY_SHARE = 0.15, 0.3
MIDDLING = 0.4, 0.65
"""The quantiles of people's errors among which hard boxes are sought. Worse ones may mean another object."""
WIDEST = 0.97
SCORE_WEIGHT = 0.5


def box_loss(
    decoder: Decoder, view: View, targets: Sequence[Target], realism: Realism, rng: np.random.Generator
) -> Tensor:
    """For one box on each of `targets`, which remember the direction that was hardest for them."""
    quantiles, directions = zip(*(_draw(target, rng) for target in targets), strict=True)
    boxes = [
        boxes_at(realism.quantile([quantile]), direction[None], target.tight, view.frame.size)[0]
        for target, quantile, direction in zip(targets, quantiles, directions, strict=True)
    ]
    maps = [torch.stack([target.label, target.counted, target.wanted, target.weight]) for target in targets]
    label, counted, wanted, weight = view.of(torch.stack(maps)).split(1, dim=1)
    logits, scores = view.decode(decoder, Prompts(boxes=np.array(boxes)))
    losses = mask_loss(logits, wanted, weight).mean(1)
    for target, quantile, direction, loss in zip(
        targets, quantiles, directions, losses.tolist(), strict=True
    ):
        if 0 < quantile <= MIDDLING[1]:
            _remember(target, direction, loss)
    score_loss = F.smooth_l1_loss(scores, cell_iou(logits.detach(), label, counted), beta=0.1)
    return losses.mean() + SCORE_WEIGHT * score_loss


def _draw(target: Target, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """How wrong a box is, as a quantile of people's errors, and the direction in which its edges move."""
    kind = rng.random()
    if kind < TIGHT_SHARE:
        return 0.0, np.zeros(4)
    if kind > 1 - REPLAY_SHARE and target.hardest_direction is not None:
        return rng.uniform(*MIDDLING), target.hardest_direction + 0.25 * rng.normal(size=4)
    quantile = rng.uniform(*MIDDLING) if rng.random() < 0.5 else rng.uniform(0, WIDEST)
    # Cubes put most of the move on one or two edges, which is where the worst boxes tend to be.
    return quantile, rng.normal(size=4) ** rng.choice([1, 3])


def _remember(target: Target, direction: np.ndarray, loss: float) -> None:
    """The record fades, since the model learns."""
    if loss > 0.8 * target.hardest_loss:
        target.hardest_direction, target.hardest_loss = direction / np.abs(direction).max(), loss
    else:
        target.hardest_loss *= 0.9
