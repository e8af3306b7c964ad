"""SAM 2's tensors, in the makers' key layout or in transformers', as a transformers network."""

import re
from itertools import groupby
from typing import Any

import torch
from transformers import Sam2Config, Sam2HieraDetConfig, Sam2Model, Sam2VisionConfig

from segaudit.errors import SegauditError
from segaudit.models.base import Model
from segaudit.models.checkpoints import State, count, load_strictly, rename
from segaudit.models.entries import SAM2_SIDES
from segaudit.models.sam2 import Sam2

# What shapes do not show, by blocks in each stage: global blocks, each stage's window, the first's heads.
_TRUNKS = {
    (1, 2, 7, 2): ([5, 7, 9], [8, 4, 14, 7], 1),
    (1, 2, 11, 2): ([7, 10, 13], [8, 4, 14, 7], 1),
    (2, 3, 16, 3): ([12, 16, 20], [8, 4, 14, 7], 2),
    (2, 6, 36, 4): ([23, 33, 43], [8, 4, 16, 8], 2),
}
_VIDEO_ONLY = re.compile(
    r"memory_|maskmem_|mask_downsample\.|no_mem_pos_enc|no_memory_pos|no_obj|obj_ptr_|object_pointer_"
    r"|occlusion_|temporal_"
)
_HEADS = r"(iou_prediction_head|pred_obj_score_head|output_hypernetworks_mlps\.\d)"
_FROM_MAKERS = [
    (r"^image_encoder\.trunk", "vision_encoder.backbone"),
    (r"^image_encoder\.neck\.convs\.(\d)\.conv", r"vision_encoder.neck.convs.\1"),
    (r"^sam_", ""),
    (r"^no_mem_embed", "no_memory_embedding"),
    (r"patch_embed\.proj\.", "patch_embed.projection."),
    (r"mask_downscaling\.0", "mask_embed.conv1"),
    (r"mask_downscaling\.1", "mask_embed.layer_norm1"),
    (r"mask_downscaling\.3", "mask_embed.conv2"),
    (r"mask_downscaling\.4", "mask_embed.layer_norm2"),
    (r"mask_downscaling\.6", "mask_embed.conv3"),
    (r"pe_layer\.positional_encoding_gaussian_matrix", "shared_embedding.positional_embedding"),
    (r"output_upscaling\.0", "upscale_conv1"),
    (r"output_upscaling\.1", "upscale_layer_norm"),
    (r"output_upscaling\.3", "upscale_conv2"),
    (r"\.norm", ".layer_norm"),
    (r"\.out_proj", ".o_proj"),
    (r"\.mlp\.layers\.0", ".mlp.proj_in"),
    (r"\.mlp\.layers\.1", ".mlp.proj_out"),
    (rf"{_HEADS}\.layers\.0", r"\1.proj_in"),
    (rf"{_HEADS}\.layers\.1", r"\1.layers.0"),
    (rf"{_HEADS}\.layers\.2", r"\1.proj_out"),
]
_POSITIONS = (
    "prompt_encoder.shared_embedding.positional_embedding",
    "shared_image_embedding.positional_embedding",
)


def _without_video(state: State) -> State:
    return {key: tensor for key, tensor in state.items() if not _VIDEO_ONLY.match(key)}


def _from_makers(state: State) -> State:
    state = rename(_without_video(state), _FROM_MAKERS)
    points = [f"prompt_encoder.point_embeddings.{label}.weight" for label in range(4)]
    if any(key in state for key in points):
        state["prompt_encoder.point_embed.weight"] = torch.cat([state.pop(key) for key in points])
    return state


LAYOUTS = {"makers": _from_makers, "transformers": _without_video}
"""From each library's names to `canonical` ones, for tensors that are too few to show whose they are."""


def canonical(state: State) -> State:
    """All or some of SAM 2's tensors, under transformers' names, without those that only video uses."""
    theirs = any(key.startswith(("image_encoder.", "sam_")) or ".output_upscaling." in key for key in state)
    state = _from_makers(state) if theirs else _without_video(state)
    # The makers hold this matrix once, and transformers twice.
    return {twin: state[key] for key in _POSITIONS if key in state for twin in _POSITIONS} | state


def network(state: State, side: int = 1024) -> Sam2Model:
    """The network that these tensors belong to, for an input of this size. Shapes give all other sizes."""
    state, trunk = canonical(state), "vision_encoder.backbone"
    blocks = range(count(state, f"{trunk}.blocks"))
    runs = groupby(len(state[f"{trunk}.blocks.{block}.layer_norm2.weight"]) for block in blocks)
    widths, depths = zip(*((width, len(list(run))) for width, run in runs), strict=True)
    if depths not in _TRUNKS:
        raise SegauditError(f"its stages have {depths} blocks, unlike SAM 2 tiny, small, base-plus or large.")
    global_blocks, windows, heads = _TRUNKS[depths]
    backbone = Sam2HieraDetConfig(
        image_size=[side, side],
        hidden_size=widths[0],
        embed_dim_per_stage=list(widths),
        blocks_per_stage=list(depths),
        num_attention_heads=heads,
        num_attention_heads_per_stage=[heads * 2**stage for stage in range(4)],
        global_attention_blocks=global_blocks,
        window_size_per_stage=windows,
        window_positional_embedding_background_size=list(state[f"{trunk}.pos_embed"].shape[2:]),
    )
    vision = Sam2VisionConfig(
        backbone_config=backbone,
        backbone_channel_list=list(widths[::-1]),
        backbone_feature_sizes=[[side // stride] * 2 for stride in (4, 8, 16)],
    )
    config = Sam2Config(vision_config=vision, prompt_encoder_config={"image_size": side})
    return load_strictly(lambda: Sam2Model(config), state)


def build(state: State, *, preprocessing: str = "sam2", **settings: Any) -> Model:
    return Sam2(network(state, SAM2_SIDES[preprocessing]), **settings)
