"""SAM's ViT and SAM 2's Hiera, run on their stock layers with less work and less memory traffic.

Maps are (h, w, C). On a CPU the work goes in blocks that stay in the cache; a GPU takes it whole.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
from segment_anything.modeling.image_encoder import get_rel_pos
from torch import Tensor, nn

from segaudit.models import devices
from segaudit.models.lowrank import split_heads

CPU_BLOCK = 2**21
"""Numbers in a block's largest temporary."""


def vit(encoder: Any, pixels: Tensor) -> Tensor:
    """segment-anything's `ImageEncoderViT`: (1, 3, S, S) -> (1, 256, S / 16, S / 16)."""
    x = (encoder.patch_embed(pixels) + encoder.pos_embed)[0].contiguous()
    for block in encoder.blocks:
        x = vit_block(block, x)
    return encoder.neck(x.permute(2, 0, 1)[None])


def vit_block(block: Any, x: Tensor) -> Tensor:
    """One block of the ViT."""
    return _by_strips(_vit_strip, block, x, block.mlp.lin1.out_features)


def hiera(backbone: Any, pixels: Tensor, positions: Tensor) -> list[Tensor]:
    """transformers' `Sam2HieraDetModel`: (1, 3, S, S) -> the map that ends each stage."""
    x = (backbone.patch_embed(pixels.contiguous(memory_format=torch.channels_last)) + positions)[0]
    stages = []
    for index, block in enumerate(backbone.blocks):
        x = _by_strips(_hiera_strip, block, x, block.mlp.proj_in.out_features)
        if index in backbone.stage_ends:
            stages.append(x)
    return stages


def _by_strips(run: Callable[[Any, Tensor], Tensor], block: Any, x: Tensor, widest: int) -> Tensor:
    """Rows of windows do not see each other, so a strip of them can go through a whole block alone."""
    if not (block.window_size and x.is_cpu):
        return run(block, x)
    rows = block.window_size * max(1, CPU_BLOCK // (block.window_size * x.shape[1] * widest))
    return torch.cat([run(block, strip) for strip in x.split(rows)])


def _vit_strip(block: Any, x: Tensor) -> Tensor:
    attention, (height, width, _) = block.attn, x.shape
    side = block.window_size or height
    # Windows are padded after the projection, since padding projects to its bias.
    qkv = _windows(_linear(attention.qkv, block.norm1(x)), side, attention.qkv.bias)
    q, k, v = (split_heads(part.flatten(1, 2), attention.num_heads) for part in qkv.chunk(3, dim=-1))
    down, across = (get_rel_pos(side, side, table) for table in (attention.rel_pos_h, attention.rel_pos_w))
    grid = q.unflatten(2, (side, side))
    by_row = torch.einsum("bnhwc,hkc->bnhwk", grid, down).flatten(2, 3)[..., None].contiguous()
    by_column = torch.einsum("bnhwc,wkc->bnhwk", grid, across).flatten(2, 3)[..., None, :].contiguous()
    # The position bias has a number for each pair of tokens, so it is made in blocks, never whole.
    budget = (CPU_BLOCK if x.is_cpu else 2**26) // (len(q) * side**2)
    rows = max(1, min(side**2, budget))
    heads, mixed = max(1, budget // rows), torch.empty_like(q)
    for head, row in product(range(0, attention.num_heads, heads), range(0, side**2, rows)):
        part = np.s_[:, head : head + heads, row : row + rows]
        keys, values = (t[part[:2]].contiguous() for t in (k, v))
        bias = (by_row[part] + by_column[part]).flatten(3)
        mixed[part] = devices.attention(q[part], keys, values, bias)
    x = x + _linear(
        attention.proj, _unwindow(mixed.transpose(1, 2).reshape(grid.shape[0], side, side, -1), height, width)
    )
    return _feed_forward(x, block.norm2, block.mlp.lin1, block.mlp.act, block.mlp.lin2)


def _hiera_strip(block: Any, x: Tensor) -> Tensor:
    attention, normed = block.attn, block.layer_norm1(x)

    def pool(maps: Tensor) -> Tensor:
        if not block.query_stride:
            return maps
        down, across = block.query_stride
        return reduce(torch.maximum, (maps[..., i::down, j::across, :] for i, j in np.ndindex(down, across)))

    qkv = _windows(_linear(attention.qkv, normed), block.window_size or len(x), attention.qkv.bias)
    if block.dim != block.dim_out:
        x = pool(_linear(block.proj, normed))
    q, k, v = qkv.chunk(3, dim=-1)
    q = pool(q)
    q_heads, k, v = (split_heads(part.flatten(1, 2), attention.num_attention_heads) for part in (q, k, v))
    mixed = devices.attention(q_heads, k, v).transpose(1, 2).reshape(q.shape)
    x = x + _linear(attention.proj, _unwindow(mixed, x.shape[0], x.shape[1]))
    return _feed_forward(x, block.layer_norm2, block.mlp.proj_in, block.mlp.activation, block.mlp.proj_out)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """A linear layer. On a CPU it goes to oneDNN, whose products are faster than those of torch's BLAS."""
    if x.is_cpu and torch.backends.mkldnn.is_available() and not torch.is_autocast_enabled("cpu"):
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), layer.weight, layer.bias, "none", [], "")
    return layer(x)


def _feed_forward(
    x: Tensor, norm: nn.Module, first: nn.Linear, activation: nn.Module, second: nn.Linear
) -> Tensor:
    """Add the block's MLP to `x`, in place."""
    for strip in x.chunk(
        math.ceil(x[..., 0].numel() * first.out_features / (2 * CPU_BLOCK)) if x.is_cpu else 1
    ):
        strip += _linear(second, activation(_linear(first, norm(strip))))
    return x


def _windows(x: Tensor, side: int, fill: Tensor) -> Tensor:
    """(h, w, C) -> (windows, side, side, C), padded with `fill` at the bottom and right."""
    height, width, channels = x.shape
    if height % side or width % side:
        padded = x.new_empty(height + -height % side, width + -width % side, channels)
        padded[:height, :width], padded[height:], padded[:, width:] = x, fill, fill
        x = padded
    return (
        x.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2).reshape(-1, side, side, channels)
    )


def _unwindow(windows: Tensor, height: int, width: int) -> Tensor:
    """The inverse of `_windows`."""
    across = -(-width // windows.shape[1])
    return windows.unflatten(0, (-1, across)).transpose(1, 2).flatten(2, 3).flatten(0, 1)[:height, :width]
