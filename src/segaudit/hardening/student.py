"""A copy of a model whose decoder can be trained, and which of its weights are."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from segaudit.errors import SegauditError
from segaudit.models.base import Model
from segaudit.models.decoder import Decoder
from segaudit.models.families.med2d import SamMed2d
from segaudit.models.twoway import TwoWayModel


def require_plain_decoder(model: Model) -> TwoWayModel:
    """Refuse a model that adds layers of its own to SAM's or SAM 2's, or that has neither's."""
    if not isinstance(model, TwoWayModel) or not model.has_plain_decoder or isinstance(model, SamMed2d):
        raise SegauditError(
            f"{model.name} cannot be hardened. SAM, SAM 2, MobileSAM and their fine-tunes can, "
            "as PyTorch weights."
        )
    return model


class Student:
    """The weights that act on prompt tokens are trained, and no others.

    None of them enters `Decoder.prepare`, so the student and its base share each prepared image.
    """

    def __init__(self, base: TwoWayModel) -> None:
        self.model = copy.copy(base)
        self.model.forget_image()
        encoder = getattr(base.network, "image_encoder", None) or base.network.vision_encoder
        copied = copy.deepcopy((base.network, base.decoder), {id(encoder): encoder})
        self.model.network, self.model.decoder = copied
        decoder = self.model.decoder
        self._clicks, self.corners = (part.clone() for part in decoder.labels.split(2))
        self.outputs = decoder.outputs
        self.weights = [weight for layer in _token_layers(decoder) for weight in layer.parameters()]
        for tensor in self.tensors:
            tensor.requires_grad_()

    @property
    def tensors(self) -> list[Tensor]:
        return [self.corners, self.outputs, *self.weights]

    def decoder(self) -> Decoder:
        """With the corner tokens as they now are."""
        self.model.decoder.labels = torch.cat([self._clicks, self.corners])
        return self.model.decoder

    @torch.no_grad()
    def finish(self, values: list[Tensor]) -> TwoWayModel:
        """A frozen model whose `tensors` have these values, in its stock network too."""
        for tensor, value in zip(self.tensors, values, strict=True):
            tensor.requires_grad_(False).copy_(value)
        decoder = self.decoder()
        prompts, masks = self.model.network.prompt_encoder, self.model.network.mask_decoder
        labels = getattr(prompts, "point_embeddings", None) or [prompts.point_embed]
        names = [name for name in ("obj_score_token", "iou_token", "mask_tokens") if hasattr(masks, name)]
        outputs = [getattr(masks, name) for name in names]
        for tables, rows in ((labels, decoder.labels), (outputs, decoder.outputs)):
            for table, part in zip(tables, rows.split([len(table.weight) for table in tables]), strict=True):
                table.weight.copy_(part)
        return self.model


def _token_layers(decoder: Decoder) -> Iterator[Any]:
    for layer in decoder.layers:
        yield from layer.among_tokens
        yield from (layer.to_image.q, layer.to_image.out, layer.to_tokens.k, layer.to_tokens.v)
        yield from (layer.mlp, *layer.norms[:3])
    yield from (decoder.final.q, decoder.final.out, decoder.final_norm)
    yield from (decoder.score_head, *decoder.hypernetworks)
