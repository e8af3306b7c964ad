"""Each family's checkpoint, with a small encoder and seeded weights. They show parity, never accuracy."""

import zlib
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from segment_anything.modeling import ImageEncoderViT, MaskDecoder, PromptEncoder, Sam, TwoWayTransformer
from torch import nn

from segaudit.models.entries import FAMILIES
from segaudit.models.families import hq2, med2d, parts, robust
from segaudit.models.stt_network import SegmentThisThing

WIDTH, DEPTH = 32, 3


def seeded(*networks):
    """A value for every tensor, which depends on its name and shape alone. None is left at 0 or 1."""
    state = {}
    for key, like in (item for network in networks for item in network.state_dict().items()):
        noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(like.shape)
        if key.endswith("running_var"):
            values = np.exp(0.2 * noise)
        elif like.ndim < 2:
            values = 0.1 * noise + key.endswith("weight")
        elif like.shape[-1] == 256 and len(like) <= 4 and "head" not in key:  # learnt tokens
            values = noise
        elif "gaussian" in key or "positional_embedding" in key:
            values = np.random.RandomState(0).standard_normal(like.shape)
        else:
            values = noise / np.sqrt(like[0].numel())
        state[key] = torch.tensor(values).to(like.dtype)
    return state


def sam(side, encoder=ImageEncoderViT, decoder=MaskDecoder, **decoder_options):
    """SAM with three narrow blocks, of which the second is global."""
    vit = encoder(
        img_size=side,
        embed_dim=WIDTH,
        depth=DEPTH,
        num_heads=2,
        norm_layer=lambda width: nn.LayerNorm(width, eps=1e-6),
        use_rel_pos=True,
        window_size=14 if side > 224 else 3,
        global_attn_indexes=[1],
    )
    masks = decoder(transformer_dim=256, transformer=TwoWayTransformer(2, 256, 8, 2048), **decoder_options)
    return Sam(vit, PromptEncoder(256, (side // 16,) * 2, (side, side), 16), masks).eval()


def transformers_sam(side):
    """SAM as transformers builds it, with seeded weights."""
    import transformers

    vision = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_dim": 128}
    vision |= {"image_size": side, "window_size": 3, "global_attn_indexes": [1]}
    config = transformers.SamConfig(vision_config=vision, prompt_encoder_config={"image_size": side})
    network = transformers.SamModel(config).eval()
    network.load_state_dict(seeded(network))
    return network


def sam2(side=1024):
    """SAM 2.1 tiny's blocks, a twelfth as wide."""
    from transformers import Sam2Config, Sam2HieraDetConfig, Sam2Model, Sam2VisionConfig

    widths = [8, 16, 32, 64]
    backbone = Sam2HieraDetConfig(hidden_size=8, embed_dim_per_stage=widths)
    vision = Sam2VisionConfig(backbone_config=backbone, backbone_channel_list=widths[::-1])
    vision.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model(Sam2Config(vision_config=vision, prompt_encoder_config={"image_size": side}))


def makers_hq():
    """The package that SAM-HQ and MobileSAM need, or a skip."""
    if not all(find_spec(name) for name in ("segment_anything_hq", "timm")):
        pytest.skip(f"an optional package is missing: {FAMILIES['sam-hq'].install}")
    return parts.segment_anything_hq()


def sam_hq(side):
    layers = makers_hq().modeling
    return sam(side, layers.ImageEncoderViT, layers.MaskDecoderHQ, vit_dim=WIDTH)


def state(family, side=1024):
    """`side` is the input's size. That of STT, SAM 2 and MobileSAM is fixed."""
    fixed = family in ("stt", "sam2", "sam-hq2", "mobile-sam")
    return _state("sam" if family in ("medsam", "scribbleprompt") else family, 0 if fixed else side)


@cache
def _state(family, side):
    networks = {
        "stt": lambda: [SegmentThisThing(96, 1)],
        "sam2": lambda: [sam2()],
        "sam-hq": lambda: [sam_hq(side)],
        "sam-hq2": lambda: [sam2(), hq2.added_layers()],
        "robust-sam": lambda: [sam(side), robust.added_layers(WIDTH)],
        "mobile-sam": lambda: [makers_hq().sam_model_registry_baseline["vit_tiny"]()],
        "sam-med2d": lambda: [sam(min(side, 256)), med2d.added_layers(DEPTH, WIDTH)],
        "sam": lambda: [sam(side)],
    }
    return seeded(*networks[family]())


def model(family, side=1024, **settings):
    return import_module(FAMILIES[family].module).build(
        state(family, side), name=family, device="cpu", **settings
    )


def scene(height=150, width=230):
    """Coloured waves, a disc and a fine grain, short of black and white so that rescaling shows."""
    ys, xs = np.indices((height, width))
    waves = np.stack([np.sin(xs / 17 + c) * np.cos(ys / (9 + 4 * c)) for c in range(3)], axis=-1)
    disc = np.hypot(xs - 0.45 * width, ys - 0.5 * height) < 0.3 * min(height, width)
    grain = np.random.RandomState(0).randint(0, 20, (height, width, 3))
    return (90 + 60 * waves + disc[..., None] * np.array([60, 10, -10]) + grain).astype(np.uint8)
