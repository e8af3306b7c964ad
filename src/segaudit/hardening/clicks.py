"""The anchor on clicks: whatever is learnt about boxes, clicks give the base's masks and scores."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from segaudit.hardening.examples import Target
from segaudit.hardening.losses import mask_loss
from segaudit.hardening.views import View
from segaudit.models.decoder import Decoder
from segaudit.models.prompts import Prompts

CORRECTIVE_SHARE, BOXED_SHARE = 0.4, 0.25
"""Of steps, those that anchor a later round; and of these, those that began with a box."""
MOST_CORRECTIONS = 4
SCORE_WEIGHT = 2.0


def click_loss(
    decoder: Decoder, base: Decoder, view: View, targets: Sequence[Target], rng: np.random.Generator
) -> Tensor:
    """For a first click on each of `targets`, or for a later round on the first of them."""
    with torch.no_grad():
        if rng.random() < CORRECTIVE_SHARE:
            prompts = _later_round(base, view, targets[0], rng)
        else:
            prompts = _first_clicks(view, targets, rng)
        wanted_logits, wanted_scores = view.decode(base, prompts)
    logits, scores = view.decode(decoder, prompts)
    return mask_loss(logits, wanted_logits.sigmoid()).mean() + SCORE_WEIGHT * F.l1_loss(scores, wanted_scores)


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
