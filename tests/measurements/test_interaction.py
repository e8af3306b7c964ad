from dataclasses import replace

import manual
import numpy as np
import pandas as pd
import pytest
import shrunken
import torch
from clickable import brush, bucket, stripes
from stand_in import StandIn, ellipse
from stock import stock_of
from stock_clicks import plain_loop

import segaudit as sa
from segaudit.measurements.click_metrics import click_metrics, clicks_needed
from segaudit.measurements.users import simulate_boxes
from segaudit.metrics import decode_mask


def test_three_stripes_take_three_clicks_and_then_none():
    rows = sa.interact(bucket(), stripes(), clicks=5)
    assert rows.click.tolist() == [1, 2, 3, 4, 5]
    # The object is 60 x 40 at (5, 5). Its first deepest pixel is 20 in; then 30 columns are left, then 10.
    assert rows[["x", "y"]].head(3).to_numpy().tolist() == [[24, 24], [49, 19], [59, 9]]
    assert rows.iou.tolist() == pytest.approx([1 / 2, 5 / 6, 1, 1, 1])
    assert rows.positive.head(3).all()
    assert rows[["x", "y", "positive"]].tail(2).isna().all(axis=None)


def test_extra_pixels_get_a_negative_click_unless_they_are_ignored():
    whole = stripes((30, 20))
    sample = replace(whole, mask=whole.mask & (np.arange(60) < 25))  # two thirds of the first stripe
    rows = sa.interact(bucket(), sample, clicks=2)
    assert rows[["x", "y", "positive"]].iloc[1].tolist() == [29, 9, False]
    assert rows.iou.tolist() == pytest.approx([2 / 3, 0])
    forgiven = replace(sample, ignore=whole.mask & ~sample.mask)
    assert sa.interact(bucket(), forgiven, clicks=2).iou.tolist() == [1, 1]


@pytest.mark.parametrize("start", ["box", "user", [60, 45, 10, -3]])
def test_a_box_is_the_first_round_and_stays(start):
    sample, seen = ellipse(), []

    def record(image, prompt):
        seen.append(prompt)
        return np.zeros(image.shape[:2], bool), 0.5, np.full((4, 4), len(seen))

    rows = sa.interact(sa.wrap(record, prompts=["clicks", "box", "mask"]), sample, 3, start, seed=7)
    boxes = {"box": sample.tight_box, "user": simulate_boxes(sample, 25, 7)[0]}
    for prompt in seen:
        assert prompt.box == pytest.approx(boxes.get(str(start), [10, 0, 60, 45]))
    assert [0 if prompt.points is None else len(prompt.points) for prompt in seen] == [0, 1, 2]
    assert [None if prompt.mask is None else prompt.mask[0, 0] for prompt in seen] == [None, 1, 2]
    assert rows.x.isna().tolist() == [True, False, False]


def same_as_stock(model, sample, rounds, ways):
    stock = stock_of(model)
    with torch.no_grad():
        stock.set_image(sample.image)
    for start, mask_choice, feedback in ways:
        rows = sa.interact(
            model, sample, rounds, start, mask_choice=mask_choice, feedback=feedback, masks=True
        )
        box = sample.tight_box if start == "box" else None
        expected = plain_loop(stock, sample, rounds, box, mask_choice, feedback)
        for row, (click, mask, iou) in zip(rows.itertuples(), expected, strict=True):
            assert click == (None if pd.isna(row.x) else (row.x, row.y, row.positive))
            # A logit within rounding of 0 may fall on either side.
            assert np.count_nonzero(decode_mask(row.prediction, mask.shape) != mask) <= 2
            assert row.iou == pytest.approx(iou, abs=1e-3)


WAYS = [("click", "best_score", True), ("click", "single", False), ("box", "single", True)]


@pytest.mark.parametrize("family", ["sam", "sam2"])
def test_each_round_equals_the_stock_loop(family):
    sample = replace(ellipse((150, 230), (104, 75), (45, 45)), image=shrunken.scene())
    same_as_stock(shrunken.model(family, 256), sample, 3, WAYS)


@pytest.mark.weights
@pytest.mark.parametrize("name", ["sam_vit_b", "sam2_tiny"])
def test_twenty_rounds_equal_the_stock_loop_with_real_weights(name, request):
    same_as_stock(request.getfixturevalue(name), sa.load_dataset("sample").by_id("voc#17"), 20, WAYS[:1])


def test_a_model_of_one_point_gets_one_click_and_is_refused_more_before_it_encodes():
    model, sample = StandIn(), ellipse()
    with pytest.raises(sa.SegauditError, match="several clicks"):
        sa.interact(model, sample)
    assert model.encoded == 0
    assert sa.interact(model, sample, clicks=1).iou[0] == sa.evaluate(model, sample).iou[0]


@pytest.mark.parametrize(
    "mistake",
    [
        {"clicks": 0},
        {"clicks": 2.5},
        {"clicks": 10**9},
        {"start": "bx"},
        {"start": [1, 2]},
        {"mask_choice": ""},
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(sa.SegauditError):
        sa.interact(brush(), ellipse(), **mistake)


def test_metrics_of_a_curve_worked_out_by_hand():
    ious = [0.5, 0.85, 0.8, 0.9] + [0.9] * 15 + [0.95]
    found = click_metrics(ious, [True] * 20)
    assert [found[f"noc_{target}"] for target in (85, 90, 95)] == [2, 4, 20]
    assert [found[f"nof_{target}"] for target in (85, 90, 95)] == [False, False, True]
    assert (found["iou_at_1"], found["iou_at_3"], found["iou_at_20"]) == (0.5, 0.8, 0.95)
    assert found["iou_area"] == pytest.approx((0.25 + 0.85 + 0.8 + 16 * 0.9 + 0.475) / 19)
    assert found["worse_clicks"] == pytest.approx(1 / 19)
    assert clicks_needed(ious, 0.99) == 20


def test_rounds_without_a_click_do_not_dilute_the_share_of_worse_clicks():
    assert click_metrics([0.5, 0.4] + [1] * 18, [True] * 3 + [False] * 17)["worse_clicks"] == 0.5
    assert click_metrics([1] * 20, [True] + [False] * 19)["worse_clicks"] == 0


def test_the_manuals_own_model_is_corrected():
    exec(manual.examples("clicks", "Your own model")[0], names := {})
    assert names["rounds"].iou.iloc[-1] > names["rounds"].iou[0]
