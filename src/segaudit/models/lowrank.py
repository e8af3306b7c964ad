"""The decoder's image tokens, kept in a factored form for as long as that is cheaper.

Attention from P = 4,096 image tokens to T prompt tokens, with 8 heads, adds a term of rank 8 T to the image.
A layer norm then scales each token and shifts each channel. So after any number of layers the tokens are

    X = scale * fixed + shift + the sum, over layers, of coefficients.T @ (values @ basis)

`fixed`, `shift` and each `basis` depend on the image and the weights alone (`Shared`); the rest depends on
the prompt (`Factors`). Every product with a weight matrix is taken once an image, on the shared part.

Earlier logits reach the image tokens through a layer with 16 inputs, so they are one more term of that sum,
of rank 17 with its bias. It comes first, and prompts without earlier logits leave it out.

The cost grows with the square of the rank. So for a prompt of many clicks the first layer's `Update`
multiplies the sum out, and from there on the tokens are `Dense`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MOST_RANK = 112
"""After the first layer. Past this, dense tokens are quicker."""


class Factors(NamedTuple):
    """The prompts' part of the image tokens."""

    scale: Tensor | None
    """(N, 1, P), or None before the first layer norm."""
    coefficients: Tensor | None
    """(N, R, P): `heads * T` rows for each term in turn, or None before the first term."""
    values: list[Tensor]
    """For each term, (N, heads, T, head width + 1); the last column is 1, and carries biases."""

    def terms(self, bases: list[Tensor]) -> list[Tensor]:
        """Each term's values times its basis: (N, heads, T, C)."""
        present = bases[len(bases) - len(self.values) :]
        return [per_head(values, basis) for values, basis in zip(self.values, present, strict=True)]

    def rows(self, bases: list[Tensor]) -> Tensor:
        """(N, R, C): the vectors that the coefficients weigh."""
        return torch.cat([term.flatten(1, 2) for term in self.terms(bases)], dim=1)


class Dense(NamedTuple):
    """The prompts' part of the image tokens, multiplied out."""

    tokens: Tensor
    """(N, P, C): X less the shared `shift`."""


ImageTokens = Factors | Dense


class Shared(NamedTuple):
    """The part of the image tokens that all prompts share."""

    fixed: Tensor
    """(P, C)"""
    bases: list[Tensor]
    """(heads, head width + 1, C)"""
    shift: Tensor
    """(C,), or (P, C) once positions are added."""
    scaled: bool = True
    """Whether a layer norm has scaled `fixed`."""

    def linear(self, weight: Tensor, bias: Tensor, positions: Tensor | float = 0.0) -> "Shared":
        """The tokens, plus `positions`, through a linear layer."""
        shift = F.linear(self.shift + positions, weight, bias)
        return Shared(self.fixed @ weight.T, [basis @ weight.T for basis in self.bases], shift, self.scaled)


def per_head(x: Tensor, matrices: Tensor) -> Tensor:
    """(N, heads, T, A) @ (heads, A, B), without a copy of the matrices for each prompt."""
    product = x.transpose(0, 1).flatten(1, 2) @ matrices
    return product.unflatten(1, (len(x), -1)).transpose(0, 1)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(..., T, C) -> (..., heads, T, C / heads)"""
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


def transposed(x: Tensor) -> Tensor:
    """`x.mT`, whose gradient comes back contiguous. Adding up gradients of mixed layouts is slow."""
    return x.flatten().view(x.shape).mT


def _folds(per_token: Tensor, weight: Tensor) -> bool:
    """Whether a layer's `weight` (heads, head width, C) is cheaper on these tokens than on the image."""
    return per_token.shape[2] <= weight.shape[1]


class Keys:
    """The image tokens as keys (or queries), to be multiplied with the prompt's, head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, positions: Tensor, heads: int) -> None:
        fixed, self.bases, shift, scaled = tokens.linear(layer.weight, layer.bias, positions)
        self.fixed = split_heads(fixed, heads).mT.contiguous() if scaled else None
        self.shift = split_heads(shift if scaled else shift + fixed, heads).mT.contiguous()
        self.weight = layer.weight.unflatten(0, (heads, -1))

    def attention(self, queries: Tensor, image: ImageTokens, dim: int) -> Tensor:
        """(N, heads, T, head width) -> weights (N, heads, T, P) that sum to 1 over `dim`."""
        queries, heads = queries * queries.shape[-1] ** -0.5, queries.shape[1]
        shared = per_head(queries, self.shift)
        if isinstance(image, Dense):
            if _folds(queries, self.weight):
                scores = per_head(queries, self.weight).flatten(1, 2) @ image.tokens.mT
                scores = scores.unflatten(1, (heads, -1))
            else:
                keys = F.linear(image.tokens, self.weight.flatten(0, 1))
                scores = queries @ split_heads(keys, heads).mT
        elif image.coefficients is None:  # in the layout that `per_head` left, which spares a copy
            return shared.transpose(0, 1).softmax(dim).transpose(0, 1)
        else:
            mixed = (queries @ split_heads(image.rows(self.bases), heads).mT).flatten(1, 2)
            scores = (mixed @ image.coefficients).unflatten(1, (heads, -1))
            if image.scale is not None and self.fixed is not None:
                scores = _plus_product(scores, per_head(queries, self.fixed), image.scale[:, None])
        return _plus(scores, shared).softmax(dim)


class Values:
    """The image tokens as values, to be averaged head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, heads: int) -> None:
        fixed, self.bases, shift, _ = tokens.linear(layer.weight, layer.bias)
        self.fixed, self.shift = split_heads(fixed, heads).contiguous(), shift.view(heads, 1, -1)
        self.weight = layer.weight.unflatten(0, (heads, -1))

    def average(self, weights: Tensor, image: ImageTokens) -> Tensor:
        """Weights (N, heads, T, P), which sum to 1 over P -> (N, heads, T, head width)."""
        heads = weights.shape[1]
        if isinstance(image, Dense):
            if _folds(weights, self.weight):
                averages = (weights.flatten(1, 2) @ image.tokens).unflatten(1, (heads, -1))
                return per_head(averages, self.weight.mT) + self.shift
            values = F.linear(image.tokens, self.weight.flatten(0, 1))
            return weights @ split_heads(values, heads) + self.shift
        scaled = weights if image.scale is None else weights * image.scale[:, None]
        total = per_head(scaled, self.fixed) + self.shift
        if image.coefficients is None:
            return total
        mixed = (weights.flatten(1, 2) @ transposed(image.coefficients)).unflatten(1, (heads, -1))
        return total + mixed @ split_heads(image.rows(self.bases), heads)


class Update:
    """`norm(X + out(attention))`. `result` is the shared part of the new tokens."""

    def __init__(self, tokens: Shared, out: nn.Linear, norm: nn.LayerNorm, heads: int) -> None:
        # Each head's weights sum to 1, so a constant can ride on the heads as one more value.
        constant = ((tokens.shift + out.bias) / heads).expand(heads, 1, -1)
        added = torch.cat([out.weight.T.unflatten(0, (heads, -1)), constant], dim=1)
        fixed, *self.bases = (x - x.mean(-1, keepdim=True) for x in (tokens.fixed, *tokens.bases, added))
        self.square, self.cross = fixed.square().sum(-1), [2 * basis @ fixed.T for basis in self.bases]
        self.start, self.norm = None if tokens.scaled else fixed, norm
        self.result = Shared(fixed * norm.weight, [basis * norm.weight for basis in self.bases], norm.bias)

    def __call__(self, weights: Tensor, values: Tensor, image: ImageTokens) -> ImageTokens:
        """Attention weights (N, heads, T, P), which sum to 1 over T, and values (N, heads, T, head width)."""
        values = F.pad(values, (0, 1), value=1)
        if isinstance(image, Dense):
            return self._dense(weights, values, image.tokens.clone())
        earlier = 0 if image.coefficients is None else image.coefficients.shape[1]
        if self.start is None or earlier + weights.shape[1] * weights.shape[2] <= MOST_RANK:
            return self._factored(weights, values, image)
        if image.coefficients is None:
            return self._dense(weights, values, self.start.repeat(len(weights), 1, 1))
        tokens = torch.baddbmm(self.start, image.coefficients.mT, image.rows(self.bases[:-1]))
        return self._dense(weights, values, tokens)

    def _dense(self, weights: Tensor, values: Tensor, tokens: Tensor) -> Dense:
        """Adds to `tokens` in place."""
        basis = self.bases[-1]
        if _folds(weights, basis):
            tokens.baddbmm_(weights.flatten(1, 2).mT, per_head(values, basis).flatten(1, 2))
        else:
            attended = (values.mT @ weights).flatten(1, 2)
            tokens.baddbmm_(attended.mT, basis.flatten(0, 1).expand(len(tokens), -1, -1))
        return Dense(F.layer_norm(tokens, tokens.shape[-1:], self.norm.weight, None, self.norm.eps))

    def _factored(self, weights: Tensor, values: Tensor, image: Factors) -> Factors:
        scale, old = image.scale, image.coefficients
        new, new_rows = weights.flatten(1, 2), per_head(values, self.bases[-1]).flatten(1, 2)
        # A token's variance is the squared length of a sum: its terms' own, and twice each pair's product.
        square = self.square if scale is None else scale.square() * self.square
        pairs = (new_rows @ new_rows.mT) @ new
        if old is not None:
            old_rows = image.rows(self.bases[:-1])
            pairs.baddbmm_(2 * new_rows @ old_rows.mT, old)
            old_pairs = (old_rows @ old_rows.mT) @ old
            square = square + _weighed(old, old_pairs, image.terms(self.cross[:-1]), scale)
        square = square + _weighed(new, pairs, [per_head(values, self.cross[-1])], scale)
        inverse = torch.rsqrt(square.clamp(min=0) / new_rows.shape[-1] + self.norm.eps)
        coefficients = new * inverse if old is None else _times(torch.cat([old, new], dim=1), inverse)
        return Factors(inverse if scale is None else scale * inverse, coefficients, [*image.values, values])


def _weighed(coefficients: Tensor, pairs: Tensor, crosses: list[Tensor], scale: Tensor | None) -> Tensor:
    """(N, 1, P): the sum over rows of `coefficients * (pairs + scale * crosses)`. It uses up `pairs`."""
    cross = crosses[0] if len(crosses) == 1 else torch.cat([x.flatten(1, 2) for x in crosses], 1)[:, None]
    pairs = pairs.view(cross.shape)
    pairs = _plus(pairs, cross) if scale is None else _plus_product(pairs, cross, scale[:, None])
    return _times(pairs.reshape(coefficients.shape), coefficients).sum(1, keepdim=True)


# In place, unless a gradient is wanted: then an edit to a view would cost a copy of the whole.


def _plus(x: Tensor, y: Tensor) -> Tensor:
    return x + y if torch.is_grad_enabled() else x.add_(y)


def _times(x: Tensor, y: Tensor) -> Tensor:
    return x * y if torch.is_grad_enabled() else x.mul_(y)


def _plus_product(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return x.addcmul(y, z) if torch.is_grad_enabled() else x.addcmul_(y, z)
