"""SAM 2 and 2.1, on single images."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as transforms

from segaudit.models import encoders
from segaudit.models.decoder import Attention, Decoder, Layer
from segaudit.models.frame import Frame, Size
from segaudit.models.twoway import Encoding, TwoWayModel

_MEAN, _DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def encoder_input(image: np.ndarray, frame: Frame, device: torch.device) -> Tensor:
    """Resized on the CPU, so that every device sees the same."""
    square = transforms.resize(torch.from_numpy(image).permute(2, 0, 1)[None], list(frame.resized))
    return transforms.normalize(square.to(device) / 255, _MEAN, _DEVIATION)


class Sam2(TwoWayModel):
    """A transformers `Sam2Model`."""

    implementation = "segaudit's encoder and decoder on transformers' layers"

    def __init__(self, network: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self.network = network.to(self.device).eval().requires_grad_(False)
        prompts, masks = network.prompt_encoder, network.mask_decoder
        self.side = prompts.input_image_size
        self._patch_positions = network.vision_encoder.backbone._get_pos_embed(
            (self.side // 4,) * 2
        ).contiguous()
        stability = masks.dynamic_multimask_stability_delta, masks.dynamic_multimask_stability_thresh
        dense = prompts.mask_embed
        self.decoder = Decoder(
            gaussian=prompts.shared_embedding.positional_embedding,
            labels=prompts.point_embed.weight,
            padding=prompts.not_a_point_embed.weight,
            pads_boxes=True,
            no_mask=prompts.no_mask_embed.weight,
            mask_layers=[dense.conv1, dense.layer_norm1, dense.conv2, dense.layer_norm2, dense.conv3],
            outputs=torch.cat(
                [masks.obj_score_token.weight, masks.iou_token.weight, masks.mask_tokens.weight]
            ),
            layers=[Layer.of(block, "o_proj", "layer_norm") for block in masks.transformer.layers],
            final=Attention.of(masks.transformer.final_attn_token_to_image, "o_proj"),
            final_norm=masks.transformer.layer_norm_final_attn,
            heads=masks.config.num_attention_heads,
            upscaling=(masks.upscale_conv1, masks.upscale_layer_norm, masks.upscale_conv2),
            hypernetworks=masks.output_hypernetworks_mlps,
            score_head=masks.iou_prediction_head,
            score_token=1,
            stability=stability if masks.dynamic_multimask_via_stability else None,
        )

    def frame(self, size: Size) -> Frame:
        return Frame.stretched(size, self.side)

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        return encoder_input(image, frame, self.device)

    def _features(self, pixels: Tensor) -> Encoding:
        """The image embedding, then the backbone's maps at twice and at four times its resolution."""
        encoder = self.network.vision_encoder
        stages = encoders.hiera(encoder.backbone, pixels, self._patch_positions)
        finest, fine, main, coarse = (stage[None].permute(0, 3, 1, 2) for stage in stages)
        laterals = encoder.neck.convs
        return laterals[1](main) + F.interpolate(laterals[0](coarse), scale_factor=2.0), fine, finest

    def decoder_inputs(self, encoding: Encoding) -> tuple[Tensor, Tensor, Encoding]:
        embedding, fine, finest = encoding
        laterals, masks = self.network.vision_encoder.neck.convs, self.network.mask_decoder
        with self.autocast():
            skips = _chain(laterals[2], masks.conv_s1, fine), _chain(laterals[3], masks.conv_s0, finest)
        embedding = embedding + self.network.no_memory_embedding.view(1, -1, 1, 1)
        return embedding, self.network.get_image_wide_positional_embeddings(), skips


def _chain(first: Any, second: Any, x: Tensor) -> Tensor:
    """Two 1 x 1 convolutions as one, which skips the wide map between them."""
    matrix = second.weight.flatten(1)
    weight, bias = matrix @ first.weight.flatten(1), F.linear(first.bias, matrix, second.bias)
    return F.conv2d(x, weight[..., None, None], bias)
