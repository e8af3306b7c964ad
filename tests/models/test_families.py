"""Each family against its makers' code, from image to logits, on seeded weights."""

import re
import sys

import numpy as np
import pytest
import shrunken
import torch
from test_checkpoints import as_makers

import segaudit as sa
from segaudit.models.base import MASK_CHOICES
from segaudit.models.catalogue import resolve_model
from segaudit.models.entries import CATALOGUE
from segaudit.models.families import hq, hq2, parts

IMAGE = shrunken.scene()
PROMPTS = {"box": [55.0, 28, 150, 121], "point": [101.0, 77]}
ROWS, COLUMNS = [0, 40, 77, 120, 149], [0, 60, 101, 200, 229]

# The logits at those five pixels that the makers' own code gave for `shrunken.state(family)`.
# The manual's page on families names each repository's commit and the entry point that was called.
MAKERS = {
    "sam-hq2": {
        ("box", "best_score"): [1.2537, 2.8347, -0.0547, 0.3731, 3.7755],
        ("box", "single"): [1.2537, 2.8347, -0.0547, 0.3731, 3.7755],
        ("point", "best_score"): [2.0642, 2.0727, 1.0051, -0.9389, 1.8607],
        ("point", "single"): [2.0642, 2.0727, 1.0051, -0.9389, 1.8607],
    },
    "robust-sam": {
        ("box", "single"): [-1.7042, 2.543, -1.0405, 0.2006, -0.478],
        ("point", "single"): [-0.5228, 3.1947, -1.0396, 0.2304, 0.9621],
    },
    "medsam": {
        ("box", "single"): [0.3457, -0.0215, 0.3611, -0.026, 0.1366],
    },
    "sam-med2d": {
        ("box", "best_score"): [0.7635, 0.132, 0.6343, -0.0165, -0.1748],
        ("box", "single"): [0.6099, 0.8475, 0.6124, 0.268, 0.0032],
        ("point", "best_score"): [0.3204, -0.1303, 0.3287, 0.4696, 0.0508],
        ("point", "single"): [0.3433, 0.491, 0.344, -0.4239, -0.3374],
    },
    "scribbleprompt": {
        ("box", "best_score"): [0.0865, 0.0433, -0.0054, -0.2735, -0.3187],
        ("point", "best_score"): [0.1948, 0.2624, 0.1622, -0.0416, -0.4424],
    },
}
RECOGNISED = ["sam-hq", "sam-hq2", "robust-sam", "mobile-sam", "sam-med2d"]


def logits_of(model, kind, choice):
    return model.decode(model.embed(IMAGE), [PROMPTS[kind]], choice).logits[0].numpy()


def as_published(family):
    """A small checkpoint, wrapped and prefixed as its makers save theirs."""
    state = shrunken.state(family, 128)
    if family == "robust-sam":
        return {f"module.{key}": tensor for key, tensor in state.items()}
    if family == "sam-med2d":
        return {"model": state, "optimizer": torch.optim.Adam([torch.nn.Parameter(torch.zeros(1))])}
    if family == "sam-hq2":
        parent, added = parts.split(state, hq.ADDED)
        return {"model": as_makers(parent) | {f"sam_{key}": tensor for key, tensor in added.items()}}
    return state


@pytest.mark.parametrize("family", MAKERS)
def test_logits_equal_those_recorded_from_the_makers_code(family):
    model = shrunken.model(family)
    for (kind, choice), expected in MAKERS[family].items():
        np.testing.assert_allclose(logits_of(model, kind, choice)[ROWS, COLUMNS], expected, atol=2e-4)


def test_sam_hq2_keeps_a_stable_single_mask():
    steep = "mask_decoder.output_hypernetworks_mlps.0.proj_out"
    state = {key: t * (300 if key.startswith(steep) else 1) for key, t in shrunken.state("sam-hq2").items()}
    recorded = [860.196, 535.8752, -231.7009, 463.7089, -1150.4756]
    logits = logits_of(hq2.build(state, device="cpu"), "box", "single")
    np.testing.assert_allclose(logits[ROWS, COLUMNS], recorded, atol=0.02)


@pytest.mark.parametrize("family", ["sam-hq", "mobile-sam"])
def test_logits_and_scores_equal_the_packages_predictor(family):
    makers, model = shrunken.makers_hq(), shrunken.model(family)
    network = (
        shrunken.sam_hq(1024) if family == "sam-hq" else makers.sam_model_registry_baseline["vit_tiny"]()
    )
    network.load_state_dict(shrunken.state(family))
    predictor = makers.SamPredictor(network.eval())
    predictor.set_image(IMAGE)
    given = {
        "box": {"box": np.array(PROMPTS["box"])},
        "point": {"point_coords": np.array([PROMPTS["point"]]), "point_labels": np.ones(1)},
    }
    for kind, prompt in given.items():
        for choice in MASK_CHOICES:
            masks, scores, _ = predictor.predict(
                **prompt, multimask_output=choice != "single", return_logits=True
            )
            ours = model.decode(model.embed(IMAGE), [PROMPTS[kind]], choice)
            np.testing.assert_allclose(ours.logits[0], masks[scores.argmax()], atol=2e-4)
            assert ours.scores[0] == pytest.approx(scores.max(), abs=1e-5)
    points, labels, box = (
        np.array([[101.0, 77], [20, 30], [200, 9]]),
        np.array([1, 0, 0]),
        given["box"]["box"],
    )
    earlier = model.decode_round(model.embed(IMAGE), [box], "single").masks
    masks, _, low = predictor.predict(points, labels, box, earlier.numpy(), False, return_logits=True)
    ours = model.decode_round(model.embed(IMAGE), sa.Prompts([points], [labels], [box], earlier), "single")
    np.testing.assert_allclose(ours.logits, masks, atol=2e-4)
    np.testing.assert_allclose(ours.masks, low, atol=2e-4)


def test_sam_med2d_is_fed_probabilities():
    model, earlier = shrunken.model("sam-med2d", 128), torch.linspace(-9, 9, 32).expand(1, 32, 32)
    box, layers = torch.tensor([PROMPTS["box"]]), model.network
    prompt = layers.prompt_encoder(None, model.frame(IMAGE.shape[:2]).to_input(box), earlier.sigmoid()[None])
    expected, _ = layers.mask_decoder(
        *model.encoding(IMAGE), layers.prompt_encoder.get_dense_pe(), *prompt, False
    )
    found = model.decode_round(model.embed(IMAGE), sa.Prompts(boxes=box, masks=earlier), "single")
    torch.testing.assert_close(found.masks, expected[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", RECOGNISED)
def test_a_makers_file_is_recognised_and_must_be_whole(family, tmp_path):
    path = tmp_path / "weights.pth"
    torch.save(saved := as_published(family), path)
    assert resolve_model(path).family == family
    state = dict(saved.get("model", saved))
    last, _ = state.popitem()
    torch.save(state, path)
    with pytest.raises(
        sa.SegauditError, match=re.escape(f"1 missing (first: {re.sub('^(module.|sam_)', '', last)})")
    ):
        sa.load_model(path, device="cpu")


@pytest.mark.parametrize(("name", "choice"), [("medsam", "single"), ("scribbleprompt-sam", "best_score")])
def test_a_name_a_file_name_and_a_setting_give_the_same_preprocessing(name, choice, tmp_path, monkeypatch):
    monkeypatch.setenv("SEGAUDIT_WEIGHTS", str(tmp_path))
    entry = CATALOGUE[name]
    (tmp_path / name).mkdir()
    published, renamed = tmp_path / name / entry.file, tmp_path / "tuned.pth"
    for path in (published, renamed):
        torch.save(shrunken.state("sam", 128), path)
    models = sa.load_model(name), sa.load_model(published), sa.load_model(renamed, preprocessing=entry.family)
    by_name, *others = (logits_of(model, "box", choice) for model in models)
    assert all(np.array_equal(by_name, other) for other in others)
    assert not np.allclose(
        by_name, logits_of(sa.load_model(renamed, preprocessing="sam"), "box", choice), atol=0.01
    )


@pytest.mark.parametrize("name", ["mobile-sam", "medsam", "sam-med2d", "scribbleprompt-sam"])
def test_weights_that_no_hub_holds_get_one_line_of_directions(name, tmp_path, monkeypatch):
    if name == "mobile-sam":
        shrunken.makers_hq()
    monkeypatch.setenv("SEGAUDIT_WEIGHTS", str(tmp_path))
    with pytest.raises(sa.SegauditError) as caught:
        sa.load_model(name)
    message, entry = str(caught.value), CATALOGUE[name]
    assert "\n" not in message and entry.page in message and str(tmp_path / name / entry.file) in message


@pytest.mark.parametrize("package", ["segment_anything_hq", "timm"])
@pytest.mark.parametrize("name", ["sam-hq-b", "mobile-sam"])
def test_a_missing_package_gets_the_line_that_installs_it(name, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(sa.SegauditError, match="pip install segment-anything-hq timm"):
        sa.load_model(name)


@pytest.mark.parametrize("family", ["sam-hq", "robust-sam", "sam-med2d"])
def test_a_reduced_precision_encoder_gives_nearly_the_same_logits(family):
    exact, reduced = (
        logits_of(shrunken.model(family, 128, precision=precision), "box", "single")
        for precision in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - reduced).mean() < 0.1 * exact.std()
