"""RobustSAM: SAM with its own mask tokens, and filters that take degradation out of three feature maps.

This follows the makers' repository. Their package on PyPI leaves out the Fourier step, so it is not used.
Layers are named as in the makers' checkpoints.
"""

from typing import Any

import numpy as np
import torch
from segment_anything.modeling.common import LayerNorm2d
from segment_anything.modeling.mask_decoder import MLP
from torch import Tensor, nn
from torch.nn import functional as F

from segaudit.models import sam_weights
from segaudit.models.base import Embedding, Model
from segaudit.models.checkpoints import State, load_strictly
from segaudit.models.decoder import Prepared
from segaudit.models.families import parts
from segaudit.models.families.parts import FINE, WIDTH
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts
from segaudit.models.sam import SamModel
from segaudit.models.twoway import Encoding

_ADDED = r"^mask_decoder\.(custom_|robust_mlp|fourier_)"
_REGIONS = 4
"""A blend of two branches is chosen for each of this many regions a side."""
_QUARTER = WIDTH // 4


class _Blend(nn.Module):
    """Convolve a normalised map with and without a learnt scale and shift, and mix the two by region."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.BN = nn.BatchNorm2d(width)
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(2))
        pooled = width * _REGIONS**2
        self.selector = nn.ModuleDict(
            {"fc": nn.Sequential(nn.Linear(pooled, width, bias=False), nn.ReLU())}
            | {name: nn.Linear(width, pooled) for name in ("att_conv1", "att_conv2")}
        )

    def forward(self, x: Tensor) -> Tensor:
        # The makers run BN in training mode on one map at a time, so its running statistics play no part.
        plain = F.instance_norm(x)
        learnt = torch.addcmul(self.BN.bias[:, None, None], self.BN.weight[:, None, None], plain)
        first, second = self.conv1(F.leaky_relu(learnt)), self.conv2(F.leaky_relu(plain))
        summary = self.selector["fc"](F.adaptive_avg_pool2d(first + second, _REGIONS).flatten(1))
        share = (self.selector["att_conv1"](summary) - self.selector["att_conv2"](summary)).sigmoid()
        return second.lerp(first, F.interpolate(share.view(len(x), -1, _REGIONS, _REGIONS), x.shape[2:]))


class _Restorer(nn.Module):
    """Join a map with its blend, gate the channels, then remix their amplitudes and keep their phases."""

    def __init__(self, width: int, **tail: nn.Module) -> None:
        super().__init__()
        both = 2 * width
        gate = nn.Sequential(
            nn.Linear(both, both // 16), nn.ReLU(), nn.Linear(both // 16, both), nn.Sigmoid()
        )
        self.dnc_block_combined: Any = parts.under("channel_attention", excitation=gate)
        self.dnc_block_combined["SEMBlock"] = nn.ModuleDict({"maxpool_conv": nn.Sequential(_Blend(width))})
        self.fgm_block = nn.ModuleDict({"conv_layer": nn.Conv2d(both, both, 1)})
        self.conv_layer = nn.Conv2d(both, width, 3, padding=1)
        for name, layers in tail.items():
            self.add_module(name, layers)

    def forward(self, x: Tensor) -> Tensor:
        layers = self.dnc_block_combined
        x = torch.cat([x, layers.SEMBlock.maxpool_conv(x)], dim=1)
        spectrum = torch.fft.rfft2(x * layers.channel_attention.excitation(x.mean((2, 3)))[..., None, None])
        amplitude = self.fgm_block["conv_layer"](spectrum.abs())
        phase = torch.where(spectrum == 0, 1, spectrum.sgn())
        return self.conv_layer(torch.fft.irfft2(amplitude * phase, x.shape[2:]))


def _upsampler(width: int) -> nn.Sequential:
    first, second = (
        nn.ConvTranspose2d(width, WIDTH, 2, stride=2),
        nn.ConvTranspose2d(WIDTH, FINE, 2, stride=2),
    )
    return nn.Sequential(first, LayerNorm2d(WIDTH), nn.GELU(), second)


def added_layers(encoder_width: int) -> nn.ModuleDict:
    token_mlp = nn.Sequential(nn.Linear(_QUARTER, _QUARTER), nn.ReLU(), nn.Linear(_QUARTER, WIDTH))
    return parts.under(
        "mask_decoder",
        custom_robust_token=nn.Embedding(4, WIDTH),
        custom_token_block=nn.ModuleDict({"mlp": token_mlp}),
        robust_mlp=MLP(WIDTH, WIDTH, FINE, 3),
        fourier_mask_features=_Restorer(FINE, downsample_layer=parts.refiner()),
        fourier_first_layer_features=_Restorer(encoder_width, upsample_layer=_upsampler(encoder_width)),
        fourier_last_layer_features=_Restorer(WIDTH, upsample_layer=_upsampler(WIDTH)),
    )


class RobustSam(SamModel):
    """Gives its single mask under either choice: the makers train and run no other."""

    def __init__(self, network: Any, head: Any, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.head = head.to(self.device)
        self.decoder.outputs = torch.cat([self.decoder.outputs[:1], head.custom_robust_token.weight])
        self.max_batch //= 4  # a prompt holds many maps of 64 channels

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        pixels = torch.from_numpy(image).permute(2, 0, 1)[None].float()
        resized = F.interpolate(pixels, frame.resized, mode="bilinear", antialias=True)
        return self.network.preprocess(resized.to(self.device))

    def _features(self, pixels: Tensor) -> Encoding:
        return parts.vit_with_early_features(self.network.image_encoder, pixels)

    def _prepare(self, encoding: Encoding, frame: Frame) -> tuple[Prepared, Tensor]:
        features, early = encoding
        first, last = self.head.fourier_first_layer_features, self.head.fourier_last_layer_features
        detail = first.upsample_layer(first(early.float())) + last.upsample_layer(last(features.float()))
        whole = Frame.stretched((self.side, self.side), self.side)  # the Fourier step sees the padding too
        return super()._prepare(encoding, whole), detail.contiguous()

    def _low_resolution(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, whole: bool
    ) -> tuple[Tensor, Tensor]:
        (prepared, detail), restorer = embedding.features, self.head.fourier_mask_features
        tokens, image = self.decoder.attend(prepared, embedding.frame, prompts)
        # The makers normalise the token twice and cut it in four; only the first quarter reaches the mask.
        token = F.layer_norm(F.layer_norm(tokens[:, 1], [WIDTH]), [WIDTH])[:, :_QUARTER]
        filters = self.head.robust_mlp(self.head.custom_token_block.mlp(token))
        maps = restorer(parts.upscaled_map(self.decoder, prepared, image))
        logits = parts.refined_logits(restorer.downsample_layer, maps, filters, detail)
        return logits, self.decoder.score_head(tokens[:, 0])[:, 0]


def build(state: State, **settings: Any) -> Model:
    parent, added = parts.split(state, _ADDED)
    network = sam_weights.network(parent)
    head = load_strictly(lambda: added_layers(network.image_encoder.pos_embed.shape[-1]), added).mask_decoder
    return RobustSam(network, head, **settings)
