"""Hardening, on shrunken networks with seeded weights. They show mechanics and parity, never accuracy."""

import dataclasses
from functools import cache

import numpy as np
import pytest
import shrunken
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from stand_in import StandIn, ellipse
from stock import StockSam, StockSam2

import segaudit as sa
from segaudit.hardening import clicks, training
from segaudit.hardening.examples import make_example
from segaudit.hardening.losses import mask_loss
from segaudit.hardening.views import View
from segaudit.measurements.users import simulate_boxes
from segaudit.models.record import image_digest

SIDE = 128
OBJECTS = [ellipse(centre=(30 + 9 * n, 28), id=f"patient-{n}") for n in range(3)]
BOX = torch.tensor([[12.0, 10, 55, 44]])


@cache
def base():
    return shrunken.model("sam", SIDE)


@cache
def hardened():
    return sa.harden(base(), OBJECTS, steps=25)


def logits_of(model, prompts=BOX, choice="single"):
    with torch.no_grad():
        return model.decode(model.embed(OBJECTS[0].image), prompts, choice).logits


def changed(before, after):
    return {key for key in before if not torch.equal(before[key], after[key])}


@cache
def unanchored():
    """Random weights cannot tell a box from a click, so only this one is free to learn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "click_loss", lambda *_: 0)
        patch.setattr(training, "RATE", 5e-4)
        patch.setattr(training, "BOXES", 2)
        return sa.harden(base(), OBJECTS[:1], steps=100)


@pytest.mark.parametrize("choice", ["single", "best_score"])
def test_careless_boxes_come_to_give_the_object(choice):
    boxes = simulate_boxes(OBJECTS[0], 8)
    before, after = (sa.score_boxes(m, OBJECTS[0], boxes, choice).mean() for m in (base(), unanchored()))
    assert after > before + 0.2


def test_clicks_stay_nearer_the_base_than_without_their_anchor(monkeypatch):
    held = hardened()  # before the patch, since it is cached
    monkeypatch.setattr(training, "click_loss", lambda *_: 0)
    loose = sa.harden(base(), OBJECTS, steps=25)
    first = sa.Prompts(points=[[[30, 28]]])
    earlier = base().decode_round(base().embed(OBJECTS[0].image), first).masks
    later = sa.Prompts([[[30, 28], [60, 50]]], [[1, 0]], masks=earlier)
    for prompts in (first, later):
        anchored, free = (
            (logits_of(model, prompts) - logits_of(base(), prompts)).abs().mean() for model in (held, loose)
        )
        assert anchored < free / 2


def test_a_clicks_scores_lean_towards_the_candidate_that_fits_the_label():
    rng = np.random.default_rng(0)
    example = make_example(base(), OBJECTS[:1], rng)
    (target,), view = example.targets, View(example, base().decoder, 1, rng)
    target.label = (target.label > 0.5).half()
    right = 2 * view.of(target.label) - 1
    candidates = torch.stack([-right, right, -right.abs()])[None]  # IoUs of 0, 1 and 0
    (tilt,) = clicks._tilt(view, [target], candidates)
    assert (tilt / clicks.TILT).tolist() == pytest.approx([-1 / 3, 2 / 3, -1 / 3], abs=1e-4)


def test_the_base_is_untouched_and_nothing_that_sees_the_image_is_trained():
    original = shrunken.state("sam", SIDE)
    trained = changed(original, hardened().network.state_dict())
    assert not changed(original, base().network.state_dict())
    assert {key for key in trained if not key.startswith("mask_decoder.")} == {
        "prompt_encoder.point_embeddings.2.weight",
        "prompt_encoder.point_embeddings.3.weight",
    }
    assert not any(weight.requires_grad for weight in hardened().network.parameters())
    with torch.no_grad():
        on_the_bases_image = hardened().decode(base().embed(OBJECTS[0].image), BOX, "single").logits
    assert torch.equal(on_the_bases_image, logits_of(hardened()))


def test_a_seed_decides_the_weights_even_where_gradients_are_off():
    with torch.inference_mode():
        first = sa.harden(base(), OBJECTS, 1, steps=2)
    again, other = (sa.harden(base(), OBJECTS, seed, steps=2) for seed in (1, 2))
    assert not changed(first.network.state_dict(), again.network.state_dict())
    assert first.fingerprint == again.fingerprint != other.fingerprint


@pytest.mark.parametrize(("name", "read"), [("a.safetensors", load_file), ("a.pth", torch.load)])
def test_segment_anything_loads_it_strictly_and_segaudit_finds_its_record(tmp_path, name, read):
    file, network = hardened().save(tmp_path / name), shrunken.sam(SIDE)
    network.load_state_dict(read(file), strict=True)
    stock = StockSam(network)
    stock.set_image(OBJECTS[0].image)
    torch.testing.assert_close(stock.decode(BOX, "single")[0], logits_of(hardened()), atol=1e-3, rtol=1e-3)
    assert set(sa.load_model(file).record.images) == {image_digest(sample.image) for sample in OBJECTS}
    assert b"patient" not in file.read_bytes()


def test_transformers_loads_a_hardened_sam2_from_its_folder(tmp_path):
    from transformers import Sam2Model

    model = sa.harden(shrunken.model("sam2"), OBJECTS[:1], steps=1)
    folder = model.save(tmp_path / "sam2.1-hardened").parent
    network, problems = Sam2Model.from_pretrained(folder, output_loading_info=True)
    assert not any(problems.values())
    assert "prompt_encoder.point_embed.weight" in changed(shrunken.state("sam2"), network.state_dict())
    stock = StockSam2(network)
    with torch.no_grad():
        stock.set_image(OBJECTS[0].image)
        torch.testing.assert_close(stock.decode(BOX, "single")[0], logits_of(model), atol=1e-3, rtol=1e-3)


def test_hardening_again_keeps_the_earlier_images_and_the_preprocessing(tmp_path):
    save_file(shrunken.state("sam", SIDE), tmp_path / "base.safetensors")
    start = sa.load_model(tmp_path / "base.safetensors", preprocessing="medsam")
    once = sa.load_model(sa.harden(start, OBJECTS[:1], steps=1).save(tmp_path / "once"))
    twice = sa.load_model(sa.harden(once, OBJECTS[1:2], steps=1).save(tmp_path / "twice"))
    assert set(twice.record.images) == {image_digest(sample.image) for sample in OBJECTS[:2]}
    assert (twice.preprocessing, twice.record.base) == ("medsam", once.fingerprint)
    with safe_open(tmp_path / "twice/model.safetensors", "pt") as file:
        assert file.metadata()["format"] == "pt"


def test_a_large_dataset_is_taken_a_shard_at_a_time(monkeypatch):
    seen = []
    monkeypatch.setattr(training, "SHARD", 2)
    monkeypatch.setattr(training._Trainer, "step", lambda _, example: seen.append(example))
    assert len(sa.harden(base(), OBJECTS, steps=6).record.images) == 3
    assert [len(set(seen[:3])), len(set(seen[3:])), len(set(seen))] == [2, 1, 3]


def test_the_base_teaches_where_it_agrees_with_the_label_and_else_the_label():
    rng, sample = np.random.default_rng(0), OBJECTS[0]
    poor = make_example(base(), [sample], rng).targets[0]
    assert torch.equal(poor.wanted, poor.label)
    assert poor.area == pytest.approx(sample.mask.sum() * (SIDE / 80 / 16) ** 2, rel=0.02)

    everything = dataclasses.replace(sample, mask=np.ones_like(sample.mask))
    eager = shrunken.model("sam", SIDE)
    eager.decoder.all_masks = lambda *_: (torch.full((1, 4, 32, 32), 2.0), None)
    good = make_example(eager, [everything], rng).targets[0]
    assert good.wanted.float().unique().tolist() == pytest.approx([1 / (1 + np.exp(-2))], abs=1e-3)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_views_pixels_know_where_they_lie(stride):
    rng = np.random.default_rng(0)
    view = View(make_example(base(), OBJECTS[:1], rng), base().decoder, stride, rng)
    ys, xs = view.of(torch.from_numpy(np.indices((32, 32)))).flatten(1)
    expected = (4 * torch.stack([xs, ys], 1) + 1.5) * 80 / SIDE
    torch.testing.assert_close(view.points(np.arange(len(xs))), expected)
    assert len(expected.unique(dim=0)) == (32 // stride) ** 2


def test_the_mask_loss_is_zero_only_at_what_is_wanted():
    logits = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))
    assert mask_loss(logits, logits.sigmoid()) == pytest.approx(0, abs=1e-6)
    assert mask_loss(-logits, logits.sigmoid()) > mask_loss(2 * logits, logits.sigmoid()) > 0.01
    assert mask_loss(-logits, logits.sigmoid(), torch.zeros(8, 8)) == 0


def test_mistakes_are_named(tmp_path):
    for attempt, message in [
        (lambda: sa.harden(StandIn(), OBJECTS), "cannot be hardened"),
        (lambda: sa.harden(shrunken.model("robust-sam", SIDE), OBJECTS), "cannot be hardened"),
        (lambda: sa.harden(base(), []), "list of samples"),
        (lambda: sa.harden(base(), "folder"), "load_dataset"),
        (lambda: sa.harden(base(), OBJECTS, steps=0), "number of steps"),
        (lambda: sa.harden(base(), OBJECTS, seed=-1), "seed"),
        (lambda: base().save(tmp_path), "was not hardened"),
        (lambda: hardened().save(tmp_path / "a.onnx"), "not to a.onnx"),
    ]:
        with pytest.raises(sa.SegauditError, match=message):
            attempt()
    save_file(shrunken.state("sam", SIDE), tmp_path / "a.safetensors", {"segaudit": "{"})
    with pytest.raises(sa.SegauditError, match="record of training images is damaged"):
        sa.load_model(tmp_path / "a.safetensors")
