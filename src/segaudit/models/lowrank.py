"""The decoder's image tokens, kept in a factored form that is never multiplied out.

Attention from P = 4,096 image tokens to T prompt tokens, with 8 heads, adds a term of rank 8 T to the image.
A layer norm then scales each token and shifts each channel. So after any number of layers the tokens are

    X = scale * fixed + coefficients.T @ (values @ basis) + shift

`fixed`, `basis` and `shift` depend on the image and the weights alone (`Shared`); the rest depends on the
prompt (`Factors`). Every product with a weight matrix is taken once an image, on the shared part.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Factors(NamedTuple):
    """The prompts' part of the image tokens. J counts the heads of all the updates so far."""

    scale: Tensor
    """(N, 1, P)"""
    coefficients: Tensor
    """(N, J * T, P)"""
    values: Tensor
    """(N, J, T, head width + 1); the last column is 1, and carries biases."""

    def rows(self, basis: Tensor) -> Tensor:
        """(N, J * T, C): the vectors that the coefficients weigh."""
        return per_head(self.values, basis).flatten(1, 2)


class Shared(NamedTuple):
    """The part of the image tokens that all prompts share."""

    fixed: Tensor
    """(P, C)"""
    basis: Tensor
    """(J, head width + 1, C)"""
    shift: Tensor
    """(C,), or (P, C) once positions are added."""

    def linear(self, weight: Tensor, bias: Tensor, positions: Tensor | float = 0.0) -> "Shared":
        """The tokens, plus `positions`, through a linear layer."""
        shift = F.linear(self.shift + positions, weight, bias)
        return Shared(self.fixed @ weight.T, self.basis @ weight.T, shift)


def per_head(x: Tensor, matrices: Tensor) -> Tensor:
    """(N, J, T, A) @ (J, A, B), without a copy of the matrices for each prompt."""
    product = x.transpose(0, 1).flatten(1, 2) @ matrices
    return product.unflatten(1, (len(x), -1)).transpose(0, 1)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(..., T, C) -> (..., heads, T, C / heads)"""
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


class Keys:
    """The image tokens as keys (or queries), to be multiplied with the prompt's, head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, positions: Tensor, heads: int) -> None:
        fixed, self.basis, shift = tokens.linear(layer.weight, layer.bias, positions)
        if not len(self.basis):  # before the first update nothing scales `fixed`
            shift = shift + fixed
        self.fixed, self.shift = (split_heads(x, heads).mT.contiguous() for x in (fixed, shift))

    def scores(self, queries: Tensor, factors: Factors | None) -> Tensor:
        """(N, heads, T, head width) -> scaled dot products (N, heads, T, P)."""
        queries = queries * queries.shape[-1] ** -0.5
        scores = queries @ self.shift
        if factors is not None:
            scores.addcmul_(queries @ self.fixed, factors.scale[:, None])
            mixed = queries @ split_heads(factors.rows(self.basis), len(self.fixed)).mT
            scores = scores.flatten(1, 2).baddbmm_(mixed.flatten(1, 2), factors.coefficients).view_as(scores)
        return scores


class Values:
    """The image tokens as values, to be averaged head by head."""

    def __init__(self, tokens: Shared, layer: nn.Linear, heads: int) -> None:
        fixed, self.basis, shift = tokens.linear(layer.weight, layer.bias)
        self.fixed, self.shift = split_heads(fixed, heads).contiguous(), shift.view(heads, 1, -1)

    def average(self, weights: Tensor, factors: Factors | None) -> Tensor:
        """Weights (N, heads, T, P), which sum to 1 over P -> (N, heads, T, head width)."""
        if factors is None:
            return weights @ self.fixed + self.shift
        mixed = (weights.flatten(1, 2) @ factors.coefficients.mT).unflatten(1, weights.shape[1:3])
        rows = split_heads(factors.rows(self.basis), len(self.fixed))
        return (weights * factors.scale[:, None]) @ self.fixed + mixed @ rows + self.shift


class Update:
    """`norm(X + out(attention))`. `result` is the shared part of the new tokens."""

    def __init__(self, tokens: Shared, out: nn.Linear, norm: nn.LayerNorm, heads: int) -> None:
        # Each head's weights sum to 1, so a constant can ride on the heads as one more value.
        constant = ((tokens.shift + out.bias) / heads).expand(heads, 1, -1)
        added = torch.cat([out.weight.T.unflatten(0, (heads, -1)), constant], dim=1)
        fixed, basis = (
            x - x.mean(-1, keepdim=True) for x in (tokens.fixed, torch.cat([tokens.basis, added]))
        )
        self.basis, self.eps = basis, norm.eps
        self.square, self.cross = fixed.square().sum(-1), 2 * basis @ fixed.T
        self.result = Shared(fixed * norm.weight, basis * norm.weight, norm.bias)

    def __call__(self, weights: Tensor, values: Tensor, factors: Factors | None) -> Factors:
        """Attention weights (N, heads, T, P), which sum to 1 over T, and values (N, heads, T, head width)."""
        new = Factors(weights.new_ones(1, 1, 1), weights.flatten(1, 2), F.pad(values, (0, 1), value=1.0))
        if factors is not None:
            coefficients = torch.cat([factors.coefficients, new.coefficients], dim=1)
            new = Factors(factors.scale, coefficients, torch.cat([factors.values, new.values], dim=1))
        # A token's variance is |a + b|^2 = |a|^2 + 2 a.b + |b|^2, with a from `fixed` and b of low rank.
        rows = new.rows(self.basis)
        terms = ((new.values @ self.cross).flatten(1, 2) * new.scale).baddbmm_(
            rows @ rows.mT, new.coefficients
        )
        square = (terms * new.coefficients).sum(1, keepdim=True) + new.scale.square() * self.square
        scale = torch.rsqrt(square.clamp(min=0) / rows.shape[-1] + self.eps)
        return Factors(new.scale * scale, new.coefficients * scale, new.values)
