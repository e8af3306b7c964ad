"""What SAM, SAM 2 and their kin share: an image encoder, and the fast two-way decoder behind it."""

import hashlib
from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segaudit.errors import SegauditError, require_known
from segaudit.models import MASK_CHOICES, PROMPT_KINDS, saving, sharing, tuning
from segaudit.models.base import Decoded, Embedding, Model, Patch, Round
from segaudit.models.decoder import Decoder
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts
from segaudit.models.sharing import Encoding as Encoding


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
    _shared: sharing.SharedEncoder | None = None
    _stamp: object = None

    @abstractmethod
    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        """The encoder's input, (1, 3, side, side)."""

    @abstractmethod
    def _features(self, pixels: Tensor) -> Tensor | Encoding:
        """Run the image encoder, and nothing else."""

    @abstractmethod
    def decoder_inputs(self, encoding: Encoding) -> tuple[Tensor, Tensor, Encoding]:
        """The `features`, `positions` and `skips` that `Decoder.prepare` takes."""

    @property
    def has_plain_decoder(self) -> bool:
        """Whether its masks are `decoder`'s own, with nothing of a family's added."""
        return type(self)._low_resolution is TwoWayModel._low_resolution

    def save(self, path: str | Path) -> Path:
        if self.record is None:
            return super().save(path)
        return saving.save(self.network, self.record, path)

    def _prepare(self, encoding: Encoding, frame: Frame) -> Any:
        """All of decoding that does not depend on the prompt."""
        features, positions, skips = self.decoder_inputs(encoding)
        return self.decoder.prepare(features, positions, frame, skips)

    def identify_encoder(self, identity: str, shared: sharing.SharedEncoder | None = None) -> None:
        """Say what the encoder is, and where it is shared. That holds until its tensors are edited."""
        self.encoder_identity, self._shared, self._stamp = identity, shared, sharing.stamp(self.network)

    @torch.no_grad()
    def encoding(self, image: np.ndarray) -> Encoding:
        """What the encoder makes of an (H, W, 3) uint8 image: from memory, from `encodings`, or anew."""
        frame = self.frame((image.shape[0], image.shape[1]))
        if not (self._shared or self.encodings) or self._stamp != sharing.stamp(self.network):
            return self._run_encoder(self._pixels(image, frame))
        if self._shared is None:
            return self._through_folder(self._pixels(image, frame))
        key = self._key(image)
        encoding = self._shared.recent.get(key) or self._through_folder(self._pixels(image, frame))
        self._shared.remember(key, encoding)
        return encoding

    def _through_folder(self, pixels: Tensor) -> Encoding:
        if self.encodings is None:
            return self._run_encoder(pixels)
        # By the encoder's input, so that a library that resizes differently meets no old encoding.
        key = self._key(pixels.cpu().numpy())
        if stored := self.encodings.read(key):
            return tuple(self._laid_out(part.permute(0, 3, 1, 2)) for part in stored)
        encoding = self._run_encoder(pixels)
        self.encodings.write(key, [part.permute(0, 2, 3, 1) for part in encoding])
        return encoding

    def _key(self, array: np.ndarray) -> str:
        setting = self.encoder_identity, self.precision, self.device.type, torch.__version__, array.shape
        total = hashlib.sha256(repr(setting).encode())
        total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()

    def _run_encoder(self, pixels: Tensor) -> Encoding:
        with self.arithmetic(), self.autocast():
            maps = self._features(pixels)
        parts = (maps,) if isinstance(maps, Tensor) else maps
        return tuple(self._laid_out(part) for part in parts)

    def _laid_out(self, maps: Tensor) -> Tensor:
        """A copy with the one layout that every encoding has: strides and alignment decide how sums round."""
        return torch.empty_like(maps, device=self.device, memory_format=torch.channels_last).copy_(maps)

    def _encode(self, image: np.ndarray, frame: Frame) -> Any:
        return self._prepare(self._run_encoder(self._pixels(image, frame)), frame)

    def _recall(self, image: np.ndarray, frame: Frame) -> Any:
        if not self.encoder_identity:
            return self._encode(image, frame)
        return self._prepare(self.encoding(image), frame)

    def _quickest_batch(self, embedding: Embedding, prompts: Tensor | Prompts) -> int:
        largest = self.batch_size(embedding)
        if self.device.type != "cpu" or largest != tuning.SIZES[-1] or len(prompts) < tuning.WORTHWHILE:
            return largest
        box = torch.tensor([[0.0, 0, 9, 9]])

        @torch.no_grad()
        def decode(start: int, stop: int) -> None:
            self._low_resolution(embedding, Prompts(boxes=box.expand(stop - start, 4)), "single", False)

        count = largest * torch.get_num_threads()
        name = f"{type(self).__name__} {self.side}"
        return tuning.quickest_batch(name, partial(self.spread, embedding, count, decode))

    def _mask_input(self, logits: Tensor) -> Tensor:
        """What the prompt encoder is given of earlier logits."""
        return logits

    def _low_resolution(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        """The chosen masks' logits, at a quarter of the input's size, and their scores.

        Unless `whole`, the part that covers only padding may be left out.
        """
        prepared = embedding.features.whole() if whole else embedding.features
        tokens, image = self.decoder.attend(prepared, embedding.frame, prompts)
        return self.decoder.choose(tokens, mask_choice, partial(self.decoder.masks, prepared, image))

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        logits, scores, _ = self._decode_prompts(embedding, Prompts.of(prompts), mask_choice, False)
        return Decoded(logits, scores)

    def _decode_prompts(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        logits, scores = self._chosen(embedding, prompts, mask_choice, whole=feedback)
        return Round(embedding.frame.upscale(logits, self.side // 4), scores, logits if feedback else None)

    def _chosen(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        check_earlier_logits(self.name, prompts, self.side // 4)
        if prompts.masks is not None:
            prompts = prompts.with_masks(self._mask_input(prompts.masks))
        return self._low_resolution(embedding, prompts, self.only_choice or mask_choice, whole)

    def _patches(self, embedding: Embedding, prompts: Tensor | Prompts, mask_choice: str) -> list[Patch]:
        """Only the part around each mask is upscaled, unless a subclass has its own way to decode."""
        hooks = ("decode", "_decode", "_decode_prompts")
        overridden = any(getattr(type(self), hook) is not getattr(TwoWayModel, hook) for hook in hooks)
        if overridden or self.device.type != "cpu":
            return super()._patches(embedding, prompts, mask_choice)
        require_known("mask_choice", mask_choice, MASK_CHOICES)
        with self.arithmetic():
            logits, scores = self._chosen(embedding, self.as_prompts(Prompts.of(prompts)), mask_choice, False)
            masks = [embedding.frame.mask_of(each, self.side // 4) for each in logits]
        return [Patch(crop, mask, score) for (crop, mask), score in zip(masks, scores.tolist(), strict=True)]


def check_earlier_logits(model: str, prompts: Prompts, cells: int) -> None:
    if prompts.masks is not None and prompts.masks.shape[1:] != (cells, cells):
        raise SegauditError(
            f"{model} takes earlier logits of {cells} x {cells}, as decode_round gives them, "
            f"not {tuple(prompts.masks.shape[1:])}."
        )
