"""SAM's tensors, in segment-anything's key layout or in transformers', as a segment-anything network."""

from functools import partial

import torch
from segment_anything.modeling import ImageEncoderViT, MaskDecoder, PromptEncoder, Sam, TwoWayTransformer

from segaudit.models.checkpoints import State, count, load_strictly, rename

_HEADS = r"(iou_prediction_head|output_hypernetworks_mlps\.\d)"
_FROM_TRANSFORMERS = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (
        r"^(shared_image|prompt_encoder\.shared)_embedding\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (rf"{_HEADS}\.layers\.0", r"\1.layers.1"),
    (rf"{_HEADS}\.proj_in", r"\1.layers.0"),
    (rf"{_HEADS}\.proj_out", r"\1.layers.2"),
]


def _from_transformers(state: State) -> State:
    return rename(state, _FROM_TRANSFORMERS)


LAYOUTS = {"makers": dict, "transformers": _from_transformers}
"""From each library's names to `canonical` ones, for tensors that are too few to show whose they are."""


def canonical(state: State) -> State:
    """All or some of SAM's tensors, under segment-anything's names."""
    theirs = any(
        key.startswith("vision_encoder.") or "layer_norm" in key or ".proj_in." in key for key in state
    )
    return _from_transformers(state) if theirs else state


def network(state: State) -> Sam:
    """The network that these tensors belong to. Its sizes are read from their shapes."""
    state = canonical(state)
    _, cells, _, width = state["image_encoder.pos_embed"].shape
    patch = state["image_encoder.patch_embed.proj.weight"].shape[-1]
    depth = count(state, "image_encoder.blocks")
    # A block's table of relative positions has a row for each offset within its window.
    tables = [state[f"image_encoder.blocks.{block}.attn.rel_pos_h"].shape for block in range(depth)]
    windows = [(rows + 1) // 2 for rows, _ in tables]
    channels, side = len(state["image_encoder.neck.0.weight"]), cells * patch

    def make() -> Sam:
        encoder = ImageEncoderViT(
            img_size=side,
            patch_size=patch,
            embed_dim=width,
            depth=depth,
            num_heads=width // tables[0][1],
            out_chans=channels,
            norm_layer=partial(torch.nn.LayerNorm, eps=1e-6),
            use_rel_pos=True,
            window_size=next((window for window in windows if window != cells), 0),
            global_attn_indexes=[block for block, window in enumerate(windows) if window == cells],
        )
        hidden = len(state["mask_decoder.transformer.layers.0.mlp.lin1.weight"])
        decoder = MaskDecoder(transformer_dim=channels, transformer=TwoWayTransformer(2, channels, 8, hidden))
        return Sam(encoder, PromptEncoder(channels, (cells, cells), (side, side), 16), decoder)

    return load_strictly(make, state)
