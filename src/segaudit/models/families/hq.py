"""SAM-HQ: one more output token, whose mask is read from a refined map and added to SAM's."""

from typing import Any, NamedTuple

import torch
from segment_anything.modeling import TwoWayTransformer
from torch import Tensor

from segaudit.models import sam_weights
from segaudit.models.base import Embedding, Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.decoder import Decoder, Prepared
from segaudit.models.families import parts
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts
from segaudit.models.sam import SamModel
from segaudit.models.twoway import Encoding

ADDED = r"^mask_decoder\.(hf_|compress_vit_feat|embedding_encoder|embedding_maskfeature)"
_MARGIN = 16
"""Input pixels of padding that are decoded too, since two 3 x 3 convolutions reach into it."""


class Features(NamedTuple):
    prepared: Prepared
    detail: Tensor | None
    """What the image itself adds to the refined map, (1, FINE, h, w) with the padding."""


def low_resolution(
    decoder: Decoder, head: Any, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
) -> tuple[Tensor, Tensor]:
    """The parent's choice of mask, corrected by that of the last output token."""
    prepared, detail = embedding.features
    prepared = prepared.whole() if whole else prepared
    tokens, image = decoder.attend(prepared, embedding.frame, prompts)
    maps = parts.upscaled_map(decoder, prepared, image)
    logits, scores = decoder.choose(tokens, mask_choice, lambda f: torch.einsum("nmc,nchw->nmhw", f, maps))
    correction = parts.refined_logits(head.embedding_maskfeature, maps, head.hf_mlp(tokens[:, -1]), detail)
    return logits + correction, scores


class SamHq(SamModel):
    """A `Sam` whose mask decoder is segment-anything-hq's."""

    implementation = "segaudit's encoder and decoder on segment-anything-hq's layers"

    def __init__(self, network: Any, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.decoder.outputs = torch.cat([self.decoder.outputs, network.mask_decoder.hf_token.weight])

    def _features(self, pixels: Tensor) -> Encoding:
        return parts.vit_with_early_features(self.network.image_encoder, pixels)

    def _prepare(self, encoding: Encoding, frame: Frame) -> Features:
        (features, early), head = encoding, self.network.mask_decoder
        detail = head.embedding_encoder(features.float()) + head.compress_vit_feat(early.float())
        height, width = (min(self.side, length + _MARGIN) for length in frame.resized)
        with_margin = Frame((height, width), (height, width), self.side, via_input=True)
        return Features(super()._prepare(encoding, with_margin), detail.contiguous())

    def _low_resolution(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        return low_resolution(self.decoder, self.network.mask_decoder, embedding, prompts, mask_choice, whole)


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
