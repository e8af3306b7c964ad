"""Several points, a box with points, and earlier logits: against the stock models, and as users give them."""

import numpy as np
import pytest
import shrunken
import torch
from stand_in import StandIn
from stock import TOLERANCES, differences, stock_of

import segaudit as sa

IMAGE = shrunken.scene(90, 150)
POINTS = torch.tensor([[[70, 40], [10, 80], [120, 15.5]], [[5, 5], [149, 89], [60, 60]]])
LABELS = torch.tensor([[1, 0, 1], [0, 0, 1]])
BOXES = torch.tensor([[30, 20, 110, 75.5], [0, 0, 149, 89]])
MANY = 89 * torch.rand(2, 20, 2, generator=torch.Generator().manual_seed(0))
KINDS = {
    "several points": {"points": POINTS, "labels": LABELS},
    "a negative point": {"points": POINTS[:1, 1:2], "labels": LABELS[:1, 1:2]},
    "a box with points": {"points": POINTS[:1], "labels": LABELS[:1], "boxes": BOXES[:1]},
    "points with a shared mask": {"points": POINTS, "labels": LABELS, "masks": 1},
    "a box with a mask": {"boxes": BOXES[:1], "masks": 1},
    "many points": {"points": MANY[:, :10], "labels": MANY[:, :10, 0] > 40},
    "twenty points, a box and a mask": {
        "points": MANY,
        "labels": MANY[..., 0] > 40,
        "boxes": BOXES,
        "masks": 1,
    },
    "a mask alone": {"masks": 1},
}


def earlier_logits(model, count):
    coarse = 6 * torch.randn(count, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(coarse, model.side // 4, mode="bicubic")[:, 0]


def assert_same_round(model, stock, image, parts, choice):
    for name, difference in differences(model, stock, image, parts, choice).items():
        assert difference <= TOLERANCES[name], name


@pytest.fixture(scope="module", params=["sam", "sam2"])
def pair(request):
    model = shrunken.model(request.param, 256)
    stock = stock_of(model)
    stock.set_image(IMAGE)
    return model, stock


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_matches_stock(pair, kind):
    model, stock = pair
    parts = KINDS[kind] | ({"masks": earlier_logits(model, 1)} if "masks" in KINDS[kind] else {})
    assert_same_round(model, stock, IMAGE, parts, "single" if "box" in kind else "best_score")


@pytest.mark.weights
@pytest.mark.parametrize("name", ["sam_vit_b", "sam2_tiny"])
def test_real_weights_match_stock_over_rounds(name, request):
    model, sample = request.getfixturevalue(name), sa.load_dataset("sample")[0]
    stock, box = stock_of(model), torch.tensor(sample.tight_box[None]).float()
    stock.set_image(sample.image)
    points = box[:, None, :2] + torch.tensor([[0.5, 0.5], [0.05, 0.05], [0.6, 0.4]]) * (
        box[0, 2:] - box[0, :2]
    )
    clicks = {"points": points, "labels": LABELS[:1]}
    earlier = model.decode_round(model.embed(sample.image), points[:, 0]).masks
    many = {"points": box[:, None, :2] + MANY[:1] / 89 * (box[0, 2:] - box[0, :2]), "masks": earlier}
    for parts in (clicks, clicks | {"boxes": box}, clicks | {"masks": earlier}, many):
        for choice in ("best_score", "single"):
            assert_same_round(model, stock, sample.image, parts, choice)


@pytest.mark.parametrize("masks", [1, 2])
def test_batches_give_each_prompt_its_own_points_box_and_mask(masks):
    model = shrunken.model("sam", 128)
    prompts = sa.Prompts(POINTS, LABELS, BOXES, earlier_logits(model, masks))
    together = model.decode(model.embed(IMAGE), prompts)
    model.max_batch = 1
    found, scores = model.predict(IMAGE, prompts)
    assert scores == pytest.approx(together.scores.numpy(), abs=1e-5)
    assert (found != (together.logits > 0).numpy()).mean() < 1e-3


def test_a_model_written_for_arrays_takes_plain_prompts_and_refuses_the_rest():
    model = StandIn()
    for array, prompts in ((BOXES, sa.Prompts(boxes=BOXES)), (POINTS[:, 0], sa.Prompts(POINTS[:, :1]))):
        assert np.array_equal(model.predict(IMAGE, prompts)[0], model.predict(IMAGE, array)[0])
    for parts in list(KINDS.values())[:3]:
        with pytest.raises(sa.SegauditError, match="stand-in takes no clicks"):
            model.predict(IMAGE, sa.Prompts(**parts))
    with pytest.raises(sa.SegauditError, match="takes no mask"):
        model.predict(IMAGE, sa.Prompts(boxes=BOXES, masks=np.zeros((4, 4))))


def test_a_wrapped_function_is_given_every_part_and_its_own_logits():
    seen = []

    def segment(image, prompt):
        seen.append(prompt)
        return np.ones(image.shape[:2], bool), 0.5, np.full((2, 3), len(seen))

    model = sa.wrap(segment, prompts=["clicks", "box", "mask"])
    first = model.decode_round(model.embed(IMAGE), POINTS[:, 0])
    model.predict(IMAGE, sa.Prompts(POINTS, LABELS, BOXES, first.masks))
    assert (seen[0].points.tolist(), seen[0].labels.tolist(), seen[0][2:]) == ([[70, 40]], [1], (None, None))
    expected = POINTS[1].tolist(), [0, 0, 1], BOXES[1].tolist(), [[2, 2, 2]] * 2
    assert tuple(part.tolist() for part in seen[3]) == expected
    forgetful = sa.wrap(lambda *given: segment(*given)[:2], prompts=["box", "mask"])
    with pytest.raises(sa.SegauditError, match=r"must return \(mask, score, logits\)"):
        forgetful.decode_round(forgetful.embed(IMAGE), BOXES)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({}, "need points"),
        ({"points": [[1, 2], [3, 4]]}, r"\(N, K, 2\)"),
        ({"points": [[[1, 2]], [[1, 2], [3, 4]]]}, "as many for each"),
        ({"points": [[[1, np.nan]]]}, "finite"),
        ({"points": POINTS, "labels": [1, 0, 1]}, "one for each point"),
        ({"points": POINTS, "labels": -LABELS}, "label is 1"),
        ({"boxes": BOXES, "labels": LABELS}, "one for each point"),
        ({"points": POINTS, "boxes": BOXES[:1]}, "1 boxes"),
        ({"boxes": BOXES, "masks": np.zeros((3, 32, 32))}, "one mask each"),
        ({"boxes": BOXES, "masks": np.zeros(IMAGE.shape[:2])}, "logits of 32 x 32"),
    ],
)
def test_a_malformed_prompt_is_one_clear_line(parts, cause):
    with pytest.raises(sa.SegauditError, match=cause):
        shrunken.model("sam", 128).predict(IMAGE, sa.Prompts(**parts))
