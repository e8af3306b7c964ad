import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import examples

from segaudit import analysis, statistics
from segaudit.bundle import ROOT


def objects(dataset="d", model="a", **columns):
    rows = pd.DataFrame({"dataset": dataset, "model": model, **columns})
    return rows.assign(id=rows.index, group=rows.index)


def joined(*parts):
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(model=pd.Categorical(rows.model, rows.model.unique()))


def test_the_pooled_mean_comes_first_and_leaves_out_small_datasets():
    rows = joined(objects("z", iou=[0.8] * 30), objects("y", iou=[0.4] * 10), objects("x", iou=[0.0] * 3))
    result = analysis.means(rows, ["iou"])
    assert list(result.dataset) == [analysis.POOLED, "z", "y", "x"] and list(result.objects) == [
        40,
        30,
        10,
        3,
    ]
    np.testing.assert_allclose(result.iou, [0.6, 0.8, 0.4, 0])
    together = analysis.summarise(rows, lambda part: {"groups": part.group.nunique()})
    assert list(together.groups) == [43, 30, 10, 3]


def test_millimetres_and_pixels_are_never_averaged_or_subtracted():
    mixed = {"hd95": [2.0, 4, 100], "hd95_unit": ["mm", "mm", "px"]}
    rows = joined(objects(**mixed), objects("e", hd95=[50.0], hd95_unit="px"))
    result = analysis.means(rows, ["hd95"])
    np.testing.assert_array_equal(result[["hd95_mm", "hd95_px"]], [[np.nan, 75], [3, 100], [np.nan, 50]])
    closer = objects(model="b", **mixed).assign(hd95=[1.0, 3, 110])
    result = analysis.differences(joined(objects(**mixed), closer), ["hd95"])
    assert result[["measure", "difference", "wins", "losses"]].to_numpy().tolist() == [
        ["hd95_mm", -1, 2, 0],
        ["hd95_px", 10, 0, 1],
    ]


def test_a_metric_brings_its_bounds():
    """Ratios that happen to lie under 1 are not shares."""
    values = np.linspace(0.9, 1, 12)
    result = analysis.means(joined(objects(iou=values, area_ratio=values)), ["iou", "area_ratio"]).iloc[0]
    assert analysis.estimate(result, "iou") == statistics.mean(values, range(12), bounds=(0, 1))
    assert analysis.estimate(result, "area_ratio") == statistics.mean(values, range(12), bounds=(0, np.inf))


def test_each_model_keeps_its_objects_and_only_pairs_share_them():
    healthy = objects(iou=[0.2, 0.8, 0.8], failed=False)
    raising = objects(model="b", iou=[0, 0.9], failed=[True, False])
    rows = joined(healthy, raising)
    result = analysis.means(rows, ["iou"])
    np.testing.assert_allclose(result[["objects", "failed", "iou"]], [[3, 0, 0.6], [2, 1, 0.45]])
    assert analysis.differences(rows, ["iou"]).difference.item() == pytest.approx(-0.05)


def test_models_with_different_prompts_are_not_compared():
    prompts = {"a": "deepest", "b": "box", "c": "box"}
    rows = joined(*(objects(model=model, iou=[0.5], prompt=prompt) for model, prompt in prompts.items()))
    result = analysis.differences(rows, ["iou"])
    assert result[["prompt", "model", "baseline", "verdict"]].to_numpy().tolist() == [
        ["box", "c", "b", "same"]
    ]


@given(st.integers(0, 1000), st.floats(-0.1, 0.1))
def test_verdict_interval_and_p_agree(seed, shift):
    base, *noises = np.random.default_rng(seed).normal(0, 0.07, (4, 11))
    others = (objects(model=f"m{n}", iou=base + shift + noise) for n, noise in enumerate(noises))
    result = analysis.differences(joined(objects(iou=base), *others), ["iou"])
    assert list(result.verdict == "better") == list(result.difference_low > 0)
    assert list(result.verdict == "worse") == list(result.difference_high < 0)
    assert list(result.verdict == "unclear") == list(result.p >= 0.05)


def test_the_manuals_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    (example,), variables = examples("analysis", "Results as DataFrames"), {}
    exec(example, variables)
    stored = variables["study"].table("primary").query("border == 'ignored'")
    np.testing.assert_allclose(variables["means"].iou, stored.groupby("model", sort=False).iou.mean())
    cats = stored[stored.label == "cat"].groupby("model", sort=False).iou.mean()
    assert variables["changes"].difference.item() == pytest.approx(cats.diff().iloc[1])
