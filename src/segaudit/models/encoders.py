"""SAM's ViT and SAM 2's Hiera, run on their stock layers with less work and less memory traffic.

Maps are (h, w, C). On a CPU the work goes in blocks that stay in the cache; a GPU takes it whole.
"""

from collections.abc import Callable
from typing import Any

import torch
from segment_anything.modeling.image_encoder import get_rel_pos
from torch import Tensor, nn
from torch.nn import functional as F

CPU_BLOCK = 2**21
"""Numbers in a block's largest temporary."""


def vit(encoder: Any, pixels: Tensor) -> Tensor:
    """segment-anything's `ImageEncoderViT`: (1, 3, S, S) -> (1, 256, S / 16, S / 16)."""
    x = (encoder.patch_embed(pixels) + encoder.pos_embed)[0].contiguous()
    for block in encoder.blocks:
        x = vit_block(block, x)
    return encoder.neck(x.permute(2, 0, 1)[None])


def vit_block(block: Any, x: Tensor) -> Tensor:
    """One block of the ViT. Windows are padded after the projection, since padding projects to its bias."""
    attention, (height, width, _) = block.attn, x.shape
    side = block.window_size or height
    qkv = _windows(_linear(attention.qkv, block.norm1(x)), side, attention.qkv.bias)
    q, k, v = (
        qkv.flatten(1, 2).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4).flatten(1, 2)
    )
    down, across = (get_rel_pos(side, side, table) for table in (attention.rel_pos_h, attention.rel_pos_w))
    grid = q.unflatten(1, (side, side))
    by_row = torch.einsum("bhwc,hkc->bhwk", grid, down).flatten(1, 2)[..., None]
    by_column = torch.einsum("bhwc,wkc->bhwk", grid, across).flatten(1, 2)[..., None, :]
    mixed = _attend(q, k, v, lambda b, rows: (by_row[b, rows] + by_column[b, rows]).flatten(2))
    mixed = mixed.view(-1, attention.num_heads, side, side, mixed.shape[-1]).permute(0, 2, 3, 1, 4).flatten(3)
    x = x + _linear(attention.proj, _unwindow(mixed, height, width))
    return _feed_forward(x, block.norm2, block.mlp.lin1, block.mlp.act, block.mlp.lin2)


def hiera(backbone: Any, pixels: Tensor, positions: Tensor) -> list[Tensor]:
    """transformers' `Sam2HieraDetModel`: (1, 3, S, S) -> the map that ends each stage."""
    x = (backbone.patch_embed(pixels.contiguous(memory_format=torch.channels_last)) + positions)[0]
    stages = []
    for index, block in enumerate(backbone.blocks):
        # Rows of windows do not see each other, so a strip can go through the whole block alone.
        rows = block.window_size * max(
            1, CPU_BLOCK // max(1, block.window_size * x.shape[1] * 4 * block.dim_out)
        )
        x = torch.cat(
            [_hiera_block(block, strip) for strip in x.split(rows if rows and x.is_cpu else len(x))]
        )
        if index in backbone.stage_ends:
            stages.append(x)
    return stages


def _hiera_block(block: Any, x: Tensor) -> Tensor:
    attention, normed = block.attn, block.layer_norm1(x)

    def pool(maps: Tensor) -> Tensor:
        stride = block.query_stride
        return F.max_pool2d(maps.permute(0, 3, 1, 2), stride).permute(0, 2, 3, 1) if stride else maps

    qkv = _windows(_linear(attention.qkv, normed), block.window_size or len(x), attention.qkv.bias)
    if block.dim != block.dim_out:
        x = pool(_linear(block.proj, normed)[None])[0]
    q, k, v = qkv.chunk(3, dim=-1)
    q, heads = pool(q), attention.num_attention_heads
    mixed = _attend(
        *(t.flatten(1, 2).unflatten(2, (heads, -1)).transpose(1, 2).flatten(0, 1) for t in (q, k, v))
    )
    mixed = mixed.unflatten(0, (-1, heads)).transpose(1, 2).reshape(q.shape)
    x = x + _linear(attention.proj, _unwindow(mixed, x.shape[0], x.shape[1]))
    return _feed_forward(x, block.layer_norm2, block.mlp.proj_in, block.mlp.activation, block.mlp.proj_out)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return F.linear(x, layer.weight, layer.bias)


def _feed_forward(
    x: Tensor, norm: nn.Module, first: nn.Linear, activation: nn.Module, second: nn.Linear
) -> Tensor:
    tokens = x.flatten(0, 1)
    blocks = tokens.split(max(1024, CPU_BLOCK // first.out_features) if x.is_cpu else len(tokens))
    return torch.cat([t + _linear(second, activation(_linear(first, norm(t)))) for t in blocks]).view_as(x)


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Callable[[slice, slice], Tensor] | None = None) -> Tensor:
    """Attention over (B, tokens, width). `bias(batch, queries)` is asked for in blocks, never whole."""
    budget = CPU_BLOCK // 2 if q.is_cpu else 2**26
    rows = min(q.shape[1], max(1, budget // k.shape[1]))
    step = max(1, budget // (rows * k.shape[1]))
    mixed = torch.empty_like(q, memory_format=torch.contiguous_format)
    for start in range(0, len(q), step):
        batch = slice(start, start + step)
        keys, values = k[batch].contiguous(), v[batch].contiguous()
        for row in range(0, q.shape[1], rows):
            part = slice(row, row + rows)
            mask = bias(batch, part)[None] if bias else None
            mixed[batch, part] = F.scaled_dot_product_attention(
                q[None, batch, part], keys[None], values[None], mask
            )[0]
    return mixed


def _windows(x: Tensor, side: int, fill: Tensor) -> Tensor:
    """(h, w, C) -> (windows, side, side, C), padded with `fill` at the bottom and right."""
    height, width, channels = x.shape
    if height % side or width % side:
        padded = fill.to(x.dtype).repeat(height + -height % side, width + -width % side, 1)
        padded[:height, :width] = x
        x = padded
    return (
        x.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2).reshape(-1, side, side, channels)
    )


def _unwindow(windows: Tensor, height: int, width: int) -> Tensor:
    """The inverse of `_windows`."""
    across = -(-width // windows.shape[1])
    return windows.unflatten(0, (-1, across)).transpose(1, 2).flatten(2, 3).flatten(0, 1)[:height, :width]
