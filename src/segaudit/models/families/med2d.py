"""SAM-Med2D: SAM ViT-B at 256 pixels, with an adapter beside the MLP of each encoder block."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from segaudit.models import sam_weights
from segaudit.models.base import Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.families import parts
from segaudit.models.frame import Frame, Size
from segaudit.models.sam import SamModel


class Adapter(nn.Module):
    """Gate the channels, halve and restore the resolution, and add the result to the input, (1, h, w, C)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        squeeze, expand = nn.Linear(width, width // 4, bias=False), nn.Linear(width // 4, width, bias=False)
        down = nn.Conv2d(width, width, 3, stride=2, padding=1, bias=False)
        up = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1, bias=False)
        self.channel = nn.Sequential(squeeze, nn.ReLU(), expand, nn.Sigmoid())
        self.spatial = nn.Sequential(down, nn.ReLU(), up, nn.ReLU())
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        gated = x * self.channel(x.mean((0, 1, 2)))
        return self.norm(x + self.spatial(gated.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))


class _Sum(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return self[0](x) + self[1](x)


class SamMed2d(SamModel):
    implementation = "segment-anything's encoder with adapters, and segaudit's decoder"

    def frame(self, size: Size) -> Frame:
        return Frame.stretched(size, self.side, via_input=True)

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        square = cv2.resize(image, frame.resized, interpolation=cv2.INTER_NEAREST)
        return self.network.preprocess(torch.from_numpy(square).to(self.device).permute(2, 0, 1)[None])

    def _mask_input(self, logits: Tensor) -> Tensor:
        """The makers train on probabilities, and feed those back."""
        return logits.sigmoid()

    def _features(self, pixels: Tensor) -> Tensor:
        return self.network.image_encoder(pixels)


def added_layers(depth: int, width: int) -> nn.ModuleDict:
    blocks = nn.ModuleList(nn.ModuleDict({"Adapter": Adapter(width)}) for _ in range(depth))
    return parts.under("image_encoder", blocks=blocks)


def build(state: State, **settings: Any) -> Model:
    parent, added = parts.split(state, r"\.Adapter\.")
    network = sam_weights.network(parent)
    blocks, width = network.image_encoder.blocks, network.image_encoder.pos_embed.shape[-1]
    layers: Any = load_strictly(lambda: added_layers(len(blocks), width), added)
    for block, beside in zip(blocks, layers.image_encoder.blocks, strict=True):
        block.mlp = _Sum([block.mlp, beside.Adapter])
    return SamMed2d(network, **settings)
