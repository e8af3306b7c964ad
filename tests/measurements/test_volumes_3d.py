"""Whole volumes: by hand, against MONAI on ACDC, and in a study."""

import math

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stand_in import StandIn
from studies import calls, write_study, write_volumes

import segaudit as sa
from segaudit import metrics
from segaudit.measurements.volumes import as_ranges, volume_metrics
from segaudit.study import Study

FIGURES = ["dice", "iou", "hd95", "slice_dice", "slice_hd95"]


def test_shapes_worked_out_by_hand():
    mask = np.zeros((4, 8, 8), bool)
    mask[1, 2:6, 2:6] = True
    thicker = mask | np.roll(mask, 1, axis=0)
    assert volume_metrics(thicker, mask, spacing=(7, 1, 1)) == {"dice": 2 / 3, "iou": 0.5, "hd95": 7}
    assert volume_metrics(np.roll(mask, 1, axis=2), mask, spacing=(7, 1, 3))["hd95"] == 3
    assert volume_metrics(thicker, mask, thicker & ~mask) == {"dice": 1, "iou": 1, "hd95": 0}
    empty = volume_metrics(mask & False, mask, spacing=(2, 1, 1), slices=7)
    assert empty == {"dice": 0, "iou": 0, "hd95": pytest.approx(math.hypot(14, 8, 8))}


@given(st.integers(0, 99), st.permutations(range(3)))
def test_no_axis_is_special(seed, order):
    prediction, mask = np.random.default_rng(seed).random((2, 4, 6, 9)) < 0.4
    spacing = np.array([5, 1.5, 0.7])
    turned = volume_metrics(prediction.transpose(order), mask.transpose(order), spacing=spacing[order])
    assert turned == pytest.approx(volume_metrics(prediction, mask, spacing=spacing))


def test_ranges():
    assert as_ranges([7, 2, 3, 3, 4, 9, 10]) == "2 to 4, 7, 9 to 10"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_acdc_agrees_with_monai(fixtures):
    """The reference has each file's own array and voxel size, and the masks that `evaluate` gives."""
    monai = pytest.importorskip("monai.metrics")
    data, model = sa.load_dataset(fixtures / "data/ACDC"), StandIn()
    found = sa.evaluate_volumes(model, data, volumes=5, prompt="box")
    assert len(found) == 15 and found.hd95.min() > 0
    assert set(found.hd95_unit[found.group == "patient001"]) == {"mm"}
    for row in found.itertuples():
        (path,) = (fixtures / "data/ACDC").rglob(f"{row.volume.split('/')[-1]}_gt.nii*")
        file = nibabel.load(path)
        labels = np.asarray(file.dataobj)
        prediction, dices = np.zeros(labels.shape, bool), []
        ids = zip(data.ids, data.slices, data.labels, strict=True)
        for sample in data.select(
            id for id, at, label in ids if (at.volume, label) == (row.volume, row.label)
        ):
            mask = model.predict(sample.image, [sample.tight_box])[0][0]
            prediction[..., sample.slice.index] = mask.T
            (value,) = np.unique(labels[..., sample.slice.index][sample.mask.T])
            dices.append(metrics.overlap(mask, sample.mask)["dice"])
        pair = [torch.from_numpy(part)[None, None] for part in (prediction, labels == value)]
        spacing = [float(size) for size in file.header.get_zooms()]
        hd95 = monai.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing)
        assert (row.dice, row.hd95) == pytest.approx(
            (monai.compute_dice(*pair).item(), hd95.item()), abs=1e-4
        )
        assert row.slice_dice == pytest.approx(np.mean(dices))
        assert row.prompted == as_ranges(np.flatnonzero((labels == value).any((0, 1))))


def test_parts_of_a_class_are_joined(tmp_path):
    whole, parts = (
        sa.load_dataset(write_volumes(tmp_path, 1), masks="merged", components=split)
        for split in (False, True)
    )
    (row,) = sa.evaluate_volumes(StandIn(), parts, prompt="box").itertuples()
    assert len(parts) == len(whole) + 1
    assert (row.prompted, row.prompted_slices, row.slices) == ("1 to 4", 4, 6) and row.dice > 0.8


def study(folder, **settings):
    given = {"models": "near.py", "data": "scans", "tables": ["primary", "volumes"], **settings}
    return Study.open(write_study(folder, **given)).run()


def test_a_study_gives_what_python_does_and_encodes_nothing_more(tmp_path):
    data = sa.load_dataset(write_volumes(tmp_path / "scans"))
    rows = Study.open(out=study(tmp_path).out).table("volumes")
    expected = sa.evaluate_volumes(StandIn(), data)
    columns = ["volume", "label", "prompted", *FIGURES]
    pd.testing.assert_frame_equal(rows[columns], expected[columns], check_dtype=False)
    assert list(rows.prompted) == ["1 to 3", "2, 4"] * 3 and len(calls(tmp_path)) == 12

    write_volumes(tmp_path / "scans", thickness=0.1)
    thinner = study(tmp_path).table("volumes")
    assert thinner.dice.equals(rows.dice) and (thinner.hd95 < rows.hd95).any()


@pytest.mark.parametrize(
    ("settings", "volumes"),
    [
        ({"limit": 12}, 2),
        ({"limit": 4}, 0),
        ({"objects": {"primary": 7}}, 1),
        ({"objects": {"primary": 1, "volumes": 2}}, 2),
        ({"objects": {"primary": 1, "volumes": ["csmith"]}}, 1),
    ],
)
def test_a_volume_is_taken_whole_or_not_at_all(settings, volumes, tmp_path):
    write_volumes(tmp_path / "scans")
    assert list(study(tmp_path, **settings).table("volumes").get("prompted_slices", [])) == [3, 2] * volumes


def test_a_failed_slice_fails_its_volume_and_a_private_study_names_none(tmp_path):
    write_volumes(tmp_path / "scans", 2)
    (tmp_path / "fault.txt").write_text("assert image[15, 12, 0] > 80 or image[8, 30, 0] < 80")  # slice 4
    rows = study(tmp_path, private=True).table("volumes")
    assert list(rows.failed) == [False, True] * 2 and list(rows.dice > 0) == [True, False] * 2
    assert "smith" not in rows.to_csv()


def test_plain_images_have_no_such_table(tmp_path):
    assert study(tmp_path, data="discs").settings.tables == ["primary"]
    with pytest.raises(sa.SegauditError, match="3D data"):
        study(tmp_path, data="discs", tables="volumes")
