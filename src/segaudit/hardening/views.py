"""An image as one training step sees it: a random one of every 2 x 2 image tokens.

Image tokens meet only through the prompt's tokens, and each makes its own 4 x 4 pixels of a mask. So a
quarter of them, each with its true position, gives nearly the same pixels at a quarter of the cost.
"""

import numpy as np
import torch
from torch import Tensor

from segaudit.hardening.examples import Example
from segaudit.models.decoder import Decoder
from segaudit.models.prompts import Prompts


class View:
    """Maps and masks are mosaics of the chosen tokens' pixels. With `stride=1` they are the whole."""

    def __init__(self, example: Example, decoder: Decoder, stride: int, rng: np.random.Generator) -> None:
        self.frame, self.device, self.grid = example.frame, decoder.outputs.device, example.features.shape[-1]
        blocks = self.grid // stride
        starts = stride * np.indices((blocks, blocks))
        self._rows, self._columns = torch.from_numpy(starts + rng.integers(stride, size=starts.shape))
        features, positions, *skips = map(self.of, (example.features, example.positions, *example.skips))
        with torch.no_grad():
            self._prepared = decoder.prepare(features, positions, self.frame, skips).whole()

    def of(self, maps: Tensor) -> Tensor:
        """The mosaic of maps (..., h, w) whose side is a multiple of the grid's, in float32 on the device."""
        by_token = maps.unflatten(-1, (self.grid, -1)).unflatten(-3, (self.grid, -1)).transpose(-3, -2)
        chosen = by_token[..., self._rows, self._columns, :, :].transpose(-3, -2)
        return chosen.flatten(-2).flatten(-3, -2).to(self.device, torch.float32)

    def points(self, pixels: np.ndarray) -> Tensor:
        """Where these pixels of a mask's mosaic, counted in row order, lie in the image: (N, 2), as x, y."""
        ys, xs = (torch.from_numpy(part) for part in np.divmod(pixels, 4 * len(self._rows)))
        token = ys // 4, xs // 4
        cells = torch.stack([4 * self._columns[token] + xs % 4, 4 * self._rows[token] + ys % 4], dim=-1)
        return self.frame.to_image(4 * cells + 1.5).to(self.device)

    def decode(self, decoder: Decoder, prompts: Prompts) -> tuple[Tensor, Tensor]:
        """The logits (N, 4, h, w) and scores (N, 4) of the single mask and the three candidates."""
        return decoder.all_masks(self._prepared, self.frame, prompts.to(self.device))
