"""The decoder's image tokens, kept in a factored form for as long as that is cheaper.

Attention from P = 4,096 image tokens to T prompt tokens, with 8 heads, adds a term of rank 8 T to the image.
A layer norm then scales each token and shifts each channel. So after any number of layers the tokens are

    X = shift + scale * (fixed + the sum, over layers, of coefficients.T @ (values @ basis))

`fixed`, `shift` and each `basis` depend on the image and the weights alone (`Shared`); the rest depends on
the prompt (`Factors`). Every product with a weight matrix is taken once an image, on the shared part.

Earlier logits reach the image tokens through a layer with 16 inputs, so they are one more term of that sum,
of rank 17 with its bias. It comes first, and prompts without earlier logits leave it out.

The cost grows with the square of the rank. So for a prompt of many clicks the first layer's `Update`
multiplies the sum out, and from there on the tokens are `Dense`.
"""

from collections.abc import Iterable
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
    coefficients: list[Tensor]
    """For each term, (N, heads * T, P)."""
    values: list[Tensor]
    """For each term, (N, heads, T, head width + 1); the last column is 1, and carries biases."""

    def terms(self, bases: list[Tensor]) -> list[Tensor]:
        """Each term's values times its basis: (N, heads, T, C)."""
        present = bases[len(bases) - len(self.values) :]
        return [per_head(values, basis) for values, basis in zip(self.values, present, strict=True)]

    def rows(self, bases: list[Tensor]) -> list[Tensor]:
        """For each term, (N, heads * T, C): the vectors that its coefficients weigh."""
        return [term.flatten(1, 2) for term in self.terms(bases)]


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


def sum_of_products(lefts: Iterable[Tensor], rights: Iterable[Tensor]) -> Tensor:
    """Of batches of matrices, pair by pair."""
    (left, right), *others = zip(lefts, rights, strict=True)
    total = left.bmm(right)
    for left, right in others:
        total.baddbmm_(left, right)
    return total


def scaled_and_shifted(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """It may use up `x`."""
    return torch.addcmul(shift, x, scale, out=None if torch.is_grad_enabled() else x)


def _transposed(x: Tensor) -> Tensor:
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
        elif not image.coefficients:  # in the layout that `per_head` left, which spares a copy
            return shared.transpose(0, 1).softmax(dim).transpose(0, 1)
        else:
            mixed = [(queries @ split_heads(rows, heads).mT).flatten(1, 2) for rows in image.rows(self.bases)]
            scores = sum_of_products(mixed, image.coefficients).unflatten(1, (heads, -1))
            if image.scale is not None and self.fixed is not None:
                scores = _plus(scores, per_head(queries, self.fixed))
                return scaled_and_shifted(scores, image.scale[:, None], shared).softmax(dim)
        return _plus(scores, shared).softmax(dim)


class Values:
    """The image tokens as values, to be averaged head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, heads: int) -> None:
        fixed, self.bases, shift, _ = tokens.linear(layer.weight, layer.bias)
        self.fixed, self.shift = split_heads(fixed, heads).contiguous(), shift.view(heads, 1, -1)
        self.weight = layer.weight.unflatten(0, (heads, -1))

    def average(self, weights: Tensor, image: ImageTokens) -> Tensor:
        """Weights (N, heads, T, P), which sum to 1 over P and may be used up -> (N, heads, T, head width)."""
        heads = weights.shape[1]
        if isinstance(image, Dense):
            if _folds(weights, self.weight):
                averages = (weights.flatten(1, 2) @ image.tokens).unflatten(1, (heads, -1))
                return per_head(averages, self.weight.mT) + self.shift
            values = F.linear(image.tokens, self.weight.flatten(0, 1))
            return weights @ split_heads(values, heads) + self.shift
        if image.scale is not None:
            weights = _times(weights, image.scale[:, None])
        total = per_head(weights, self.fixed) + self.shift
        for coefficients, rows in zip(image.coefficients, image.rows(self.bases), strict=True):
            mixed = (weights.flatten(1, 2) @ _transposed(coefficients)).unflatten(1, (heads, -1))
            total = total + mixed @ split_heads(rows, heads)
        return total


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
        earlier = sum(coefficients.shape[1] for coefficients in image.coefficients)
        if self.start is None or earlier + weights.shape[1] * weights.shape[2] <= MOST_RANK:
            return self._factored(weights, values, image)
        tokens = self.start.repeat(len(weights), 1, 1)
        for coefficients, rows in zip(image.coefficients, image.rows(self.bases[:-1]), strict=True):
            tokens.baddbmm_(coefficients.mT, rows)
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
        scale = image.scale
        added = weights if scale is None else _times(weights, scale[:, None].reciprocal())
        image = Factors(scale, [*image.coefficients, added.flatten(1, 2)], [*image.values, values])
        square = self._squared_lengths(image)
        variance = (square if scale is None else square * scale.square()) / len(self.norm.weight)
        inverse = torch.rsqrt(variance.clamp(min=0) + self.norm.eps)
        return image._replace(scale=inverse if scale is None else scale * inverse)

    def _squared_lengths(self, image: Factors) -> Tensor:
        """(N, 1, P), before their scale: each term's own, and twice each pair's product."""
        square, rows = self.square, image.rows(self.bases)
        for term, cross in enumerate(image.terms(self.cross)):
            grams = [2 * rows[term] @ other.mT for other in rows[:term]] + [rows[term] @ rows[term].mT]
            pairs = sum_of_products(grams, image.coefficients[: term + 1])
            pairs = _plus(pairs.view(cross.shape), cross).reshape(pairs.shape)
            square = square + _times(pairs, image.coefficients[term]).sum(1, keepdim=True)
        return square


# In place, unless a gradient is wanted: then an edit to a view would cost a copy of the whole.


def _plus(x: Tensor, y: Tensor) -> Tensor:
    return x + y if torch.is_grad_enabled() else x.add_(y)


def _times(x: Tensor, y: Tensor) -> Tensor:
    return x * y if torch.is_grad_enabled() else x.mul_(y)
