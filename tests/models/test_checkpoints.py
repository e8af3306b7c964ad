"""Checkpoints as training scripts leave them, on small networks that the stock libraries build and save."""

import argparse
import copy
import hashlib
import json
import os
import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shrunken
import torch
from hypothesis import given
from hypothesis import strategies as st
from manual import examples
from safetensors.torch import save_file
from stand_in import StandIn
from stock import StockSam2
from studies import write_study

import segaudit as sa
from segaudit.models import checkpoints, sam2_weights, sam_weights
from segaudit.models.catalogue import resolve_model

SIDE, BOX = 64, [[10.0, 8, 50, 40]]


@pytest.fixture(scope="module")
def state():
    return shrunken.state("sam", SIDE)


@pytest.fixture
def save(tmp_path):
    def save(content, name="tuned.pth", **options):
        torch.save(content, tmp_path / name, **options)
        return tmp_path / name

    return save


def load(path, **settings):
    return sa.load_model(path, device="cpu", **settings)


def assert_holds(model, state):
    loaded = model.network.state_dict()
    assert loaded.keys() == state.keys()
    assert all(
        loaded[key].dtype == torch.float32 and torch.equal(loaded[key], state[key].float()) for key in state
    )


def refusal(path, **settings):
    with pytest.raises(sa.SegauditError) as error:
        resolve_model(path, **settings)
    assert "\n" not in str(error.value) and Path(path).name in str(error.value)
    return str(error.value).replace(str(path), "")


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


def part(name, state):
    return {key.removeprefix(f"{name}."): tensor for key, tensor in state.items() if key.startswith(name)}


def training_run(state):
    layer = torch.nn.Linear(2, 2)
    optimiser = torch.optim.AdamW(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimiser.step()
    return {
        "model": prefixed("module.", state),
        "model_ema": {key: tensor + 1 for key, tensor in state.items()},
        "optimizer": optimiser.state_dict(),
        "objects": [optimiser, torch.optim.lr_scheduler.MultiStepLR(optimiser, [3])],
        "args": argparse.Namespace(lr=1e-4, out=Path("runs")),
        "best": np.float64(0.9),
        "numpy_rng": np.arange(5),
    }


FORMS = {
    "bare": lambda state: state,
    "under model": lambda state: {"model": state, "epoch": 3},
    "under state_dict": lambda state: {"model": {"size": "b"}, "state_dict": prefixed("sam.model.", state)},
    "under its own key": lambda state: {"net": state, "loss": torch.tensor(0.1)},
    "parallel": lambda state: prefixed("module.", state),
    "compiled": lambda state: prefixed("_orig_mod.", state),
    "encoder compiled": lambda state: {
        k.replace("encoder.", "encoder._orig_mod."): v for k, v in state.items()
    },
    "by part": lambda state: {name: part(name, state) for name in {key.split(".")[0] for key in state}},
    "training run": training_run,
    "micro-sam's export": lambda state: {"model_state": state, "decoder_state": {"out.bias": torch.ones(3)}},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_network(form, state, save):
    assert_holds(load(save(FORMS[form](state))), state)


def test_the_format_before_zip(state, save):
    assert_holds(load(save(training_run(state), _use_new_zipfile_serialization=False)), state)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype, state, save):
    half = {key: tensor.to(dtype) for key, tensor in state.items()}
    assert_holds(load(save(half)), half)


def test_saved_from_cuda(state, save, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        path = save(state)
    assert b"cuda:3" in path.read_bytes()
    assert_holds(load(path), state)


@pytest.mark.parametrize("name", ["tuned.safetensors", "época [1] v1.2.pth"])
def test_safetensors_under_any_name(name, state, tmp_path):
    save_file(state, tmp_path / name)
    model = load(str(tmp_path / name))
    assert_holds(model, state)
    assert model.name == Path(name).stem


@given(st.lists(st.sampled_from(["module.", "_orig_mod.", "model.", "net_2."]), max_size=4), st.booleans())
def test_any_stack_of_wrappers_is_undone(tmp_path_factory, wrappers, nested):
    state = {"image_encoder.my_module.weight": torch.ones(1), "no_mem_embed": torch.zeros(1)}
    content, path = prefixed("".join(wrappers), state), tmp_path_factory.getbasetemp() / "wrapped.pth"
    torch.save({"state_dict": content} if nested else content, path)
    assert checkpoints.read_state([path]) == state


def test_the_architecture_is_told_from_shapes(state, save):
    stock = shrunken.sam(SIDE)
    stock.load_state_dict(state)
    pixels = torch.randn(1, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    assert torch.equal(load(save(state)).network.image_encoder(pixels), stock.image_encoder(pixels))


@pytest.fixture(scope="module")
def transformers_sam():
    return shrunken.transformers_sam(SIDE)


def assert_answers_as(model, stock):
    """The two libraries give the same logits, which they cannot if any tensor took another's name."""
    pixels, box = (
        torch.randn(1, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0)),
        torch.tensor([BOX]),
    )
    sam = model.network
    with torch.no_grad():
        expected = stock(pixel_values=pixels, input_boxes=box)
        prompts = sam.prompt_encoder(None, box[0], None)
        logits, scores = sam.mask_decoder(
            sam.image_encoder(pixels), sam.prompt_encoder.get_dense_pe(), *prompts, True
        )
    torch.testing.assert_close(logits, expected.pred_masks[0], atol=1e-3, rtol=0)
    torch.testing.assert_close(scores, expected.iou_scores[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("shard", ["1GB", "5MB"])
def test_a_hugging_face_folder(shard, transformers_sam, tmp_path, save):
    transformers_sam.save_pretrained(tmp_path, max_shard_size=shard)
    save({"state": {}}, "optimizer.pt")
    assert (len(resolve_model(tmp_path).files) > 1) == (shard == "5MB")
    assert_answers_as(load(tmp_path), transformers_sam)


def test_a_state_dict_in_transformers_names(transformers_sam, save):
    state = transformers_sam.state_dict()
    assert_answers_as(load(save(state)), transformers_sam)
    key = "shared_image_embedding.positional_embedding"
    assert "two different tensors" in refusal(save(state | {key: state[key] + 1}, "untied.pth"))


def as_makers(state):
    """SAM 2's tensors under the makers' names, by way of SAM's, which they mostly share."""
    video = ["mask_downsample.weight", "maskmem_tpos_enc", "memory_attention.norm.weight", "no_mem_pos_enc"]
    video += ["memory_encoder.out_proj.bias", "no_obj_embed_spatial", "no_obj_ptr", "obj_ptr_tpos_proj.bias"]
    trunk = [
        (r"^vision_encoder\.backbone", "image_encoder.trunk"),
        (r"^vision_encoder(\.neck\.convs\.\d)", r"image_encoder\1.conv"),
        (r"(?<=mlp\.)proj_in|(?<=score_head\.)proj_in", "FIRST"),
        (r"(?<=mlp\.)proj_out|(?<=score_head\.)layers\.0", "layers.1"),
        (r"(?<=score_head\.)proj_out", "layers.2"),
        ("FIRST", "layers.0"),
        ("o_proj", "out_proj"),
        ("no_memory_embedding", "no_mem_embed"),
    ]
    named = sam_weights.canonical(checkpoints.rename(state, trunk))
    points = named.pop("prompt_encoder.point_embeddings.weight")
    named |= {f"prompt_encoder.point_embeddings.{row}.weight": points[row, None] for row in range(4)}
    named = {re.sub("^(?=prompt|mask)", "sam_", key): tensor for key, tensor in named.items()}
    # The hash of the 311 names that the makers' own SAM 2.1 tiny has, leaving out those for video.
    assert hashlib.sha256("\n".join(sorted(named)).encode()).hexdigest()[:16] == "81c9e06d5399f93e"
    return named | dict.fromkeys(video, torch.ones(1))


def test_sam2_in_both_layouts(save, tmp_path):
    state, stock = shrunken.state("sam2"), shrunken.sam2()
    stock.load_state_dict(state)
    stock.save_pretrained(tmp_path / "folder")
    assert_holds(load(tmp_path / "folder"), state)
    assert_holds(load(save({"model": as_makers(state)}, "tuned.pt")), state)

    assert resolve_model(tmp_path / "folder").preprocessings == ("sam2",)
    config = json.loads((tmp_path / "folder/config.json").read_text())
    config["prompt_encoder_config"]["image_size"] = 500
    (tmp_path / "folder/config.json").write_text(json.dumps(config))
    assert "image_size of 500" in refusal(tmp_path / "folder")


def test_sam2_at_512_pixels(save, tmp_path):
    state, stock, image = shrunken.state("sam2"), shrunken.sam2(512).eval(), shrunken.scene(48, 60)
    stock.load_state_dict(state)
    stock.save_pretrained(tmp_path / "folder")
    bare = save({"model": as_makers(state)}, "tuned.pt")
    assert resolve_model(bare).preprocessings == ("sam2", "sam2-512")
    assert resolve_model(save(state, "MedSAM2_latest.pt")).preprocessings == ("sam2-512", "sam2")

    reference = StockSam2(stock)
    with torch.no_grad():
        reference.set_image(image)
        expected, _ = reference.decode(torch.tensor(BOX), "best_score")
    for model in (load(tmp_path / "folder"), load(bare, preprocessing="sam2-512")):
        torch.testing.assert_close(model.decode(model.embed(image), BOX).logits, expected, atol=2e-3, rtol=0)


def test_the_trial_finds_the_size_that_sam2_was_tuned_at(save, tmp_path, monkeypatch):
    """Seeded weights segment nothing, so a stand-in answers for them: well at 512 pixels, and else badly."""

    def build(state, *, preprocessing, **settings):
        return StandIn(tolerance=0.4 if preprocessing == "sam2-512" else 0.02)

    monkeypatch.setattr(sam2_weights, "build", build)
    monkeypatch.setattr(StandIn, "identify_encoder", lambda *_: None, raising=False)
    path = save(shrunken.state("sam2"))
    (model,) = sa.Study.open(write_study(tmp_path, models=str(path), tables="primary")).models
    assert model.preprocessing == "sam2-512"


def test_sam2_of_an_unknown_depth_is_refused():
    state = {key: tensor for key, tensor in shrunken.state("sam2").items() if ".blocks.11." not in key}
    with pytest.raises(sa.SegauditError, match=r"\(1, 2, 7, 1\) blocks"):
        sam2_weights.network(state)


@pytest.mark.parametrize("prefix", ["", "mask_decoder.", "module."])
def test_a_decoder_alone_needs_a_base(prefix, state, save):
    decoder = {key: tensor + 1 for key, tensor in part("mask_decoder", state).items()}
    path, base = save({"model": prefixed(prefix, decoder)}), save(state, "base.pth")
    assert "--base" in refusal(path)
    assert_holds(load(path, base=base), state | prefixed("mask_decoder.", decoder))


def test_a_decoder_in_the_other_layout_than_its_base(state, transformers_sam, save):
    tuned = load(save(transformers_sam.mask_decoder.state_dict()), base=save(state, "base.pth"))
    decoder = part("mask_decoder", sam_weights.canonical(transformers_sam.state_dict()))
    assert_holds(tuned, state | prefixed("mask_decoder.", decoder))

    sam2 = shrunken.state("sam2")
    doubled = {key: tensor * (2 if key.startswith("mask_decoder") else 1) for key, tensor in sam2.items()}
    path = save(part("sam_mask_decoder", as_makers(doubled)), "decoder.pt")
    assert_holds(load(path, base=save(sam2, "base2.pt")), doubled)
    assert "--base sam2.1-tiny" in refusal(path)
    assert "--base sam2.1-tiny" in refusal(path, base=save(state, "wrong.pth"))
    assert "--base sam-vit-b" in refusal(save(part("mask_decoder", state)), base=save(sam2, "wrong.pth"))


@pytest.mark.parametrize(("family", "base"), [("sam-hq2", "sam-hq2"), ("robust-sam", "robust-sam-b")])
def test_advice_names_the_decoders_family(family, base, save):
    assert f"--base {base}," in refusal(save(part("mask_decoder", shrunken.state(family, SIDE))))


def test_a_base_does_not_hide_a_missing_tensor(state, save):
    decoder = part("mask_decoder", state)
    del decoder["mask_tokens.weight"]
    assert "mask_tokens.weight" in refusal(save(decoder), base=save(state, "base.pth"))


def test_lora_without_its_scale_is_refused_and_the_manuals_recipes_merge_it(
    transformers_sam, tmp_path, monkeypatch
):
    peft = pytest.importorskip("peft")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    transformers_sam.save_pretrained("facebook/sam-vit-base")
    settings = peft.LoraConfig(r=4, lora_alpha=16, target_modules=["qkv", "v_proj"], init_lora_weights=False)
    tuned = peft.get_peft_model(copy.deepcopy(transformers_sam), settings).eval()
    tuned.save_pretrained("adapter", save_embedding_layers=False)
    torch.save(tuned.state_dict(), "lora.pth")
    assert "scale" in refusal("lora.pth")
    for recipe in examples("checkpoints", "Merge a LoRA"):
        exec(recipe, {})
    for path in ("merged", "merged.pth"):
        assert_answers_as(load(path), tuned)


KEY = "mask_decoder.iou_token.weight"
FAULTS = {
    f"1 missing (first: {KEY})": lambda state: {k: v for k, v in state.items() if k != KEY},
    "neck.0.weight is missing": lambda state: {k: v for k, v in state.items() if "neck.0" not in k},
    "1 unexpected (first: head.weight)": lambda state: state | {"head.weight": torch.ones(1)},
    "is (2, 256), not (1, 256)": lambda state: state | {KEY: torch.ones(2, 256)},
    "NaN": lambda state: state | {KEY: state[KEY] * torch.nan},
    "quantised": lambda state: state | {KEY: state[KEY].to(torch.int8)},
    "several sets of weights": lambda state: {"teacher": state, "student": state},
    "several networks": lambda state: prefixed("teacher.", state) | prefixed("student.", state),
    "no known family": lambda state: torch.nn.Sequential(torch.nn.Linear(2, 2)).state_dict(),
    "no weights": lambda state: {"epoch": 3},
    "state_dict() alone": lambda state: torch.nn.Linear(2, 2),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_checkpoint_names_the_cause(cause, state, save):
    assert cause in refusal(save(FAULTS[cause](state)))


@pytest.mark.parametrize("form", ["zip", "older", "safetensors"])
def test_cut_short(form, state, save):
    path = save(state, _use_new_zipfile_serialization=form == "zip")
    if form == "safetensors":
        save_file(state, path)
    os.truncate(path, path.stat().st_size // 2)
    assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n<!DOCTYPE html><title>Virus scan warning</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00", "Git LFS"),
        (b"", "empty"),
        (b"Entry not found", "not a PyTorch or safetensors"),
    ],
)
def test_something_else_under_a_checkpoints_name(content, cause, tmp_path):
    (tmp_path / "tuned.pth").write_bytes(content)
    assert cause in refusal(tmp_path / "tuned.pth")


@pytest.mark.parametrize("form", ["zip", "older", "plain pickle"])
def test_nothing_is_executed(form, state, save, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = save({"model": state, "extra": MakesAFolder()}, _use_new_zipfile_serialization=form == "zip")
    if form == "plain pickle":
        path.write_bytes(pickle.dumps(MakesAFolder(), protocol=2))
    assert re.search(r"would run code \(\w+\.mkdir\)", refusal(path))
    assert not (tmp_path / "ran").exists()


class TrainingSet:
    """Stands for the dataset in a checkpoint of micro-sam's. Opening it would leave a trace."""

    def __init__(self, trace):
        self.trace, self.raw = trace, np.zeros((2, 2), np.uint8)
        self.transforms = [partial(np.pad, pad_width=1), torch.nn.Identity(), self.__setstate__, {3}]

    def __setstate__(self, state):
        Path(state["trace"]).touch()


def test_micro_sams_training_checkpoint(state, save, tmp_path):
    dataset = TrainingSet(str(tmp_path / "ran"))
    weights = {"model_state": prefixed("sam.", state), "decoder_state": {"out.bias": torch.ones(3)}}
    assert_holds(load(save(weights | {"init": {"train_dataset": dataset}}, "best.pt")), state)
    assert "would run code" in refusal(save({"model": state, "init": dataset}))
    assert not (tmp_path / "ran").exists()


def test_a_folder_of_several_checkpoints_or_none(state, save, tmp_path):
    assert "holds no weights" in refusal(tmp_path)
    save(state, "epoch1.pth"), save(state, "._epoch1.pth")
    assert_holds(load(tmp_path), state)
    save(state, "epoch2.pth")
    assert "2 checkpoints" in refusal(tmp_path)


def test_fingerprints_follow_content_and_settings(state, save, tmp_path):
    path = save(state)
    first, stat = resolve_model(path), path.stat()
    (tmp_path / "copy.pth").write_bytes(path.read_bytes())
    assert resolve_model(tmp_path / "copy.pth").fingerprint == first.fingerprint
    model = pickle.loads(pickle.dumps(first)).load("cpu")
    assert model.fingerprint == first.fingerprint

    decoder = save(part("mask_decoder", state), "decoder.pth")
    specs = [first, first.with_preprocessing("medsam"), resolve_model(path, precision="bfloat16")]
    specs.append(resolve_model(decoder, base=path))
    save(state | {KEY: state[KEY] + 1})
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    specs += [resolve_model(path), resolve_model(decoder, base=path)]
    assert len({spec.fingerprint for spec in specs}) == 6

    assert_holds(model, state)
    with pytest.raises(sa.SegauditError, match="changed after it was opened"):
        first.load("cpu")


def test_an_assumed_preprocessing_is_stated(state, save, caplog):
    path = save(state)
    assert resolve_model(path).preprocessings == ("sam", "medsam")
    assert resolve_model(save(state, "medsam_vit_b.pth")).preprocessings == ("medsam", "sam")
    told = {choice: load(path, preprocessing=choice) for choice in ("sam", "medsam", "scribbleprompt")}
    assert not caplog.text
    assumed = load(path)
    assert "Assuming preprocessing='sam'" in caplog.text and "'medsam'" in caplog.text

    masks = [model.predict(shrunken.scene(48, 60), BOX)[0].tobytes() for model in (assumed, *told.values())]
    assert masks[0] == masks[1] and len(set(masks)) == 3
    with pytest.raises(sa.SegauditError, match="Did you mean 'medsam'"):
        load(path, preprocessing="med-sam")
