"""What SAM, SAM 2 and their kin share: an image encoder, and the fast two-way decoder behind it."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segaudit.errors import SegauditError
from segaudit.models import PROMPT_KINDS
from segaudit.models.base import Decoded, Embedding, Model, Round
from segaudit.models.decoder import Decoder
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts

Encoding = tuple[Tensor, ...]
"""The image encoder's own maps, each (1, C, h, w). No weight outside the encoder has touched them."""


class TwoWayModel(Model):
    """An image goes through `_pixels`, `_features` and `_prepare`, and prompts through `_low_resolution`."""

    prompts: tuple[str, ...] = PROMPT_KINDS
    thread_safe = True
    only_choice: str | None = None
    """The mask choice that is always made, for weights whose other output was never trained."""
    network: Any
    decoder: Decoder
    side: int
    """Of the encoder's square input."""

    @abstractmethod
    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        """The encoder's input, (1, 3, side, side)."""

    @abstractmethod
    def _features(self, pixels: Tensor) -> Tensor | Encoding:
        """Run the image encoder, and nothing else."""

    @abstractmethod
    def decoder_inputs(self, encoding: Encoding) -> tuple[Tensor, Tensor, Encoding]:
        """The `features`, `positions` and `skips` that `Decoder.prepare` takes."""

    def _prepare(self, encoding: Encoding, frame: Frame) -> Any:
        """All of decoding that does not depend on the prompt."""
        features, positions, skips = self.decoder_inputs(encoding)
        return self.decoder.prepare(features, positions, frame, skips)

    @torch.no_grad()
    def encoding(self, image: np.ndarray) -> Encoding:
        """What the image encoder makes of an (H, W, 3) uint8 image."""
        return self._run_encoder(self._pixels(image, self.frame((image.shape[0], image.shape[1]))))

    def _run_encoder(self, pixels: Tensor) -> Encoding:
        with self.autocast():
            maps = self._features(pixels)
        return (maps,) if isinstance(maps, Tensor) else maps

    def _encode(self, image: np.ndarray, frame: Frame) -> Any:
        return self._prepare(self._run_encoder(self._pixels(image, frame)), frame)

    def _low_resolution(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        """The chosen masks' logits, at a quarter of the input's size, and their scores.

        Unless `whole`, the part that covers only padding may be left out.
        """
        prepared = embedding.features.whole() if whole else embedding.features
        tokens, factors = self.decoder.attend(prepared, embedding.frame, prompts)
        return self.decoder.choose(tokens, mask_choice, partial(self.decoder.masks, prepared, factors))

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        logits, scores, _ = self._decode_prompts(embedding, Prompts.of(prompts), mask_choice, False)
        return Decoded(logits, scores)

    def _decode_prompts(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        cells = self.side // 4
        if prompts.masks is not None and prompts.masks.shape[1:] != (cells, cells):
            raise SegauditError(
                f"{self.name} takes earlier logits of {cells} x {cells}, as decode_round gives them, "
                f"not {tuple(prompts.masks.shape[1:])}."
            )
        logits, scores = self._low_resolution(embedding, prompts, self.only_choice or mask_choice, feedback)
        return Round(embedding.frame.upscale(logits, cells), scores, logits if feedback else None)
