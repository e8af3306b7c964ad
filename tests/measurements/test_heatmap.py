import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn, ellipse
from test_attack import samples

import segaudit as sa
from segaudit.measurements import heatmap as search
from segaudit.measurements.boxgrid import PLAUSIBLE, Heatmap
from segaudit.metrics import decode_mask
from segaudit.realism import ciou_loss

SAMPLE = ellipse((70, 90), (44, 30), (20, 14))


def terraced(image, box):
    """A slope in IoU, cut by a curved cliff with a spur that is thinner than the coarse lattice."""
    width, height = box[2:] - box[:2]
    fallen = np.hypot(width, height) > 75 or (abs(height - 27.5) < 2 and width > 20)
    rows = np.flatnonzero(SAMPLE.mask)[: int(SAMPLE.mask.sum() * (0.2 if fallen else 0.7 + width / 400))]
    mask = np.zeros(image.shape[:2], bool)
    mask.flat[rows] = True
    return mask


@pytest.fixture(scope="module")
def exhaustive():
    return sa.heatmap(sa.wrap(terraced), SAMPLE, "exhaustive")


def test_cells_are_boxes_that_differ_in_one_edge(exhaustive):
    boxes = exhaustive.boxes
    assert boxes.shape == (70, 90, 4) and exhaustive.evaluated.all()
    assert (abs(np.diff(boxes, axis=0)).sum(-1) == 1).all() and (
        abs(np.diff(boxes, axis=1)).sum(-1) == 1
    ).all()
    assert boxes[exhaustive.tight_cell].tolist() == SAMPLE.tight_box.tolist()
    assert boxes[3, 5].tolist() == [42, 29, 47, 32] and boxes[-1, -1].tolist() == [0, 0, 89, 69]


def test_the_adaptive_map_follows_every_cliff_for_a_fraction_of_the_boxes(exhaustive):
    found = sa.heatmap(sa.wrap(terraced), SAMPLE)
    assert len(found.cliffs) > 150 and found.cliffs.equals(exhaustive.cliffs)
    assert (found.iou == exhaustive.iou)[found.evaluated].all()
    assert abs(found.iou - exhaustive.iou).max() < 0.005
    assert found.evaluated.mean() < 0.2


def test_a_cliffs_figures_are_its_boxes_scores(exhaustive):
    model, cliffs = sa.wrap(terraced), exhaustive.cliffs
    for side in ("high", "low"):
        assert (sa.score_boxes(model, SAMPLE, cliffs[f"box_{side}"].tolist()) == cliffs[f"iou_{side}"]).all()
    assert cliffs["drop"].is_monotonic_decreasing and cliffs["drop"].min() > 0.1


@given(samples, st.integers(1, 20), st.integers(1, 5))
def test_any_window_holds_the_tight_box_and_survives_storage(sample, window, step):
    model = StandIn()
    found = sa.heatmap(model, sample, window=window, step=step)
    assert max(found.iou.shape) <= window and ((found.iou >= 0) & (found.iou <= 1)).all()
    assert found.row()["iou_tight"] == sa.score_boxes(model, sample, [sample.tight_box], "single")[0]
    again = Heatmap.from_row(found.row())
    assert (again.iou == found.iou).all() and (again.boxes == found.boxes).all()
    assert again.cliffs.equals(found.cliffs) and again.masks == found.masks


def test_a_window_can_be_put_around_another_box(exhaustive):
    found = sa.heatmap(sa.wrap(terraced), SAMPLE, "exhaustive", window=5, around=exhaustive.boxes[66, 70])
    assert (found.iou == exhaustive.iou[64:69, 68:73]).all()
    assert np.isnan(found.row()["iou_tight"])


def test_a_stopped_search_resumes(exhaustive, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_SAVE_SECONDS", 0)
    calls = []

    def counted(image, box):
        calls.append(box)
        if len(calls) == 3000:
            raise KeyboardInterrupt
        return terraced(image, box)

    with pytest.raises(KeyboardInterrupt):
        sa.heatmap(sa.wrap(counted), SAMPLE, "exhaustive", resume=tmp_path / "map")
    found = sa.heatmap(sa.wrap(counted), SAMPLE, "exhaustive", resume=tmp_path / "map")
    assert (found.iou == exhaustive.iou).all()
    assert len(calls) < found.iou.size + 300


def test_other_progress_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "map"
    sa.heatmap(StandIn(), SAMPLE, window=8, resume=path)
    for model, sample in [(StandIn(), ellipse()), (StandIn(tolerance=-1), SAMPLE)]:
        with pytest.raises(sa.SegauditError, match="not this heatmap's progress"):
            sa.heatmap(model, sample, window=8, resume=path)
    path.write_text("notes")
    with pytest.raises(sa.SegauditError, match="not this heatmap's progress"):
        sa.heatmap(StandIn(), SAMPLE, window=8, resume=path)
    assert path.read_text() == "notes"


def test_masks_are_kept_for_the_steepest_cliff_and_the_steepest_plausible_one(exhaustive):
    cliffs = exhaustive.cliffs
    plausible = cliffs[cliffs.ciou_loss <= PLAUSIBLE]
    assert 0 < len(plausible) < len(cliffs) and plausible.index[0] > 0
    for cliff in (cliffs.iloc[0], plausible.iloc[0]):
        boxes = np.array([cliff.box_high, cliff.box_low])
        assert cliff.ciou_loss == ciou_loss(boxes, SAMPLE.tight_box).max()
        for box in boxes:
            assert (decode_mask(exhaustive.masks[tuple(box)], (70, 90)) == terraced(SAMPLE.image, box)).all()
            assert (exhaustive.boxes[exhaustive.cell_of(box)] == box).all()


def test_a_row_that_does_not_name_its_masks_boxes_holds_the_steepest_cliff_s(exhaustive):
    grids = {name: getattr(exhaustive, name) for name in ("widths", "heights", "iou", "evaluated")}
    np.savez(arrays := io.BytesIO(), **grids)
    found = Heatmap.from_row(exhaustive.row() | {"arrays": arrays.getvalue(), "cliff_masks": ["high", "low"]})
    cliff = exhaustive.cliffs.iloc[0]
    assert found.masks == {tuple(cliff.box_high): "high", tuple(cliff.box_low): "low"}
