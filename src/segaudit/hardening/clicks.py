"""The anchor on clicks: whatever is learnt about boxes, clicks give the base's masks and scores."""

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

CORRECTIVE_SHARE, BOXED_SHARE = 0.4, 0.25
"""Of steps, those that anchor a later round; and of these, those that began with a box."""
MOST_CORRECTIONS = 4
SCORE_WEIGHT = 2.0
TILT = 0.05
"""How much score a candidate gains on its rivals for each unit of IoU by which it beats them."""


def click_loss(
    decoder: Decoder, base: Decoder, view: View, targets: Sequence[Target], rng: np.random.Generator
) -> Tensor:
    """For a first click on each of `targets`, or for a later round on the first of them."""
    with torch.no_grad():
        if rng.random() < CORRECTIVE_SHARE:
            targets, prompts = targets[:1], _later_round(base, view, targets[0], rng)
        else:
            prompts = _first_clicks(view, targets, rng)
        wanted_logits, wanted_scores = view.decode(base, prompts)
        wanted_scores[:, 1:] += _tilt(view, targets, wanted_logits[:, 1:])
    logits, scores = view.decode(decoder, prompts)
    return mask_loss(logits, wanted_logits.sigmoid()).mean() + SCORE_WEIGHT * F.l1_loss(scores, wanted_scores)


def _tilt(view: View, targets: Sequence[Target], candidates: Tensor) -> Tensor:
    """Candidates' scores often all but tie, and the least drift would swap them. Lean towards the label."""
    maps = torch.stack([torch.stack([target.label, target.counted]) for target in targets])
    ious = cell_iou(candidates, *view.of(maps).split(1, dim=1))
    return TILT * (ious - ious.mean(1, keepdim=True))


def _first_clicks(view: View, targets: Sequence[Target], rng: np.random.Generator) -> Prompts:
    pixels = [_pixels_in(view.of(target.label), 1, rng) for target in targets]
    return Prompts(points=view.points(np.concatenate(pixels))[:, None])


def _later_round(base: Decoder, view: View, target: Target, rng: np.random.Generator) -> Prompts:
    """A first prompt, a few clicks on what the base got wrong from it, and its logits fed back."""
    boxed = rng.random() < BOXED_SHARE
    first = Prompts(boxes=target.tight[None]) if boxed else _first_clicks(view, [target], rng)
    logits, scores = view.decode(base, first)
    earlier, inside = logits[0, 1 + scores[0, 1:].argmax()], view.of(target.label) > 0.5
    wrong = ((earlier > 0) != inside) * view.of(target.counted)
    pixels = _pixels_in(wrong, int(rng.integers(1, MOST_CORRECTIONS + 1)), rng)
    points, labels = view.points(pixels)[None], inside.flatten()[pixels].float()[None]
    if first.points is not None and first.labels is not None:
        points, labels = torch.cat([first.points, points], 1), torch.cat([first.labels, labels], 1)
    return Prompts(points, labels, first.boxes, earlier)


def _pixels_in(region: Tensor, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random pixels of a map in 0..1, counted in row order. Like people's clicks, few are at its edge."""
    depth = F.avg_pool2d(region[None], 5, stride=1, padding=2).flatten().cpu().numpy().astype(float)
    odds = depth**8 + 1e-30
    return rng.choice(len(odds), count, replace=False, p=odds / odds.sum())
