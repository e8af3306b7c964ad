"""What every model must do. A new family is tested here once `shrunken.state` can make its checkpoint."""

import numpy as np
import pytest
import shrunken
import torch
from stand_in import StandIn

import segaudit as sa
from segaudit.measurements.boxes import Scorer
from segaudit.measurements.paper import paper_iterates
from segaudit.models.base import MASK_CHOICES
from segaudit.models.entries import FAMILIES
from segaudit.realism import PUBLISHED

IMAGE = shrunken.scene(60, 90)
PROMPTS = {
    "point": np.float32([[40, 30], [0, 0], [89, 12.5]]),
    "box": np.float32([[20.3, 10.3, 60.6, 48.6], [0, 0, 89, 59], [70, 5, 71, 40]]),
}
ONE_MASK = {"stt", "robust-sam", "medsam", "scribbleprompt"}
SIDE = 128


@pytest.fixture(scope="module", params=["stand-in", *(name for name in FAMILIES if name != "onnx")])
def model(request):
    model = StandIn() if request.param == "stand-in" else shrunken.model(request.param, SIDE)
    if request.param == "mobile-sam":  # its encoder comes in one size; the stem and the downsamplers remain
        for stage in model.network.image_encoder.layers:
            del stage.blocks[:]
    return model


@pytest.fixture(scope="module")
def embedding(model):
    return model.embed(IMAGE)


def test_it_takes_the_prompts_that_the_catalogue_declares_and_no_others(model, embedding):
    if family := FAMILIES.get(model.name):
        assert (model.prompts, model.differentiable) == (family.prompts, family.differentiable)
    assert model.prompts and model.implementation
    for kind in PROMPTS.keys() - model.prompts:
        with pytest.raises(sa.SegauditError, match=f"takes no {kind} prompts"):
            model.decode(embedding, PROMPTS[kind])


@pytest.mark.parametrize("choice", MASK_CHOICES)
def test_each_prompt_gets_its_own_answer_whatever_shares_its_batch(model, embedding, choice):
    for kind in PROMPTS.keys() & model.prompts:
        logits, scores = model.decode(embedding, PROMPTS[kind], choice)
        assert (logits.shape, scores.shape) == ((3, 60, 90), (3,))
        assert logits.dtype == scores.dtype == torch.float32
        assert logits.isfinite().all() and scores.isfinite().all()
        assert (logits[0] - logits[2]).abs().max() > 1e-2
        for row in (0, 2):
            alone = model.decode(embedding, PROMPTS[kind][[row]], choice)
            torch.testing.assert_close(tuple(alone), (logits[[row]], scores[[row]]), atol=1e-4, rtol=0)


def test_a_round_gives_what_decode_gives_and_its_logits_can_be_fed_back(model, embedding):
    clicks = sa.Prompts(PROMPTS["point"][None], [[1, 0, 1]])
    plain = PROMPTS[model.prompts[0]][:1]
    first = model.decode_round(embedding, plain)
    torch.testing.assert_close(first.logits, model.decode(embedding, plain).logits, atol=1e-4, rtol=0)
    if "clicks" not in model.prompts:
        assert first.masks is None
        with pytest.raises(sa.SegauditError, match="takes no clicks prompts"):
            model.decode(embedding, clicks)
        return
    assert first.masks.shape == (1, model.side // 4, model.side // 4)
    informed = sa.Prompts(clicks.points, clicks.labels, masks=first.masks)
    assert (
        model.decode(embedding, informed).logits - model.decode(embedding, clicks).logits
    ).abs().max() > 0.01


def test_the_mask_choice_matters_unless_there_is_one_mask(model, embedding, monkeypatch):
    if hasattr(model, "decoder"):  # SAM 2 would swap the noisy single mask of seeded weights for its best
        monkeypatch.setattr(model.decoder, "stability", None)
    best, single = (model.decode(embedding, PROMPTS[model.prompts[0]][:1], c).logits for c in MASK_CHOICES)
    assert torch.equal(best, single) == (model.name in ONE_MASK)


def test_gradients_reach_the_box_and_equal_finite_differences(model, embedding):
    box = torch.tensor(PROMPTS["box"][:1], requires_grad=True)
    if not model.differentiable:
        assert not model.decode(embedding, box[:, :2]).logits.requires_grad
        return
    with torch.no_grad():  # weighted by how they move with the box, the pixels' slopes do not cancel
        weights = model.decode(embedding, torch.cat([box, box + 1])).logits.double().diff(dim=0)

    def objective(boxes):
        return (model.decode(embedding, boxes).logits * weights).mean((1, 2))

    (gradient,) = torch.autograd.grad(objective(box).sum(), box)
    steps = 0.02 * torch.eye(4)
    with torch.no_grad():
        measured = (objective(box + steps) - objective(box - steps)) / 0.04
    assert gradient.abs().min() > 0
    assert (gradient[0] - measured).norm() < 0.05 * measured.norm()


def test_both_attacks_run(model):
    mask = np.zeros((60, 90), bool)
    mask[12:48, 22:58] = True
    sample = sa.Sample("square", IMAGE, mask, np.zeros_like(mask))
    if "box" not in model.prompts:
        with pytest.raises(sa.SegauditError, match="takes no box prompts"):
            sa.attack(model, sample)
        return
    found = sa.attack(model, sample, evaluations=8)
    assert found.iou_min <= found.iou_tight <= found.iou_max
    assert found.iou_min < found.iou_max
    assert sa.score_boxes(model, sample, [found.box_min])[0] == pytest.approx(found.iou_min, abs=1e-3)
    (down, up), ious = paper_iterates(Scorer(model, sample, "best_score"), PUBLISHED, steps=1)
    assert np.isfinite(ious).all()
    assert np.abs(down[1] - up[1]).max() > 0.1


def test_an_image_gives_the_same_answer_every_time_and_is_left_unchanged(model, embedding):
    prompts, image = PROMPTS[model.prompts[0]][:1], IMAGE.copy()
    before = model.decode(embedding, prompts)
    after = model.decode(model.embed(image, fresh=True), prompts)
    torch.testing.assert_close(after, before, atol=0, rtol=0)
    assert np.array_equal(image, IMAGE)


@pytest.mark.parametrize(
    "image", [np.zeros((1, 2, 3), np.uint8), shrunken.scene(1500, 3)], ids=["tiny", "tall"]
)
def test_odd_images_keep_their_size(model, image):
    height, width = image.shape[:2]
    for kind in PROMPTS.keys() & model.prompts:
        prompt = [0, 0, width - 1, height - 1][-PROMPTS[kind].shape[1] :]
        logits, scores = model.decode(model.embed(image), [prompt])
        assert logits.shape == (1, height, width)
        assert logits.isfinite().all() and scores.isfinite().all()
