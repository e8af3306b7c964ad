"""SAM-HQ: one more output token, whose mask is read from a refined map and added to SAM's."""

from typing import Any, NamedTuple

import numpy as np
import torch
from segment_anything.modeling import TwoWayTransformer
from torch import Tensor

from segaudit.models import sam_weights
from segaudit.models.base import Decoded, Embedding, Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.decoder import Decoder, Prepared
from segaudit.models.families import parts
from segaudit.models.frame import Frame
from segaudit.models.sam import SamModel

ADDED = r"^mask_decoder\.(hf_|compress_vit_feat|embedding_encoder|embedding_maskfeature)"
_MARGIN = 16
"""Input pixels of padding that are decoded too, since two 3 x 3 convolutions reach into it."""


class Features(NamedTuple):
    prepared: Prepared
    detail: Tensor | None
    """What the image itself adds to the refined map."""


def decode(decoder: Decoder, head: Any, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
    """The parent's choice of mask, corrected by that of the last output token."""
    (prepared, detail), frame = embedding.features, embedding.frame
    tokens, factors = decoder.transform(prepared, decoder.tokens(frame, prompts))
    maps = parts.upscaled_map(decoder, prepared, factors)
    logits, scores = decoder.choose(tokens, mask_choice, lambda f: torch.einsum("nmc,nchw->nmhw", f, maps))
    logits = logits + parts.refined_logits(
        head.embedding_maskfeature, maps, head.hf_mlp(tokens[:, -1]), detail
    )
    return Decoded(frame.upscale(logits, 4 * prepared.grid), scores)


class SamHq(SamModel):
    """A `Sam` whose mask decoder is segment-anything-hq's."""

    implementation = "segaudit's encoder and decoder on segment-anything-hq's layers"

    def __init__(self, network: Any, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.decoder.outputs = torch.cat([self.decoder.outputs, network.mask_decoder.hf_token.weight])

    def _encode(self, image: np.ndarray, frame: Frame) -> Features:
        pixels, head, prompts = (
            self._pixels(image, frame),
            self.network.mask_decoder,
            self.network.prompt_encoder,
        )
        with self.autocast():
            features, early = parts.vit_with_early_features(self.network.image_encoder, pixels)
        detail = head.embedding_encoder(features.float()) + head.compress_vit_feat(early.float())
        height, width = (min(self.side, length + _MARGIN) for length in frame.resized)
        prepared = self.decoder.prepare(
            features + prompts.no_mask_embed.weight[..., None, None],
            prompts.get_dense_pe(),
            Frame((height, width), (height, width), self.side, via_input=True),
        )
        rows, columns = prepared.visible
        return Features(prepared, detail[..., : 4 * rows, : 4 * columns].contiguous())

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        return decode(self.decoder, self.network.mask_decoder, embedding, prompts, mask_choice)


def build(state: State, **settings: Any) -> Model:
    makers = parts.segment_anything_hq().modeling
    network = sam_weights.network(parts.split(state, ADDED)[0])

    def make() -> torch.nn.Module:
        decoder = makers.MaskDecoderHQ(
            transformer_dim=parts.WIDTH,
            transformer=TwoWayTransformer(2, parts.WIDTH, 8, 2048),
            vit_dim=network.image_encoder.pos_embed.shape[-1],
        )
        return torch.nn.ModuleDict({"mask_decoder": decoder})

    network.mask_decoder = load_strictly(make, parts.split(state, r"^mask_decoder\.")[1]).mask_decoder
    return SamHq(network, **settings)
