"""The decoder's image tokens, kept in a factored form that is never multiplied out.

Attention from P = 4,096 image tokens to T prompt tokens, with 8 heads, adds a term of rank 8 T to the image.
A layer norm then scales each token and shifts each channel. So after any number of layers the tokens are

    X = scale * fixed + shift + the sum, over layers, of coefficients.T @ (values @ basis)

`fixed`, `shift` and each `basis` depend on the image and the weights alone (`Shared`); the rest depends on
the prompt (`Factors`). Every product with a weight matrix is taken once an image, on the shared part.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Factors(NamedTuple):
    """The prompts' part of the image tokens. The lists have an entry for each layer so far."""

    scale: Tensor
    """(N, 1, P)"""
    coefficients: list[Tensor]
    """(N, heads * T, P)"""
    values: list[Tensor]
    """(N, heads, T, head width + 1); the last column is 1, and carries biases."""

    def rows(self, bases: list[Tensor]) -> list[Tensor]:
        """(N, heads * T, C): the vectors that the coefficients weigh."""
        return [per_head(v, basis).flatten(1, 2) for v, basis in zip(self.values, bases, strict=True)]


class Shared(NamedTuple):
    """The part of the image tokens that all prompts share."""

    fixed: Tensor
    """(P, C)"""
    bases: list[Tensor]
    """(heads, head width + 1, C)"""
    shift: Tensor
    """(C,), or (P, C) once positions are added."""

    def linear(self, weight: Tensor, bias: Tensor, positions: Tensor | float = 0.0) -> "Shared":
        """The tokens, plus `positions`, through a linear layer."""
        shift = F.linear(self.shift + positions, weight, bias)
        return Shared(self.fixed @ weight.T, [basis @ weight.T for basis in self.bases], shift)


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


def _sum_of_products(left: list[Tensor], right: list[Tensor]) -> Tensor:
    total = left[0] @ right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total.baddbmm_(a, b)
    return total


class Keys:
    """The image tokens as keys (or queries), to be multiplied with the prompt's, head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, positions: Tensor, heads: int) -> None:
        fixed, self.bases, shift = tokens.linear(layer.weight, layer.bias, positions)
        if not self.bases:  # before the first layer nothing scales `fixed`
            shift = shift + fixed
        self.fixed, self.shift = (split_heads(x, heads).mT.contiguous() for x in (fixed, shift))

    def scores(self, queries: Tensor, factors: Factors | None) -> Tensor:
        """(N, heads, T, head width) -> scaled dot products (N, heads, T, P)."""
        queries = queries * queries.shape[-1] ** -0.5
        if factors is None:
            return per_head(queries, self.shift)
        heads = queries.shape[1]
        mixed = [(queries @ split_heads(rows, heads).mT).flatten(1, 2) for rows in factors.rows(self.bases)]
        scores = _sum_of_products(mixed, factors.coefficients).unflatten(1, (heads, -1))
        scores = torch.addcmul(scores, per_head(queries, self.fixed), factors.scale[:, None])
        return scores.add_(per_head(queries, self.shift))


class Values:
    """The image tokens as values, to be averaged head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, heads: int) -> None:
        fixed, self.bases, shift = tokens.linear(layer.weight, layer.bias)
        self.fixed, self.shift = split_heads(fixed, heads).contiguous(), shift.view(heads, 1, -1)

    def average(self, weights: Tensor, factors: Factors | None) -> Tensor:
        """Weights (N, heads, T, P), which sum to 1 over P -> (N, heads, T, head width)."""
        if factors is None:
            return per_head(weights, self.fixed) + self.shift
        heads = weights.shape[1]
        total = per_head(weights * factors.scale[:, None], self.fixed) + self.shift
        for coefficients, rows in zip(factors.coefficients, factors.rows(self.bases), strict=True):
            mixed = (weights.flatten(1, 2) @ transposed(coefficients)).unflatten(1, (heads, -1))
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
        self.result = Shared(fixed * norm.weight, [basis * norm.weight for basis in self.bases], norm.bias)
        self.eps = norm.eps

    def __call__(self, weights: Tensor, values: Tensor, factors: Factors | None) -> Factors:
        """Attention weights (N, heads, T, P), which sum to 1 over T, and values (N, heads, T, head width)."""
        scale, coefficients, earlier = factors or Factors(weights.new_ones(1, 1, 1), [], [])
        new = Factors(
            scale, [*coefficients, weights.flatten(1, 2)], [*earlier, F.pad(values, (0, 1), value=1)]
        )
        # A token's variance is the squared length of a sum: its terms' own, and twice each pair's product.
        rows, square = new.rows(self.bases), scale.square() * self.square
        for i, own in enumerate(rows):
            grams = [2 * own @ other.mT for other in rows[:i]] + [own @ own.mT]
            pairs = _sum_of_products(grams, new.coefficients[: i + 1]).view(weights.shape)
            cross = per_head(new.values[i], self.cross[i])
            pairs = torch.addcmul(pairs, cross, scale[:, None]) if factors else pairs + cross
            square = square + (pairs.flatten(1, 2) * new.coefficients[i]).sum(1, keepdim=True)
        inverse = torch.rsqrt(square.clamp(min=0) / rows[0].shape[-1] + self.eps)
        return Factors(scale * inverse, [c * inverse for c in new.coefficients], new.values)
