"""The decoder's image tokens, kept in a factored form that is never multiplied out.

Attention from P = 4,096 image tokens to T prompt tokens, with 8 heads, adds a term of rank 8 T to the image.
A layer norm then scales each token and shifts each channel. So after any number of layers the tokens are

    X = scale * fixed + shift + the sum, over layers, of coefficients.T @ (values @ basis)

`fixed`, `shift` and each `basis` depend on the image and the weights alone (`Shared`); the rest depends on
the prompt (`Factors`). Every product with a weight matrix is taken once an image, on the shared part.

Earlier logits reach the image tokens through a layer with 16 inputs, so they are one more term of that sum,
of rank 17 with its bias. It comes first, and prompts without earlier logits leave it out.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Factors(NamedTuple):
    """The prompts' part of the image tokens. The lists have an entry for each term so far."""

    scale: Tensor | None
    """(N, 1, P), or None before the first layer norm."""
    coefficients: list[Tensor]
    """(N, heads * T, P)"""
    values: list[Tensor]
    """(N, heads, T, head width + 1); the last column is 1, and carries biases."""

    def matching(self, per_term: list[Tensor]) -> list[Tensor]:
        """Of a list with an entry for every term that there can be, those of the terms that there are."""
        return per_term[len(per_term) - len(self.values) :]

    def rows(self, bases: list[Tensor]) -> list[Tensor]:
        """(N, heads * T, C): the vectors that the coefficients weigh."""
        terms = zip(self.values, self.matching(bases), strict=True)
        return [per_head(values, basis).flatten(1, 2) for values, basis in terms]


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


def _sum_of_products(left: list[Tensor], right: list[Tensor]) -> Tensor:
    total = left[0] @ right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total.baddbmm_(a, b)
    return total


class Keys:
    """The image tokens as keys (or queries), to be multiplied with the prompt's, head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, positions: Tensor, heads: int) -> None:
        fixed, self.bases, shift, scaled = tokens.linear(layer.weight, layer.bias, positions)
        if not scaled:
            shift = shift + fixed
        self.fixed, self.shift = (split_heads(x, heads).mT.contiguous() for x in (fixed, shift))

    def scores(self, queries: Tensor, factors: Factors) -> Tensor:
        """(N, heads, T, head width) -> scaled dot products (N, heads, T, P)."""
        queries = queries * queries.shape[-1] ** -0.5
        if not factors.values:
            return per_head(queries, self.shift)
        heads = queries.shape[1]
        mixed = [(queries @ split_heads(rows, heads).mT).flatten(1, 2) for rows in factors.rows(self.bases)]
        scores = _sum_of_products(mixed, factors.coefficients).unflatten(1, (heads, -1))
        if factors.scale is not None:
            scores = torch.addcmul(scores, per_head(queries, self.fixed), factors.scale[:, None])
        return scores.add_(per_head(queries, self.shift))


class Values:
    """The image tokens as values, to be averaged head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, heads: int) -> None:
        fixed, self.bases, shift, _ = tokens.linear(layer.weight, layer.bias)
        self.fixed, self.shift = split_heads(fixed, heads).contiguous(), shift.view(heads, 1, -1)

    def average(self, weights: Tensor, factors: Factors) -> Tensor:
        """Weights (N, heads, T, P), which sum to 1 over P -> (N, heads, T, head width)."""
        heads = weights.shape[1]
        scaled = weights if factors.scale is None else weights * factors.scale[:, None]
        total = per_head(scaled, self.fixed) + self.shift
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

    def __call__(self, weights: Tensor, values: Tensor, factors: Factors) -> Factors:
        """Attention weights (N, heads, T, P), which sum to 1 over T, and values (N, heads, T, head width)."""
        scale = factors.scale
        coefficients = [*factors.coefficients, weights.flatten(1, 2)]
        new = Factors(scale, coefficients, [*factors.values, F.pad(values, (0, 1), value=1)])
        # A token's variance is the squared length of a sum: its terms' own, and twice each pair's product.
        rows, crosses = new.rows(self.bases), new.matching(self.cross)
        square = self.square if scale is None else scale.square() * self.square
        for term, term_rows in enumerate(rows):
            grams = [2 * term_rows @ other.mT for other in rows[:term]] + [term_rows @ term_rows.mT]
            cross = per_head(new.values[term], crosses[term])
            pairs = _sum_of_products(grams, coefficients[: term + 1]).view(cross.shape)
            pairs = pairs + cross if scale is None else torch.addcmul(pairs, cross, scale[:, None])
            square = square + (pairs.flatten(1, 2) * coefficients[term]).sum(1, keepdim=True)
        inverse = torch.rsqrt(square.clamp(min=0) / rows[0].shape[-1] + self.eps)
        scale = inverse if scale is None else scale * inverse
        return Factors(scale, [term * inverse for term in coefficients], new.values)
