"""MedSAM: SAM ViT-B's tensors, with another way into the encoder and out of the decoder."""

from typing import Any

import numpy as np
import torch
from skimage.transform import resize
from torch import Tensor

from segaudit.models import sam_weights
from segaudit.models.base import Model
from segaudit.models.checkpoints import State
from segaudit.models.frame import WHOLE, Crop, Frame, Size
from segaudit.models.sam import SamModel

canonical, LAYOUTS = sam_weights.canonical, sam_weights.LAYOUTS

_LIMIT = 50
"""Logits are cut off here, where the sigmoid of their negative is still far from float32's zero."""


class ProbabilityFrame(Frame):
    def upscale(self, logits: Tensor, cells: int | None = None, bands: Crop = WHOLE) -> Tensor:
        """Resize probabilities, as the makers do. Both classes', as 1 - p has no precision near 1."""
        both = torch.cat([logits, -logits]).clamp(min=-_LIMIT).sigmoid()
        inside, outside = super().upscale(both, cells, bands).log().chunk(2)
        return inside - outside


def encoder_input(image: np.ndarray, frame: Frame, device: torch.device) -> Tensor:
    square = resize(image, frame.resized, order=3, preserve_range=True, anti_aliasing=True).astype(np.uint8)
    scaled = (square - square.min()) / max(1, np.ptp(square))
    return torch.from_numpy(scaled).to(device, torch.float32).permute(2, 0, 1)[None]


class MedSam(SamModel):
    """Any weights that are used in MedSAM's way."""

    def frame(self, size: Size) -> Frame:
        return ProbabilityFrame.stretched(size, self.side)

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        return encoder_input(image, frame, self.device)


class _Published(MedSam):
    """The makers' weights, which were trained on boxes and the single mask alone."""

    prompts = ("box",)
    only_choice = "single"


def build(state: State, **settings: Any) -> Model:
    return _Published(sam_weights.network(state), **settings)
