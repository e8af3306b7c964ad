"""What the families that add layers to a stock network have in common."""

import re
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from segment_anything.modeling.common import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional as F

from segaudit.models import encoders
from segaudit.models.checkpoints import State
from segaudit.models.decoder import Decoder, Prepared
from segaudit.models.lowrank import Dense, ImageTokens

WIDTH, FINE = 256, 32
"""Channels of the decoder's tokens, and of the upscaled map that masks are read from."""


def segment_anything_hq() -> ModuleType:
    """SAM-HQ's package, which also holds MobileSAM's encoder."""
    with warnings.catch_warnings(action="ignore"):  # about its old ways of importing from timm
        return import_module("segment_anything_hq")


def split(state: State, added: str) -> tuple[State, State]:
    """The parent network's tensors, and those whose keys match the pattern `added`."""
    own = {key: tensor for key, tensor in state.items() if re.search(added, key)}
    return {key: tensor for key, tensor in state.items() if key not in own}, own


def under(prefix: str, **layers: nn.Module) -> nn.ModuleDict:
    """Layers whose tensors are called `prefix.name...`, as in a checkpoint."""
    return nn.ModuleDict({prefix: nn.ModuleDict(layers)})


def vit_with_early_features(encoder: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """The ViT's embedding, and what its first global block gives. Both are (1, C, h, w)."""
    x, early = (encoder.patch_embed(pixels) + encoder.pos_embed)[0].contiguous(), None
    for block in encoder.blocks:
        x = encoders.vit_block(block, x)
        if early is None and not block.window_size:
            early = x.permute(2, 0, 1)[None]
    assert early is not None
    return encoder.neck(x.permute(2, 0, 1)[None]), early


def upscaled_map(decoder: Decoder, prepared: Prepared, image: ImageTokens) -> Tensor:
    """(N, FINE, h, w): the map that a plain decoder turns straight into masks."""
    count = len(image.tokens if isinstance(image, Dense) else image.values[0])
    channels = torch.eye(FINE, device=prepared.fine.device).expand(count, -1, -1)
    return decoder.masks(prepared, image, channels).contiguous(memory_format=torch.channels_last)


def refiner() -> nn.Sequential:
    """The layers that SAM-HQ, SAM-HQ2 and RobustSAM all run on the upscaled map."""
    first, second = nn.Conv2d(FINE, 2 * FINE, 3, padding=1), nn.Conv2d(2 * FINE, FINE, 3, padding=1)
    return nn.Sequential(first, LayerNorm2d(2 * FINE), nn.GELU(), second)


def refined_logits(layers: Any, maps: Tensor, filters: Tensor, detail: Tensor | None) -> Tensor:
    """(N, h, w): each of `filters` (N, FINE) applied to `layers(maps) + detail`, for a `refiner`.

    A filter is folded into the last convolution, which then makes one channel and not FINE.
    """
    first, norm, _, second = layers
    height, width = maps.shape[2:]
    hidden = first(maps).permute(0, 2, 3, 1).flatten(1, 2)
    hidden = F.gelu(F.layer_norm(hidden, hidden.shape[-1:], norm.weight, norm.bias, norm.eps))
    taps = torch.einsum("no,oit->nti", filters, second.weight.flatten(2))
    shares = F.pad((taps @ hidden.mT).unflatten(2, (height, width)), (1, 1, 1, 1))
    logits = (filters @ second.bias)[:, None, None]
    for tap, (down, across) in enumerate(np.ndindex(3, 3)):
        logits = logits + shares[:, tap, down : down + height, across : across + width]
    if detail is None:
        return logits
    return logits + (filters @ detail[0].flatten(1)).unflatten(1, detail.shape[2:])[:, :height, :width]
