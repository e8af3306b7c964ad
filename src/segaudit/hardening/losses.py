"""How far masks are from what is wanted. Maps are (..., h, w), and results lack those two axes."""

from torch import Tensor
from torch.nn import functional as F

_SMALLEST_AREA = 32
"""Pixels added to each mask's area, so that a speck cannot take over the gradient."""


def mask_loss(logits: Tensor, wanted: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """A soft Jaccard distance plus a damped KL divergence. Both are 0 where the probabilities are `wanted`.

    The first cares for the contour. The second still has a gradient where the model is sure and wrong.
    """
    probabilities, area = logits.sigmoid(), _total(wanted * weight) + _SMALLEST_AREA
    gap = _total((probabilities - wanted).abs() * weight)
    jaccard = 2 * gap / (_total(probabilities * weight) + area + gap)
    cross_entropy = F.binary_cross_entropy_with_logits(logits, wanted.expand_as(logits), reduction="none")
    entropy = F.binary_cross_entropy(wanted, wanted, reduction="none")
    divergence = _total((cross_entropy - entropy) * weight).clamp(min=0)
    return jaccard + (divergence / area).log1p()


def _total(maps: Tensor) -> Tensor:
    return maps.sum((-2, -1))
