"""Adapter folders as PEFT saves them, against the networks that PEFT itself runs."""

import copy
import json

import numpy as np
import pytest
import shrunken
import torch
from safetensors.torch import load_file, save_file
from stock import StockSam, StockSam2

import segaudit as sa
from segaudit.models import sam_weights
from segaudit.models.catalogue import resolve_model

peft = pytest.importorskip("peft")

SIDE, IMAGE = 64, shrunken.scene(48, 60)
BOXES = torch.tensor([[10.0, 8, 50, 40], [3, 20, 30, 45]])


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A network of transformers', loaded from a folder, whose path PEFT then records."""
    network, folder = shrunken.transformers_sam(SIDE), tmp_path_factory.mktemp("base")
    network.save_pretrained(folder)
    return type(network).from_pretrained(folder)


def adapt(network, folder, **settings):
    """Save an adapter whose every trainable tensor has moved, and give the network that PEFT makes of it."""
    torch.manual_seed(0)
    tuned = peft.get_peft_model(network, peft.LoraConfig(**{"r": 4, "lora_alpha": 12} | settings)).eval()
    with torch.no_grad():
        for parameter in tuned.parameters():
            if parameter.requires_grad:
                parameter += 0.02 * torch.randn_like(parameter)
    tuned.save_pretrained(folder, save_embedding_layers=False)
    return tuned


def assert_same_masks(model, stock):
    with torch.no_grad():
        stock.set_image(IMAGE)
        expected, scores = stock.decode(BOXES, "best_score")
        found = model.decode(model.embed(IMAGE), BOXES)
    torch.testing.assert_close(found.logits, expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(found.scores, scores, atol=1e-3, rtol=0)
    ours, theirs = found.logits > 0, expected > 0
    assert (ours & theirs).sum() >= 0.999 * (ours | theirs).sum() > 0


SETTINGS = {
    "plain": {"target_modules": ["qkv", "q_proj", "v_proj"]},
    "rank-stabilised, by layer": {
        "target_modules": ["qkv", "lin1"],
        "use_rslora": True,
        "rank_pattern": {"lin1": 2},
        "alpha_pattern": {r"layers\.1\.attn\.qkv": 40},
    },
    "DoRA": {"target_modules": ["qkv", "neck.conv2"], "use_dora": True},
    "whole decoder": {"target_modules": ["qkv"], "modules_to_save": ["mask_decoder"], "bias": "lora_only"},
    "convolution, tokens, bias": {"target_modules": ["patch_embed.projection", "mask_tokens"], "bias": "all"},
    "biased factors": {"target_modules": ["qkv"], "lora_bias": True},
    "a name that both layouts have": {"target_modules": ["iou_prediction_head.layers.0"]},
}


@pytest.mark.parametrize("kind", SETTINGS)
def test_an_adapter_over_the_base_that_it_names(kind, base, tmp_path):
    merged = adapt(copy.deepcopy(base), tmp_path, **SETTINGS[kind]).merge_and_unload()
    loaded = sa.load_model(tmp_path, device="cpu", preprocessing="sam").network.state_dict()
    torch.testing.assert_close(loaded, sam_weights.canonical(merged.state_dict()), atol=1e-5, rtol=0)
    assert not all(map(torch.equal, merged.state_dict().values(), base.state_dict().values()))


@pytest.mark.parametrize("part", ["", "image_encoder", "mask_decoder"])
def test_an_adapter_of_segment_anythings_network(part, tmp_path):
    network = shrunken.sam(SIDE)
    network.load_state_dict(shrunken.state("sam", SIDE))
    torch.save(network.state_dict(), tmp_path / "base.pth")
    targets = ["qkv", "q_proj", "iou_prediction_head.layers.0"]
    adapt(network.get_submodule(part), tmp_path / "lora", target_modules=targets)
    with pytest.raises(sa.SegauditError, match=r"names no base.*--base"):
        resolve_model(tmp_path / "lora")
    model = sa.load_model(tmp_path / "lora", base=tmp_path / "base.pth", device="cpu", preprocessing="sam")
    assert_same_masks(model, StockSam(network))


def test_an_adapter_of_sam2(base, tmp_path):
    network = shrunken.sam2(256)
    network.load_state_dict(shrunken.state("sam2"))
    network.save_pretrained(tmp_path / "base")
    network = type(network).from_pretrained(tmp_path / "base")
    adapt(network, tmp_path / "lora", target_modules=["qkv", "o_proj", "conv_s0"])
    assert resolve_model(tmp_path / "lora").preprocessing == "sam2-256"
    model = sa.load_model(tmp_path / "lora", device="cpu")
    assert_same_masks(model, StockSam2(network))
    with pytest.raises(sa.SegauditError, match=r"which the base lacks.*--base"):
        resolve_model(tmp_path / "lora", base=base.name_or_path)

    # The same adapter as PEFT names it on the makers' network, where it reaches the video memory too.
    file = tmp_path / "lora/adapter_model.safetensors"
    names = "\n".join(saved := load_file(file)).replace("vision_encoder.backbone", "image_encoder.trunk")
    names = names.replace("mask_decoder", "sam_mask_decoder").replace("o_proj", "out_proj").split()
    video = {f"base_model.model.memory_attention.q_proj.lora_{f}.weight": torch.ones(4, 4) for f in "AB"}
    save_file(dict(zip(names, saved.values(), strict=True)) | video, file)
    makers = sa.load_model(tmp_path / "lora", device="cpu")
    torch.testing.assert_close(makers.network.state_dict(), model.network.state_dict(), atol=0, rtol=0)


@pytest.fixture
def configure(base, tmp_path):
    """Change the configuration of a plain adapter."""
    adapt(copy.deepcopy(base), tmp_path, target_modules=["qkv"])
    file = tmp_path / "adapter_config.json"
    saved = json.loads(file.read_text())

    def configure(encoding="utf-8", **changes):
        file.write_text(json.dumps(saved | changes), encoding)
        return tmp_path

    return configure


def test_the_scale_decides_the_answers_and_the_fingerprint(configure):
    models = [
        sa.load_model(configure(encoding, lora_alpha=alpha), device="cpu", preprocessing="sam")
        for encoding, alpha in [("utf-8", 12), ("utf-8-sig", 12), ("utf-8", 48)]
    ]
    first, from_windows, larger = (model.predict(IMAGE, BOXES)[0] for model in models)
    assert np.array_equal(first, from_windows) and not np.array_equal(first, larger)
    assert models[0].fingerprint != models[2].fingerprint


def test_what_cannot_be_merged_is_refused(configure, tmp_path):
    (tmp_path / "script.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    faults = {
        "type IA3": {"peft_type": "IA3"},
        "pissa": {"init_lora_weights": "pissa"},
        "use_qalora": {"use_qalora": True},
        "lora_alpha": {"lora_alpha": None},
        "lora_magnitude_vector is missing": {"use_dora": True},
        "No such model file.*--base": {"base_model_name_or_path": "/moved/sam"},
        "an adapter too": {"base_model_name_or_path": str(tmp_path)},
        "not a Python file": {"base_model_name_or_path": "script.py"},
    }
    for message, changes in faults.items():
        with pytest.raises(sa.SegauditError, match=message):
            resolve_model(configure(**changes))
    assert not (tmp_path / "ran").exists()
    (tmp_path / "adapter_config.json").unlink()
    with pytest.raises(sa.SegauditError, match="but not their scale"):
        resolve_model(tmp_path)
