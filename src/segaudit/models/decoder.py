"""The two-way mask decoder of SAM, SAM 2 and their kin: exact, differentiable, and cheap for each prompt.

It runs on a stock network's own layers. `lowrank` holds the algebra that spares it the image tokens.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from segaudit.models import devices
from segaudit.models.frame import Frame
from segaudit.models.lowrank import Dense, Factors, ImageTokens, Keys, Shared, Update, Values, split_heads
from segaudit.models.prompts import Prompts

Function = Callable[[Tensor], Tensor]
CPU_BLOCK = 1024
"""Image tokens that are upscaled at a time on a CPU, so that they stay in its cache."""


class Attention(NamedTuple):
    q: nn.Linear
    k: nn.Linear
    v: nn.Linear
    out: nn.Linear

    @classmethod
    def of(cls, module: Any, out: str) -> Self:
        return cls(module.q_proj, module.k_proj, module.v_proj, getattr(module, out))

    def merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))


class Layer(NamedTuple):
    among_tokens: Attention
    to_image: Attention
    mlp: Function
    to_tokens: Attention
    norms: Sequence[nn.LayerNorm]

    @classmethod
    def of(cls, block: Any, out: str, norm: str) -> Self:
        """A stock block, given its names for the output projection and the numbered norms."""
        among, to_image, to_tokens = (
            Attention.of(module, out)
            for module in (block.self_attn, block.cross_attn_token_to_image, block.cross_attn_image_to_token)
        )
        return cls(
            among, to_image, block.mlp, to_tokens, [getattr(block, f"{norm}{i}") for i in (1, 2, 3, 4)]
        )


class Prepared(NamedTuple):
    """All of decoding that does not depend on the prompt."""

    reads: list[tuple[Keys, Values]]
    writes: list[tuple[Keys, Update]]
    coarse: Shared
    """The first transposed convolution of the visible tokens."""
    fine: Tensor
    """What is added after the second one."""
    grid: int
    visible: tuple[int, int]
    uncropped: tuple[Shared, Tensor]
    """`coarse` and `fine` of all tokens."""

    def whole(self) -> "Prepared":
        """The same, for masks that cover the padding too."""
        coarse, fine = self.uncropped
        return self._replace(coarse=coarse, fine=fine, visible=(self.grid, self.grid))


@dataclass
class Decoder:
    """A stock network's prompt encoder and mask decoder, as references to its layers."""

    gaussian: Tensor
    """(2, C / 2): the random frequencies that encode a position."""
    labels: Tensor
    """(4, C): what marks a negative point, a positive one, a top left corner and a bottom right corner."""
    padding: Tensor
    """(1, C): the token that follows a point."""
    pads_boxes: bool
    no_mask: Tensor
    """(1, C): what is added to every image token when there are no earlier logits."""
    mask_layers: Sequence[Any]
    """What embeds earlier logits: a convolution and its channel norm, twice, then a 1 x 1 convolution."""
    outputs: Tensor
    """(K, C): the learnt tokens that go before the prompt's."""
    layers: Sequence[Layer]
    final: Attention
    final_norm: nn.LayerNorm
    heads: int
    upscaling: tuple[Any, Any, Any]
    """A transposed convolution, its channel norm, and a second transposed convolution."""
    hypernetworks: Sequence[Function]
    score_head: Function
    score_token: int = 0
    """Where the score token is in `outputs`. The mask tokens follow it."""
    stability: tuple[float, float] | None = None
    """SAM 2's margin and threshold: a single mask that is less stable gives way to the best candidate."""

    def attend(self, prepared: Prepared, frame: Frame, prompts: Prompts) -> tuple[Tensor, ImageTokens]:
        """`transform`, for prompts in image pixels."""
        return self.transform(prepared, self.tokens(frame, prompts), self._earlier(prompts))

    def all_masks(self, prepared: Prepared, frame: Frame, prompts: Prompts | Tensor) -> tuple[Tensor, Tensor]:
        """Low-resolution logits (N, 4, h, w) and scores (N, 4): the single mask's, then the candidates'."""
        tokens, factors = self.attend(prepared, frame, Prompts.of(prompts))
        return self.masks(prepared, factors, self._filters(tokens)), self.score_head(tokens[:, 0])

    def _filters(self, tokens: Tensor) -> Tensor:
        return torch.stack([net(tokens[:, 1 + i]) for i, net in enumerate(self.hypernetworks)], dim=1)

    def choose(self, tokens: Tensor, choice: str, draw: Function) -> tuple[Tensor, Tensor]:
        """Each prompt's low-resolution logits and score. `draw` makes only the masks that may be chosen."""
        scores = self.score_head(tokens[:, 0])
        filters = self._filters(tokens)
        best = scores[:, 1:].argmax(1, keepdim=True) + 1
        first = torch.zeros_like(best)
        chosen = best if choice == "best_score" else torch.cat([first, best], 1) if self.stability else first
        masks = draw(filters.take_along_dim(chosen[..., None], 1))
        logits, scores = masks[:, 0], scores.gather(1, chosen)
        score = scores[:, 0]
        if choice == "single" and self.stability:
            margin, threshold = self.stability
            inner, outer = (logits > margin).sum((1, 2)), (logits > -margin).sum((1, 2))
            unstable = inner / outer < threshold  # an empty mask gives NaN, and is stable
            logits = torch.where(unstable[:, None, None], masks[:, 1], logits)
            score = torch.where(unstable, scores[:, 1], score)
        return logits, score

    def prepare(
        self, features: Tensor, positions: Tensor, frame: Frame, skips: Sequence[Tensor] = ()
    ) -> Prepared:
        """Work through an image once. Maps are (1, C, h, w); `features` lack the no-mask embedding.

        `skips` are SAM 2's finer features, at twice and at four times the resolution.
        """
        grid, heads = features.shape[-1], self.heads
        features = features + self.no_mask[..., None, None]
        fixed, positions = (x[0].to(self.outputs.dtype).flatten(1).T for x in (features, positions))
        widen = self.mask_layers[-1]
        mask_basis = torch.cat([widen.weight.flatten(1).T, widen.bias - self.no_mask])[None]
        image = Shared(fixed, [mask_basis], fixed.new_zeros(fixed.shape[1]), scaled=False)

        def read(attention: Attention) -> tuple[Keys, Values]:
            return Keys(image, attention.k, positions, heads), Values(image, attention.v, heads)

        reads, writes = [], []
        for layer in self.layers:
            reads.append(read(layer.to_image))
            update = Update(image, layer.to_tokens.out, layer.norms[3], heads)
            writes.append((Keys(image, layer.to_tokens.q, positions, heads), update))
            image = update.result
        reads.append(read(self.final))

        first, _, second = self.upscaling
        fixed, bases, shift, _ = image.linear(_as_matrix(first).T, first.bias.repeat(4))
        shift, fine = shift.expand(grid**2, -1), second.bias.repeat(4).expand(grid**2, 1, -1)
        if skips:  # ordered as `masks` makes pixels: by token, then by quarter, then by quarter again
            twice, four_times = (skip[0].to(fixed.dtype) for skip in skips)
            shift = shift + twice.reshape(-1, grid, 2, grid, 2).permute(1, 3, 2, 4, 0).reshape(grid**2, -1)
            four_times = four_times.reshape(-1, grid, 2, 2, grid, 2, 2).permute(1, 4, 2, 5, 3, 6, 0)
            fine = fine + four_times.reshape(grid**2, 4, -1)
        rows, columns = (math.ceil(cells / 4) for cells in frame.visible(4 * grid))
        uncropped = Shared(fixed, bases, shift), fine
        fixed, shift, fine = (_crop(x, 0, grid, rows, columns) for x in (fixed, shift, fine))
        return Prepared(reads, writes, Shared(fixed, bases, shift), fine, grid, (rows, columns), uncropped)

    def tokens(self, frame: Frame, prompts: Prompts | Tensor) -> Tensor:
        """(N, T, C): the output tokens, then each prompt's."""
        prompts, parts = Prompts.of(prompts), [self.outputs]

        def encode(points: Tensor) -> Tensor:
            unit = (frame.to_input(points.to(self.gaussian.dtype)) + 0.5) / frame.side
            angles = 2 * math.pi * ((2 * unit - 1) @ self.gaussian)
            return torch.cat([angles.sin(), angles.cos()], -1)

        if prompts.points is not None and prompts.labels is not None:
            # With no box, the stock encoders add a padding point, which changes how their product rounds.
            padded = F.pad(prompts.points, (0, 0, 0, int(prompts.boxes is None)))
            encoded = encode(padded)[:, : prompts.points.shape[1]]
            parts.append(encoded + self.labels[prompts.labels.long()])
        if prompts.boxes is not None:
            parts.append(encode(prompts.boxes.unflatten(1, (2, 2))) + self.labels[2:])
        if self.pads_boxes and len(parts) == 1:  # SAM 2 stands a padding token in for the missing point
            parts.append(self.padding)
        if self.pads_boxes or (prompts.points is not None and prompts.boxes is None):
            parts.append(self.padding)
        return torch.cat([part.expand(len(prompts), -1, -1) for part in parts], dim=1)

    def _earlier(self, prompts: Prompts) -> Factors | None:
        """Earlier logits, as the first term of the image tokens. A shared map is embedded once."""
        if prompts.masks is None:
            return None
        first, first_norm, second, second_norm, _ = self.mask_layers
        x = prompts.masks[..., None].to(self.outputs.dtype)
        for convolution, norm in ((first, first_norm), (second, second_norm)):
            x = convolution(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            x = F.gelu(F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps))
        coefficients = F.pad(x.flatten(1, 2).mT, (0, 0, 0, 1), value=1).contiguous()
        identity = torch.eye(coefficients.shape[1], dtype=x.dtype, device=x.device)
        count = len(prompts)
        return Factors(None, coefficients.expand(count, -1, -1), [identity.expand(count, 1, -1, -1)])

    def transform(
        self, prepared: Prepared, prompt: Tensor, earlier: Factors | None = None
    ) -> tuple[Tensor, ImageTokens]:
        """The two-way transformer: the output tokens from the score token on, and the image tokens."""
        tokens = prompt
        image: ImageTokens = earlier or Factors(None, None, [])
        for depth, (among, to_image, mlp, to_tokens, norms) in enumerate(self.layers):
            placed = tokens + prompt if depth else tokens
            q, k, v = (
                split_heads(x, self.heads) for x in (among.q(placed), among.k(placed), among.v(tokens))
            )
            mixed = among.merge(devices.attention(q, k, v))
            tokens = norms[0](tokens + mixed if depth else mixed)
            tokens = norms[1](tokens + self._read(to_image, prepared.reads[depth], image, tokens + prompt))
            tokens = norms[2](tokens + mlp(tokens))
            queries, update = prepared.writes[depth]
            k, v = (split_heads(x, self.heads) for x in (to_tokens.k(tokens + prompt), to_tokens.v(tokens)))
            image = update(queries.attention(k, image, dim=2), v, image)
        tokens, prompt = (x[:, self.score_token : len(self.outputs)] for x in (tokens, prompt))
        tokens = tokens + self._read(self.final, prepared.reads[-1], image, tokens + prompt)
        return self.final_norm(tokens), image

    def _read(
        self, layers: Attention, read: tuple[Keys, Values], image: ImageTokens, tokens: Tensor
    ) -> Tensor:
        keys, values = read
        weights = keys.attention(split_heads(layers.q(tokens), self.heads), image, dim=3)
        return layers.merge(values.average(weights, image))

    def masks(self, prepared: Prepared, image: ImageTokens, filters: Tensor) -> Tensor:
        """Low-resolution logits (N, M, h, w) of the visible part, for M hypernetwork outputs (N, M, 32)."""
        _, norm, second = self.upscaling
        (count, masks, channels), (rows, columns) = filters.shape, prepared.visible
        block = max(1, CPU_BLOCK // count) if filters.is_cpu else rows * columns
        matrix, logits = _as_matrix(second), []
        for x, fine in zip(self._coarse(prepared, image, block), prepared.fine.split(block), strict=True):
            x = x.unflatten(2, (4, -1))
            x = _gelu(F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps))
            x = _gelu((x @ matrix).add_(fine)).view(count, -1, channels)
            logits.append(_Filtered.apply(filters, x) if x.requires_grad else filters @ x.mT)
        order = _pixel_order(rows, columns, filters.device)
        pixels = torch.cat(logits, dim=2).flatten(0, 1).index_select(1, order)
        return pixels.view(count, masks, 4 * rows, 4 * columns)

    def _coarse(self, prepared: Prepared, image: ImageTokens, block: int) -> Iterator[Tensor]:
        """The first transposed convolution of the visible tokens, (N, `block`, C) at a time."""
        fixed, bases, shift, _ = prepared.coarse

        def visible(x: Tensor, dim: int) -> Tensor:
            return _crop(x, dim, prepared.grid, *prepared.visible)

        if isinstance(image, Dense):
            matrix = _as_matrix(self.upscaling[0]).expand(len(image.tokens), -1, -1)
            for added, tokens in zip(
                shift.split(block), visible(image.tokens, 1).split(block, 1), strict=True
            ):
                yield torch.baddbmm(added, tokens, matrix)
            return
        assert image.scale is not None and image.coefficients is not None
        scales, coefficients = (visible(x, 2).split(block, 2) for x in (image.scale, image.coefficients))
        vectors = image.rows(bases)
        for added, base, scale, weights in zip(
            shift.split(block), fixed.split(block), scales, coefficients, strict=True
        ):
            yield torch.addcmul(added, scale.mT, base).baddbmm_(weights.mT, vectors)


class _Filtered(torch.autograd.Function):
    """`filters @ x.mT`, for a few filters (N, M, 32) and many pixels (N, P, 32), with a quick gradient."""

    @staticmethod
    def forward(context: Any, filters: Tensor, x: Tensor) -> Tensor:
        context.save_for_backward(filters, x)
        return filters @ x.mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        filters, x = context.saved_tensors
        to_pixels = gradient.mT * filters if filters.shape[1] == 1 else gradient.mT @ filters
        return gradient @ x, to_pixels


def _gelu(x: Tensor) -> Tensor:
    """It may use up `x`."""
    return F.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _pixel_order(rows: int, columns: int, device: torch.device) -> Tensor:
    """Where each pixel is, row by row, among those made by token, by quarter and by quarter again."""
    made = torch.arange(16 * rows * columns, device=device).view(rows, columns, 2, 2, 2, 2)
    return made.permute(0, 2, 4, 1, 3, 5).flatten()


def _as_matrix(convolution: nn.ConvTranspose2d) -> Tensor:
    """A transposed convolution of kernel and stride 2, as the map from a pixel to its four quarters."""
    return convolution.weight.permute(0, 2, 3, 1).flatten(1)


def _crop(x: Tensor, dim: int, grid: int, rows: int, columns: int) -> Tensor:
    """Keep the top left tokens of a flattened square grid."""
    x = x.unflatten(dim, (grid, grid))
    for axis, length in enumerate((rows, columns)):
        if length < grid:  # narrowing to the whole would cost a copy of the gradient
            x = x.narrow(dim + axis, 0, length)
    return x.flatten(dim, dim + 1)
