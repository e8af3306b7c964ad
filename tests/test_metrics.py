import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco
from scipy import ndimage, spatial
from skimage import measure, segmentation
from sklearn import metrics as sklearn

from segaudit import metrics
from segaudit.errors import SegauditError


def rectangle(x1, y1, x2, y2, size=(60, 80)):
    mask = np.zeros(size, bool)
    mask[y1 : y2 + 1, x1 : x2 + 1] = True
    return mask


@st.composite
def blobs(draw):
    """A prediction, a mask and ignored pixels: ragged, in several parts, touching the image's edge."""
    size = draw(st.integers(3, 100)), draw(st.integers(3, 100))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    fields = ndimage.gaussian_filter(rng.normal(size=(3, *size)), (0, *[draw(st.floats(0.5, 9))] * 2))
    prediction, mask, ignore = (f > np.quantile(f, rng.uniform(0.4, 0.9)) for f in fields)
    return prediction, mask, ignore & ~mask & draw(st.booleans())


def contour(mask):
    return np.argwhere(segmentation.find_boundaries(np.pad(mask, 1), connectivity=1, mode="inner")) - 1


def test_a_square_moved_three_pixels():
    # The diagonal is 100: a band of 2 pixels, and a relative tolerance of 0.8. Each contour has 36 pixels.
    # 14 lie on the other contour. Within 2 are also 4 of the overhang and 4 of the side inside the other.
    found = metrics.all_metrics(rectangle(13, 10, 22, 19), rectangle(10, 10, 19, 19))
    expected = {
        "iou": 70 / 130,
        "dice": 0.7,
        "precision": 0.7,
        "recall": 0.7,
        "boundary_f1": 22 / 36,
        "boundary_f1_relative": 14 / 36,
        "f1_at_0px": 14 / 36,
        "f1_at_1px": 18 / 36,
        "f1_at_3px": 1,
        "boundary_iou": 28 / (64 + 64 - 28),
        "hd95": 3,
        "area_share": 100 / 4800,
        "aspect": 1,
        "solidity": 1,
        "area_ratio": 1,
        "centroid_error": 3,
        "components": 1,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_geometry_of_an_l_shape():
    # A 20 x 10 rectangle less a 10 x 5 corner; the hull takes back half of that corner.
    shape = rectangle(0, 0, 19, 9) & ~rectangle(10, 0, 19, 4)
    assert metrics.geometry(shape) == pytest.approx(
        {"area_share": 150 / 4800, "aspect": 2, "solidity": 150 / 175}
    )


def test_hd95_takes_the_larger_direction_and_the_spacing_of_each_axis():
    mask = rectangle(10, 10, 10, 19)
    prediction = mask | rectangle(40, 10, 40, 19)
    assert (
        metrics.all_metrics(prediction, mask)["hd95"] == metrics.all_metrics(mask, prediction)["hd95"] == 30
    )
    found = metrics.all_metrics(prediction, mask, spacing=(5, 0.5))
    assert (found["hd95"], found["hd95_unit"], found["components"]) == (15, "mm", 2)
    assert found["f1_at_20px"] == pytest.approx(2 / 3)


def test_any_contour_inside_an_ignored_band_is_perfect():
    mask, prediction = rectangle(20, 20, 39, 39), rectangle(17, 15, 44, 42)
    found = metrics.all_metrics(prediction, mask, rectangle(14, 14, 45, 45) & ~mask)
    assert [found[name] for name in ("iou", "f1_at_0px", "area_ratio", "hd95", "centroid_error")] == [
        1,
        1,
        1,
        0,
        0,
    ]
    assert found["boundary_iou"] == 0  # the prediction's band is made first, and is then all ignored


def test_the_image_edge_is_a_boundary():
    found = metrics.all_metrics(rectangle(0, 0, 39, 59), np.ones((60, 80), bool))
    assert found["boundary_iou"] == pytest.approx(272 / (544 + 112))
    assert found["f1_at_0px"] == pytest.approx(2 * 138 / (276 + 196))


@pytest.mark.parametrize("empty", ["prediction", "mask", "both"])
@pytest.mark.parametrize(("spacing", "diagonal"), [(None, 100), ((4, 4), 400), ((1, 2), math.hypot(60, 160))])
def test_an_empty_mask_is_a_failure_and_never_nan(empty, spacing, diagonal):
    square, nothing = rectangle(10, 10, 19, 19), np.zeros((60, 80), bool)
    prediction, mask = square if empty == "mask" else nothing, square if empty == "prediction" else nothing
    found = metrics.all_metrics(prediction, mask, rectangle(20, 10, 22, 19), spacing)
    assert np.isfinite([value for name, value in found.items() if name != "hd95_unit"]).all()
    scores = [name for name in found if "iou" in name or "f1" in name] + ["dice", "precision", "recall"]
    assert {found[name] for name in scores} == {0}
    assert (found["hd95"], found["centroid_error"]) == (diagonal, 100)
    assert found["components"] == (empty == "mask")
    assert found["iou"] == sklearn.jaccard_score(mask.ravel(), prediction.ravel(), zero_division=0)


@given(blobs())
def test_regions_agree_with_scikit_learn(masks):
    prediction, mask, ignore = masks
    found, pair = metrics.overlap(*masks), (mask[~ignore], prediction[~ignore])
    expected = sklearn.precision_recall_fscore_support(*pair, average="binary", zero_division=0)[:3]
    assert (found["precision"], found["recall"], found["dice"]) == pytest.approx(expected)
    assert found["iou"] == pytest.approx(sklearn.jaccard_score(*pair))


@given(blobs(), st.sampled_from([(1, 1), (0.7, 0.7), (1.5, 0.4)]))
def test_contours_agree_with_scikit_image_and_all_pairs_of_pixels(masks, spacing):
    prediction, mask, ignore = masks
    ours, theirs = contour(prediction), contour(np.where(ignore, prediction, mask))
    found, ways = metrics.all_metrics(*masks, spacing), ((ours, theirs), (theirs, ours))
    millimetres = [spatial.distance.cdist(a * spacing, b * spacing).min(1) for a, b in ways]
    assert found["hd95"] == pytest.approx(max(np.percentile(way, 95) for way in millimetres))
    pixels = [spatial.distance.cdist(a, b).min(1) for a, b in ways]
    tolerances = {f"f1_at_{px}px": px for px in metrics.TOLERANCES_PX}
    tolerances |= {"boundary_f1": 2, "boundary_f1_relative": 0.008 * math.hypot(*mask.shape)}
    for name, tolerance in tolerances.items():
        precision, recall = (np.mean(way <= tolerance) for way in pixels)
        assert found[name] * (precision + recall) == pytest.approx(2 * precision * recall)
        assert found[name] == 0 or precision > 0


@given(blobs())
def test_boundary_iou_agrees_with_repeated_erosion_in_scipy(masks):
    prediction, mask, ignore = masks
    times = max(1, round(0.02 * math.hypot(*mask.shape)))
    bands = [(m & ~ndimage.binary_erosion(m, np.ones((3, 3)), times))[~ignore] for m in (mask, prediction)]
    assert metrics.boundary_iou(*masks) == pytest.approx(sklearn.jaccard_score(*bands))


@given(blobs())
def test_geometry_agrees_with_scikit_image(masks):
    prediction, mask, _ = masks
    found = metrics.all_metrics(prediction, mask)
    predicted, true = (measure.regionprops(m.astype(int))[0] for m in (prediction, mask))
    corners = (true.coords[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]).reshape(-1, 2)
    assert found["solidity"] == pytest.approx(true.area / spatial.ConvexHull(corners).volume)
    assert found["aspect"] == true.image.shape[1] / true.image.shape[0]
    assert found["centroid_error"] == pytest.approx(math.dist(predicted.centroid, true.centroid))
    assert found["components"] == measure.label(prediction, connectivity=2).max()


@pytest.mark.parametrize("size", [(60, 80), (40, 9000), (9000, 40), (40, 70000)])
@pytest.mark.parametrize(("every", "spacing"), [(2, (1, 1)), (2, (3, 3)), (9, (1, 1)), (9, (0.5, 2))])
def test_distances_of_few_pixels_and_of_many_agree_with_scipys_transform(size, every, spacing):
    sources, targets = np.zeros((2, *size), bool)
    sources[::every, ::every] = targets[3, 5] = targets[-20, -9] = targets[-40, -30] = True
    expected = ndimage.distance_transform_edt(~targets, sampling=spacing)[sources]
    found = metrics.distances(sources, targets, spacing)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    np.testing.assert_allclose(found[expected < 500], expected[expected < 500], rtol=1e-14)


@given(blobs())
def test_stored_masks_come_back_and_pycocotools_reads_them(masks):
    for mask in masks:
        text = metrics.encode_mask(mask)
        assert np.array_equal(metrics.decode_mask(text, mask.shape), mask)
        assert coco.area({"counts": text, "size": mask.shape}) == mask.sum()


@pytest.mark.parametrize("prediction", [np.ones((60, 80), np.uint8), np.ones((1, 80), bool)])
def test_other_types_and_shapes_are_refused(prediction):
    with pytest.raises(SegauditError, match="boolean arrays of one"):
        metrics.iou(prediction, rectangle(1, 1, 5, 5))
