"""ONNX exports of small networks, with the inputs and outputs that the exporters give them."""

import shutil
import warnings

import numpy as np
import pytest
import shrunken
import torch
from segment_anything.utils.onnx import SamOnnxModel
from studies import write_study
from torch.nn import functional as F

import segaudit as sa
from segaudit.models import MASK_CHOICES, onnx_files
from segaudit.models.catalogue import resolve_model
from segaudit.models.sources import models_in

onnx = pytest.importorskip("onnx")
quantization = pytest.importorskip("onnxruntime.quantization")

SIDE, IMAGE = 64, shrunken.scene(48, 60)
POINTS, BOXES = [[30, 20], [8, 40]], [[10, 8, 50, 40], [3, 20, 30, 45]]
CLICKS = [[[30, 20], [8, 40]]], [[1, 0]]


def export(function, network, path, inputs, outputs, open_axes=None):
    """Trace `function`, which runs `network`, on `inputs` by name."""
    traced = type("Traced", (torch.nn.Module,), {"forward": lambda self, *given: function(*given)})()
    traced.network = network
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": open_axes}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            traced.eval(), tuple(inputs.values()), path, opset_version=17, dynamo=False, **names
        )
    return path


def prompt_inputs(side):
    return {
        "point_coords": torch.rand(1, 5, 2),
        "point_labels": torch.ones(1, 5),
        "mask_input": torch.zeros(1, 1, side // 4, side // 4),
        "has_mask_input": torch.ones(1),
    }


ANY_POINTS = {"point_coords": {1: "points"}, "point_labels": {1: "points"}}


def export_makers_decoder(network, path, **options):
    """segment-anything's `SamOnnxModel`, named as its script names it."""
    inputs = {"image_embeddings": torch.zeros(1, 256, SIDE // 16, SIDE // 16), **prompt_inputs(SIDE)}
    inputs["orig_im_size"] = torch.tensor([1500.0, 2250])
    decoder = SamOnnxModel(network, **{"return_single_mask": False} | options)
    return export(decoder, decoder, path, inputs, ["masks", "iou_predictions", "low_res_masks"], ANY_POINTS)


@pytest.fixture(scope="module")
def sam():
    return shrunken.model("sam", SIDE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sam):
    """base.pth; its decoder in alone/; and both parts in pair/."""
    folder, encoder = tmp_path_factory.mktemp("onnx"), sam.network.image_encoder
    for name in ("alone", "pair"):
        (folder / name).mkdir()
    torch.save(shrunken.state("sam", SIDE), folder / "base.pth")
    shutil.copy(export_makers_decoder(sam.network, folder / "alone/sam.onnx"), folder / "pair/b.decoder.onnx")
    image = {"input_image": torch.zeros(1, 3, SIDE, SIDE)}
    export(encoder, encoder, folder / "pair/b.encoder.onnx", image, ["image_embeddings"])
    return folder


def load(path, **settings):
    return sa.load_model(path, device="cpu", **settings)


def assert_agree(model, reference, prompts, choice="best_score", reference_choice=None):
    with torch.no_grad():
        found = model.decode(model.embed(IMAGE), prompts, choice)
        expected = reference.decode(reference.embed(IMAGE), prompts, reference_choice or choice)
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=1e-4)
    ours, theirs = found.logits > 0, expected.logits > 0
    assert (ours & theirs).sum() >= 0.999 * (ours | theirs).sum()


def every_kind_of_prompt(side):
    earlier = torch.randn(1, side // 4, side // 4, generator=torch.Generator().manual_seed(0))
    return POINTS, BOXES, sa.Prompts(*CLICKS), sa.Prompts(*CLICKS, BOXES[:1], earlier)


@pytest.mark.parametrize("preprocessing", ["sam", "medsam"])
@pytest.mark.parametrize("path", ["alone/sam.onnx", "pair"])
def test_sam_as_its_makers_export_it(path, preprocessing, folder):
    model = load(folder / path, base=folder / "base.pth", preprocessing=preprocessing)
    reference = shrunken.model("sam", SIDE, preprocessing=preprocessing)
    for choice in MASK_CHOICES:
        for prompts in every_kind_of_prompt(SIDE):
            assert_agree(model, reference, prompts, choice)
    rounds = [each.decode_round(each.embed(IMAGE), POINTS).masks for each in (model, reference)]
    torch.testing.assert_close(*rounds, atol=5e-3, rtol=1e-4)


def test_the_makers_options(sam, folder, tmp_path):
    options = {"return_single_mask": True, "return_extra_metrics": True}
    path = export_makers_decoder(sam.network, tmp_path / "one.onnx", **options)
    model = load(path, base=folder / "base.pth", preprocessing="sam")
    assert_agree(model, sam, POINTS, "single", "best_score")


def test_an_encoder_that_prepares_its_image_with_its_tensors_in_another_file(sam, folder, tmp_path):
    def encode(image):
        pixels = (image.permute(2, 0, 1) - sam.network.pixel_mean) / sam.network.pixel_std
        pixels = F.pad(pixels, (0, SIDE - image.shape[1], 0, SIDE - image.shape[0]))
        return sam.network.image_encoder(pixels[None])

    image, any_size = {"input_image": torch.zeros(40, 50, 3)}, {"input_image": {0: "height", 1: "width"}}
    path = export(encode, sam.network, tmp_path / "raw.onnx", image, ["embeddings"], any_size)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="raw.bin")
    model = load(folder / "alone/sam.onnx", base=path)
    assert_agree(model, sam, BOXES)
    with (tmp_path / "raw.bin").open("r+b") as tensors:
        tensors.write(bytes(8))
    assert resolve_model(folder / "alone/sam.onnx", base=path).fingerprint != model.fingerprint
    (tmp_path / "raw.bin").unlink()
    with pytest.raises(sa.SegauditError, match=r"raw\.bin, which is missing"):
        resolve_model(path)


def test_sam_as_optimum_exports_it(tmp_path):
    network = shrunken.transformers_sam(SIDE)
    network.save_pretrained(tmp_path / "folder")

    def encode(pixels):
        return network.get_image_embeddings(pixels), network.get_image_wide_positional_embeddings()

    def decode(points, labels, embedding, positions):
        prompts = network.prompt_encoder(points, labels, None, None)
        return network.mask_decoder(embedding, positions, *prompts, True)[1::-1]

    pixels, maps = torch.zeros(1, 3, SIDE, SIDE), ["image_embeddings", "image_positional_embeddings"]
    export(encode, network, tmp_path / "vision_encoder.onnx", {"pixel_values": pixels}, maps)
    inputs = {"input_points": torch.rand(1, 1, 3, 2), "input_labels": torch.ones(1, 1, 3).long()}
    any_points = {name: {2: "points"} for name in inputs}
    inputs |= dict(zip(maps, encode(pixels), strict=True))
    path = tmp_path / "prompt_encoder_mask_decoder.onnx"
    export(decode, network, path, inputs, ["iou_scores", "pred_masks"], any_points)
    model, reference = load(path), load(tmp_path / "folder", preprocessing="sam")
    assert "box" not in model.prompts
    for prompts in (POINTS, sa.Prompts(*CLICKS)):
        assert_agree(model, reference, prompts)


def test_sam2(folder, tmp_path):
    reference = shrunken.model("sam2", preprocessing="sam2-256")
    network, prompts = reference.network, reference.network.prompt_encoder

    def decode(embedding, finest, fine, points, labels, mask, has_mask):
        sparse = prompts._embed_points(points[None], labels[None].long(), pad=True)
        dense = (
            has_mask * prompts.mask_embed(mask)
            + (1 - has_mask) * prompts.no_mask_embed.weight[..., None, None]
        )
        positions = network.get_image_wide_positional_embeddings()
        masks, scores, *_ = network.mask_decoder(embedding, positions, sparse, dense, True, [finest, fine])
        return masks[0], scores[0]

    pixels, maps = torch.zeros(1, 3, 256, 256), ["high_res_feats_0", "high_res_feats_1", "image_embed"]
    export(network.get_image_embeddings, network, tmp_path / "t.encoder.onnx", {"image": pixels}, maps)
    finest, fine, embedding = network.get_image_embeddings(pixels)
    inputs = {maps[2]: embedding, maps[0]: finest, maps[1]: fine, **prompt_inputs(256)}
    path = export(
        decode, network, tmp_path / "t.decoder.onnx", inputs, ["masks", "iou_predictions"], ANY_POINTS
    )
    model = load(tmp_path)
    for prompt in every_kind_of_prompt(256):
        assert_agree(model, reference, prompt)

    with pytest.raises(sa.SegauditError, match="is not an encoder for"):
        resolve_model(path, base=folder / "pair/b.encoder.onnx")
    (tmp_path / "t.encoder.onnx").unlink()
    with pytest.raises(sa.SegauditError, match="SAM 2's decoder alone"):
        resolve_model(path, base=folder / "base.pth")


def test_quantised_exports_beside_what_was_trained(folder, tmp_path):
    exports = shutil.copytree(folder / "pair", tmp_path / "exports")

    def quantise(part):
        files = exports / f"b.{part}.onnx", exports / f"b.{part}.quant.onnx"
        quantization.quantize_dynamic(*files, weight_type=quantization.QuantType.QUInt8)

    quantise("encoder")
    assert list(models_in(exports)) == ["b.decoder", "b.encoder.quant"]
    quantise("decoder")
    assert resolve_model(exports / "b.decoder.quant.onnx").files[1].name == "b.encoder.quant.onnx"
    models = [str(folder / "base.pth"), "exports"]
    settings = {"tables": "primary", "limit": 3, "preprocessing": "sam", "mask_choice": "best_score"}
    study = sa.Study.open(write_study(tmp_path, models=models, **settings))
    scores = study.headline("primary").pivot(index="id", columns="model", values="score")
    assert np.allclose(scores["b.decoder"], scores["base"], atol=1e-3)
    assert 1e-3 < (scores["b.decoder.quant"] - scores["base"]).abs().max() < 0.5


def test_a_decoder_shares_the_encodings_of_its_base(folder):
    base = resolve_model(folder / "base.pth", preprocessing="sam")
    exported = resolve_model(folder / "alone", base=folder / "base.pth", preprocessing="sam")
    assert exported.encoder_identity == base.encoder_identity != ""
    first, second = base.load("cpu"), exported.load("cpu")
    first.embed(IMAGE)
    second.base._features = None
    assert_agree(second, first, BOXES)
    with pytest.raises(TypeError):
        second.embed(IMAGE, fresh=True)


def test_what_is_refused(folder, tmp_path, monkeypatch):
    def refusal(path, **settings):
        with pytest.raises(sa.SegauditError) as error:
            resolve_model(path, **settings)
        return str(error.value)

    assert "--base sam-vit-b" in refusal(folder / "alone")
    assert "saved in" in refusal(folder / "pair", precision="float16")
    torch.save(shrunken.state("sam", 128), tmp_path / "larger.pth")
    assert "for 64 pixels" in refusal(folder / "alone", base=tmp_path / "larger.pth")
    encoder = shutil.copy(folder / "pair/b.encoder.onnx", tmp_path / "tuned.encoder.onnx")
    decoder = shutil.copy(folder / "pair/b.decoder.onnx", tmp_path / "decoder.onnx")
    assert "an encoder alone" in refusal(encoder)
    decoder.write_bytes(decoder.read_bytes()[:9999])
    assert "cut short" in refusal(decoder)
    monkeypatch.setattr(onnx_files, "find_spec", lambda name: None)
    assert "pip install onnx onnxruntime" in refusal(folder / "pair")
