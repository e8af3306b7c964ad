"""Where a click lands: the click map, and the attack."""

from dataclasses import replace

import numpy as np
import pytest
import shrunken
from clickable import brush, bucket, stripes
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from scipy import ndimage
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.click_search import ClickSearch
from segaudit.measurements.clicker import Click
from segaudit.measurements.clickgrid import ClickMap
from segaudit.measurements.interaction import Annotation
from segaudit.metrics import decode_mask, iou


def test_the_map_of_three_stripes():
    sample = stripes((60, 40, 20), height=50)
    found = sa.click_map(bucket(), sample)
    truth = np.array([np.nan, 1 / 2, 1 / 3, 1 / 6])[sample.image[..., 0] // 40]
    np.testing.assert_allclose(found.iou, truth, atol=1e-6)
    assert found.evaluated.sum() < sample.mask.sum() / 5 and not found.evaluated[~sample.mask].any()
    pairs = {(*cliff.click_high, *cliff.click_low) for cliff in found.cliffs.itertuples()}
    assert pairs == {(x, y, x + 1, y) for x in (64, 104) for y in range(5, 55)}
    assert found.standard == (29, 29) and found.row()["iou_anywhere"] == pytest.approx(14 / 36)


@pytest.mark.parametrize("step", [1, 3, 500])
def test_evaluated_cells_are_the_models_own_and_survive_storage(step):
    model, sample = StandIn(), ellipse(radii=(30, 7))
    found = ClickMap.from_row(sa.click_map(model, sample, "exhaustive", step=step).row())
    cells = found.cells()
    assert cells.evaluated.all() and sample.mask[cells.y, cells.x].all()
    assert len(cells) == sample.mask[np.ix_(found.ys, found.xs)].sum()
    masks, _ = model.predict(sample.image, cells[["x", "y"]].to_numpy())
    assert cells.iou.tolist() == pytest.approx([iou(mask, sample.mask) for mask in masks])
    standard = sa.evaluate(model, sample).iou[0]
    assert found.row()["iou_standard"] == pytest.approx(standard)
    assert iou(decode_mask(found.masks[found.standard], found.size), sample.mask) == standard


@pytest.mark.parametrize(("sample", "panels"), [(stripes(), 4), (stripes((1,), height=1), 2)])
def test_the_plot_shows_a_cliffs_masks_if_there_is_one(sample, panels):
    figure = sa.click_map(bucket(), sample).plot()
    assert sum(bool(axes.images) for axes in figure.axes) == panels
    plt.close(figure)


def test_the_attack_on_three_stripes():
    rows = sa.attack_clicks(bucket(), stripes(), clicks=3)
    # The deepest pixel is 20 in. Half as deep, a click just reaches the third stripe's first column.
    assert rows.iou_min.tolist() == pytest.approx([1 / 6, 1 / 2, 1])
    assert rows.iou_standard.tolist() == rows.iou_max.tolist() == pytest.approx([1 / 2, 5 / 6, 1])
    assert rows.clicks_min[0][0][0] == 55
    deeper = sa.attack_clicks(bucket(), stripes(), clicks=1, depth=0.6)
    assert (deeper.iou_min[0], deeper.iou_delta[0]) == pytest.approx((1 / 3, 1 / 6))


def test_every_reported_click_is_valid_and_gives_the_reported_iou():
    sample = replace(ellipse((150, 230), (104, 75), (45, 45)), image=shrunken.scene())
    model = shrunken.model("sam", 128)
    rows = sa.attack_clicks(model, sample, clicks=3, evaluations=8)
    assert rows.iou_standard.tolist() == sa.interact(model, sample, 3).iou.tolist()
    assert ((rows.iou_min <= rows.iou_standard) & (rows.iou_standard <= rows.iou_max)).all()
    assert (rows.iou_delta > 0).all()
    annotation = Annotation(model, sample, 3, "best_score", feedback=True)
    for end in ("min", "max"):
        clicks = [Click(*click) for click in rows[f"clicks_{end}"].iloc[-1]]
        states = annotation.replay(clicks)
        assert states[-1].iou == rows[f"iou_{end}"].iloc[-1]
        for before, (x, y, positive) in zip([annotation.blank, *states], clicks, strict=False):
            wrong = (before.prediction != sample.mask) & (sample.mask == positive)
            depth = ndimage.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1]
            assert depth[y, x] >= annotation.correction(before).deepest / 2 - 1e-9


def test_candidates_get_the_ious_of_the_ordinary_path():
    sample = replace(ellipse((150, 230), (104, 75), (45, 45)), image=shrunken.scene())
    annotation = Annotation(shrunken.model("sam", 128), sample, 2, "best_score", feedback=True)
    state, pixels = annotation.corrected(annotation.blank), np.array([[10, 20], [200, 90], [100, 140]])
    singly = [annotation.after(state, Click(x, y, False)).iou for x, y in pixels]
    assert annotation.try_clicks(state, pixels, False) == pytest.approx(singly, abs=1e-3)


def test_the_first_round_is_the_exhaustive_worst_and_best():
    model, sample = brush(14), ellipse((90, 120), (60, 45), (50, 22))
    depth = ndimage.distance_transform_edt(sample.mask)
    valid = sa.click_map(model, sample, "exhaustive").iou[depth >= depth.max() / 2]
    (row,) = sa.attack_clicks(model, sample, clicks=1).itertuples()
    assert (row.iou_min, row.iou_max) == pytest.approx((valid.min(), valid.max()), abs=1e-3)
    assert row.iou_delta > 0.01


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(2, 80))
def test_the_search_spends_its_budget_on_distinct_clicks(seed, size, budget):
    rng = np.random.default_rng(seed)
    pixels = np.column_stack(np.divmod(rng.permutation(400)[:size], 20))
    values, asked = rng.random((20, 20)), []

    def score(some):
        asked.extend(map(tuple, some))
        return values[tuple(some.T)]

    search = ClickSearch(pixels, score)
    search.explore(tuple(pixels[-1]), budget)
    search.close_in(1, 5)
    assert len(set(asked)) == len(asked) == min(size, budget + 5)
    assert values[search.extreme(1)] == min(values[pixel] for pixel in asked)


@pytest.mark.parametrize(
    ("function", "mistake"),
    [
        (sa.attack_clicks, {"depth": 1.5}),
        (sa.attack_clicks, {"depth": np.nan}),
        (sa.attack_clicks, {"evaluations": 10**9}),
        (sa.attack_clicks, {"clicks": 0}),
        (sa.click_map, {"step": 0}),
        (sa.click_map, {"method": "all"}),
    ],
)
def test_mistakes_are_refused(function, mistake):
    with pytest.raises(sa.SegauditError):
        function(bucket(), stripes(), **mistake)
