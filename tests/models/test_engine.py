"""The fast encoders and decoder against the stock models."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shrunken
import torch
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn, ellipse
from stock import stock_attack, stock_iou, stock_of
from torch.nn import functional as F

import segaudit as sa
from segaudit.measurements.boxes import Scorer
from segaudit.measurements.paper import learning_rate, paper_iterates
from segaudit.models.devices import true_float32
from segaudit.models.families.medsam import ProbabilityFrame
from segaudit.models.frame import Frame
from segaudit.models.sam import SamModel
from segaudit.realism import PUBLISHED

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CHOICES = ["best_score", "single"]
SHAPES = {"wide": (150, 431), "tall": (1300, 700), "tiny": (20, 60)}


def prompts_for(size):
    xy = torch.tensor([size[1], size[0]]) - 1.0
    boxes = torch.tensor([[0.2, 0.25, 0.7, 0.8], [0, 0, 1, 1], [0.5, 0.1, 0.6, 0.9]]) * xy.repeat(2)
    return boxes, torch.tensor([[0.45, 0.5], [1, 0]]) * xy


def assert_same(model, stock, image, prompts, choice):
    """Logits within 1e-3, scores within 1e-4, gradients within 1%."""
    prompts = prompts.clone().to(model.device).requires_grad_()
    ours = model.decode(model.embed(image), prompts, choice)
    with true_float32:
        theirs = stock.decode(prompts, choice)
    torch.testing.assert_close(ours.logits, theirs[0], atol=1e-3, rtol=0)
    torch.testing.assert_close(ours.scores, theirs[1], atol=1e-4, rtol=0)
    found, expected = (torch.autograd.grad(out[0].sigmoid().mean(), prompts)[0] for out in (ours, theirs))
    assert ((found - expected).norm(dim=1) <= 0.01 * expected.norm(dim=1)).all()
    assert expected.abs().sum() > 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", ["sam", "sam2"])
def test_seeded_networks_match_stock(family, shape, device):
    model, image = shrunken.model(family), shrunken.scene(*SHAPES[shape])
    model = type(model)(model.network, device=device)
    stock = stock_of(model)
    with true_float32:  # the stock side alone: segaudit's must see to it by itself
        stock.set_image(image)
    for prompts in prompts_for(image.shape):
        for choice in CHOICES:
            assert_same(model, stock, image, prompts, choice)


@pytest.fixture(scope="module", params=["sam_vit_b", "sam2_tiny"])
def real(request):
    """A real model, its stock predictor, and an object in a photograph that is not square."""
    model, sample = request.getfixturevalue(request.param), sa.load_dataset("sample")[0]
    assert sample.mask.shape[0] != sample.mask.shape[1]
    stock = stock_of(model)
    stock.set_image(sample.image)
    return model, stock, sample


@pytest.mark.weights
@pytest.mark.parametrize("choice", CHOICES)
def test_real_weights_match_stock(real, choice):
    model, stock, sample = real
    boxes, points = prompts_for(sample.image.shape)
    # On the last, thin box SAM's own float32 rounding reaches 1e-3. The next test holds its logits.
    steady = boxes[:-1] if isinstance(model, SamModel) else boxes
    for prompts in (torch.cat([steady, torch.tensor(sample.tight_box[None])]), points):
        assert_same(model, stock, sample.image, prompts, choice)
    with torch.no_grad():
        for prompts in (points, boxes):
            logits = stock.decode(prompts, choice)[0]
            ours, theirs = model.predict(sample.image, prompts, choice)[0], (logits > 0).numpy()
            assert ((ours & theirs).sum((1, 2)) >= 0.999 * (ours | theirs).sum((1, 2))).all()
        expected = stock_iou(logits, sample)
    assert sa.score_boxes(model, sample, boxes, choice) == pytest.approx(expected.numpy(), abs=1e-3)


@pytest.mark.weights
@pytest.mark.parametrize("real", ["sam_vit_b"], indirect=True)
def test_in_float64_the_decoder_equals_sams_to_nine_places(real):
    model, stock, sample = real
    network, frame = copy.deepcopy(model.network).double(), model.frame(sample.mask.shape)
    decoder, features = SamModel(network, device="cpu").decoder, stock.predictor.features.double()
    dense = network.prompt_encoder.no_mask_embed.weight[..., None, None]
    positions = model.network.prompt_encoder.get_dense_pe().double()
    prepared = decoder.prepare(features, positions, frame)
    prompt = decoder.tokens(frame, prompts_for(sample.image.shape)[0].double())
    tokens, factors = decoder.transform(prepared, prompt)
    logits, scores = decoder.choose(tokens, "single", partial(decoder.masks, prepared, factors))
    expected, expected_scores = network.mask_decoder(features, positions, prompt[:, 5:], dense, False)
    torch.testing.assert_close(
        logits, expected[:, 0, : logits.shape[1], : logits.shape[2]], atol=1e-9, rtol=0
    )
    torch.testing.assert_close(scores, expected_scores[:, 0], atol=1e-9, rtol=0)


@pytest.mark.weights
def test_papers_first_ten_iterates_match_stock(real):
    model, stock, sample = real
    boxes, ious = paper_iterates(Scorer(model, sample, "best_score"), PUBLISHED, steps=10)
    for run, sign in enumerate([-1, 1]):
        expected_boxes, expected_ious = stock_attack(stock, sample, sign, steps=10)
        assert abs(expected_boxes[-1] - expected_boxes[0]).max() > 1
        assert boxes[run] == pytest.approx(expected_boxes, abs=0.05)
        assert ious[run] == pytest.approx(expected_ious, abs=0.002)


@pytest.mark.parametrize(("size", "rate"), [((321, 481), 3.594), ((768, 1024), 7.955), ((3000, 4000), 7.955)])
def test_the_papers_rate_is_that_of_a_photograph_shrunk_to_1024(size, rate):
    assert learning_rate(size) == pytest.approx(rate, abs=1e-3)


def test_the_first_step_on_a_large_image_moves_each_edge_by_that_rate():
    sample = ellipse((300, 2048), (1000, 150), (200, 80))
    (down, _), _ = paper_iterates(Scorer(StandIn(), sample, "best_score"), PUBLISHED, steps=1)
    assert abs(down[1] - down[0]) == pytest.approx(9 * np.hypot(150, 1024) / 1448.15, rel=0.01)


@pytest.mark.weights
def test_published_ious_either_side_of_cliffs(fixtures, sam_vit_b):
    data = sa.load_dataset(fixtures / "data/Berkeley")
    published = pd.read_csv(fixtures / "reference/berkeley-sam-vit-b.csv", dtype={"image": str})
    for name, rows in published.groupby("image"):
        found = sa.score_boxes(sam_vit_b, data.by_id(name), rows[["x1", "y1", "x2", "y2"]], "single")
        assert found == pytest.approx(rows.iou.to_numpy(), abs=0.002)


@given(st.integers(1, 400), st.integers(1, 400), st.booleans())
def test_upscaling_equals_torchs_two_resizes(height, width, padded):
    logits = torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0))
    frame = (Frame.padded if padded else Frame.stretched)((height, width), 64)
    expected = logits[:, None]
    if padded:
        expected = F.interpolate(expected, 64, mode="bilinear")[..., : frame.resized[0], : frame.resized[1]]
    expected = F.interpolate(expected, (height, width), mode="bilinear")[:, 0]
    rows, columns = frame.visible(16)
    torch.testing.assert_close(frame.upscale(logits[:, :rows, :columns], 16), expected, atol=1e-4, rtol=0)


@given(st.tuples(*[st.integers(1, 700)] * 2), st.lists(st.integers(0, 255), max_size=3), st.integers(0, 2))
def test_a_mask_made_in_its_crop_is_the_whole_mask(size, cells, kind):
    frame = (Frame.padded, Frame.stretched, ProbabilityFrame.stretched)[kind](size, 64)
    logits = torch.full((256,), -1.1).index_fill(0, torch.tensor(cells, dtype=torch.long), 7.3).view(16, 16)
    crop, inside = frame.mask_of(logits, 16)
    found, whole = np.zeros(size, bool), frame.upscale(logits[None])[0].numpy()
    found[crop] = inside
    assert (abs(whole[found != (whole > 0)]) < 1e-5).all()


def test_a_small_mask_in_a_large_image_has_a_small_crop():
    logits = torch.full((256, 256), -5.0)
    logits[80:90, 100:110] = 5
    assert Frame.stretched((4000, 6000)).mask_of(logits, 256)[1].size <= 384 * 384


def test_a_subclass_that_decodes_in_its_own_way_is_heeded():
    class Inverted(SamModel):
        def _decode(self, embedding, prompts, mask_choice):
            logits, scores = super()._decode(embedding, prompts, mask_choice)
            return -logits, scores

    plain, image, box = shrunken.model("sam", 128), shrunken.scene(), [[40, 30, 150, 120]]
    inverted = Inverted(plain.network, device="cpu")
    assert (inverted.predict(image, box)[0] != plain.predict(image, box)[0]).mean() > 0.999


def test_an_image_is_encoded_once_until_it_changes():
    model, sample = StandIn(), ellipse()
    sa.score_boxes(model, sample, [sample.tight_box])
    sa.attack(model, ellipse(), evaluations=4)
    assert model.encoded == 1
    sample.image[0, 0] += 1
    sa.score_boxes(model, sample, [sample.tight_box])
    assert model.encoded == 2


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated: 9.02 GB)")]
)
def test_a_device_out_of_memory_gets_smaller_batches(error):
    class Cramped(StandIn):
        room = 3

        def _decode(self, embedding, prompts, mask_choice):
            if len(prompts) > self.room:
                raise error
            return super()._decode(embedding, prompts, mask_choice)

    model, sample = Cramped(), ellipse()
    model.max_batch, boxes = 128, sample.tight_box + np.arange(-5, 6)[:, None]
    assert (sa.score_boxes(model, sample, boxes) == sa.score_boxes(StandIn(), sample, boxes)).all()
    model.room = 0
    with pytest.raises(type(error)):
        sa.score_boxes(model, sample, boxes)


@pytest.mark.parametrize("family", ["sam", "sam2"])
def test_lower_precision_is_close_and_not_equal(family):
    image, boxes = shrunken.scene(), prompts_for((150, 230))[0]
    exact, reduced = (shrunken.model(family, 128, precision=p) for p in ("float32", "bfloat16"))
    a, b = (model.decode(model.embed(image), boxes, "best_score").scores for model in (exact, reduced))
    assert b.dtype == torch.float32
    assert 0 < (a - b).abs().max() < 0.05


def test_an_unusable_device_is_one_clear_line():
    with pytest.raises(sa.SegauditError, match="Device 'cuda:99' cannot be used"):
        StandIn(device="cuda:99")


@cuda
@pytest.mark.parametrize("family", ["sam", "sam2"])
def test_scoring_on_cuda_never_waits_for_the_host(family):
    model, sample = shrunken.model(family), ellipse()
    on_cpu = sa.score_boxes(model, sample, [sample.tight_box], "single")
    model = type(model)(model.network, device="cuda")
    score, prompts = Scorer(model, sample, "single"), model.as_prompts([sample.tight_box] * 300)
    score(sample.tight_box[None])  # makes the resizing matrices
    ious = []
    torch.cuda.set_sync_debug_mode("error")
    try:
        model.each_batch(
            score.embedding, prompts, "single", lambda _, out: ious.append(score.iou(out.logits))
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cat(ious).cpu().numpy() == pytest.approx(on_cpu[0], abs=0.002)


@pytest.mark.parametrize("count", [4, 7, 21])
def test_streams_give_each_box_its_own_answer_and_restore_the_threads(count):
    model, image, before = shrunken.model("sam", 128), shrunken.scene(), torch.get_num_threads()
    boxes = np.array([40, 30, 150, 120]) + np.arange(count)[:, None]
    alone = [model.predict(image, [box])[1][0] for box in boxes]
    torch.set_num_threads(3)
    try:
        assert model.predict(image, boxes)[1] == pytest.approx(alone, abs=1e-5)
        with pytest.raises(ZeroDivisionError):
            model.each_batch(model.embed(image), model.as_prompts(boxes), "single", lambda *_: 1 / 0)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
