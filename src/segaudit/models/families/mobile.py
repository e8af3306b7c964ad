"""MobileSAM: SAM's decoder on a TinyViT encoder."""

from typing import Any

import torch
from torch import Tensor

from segaudit.models.base import Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.families import parts
from segaudit.models.sam import SamModel


class MobileSam(SamModel):
    implementation = "segment-anything-hq's TinyViT, and segaudit's decoder"

    def _features(self, pixels: Tensor) -> Tensor:
        return self.network.image_encoder(pixels)[0]


def build(state: State, **settings: Any) -> Model:
    builder = parts.segment_anything_hq().sam_model_registry_baseline["vit_tiny"]

    def make() -> torch.nn.Module:
        with (
            torch.device("cpu"),
            torch.random.fork_rng([]),
        ):  # TinyViT computes its index tables as it is built
            return builder()

    return MobileSam(load_strictly(make, state), **settings)
