"""SAM, and the checkpoints that share its architecture."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from segaudit.models import encoders
from segaudit.models.decoder import Attention, Decoder, Layer
from segaudit.models.frame import Frame, Size
from segaudit.models.twoway import Encoding, TwoWayModel

_MEAN = torch.tensor([123.675, 116.28, 103.53]).view(3, 1, 1)
_DEVIATION = torch.tensor([58.395, 57.12, 57.375]).view(3, 1, 1)


def resized(image: np.ndarray, frame: Frame) -> np.ndarray:
    return np.array(Image.fromarray(image).resize(frame.resized[::-1], Image.Resampling.BILINEAR))


def encoder_input(
    image: np.ndarray,
    frame: Frame,
    device: torch.device,
    mean: Tensor = _MEAN,
    deviation: Tensor = _DEVIATION,
) -> Tensor:
    height, width = frame.resized
    pixels = torch.from_numpy(resized(image, frame)).to(device).permute(2, 0, 1)[None]
    return F.pad((pixels - mean) / deviation, (0, frame.side - width, 0, frame.side - height))


class SamModel(TwoWayModel):
    """A segment-anything `Sam`. Its kin override `frame`, `_pixels` or `_features`."""

    implementation = "segaudit's encoder and decoder on segment-anything's layers"

    def __init__(self, network: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self.network = network.to(self.device).eval().requires_grad_(False)
        self.side = network.prompt_encoder.input_image_size[0]
        prompts, masks = network.prompt_encoder, network.mask_decoder
        first, norm, _, second, _ = masks.output_upscaling
        self.decoder = Decoder(
            gaussian=prompts.pe_layer.positional_encoding_gaussian_matrix,
            labels=torch.cat([label.weight for label in prompts.point_embeddings]),
            padding=prompts.not_a_point_embed.weight,
            pads_boxes=False,
            no_mask=prompts.no_mask_embed.weight,
            mask_layers=[layer for layer in prompts.mask_downscaling if not isinstance(layer, nn.GELU)],
            outputs=torch.cat([masks.iou_token.weight, masks.mask_tokens.weight]),
            layers=[Layer.of(block, "out_proj", "norm") for block in masks.transformer.layers],
            final=Attention.of(masks.transformer.final_attn_token_to_image, "out_proj"),
            final_norm=masks.transformer.norm_final_attn,
            heads=masks.transformer.num_heads,
            upscaling=(first, norm, second),
            hypernetworks=masks.output_hypernetworks_mlps,
            score_head=masks.iou_prediction_head,
        )

    def frame(self, size: Size) -> Frame:
        return Frame.padded(size, self.side)

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        return encoder_input(image, frame, self.device, self.network.pixel_mean, self.network.pixel_std)

    def _features(self, pixels: Tensor) -> Tensor | Encoding:
        """The image embedding, (1, 256, h, w)."""
        return encoders.vit(self.network.image_encoder, pixels)

    def decoder_inputs(self, encoding: Encoding) -> tuple[Tensor, Tensor, Encoding]:
        return encoding[0], self.network.prompt_encoder.get_dense_pe(), ()
