"""SAM-HQ2: SAM-HQ's extra token on SAM 2.1, whose upscaled map already holds the image's fine features."""

from typing import Any

import numpy as np
import torch
from segment_anything.modeling.mask_decoder import MLP
from torch import Tensor, nn

from segaudit.models import sam2_weights
from segaudit.models.base import Embedding, Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.families import hq, parts
from segaudit.models.families.parts import FINE, WIDTH
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts
from segaudit.models.sam2 import Sam2
from segaudit.models.twoway import Encoding

canonical, LAYOUTS = sam2_weights.canonical, sam2_weights.LAYOUTS


class SamHq2(Sam2):
    def __init__(self, network: Any, head: Any, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.head = head.to(self.device)
        self.decoder.outputs = torch.cat([self.decoder.outputs, head.hf_token.weight])

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        """The makers resize floats, where transformers rounds to whole grey levels."""
        return super()._pixels(image.astype(np.float32), frame)

    def _mask_input(self, logits: Tensor) -> Tensor:
        """The makers' predictor limits the logits that it hands back."""
        return logits.clamp(-32, 32)

    def _prepare(self, encoding: Encoding, frame: Frame) -> hq.Features:
        return hq.Features(super()._prepare(encoding, frame), None)

    def _low_resolution(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        return hq.low_resolution(self.decoder, self.head, embedding, prompts, mask_choice, whole)


def added_layers() -> nn.ModuleDict:
    return parts.under(
        "mask_decoder",
        hf_token=nn.Embedding(1, WIDTH),
        hf_mlp=MLP(WIDTH, WIDTH, FINE, 3),
        embedding_maskfeature=parts.refiner(),
    )


def build(state: State, **settings: Any) -> Model:
    parent, added = parts.split(canonical(state), hq.ADDED)
    return SamHq2(sam2_weights.network(parent), load_strictly(added_layers, added).mask_decoder, **settings)
