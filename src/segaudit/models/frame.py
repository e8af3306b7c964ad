"""The one place where image pixels and a network's square input are converted into each other."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Size = tuple[int, int]
"""(height, width)."""

Crop = tuple[slice, slice]
"""Rows and columns."""
WHOLE: Crop = slice(None), slice(None)

_BAND = 128


@dataclass(frozen=True)
class Frame:
    """Where an image of `size` lies in a square input: at the top left, scaled to `resized`."""

    size: Size
    resized: Size
    side: int
    via_input: bool = False
    """Whether the makers enlarge logits to the input's size before they resize them to the image's."""

    @classmethod
    def padded(cls, size: Size, side: int = 1024) -> Self:
        """SAM's way: the long side fills the square, and the rest is padding."""
        height, width = (max(1, int(length * (side / max(size)) + 0.5)) for length in size)
        return cls(size, (height, width), side, via_input=True)

    @classmethod
    def stretched(cls, size: Size, side: int = 1024, *, via_input: bool = False) -> Self:
        """SAM 2's way: both sides fill the square."""
        return cls(size, (side, side), side, via_input)

    def to_input(self, prompts: Tensor) -> Tensor:
        """Points (..., 2) or boxes (..., 4), from image pixels to input pixels."""
        return prompts * _scale(self, prompts.shape[-1], prompts.device)

    def to_image(self, prompts: Tensor) -> Tensor:
        """The inverse of `to_input`."""
        return prompts / _scale(self, prompts.shape[-1], prompts.device)

    def visible(self, cells: int) -> Size:
        """The rows and columns that `upscale` reads of a map that covers the input with `cells` a side."""
        rows, columns = (_bands(self, axis, cells, torch.device("cpu"))[-1][0].stop for axis in (0, 1))
        return rows, columns

    def downscale(self, masks: Tensor, cells: int) -> Tensor:
        """Masks (N, H, W) to the share of each of the input's (N, cells, cells) that they cover."""
        resized = F.interpolate(masks[None].float(), self.resized, mode="bilinear", antialias=True)
        padded = F.pad(resized, (0, self.side - self.resized[1], 0, self.side - self.resized[0]))
        return F.avg_pool2d(padded, self.side // cells)[0].clamp(0, 1)

    def mask_of(self, logits: Tensor, cells: int) -> tuple[Crop, np.ndarray]:
        """`upscale(logits) > 0` for one map on a CPU: a crop that holds all of it, and the mask there."""
        positive, bands = logits.numpy() > 0, []
        for axis in (0, 1):
            lines = np.asarray(positive.any(1 - axis))
            every = _bands(self, axis, cells, logits.device)
            # A pixel is a mean of the cells that its band reads, so it is positive only if one of them is.
            needed = [index for index, (source, _) in enumerate(every) if lines[source].any()] or [0]
            bands.append(slice(needed[0], needed[-1] + 1))
        rows, columns = (slice(_BAND * band.start, _BAND * band.stop) for band in bands)
        return (rows, columns), self.upscale(logits[None], cells, (bands[0], bands[1]))[0].numpy() > 0

    def upscale(self, logits: Tensor, cells: int | None = None, bands: Crop = WHOLE) -> Tensor:
        """(N, cells, cells) logits, or just their `visible` part, bilinearly to the image's (N, H, W).

        `bands` picks a part of the image, in units of 128 pixels.
        """
        cells = cells or logits.shape[-1]
        rows, columns = (_bands(self, axis, cells, logits.device)[bands[axis]] for axis in (0, 1))
        wide = torch.cat([logits[..., source] @ weights.T for source, weights in columns], dim=-1)
        if wide.requires_grad or not wide.is_cpu:
            return torch.cat([weights @ wide[:, source] for source, weights in rows], dim=1)
        # Filled in place, which halves the memory that a large image takes.
        full = wide.new_empty(len(wide), sum(len(weights) for _, weights in rows), wide.shape[2])
        for target, each in zip(full, wide, strict=True):
            for band, (source, weights) in zip(target.split(_BAND), rows, strict=True):
                torch.mm(weights, each[source], out=band)
        return full


@lru_cache(maxsize=16)
def _scale(frame: Frame, coordinates: int, device: torch.device) -> Tensor:
    xy = [frame.resized[1] / frame.size[1], frame.resized[0] / frame.size[0]]
    with torch.inference_mode(False):
        return torch.tensor(xy * (coordinates // 2), device=device)


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _bands(frame: Frame, axis: int, cells: int, device: torch.device) -> list[tuple[slice, Tensor]]:
    """All resizing along one axis as a single matrix, cut into blocks so that its zeros cost nothing."""
    matrix = torch.eye(cells)[None]
    if frame.via_input:
        matrix = F.interpolate(matrix, frame.side, mode="linear")[..., : frame.resized[axis]]
    bands = []
    for block in F.interpolate(matrix, frame.size[axis], mode="linear")[0].T.split(_BAND):
        used = block.any(0).nonzero()
        source = slice(int(used[0]), int(used[-1]) + 1)
        bands.append((source, block[:, source].contiguous().to(device)))
    return bands
