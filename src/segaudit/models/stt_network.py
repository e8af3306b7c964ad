"""The network of Segment This Thing (Schmidt and Newcombe, CVPR 2025).

It takes one prompt's valid tokens only. Nothing attends to the others, and their logits lie outside the
image, so leaving them out changes no result.
"""

from typing import Any

import torch
from torch import Tensor, nn

from segaudit.models import devices

TOKENS, TOKEN_SIDE = 172, 16
_WIDTH, _HEADS, _MASKS = 256, 8, 3


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    q, k, v = (t.unflatten(1, (heads, -1)).transpose(0, 1)[None] for t in (q, k, v))
    return devices.attention(q, k, v)[0].transpose(0, 1).flatten(1)


class Packed(nn.Module):
    """A linear layer whose weight oneDNN has laid out in advance. With so few tokens, that work shows."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), TOKENS + 1)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


class Mlp(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(nn.Sequential(layer, nn.ReLU(inplace=True)) for layer in layers[:-1]))
        self.fc = layers[-1]

    @classmethod
    def of(cls, *widths: int) -> "Mlp":
        return cls(*map(nn.Linear, widths, widths[1:]))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.layers(x))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.in_proj, self.out_proj, self.heads = nn.Linear(width, 3 * width), nn.Linear(width, width), heads

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.in_proj(x).chunk(3, dim=1)
        return self.out_proj(_attend(q, k, v, self.heads))


class CrossAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.kv_proj = nn.Linear(_WIDTH, _WIDTH // 2), nn.Linear(_WIDTH, _WIDTH)
        self.out_proj = nn.Linear(_WIDTH // 2, _WIDTH)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        k, v = self.kv_proj(context).chunk(2, dim=1)
        return self.out_proj(_attend(self.q_proj(x), k, v, _HEADS))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn, self.mlp = SelfAttention(width, heads), Mlp.of(width, 4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Encoder(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.pos_enc, self.reg_tokens = (nn.Parameter(torch.empty(rows, width)) for rows in (TOKENS, 1))
        self.patch_emb = nn.Linear(3 * TOKEN_SIDE**2, width)
        self.blocks = nn.Sequential(*(Block(width, 16 if width > 768 else 12) for _ in range(depth)))
        self.neck = Mlp.of(width, _WIDTH, _WIDTH)

    def pack(self) -> None:
        """Swap each linear layer for a `Packed` one. The encoder then runs only in float32 on a CPU."""
        for name in [name for name, layer in self.named_modules() if isinstance(layer, nn.Linear)]:
            self.set_submodule(name, Packed(self.get_submodule(name)))

    def forward(self, tokens: Tensor, places: Tensor) -> Tensor:
        """Normalised tokens (n, 768) and their places among the 172 -> (n + 1, 256), the register last."""
        x = torch.cat([self.patch_emb(tokens) + self.pos_enc[places], self.reg_tokens])
        return self.neck(self.blocks(x))


class TwoWayLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3, self.norm4 = (nn.LayerNorm(_WIDTH) for _ in range(4))
        self.self_attn, self.mlp = SelfAttention(_WIDTH, _HEADS), Mlp.of(_WIDTH, 2048, _WIDTH)
        self.cross_attn_token_to_image, self.cross_attn_image_to_token = CrossAttention(), CrossAttention()

    def forward(self, queries: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        queries = queries + self.self_attn(self.norm1(queries))
        queries = queries + self.cross_attn_token_to_image(self.norm2(queries), context)
        queries = queries + self.mlp(self.norm3(queries))
        return queries, context + self.cross_attn_image_to_token(self.norm4(context), queries)


class TwoWay(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([TwoWayLayer(), TwoWayLayer()])
        self.final_norm, self.final_attn_token_to_image = nn.LayerNorm(_WIDTH), CrossAttention()

    def forward(self, queries: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.layers:
            queries, context = layer(queries, context)
        return queries + self.final_attn_token_to_image(self.final_norm(queries), context), context


class Doubling(nn.Module):
    """A transposed convolution of kernel and stride 2 as one product: (n, h, w, C) -> (n, 2h, 2w, C')."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter(torch.empty(before, after, 2, 2)),
            nn.Parameter(torch.empty(after)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.einsum("nhwc,cdij->nhiwjd", x, self.weight).flatten(3, 4).flatten(1, 2) + self.bias


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.iou_token = nn.Parameter(torch.empty(_WIDTH))
        self.mask_tokens, self.reg_enc, self.pos_enc = (
            nn.Parameter(torch.empty(rows, _WIDTH)) for rows in (_MASKS, 1, TOKENS)
        )
        self.transformer, self.output_upscaling = TwoWay(), nn.Sequential()
        for width in (128, 64, 32):
            self.output_upscaling += nn.Sequential(
                Doubling(2 * width, width), nn.LayerNorm(width, 1e-6), nn.GELU()
            )
        self.output_upscaling += nn.Sequential(Doubling(32, 32), nn.GELU())
        self.mask_heads = Mlp(
            *(nn.Conv1d(_MASKS * _WIDTH, _MASKS * width, 1, groups=_MASKS) for width in (_WIDTH, _WIDTH, 32))
        )
        self.iou_prediction_head = Mlp.of(_WIDTH, _WIDTH, _WIDTH, _MASKS)

    def forward(self, features: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's (n + 1, 256) -> logits (3, n, 16, 16) and scores (3,)."""
        queries, context = self.transformer(
            torch.cat([self.iou_token[None], self.mask_tokens]),
            features + torch.cat([self.pos_enc[places], self.reg_enc]),
        )
        filters = self.mask_heads(queries[1:].reshape(-1, 1)).view(_MASKS, -1)
        logits = self.output_upscaling(context[:-1, None, None]) @ filters.T
        return logits.permute(3, 0, 1, 2), self.iou_prediction_head(queries[0])


class SegmentThisThing(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.image_encoder, self.mask_decoder = Encoder(width, depth), Decoder()
