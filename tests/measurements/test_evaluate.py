from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.evaluate import measure
from segaudit.metrics import decode_mask

OUTER = ellipse(radii=(23, 17)).mask
BANDED = replace(ellipse(), ignore=OUTER & ~ellipse().mask)


def answering(mask, score=0.9):
    return sa.wrap(lambda image, prompt: (mask, score), prompts=("point", "box"))


def test_one_prediction_is_scored_under_both_border_rules():
    prompts = []
    model = sa.wrap(lambda image, prompt: prompts.append(prompt.tolist()) or OUTER, prompts=("point",))
    ignored, background = measure(model, BANDED, full=False)
    assert prompts == [ignored["coordinates"]] == [[38, 28]]
    assert (ignored["border"], ignored["iou"], ignored["boundary_f1"]) == ("ignored", 1, 1)
    assert (background["border"], background["iou"]) == ("background", BANDED.mask.sum() / OUTER.sum())
    assert [row["border"] for row in measure(model, ellipse())] == ["ignored"]


def test_full_adds_columns_and_changes_none():
    (short,), (full,) = (measure(StandIn(), ellipse(), prompt="random", full=flag) for flag in (False, True))
    assert short.items() < full.items()
    assert {"agreement", "prediction", "f1_at_0px", "f1_at_20px"} <= full.keys() - short.keys()
    stored = decode_mask(full["prediction"], (full["height"], full["width"]))
    assert np.array_equal(stored, StandIn().predict(ellipse().image, [full["coordinates"]])[0][0])


@pytest.mark.parametrize(
    ("pixels", "score", "flags"),
    [
        (25, 0.9, (False, False)),
        (24, 0.7, (True, True)),
        (24, 0.69, (True, False)),
        (0, np.nan, (True, False)),
    ],
)
def test_failures_at_their_thresholds(pixels, score, flags):
    order = np.arange(4800).reshape(60, 80)
    (row,) = measure(answering(order < pixels, score), replace(ellipse(), mask=order < 100))
    assert (row["catastrophic"], row["confident_failure"]) == flags


def test_an_empty_prediction_stays_in_every_average():
    table = sa.evaluate(answering(np.zeros((60, 80), bool)), [BANDED], full=True)
    assert table.drop(columns="label").notna().all(axis=None)
    assert table.loc[0, ["iou", "precision", "agreement", "hd95"]].tolist() == [0, 0, 0, 100]


def test_agreement_is_high_for_a_steady_model_even_when_it_is_wrong():
    assert measure(answering(~OUTER), BANDED)[0]["agreement"] == 1
    # Of four clicks at right angles about x = 38, two fall on the side where the answer flips.
    fickle = sa.wrap(lambda image, point: OUTER if point[0] >= 38 else ~OUTER, prompts=("point",))
    assert measure(fickle, BANDED)[0]["agreement"] == 0.5


def test_agreement_uses_no_ground_truth():
    other = replace(BANDED, mask=ellipse(radii=(4, 4)).mask)
    rows = [measure(StandIn(), sample, prompt="centroid")[0] for sample in (ellipse(), other)]
    assert rows[0]["iou"] != rows[1]["iou"] and rows[0]["agreement"] == rows[1]["agreement"]


def test_evaluate_gives_a_row_an_object_whatever_their_order():
    model, samples = StandIn(), [ellipse(id="a"), replace(BANDED, id="b", label="egg")]
    table = sa.evaluate(model, samples, prompt="random", corruption="noise")
    assert (table.id.tolist(), table.label[1], model.encoded) == (["a", "b"], "egg", 1)
    backwards = sa.evaluate(model, samples[::-1], prompt="random", corruption="noise")
    pd.testing.assert_frame_equal(backwards[::-1].reset_index(drop=True), table)
    assert table.iou.max() < sa.evaluate(model, samples[0]).iou[0] == 1


@pytest.mark.parametrize("setting", ["prompt", "mask_choice", "corruption"])
def test_a_misspelt_setting_is_refused_before_any_encoding(setting):
    model = StandIn()
    with pytest.raises(sa.SegauditError, match=f"Unknown {setting}"):
        sa.evaluate(model, [ellipse()], **{setting: "best"})
    assert model.encoded == 0


def test_a_draw_keeps_its_order_and_each_image_is_encoded_once(tmp_path):
    labels = 3 * ellipse().mask.astype(np.uint8)
    labels[:5, :5] = 7
    for name, image in (("a", ellipse().image), ("b", ellipse().image[::-1])):
        for folder, pixels in (("images", image), ("masks", labels)):
            (tmp_path / folder).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / folder / f"{name}.png")
    model, data = StandIn(), sa.load_dataset(tmp_path, limit=4)
    table = sa.evaluate(model, data)
    assert table.group[0] != table.group[1] and model.encoded == 2
    pd.testing.assert_frame_equal(table, sa.evaluate(model, list(data)))
