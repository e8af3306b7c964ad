"""Scoring boxes, their realism, and simulated users."""

import dataclasses

import manual
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from stand_in import StandIn, ellipse
from torchvision.ops import complete_box_iou_loss

import segaudit as sa
from segaudit.measurements.users import simulate_boxes
from segaudit.realism import PUBLISHED, Realism, ciou_loss

boxes = st.tuples(*[st.integers(0, 200)] * 4).map(lambda b: [b[0], b[1], b[0] + b[2], b[1] + b[3]])


def fill(image, box):
    x1, y1, x2, y2 = box.round().astype(int)
    mask = np.zeros(image.shape[:2], bool)
    mask[y1 : y2 + 1, x1 : x2 + 1] = True
    return mask


def rectangle():
    """Columns 10 to 29 and rows 20 to 29, with the five columns to its right ignored."""
    sample = ellipse()
    mask, ignore = (fill(sample.image, np.array(box)) for box in ([10, 20, 29, 29], [30, 20, 34, 29]))
    return dataclasses.replace(sample, mask=mask, ignore=ignore)


def test_ious_worked_out_by_hand():
    tried = [[10, 20, 29, 29], [10, 20, 19, 29], [10, 20, 34, 29], [10, 20, 39, 29], [50, 0, 60, 5]]
    assert sa.score_boxes(sa.wrap(fill), rectangle(), tried) == pytest.approx([1, 0.5, 1, 0.8, 0])


def test_corners_are_ordered_then_clipped():
    found = sa.score_boxes(sa.wrap(fill), rectangle(), [[29, 29, 10, 20], [29, 29, -50, 20]])
    assert found == pytest.approx([1, 2 / 3])


def test_no_boxes_give_no_scores():
    assert sa.score_boxes(StandIn(), ellipse(), []).shape == (0,)


@pytest.mark.parametrize("bad", [[1, 2, 3, 4], [[1, 2, 3]], [[1, 2, 3, np.nan]], [["a", 2, 3, 4]], [[1, 2]]])
def test_bad_boxes_are_refused(bad):
    with pytest.raises(sa.SegauditError, match="Boxes must"):
        sa.score_boxes(StandIn(), ellipse(), bad)


def test_wrapped_functions_are_held_to_their_contract():
    sample = ellipse()
    with pytest.raises(sa.SegauditError, match=r"boolean mask of shape \(60, 80\)"):
        sa.score_boxes(sa.wrap(lambda image, box: fill(image, box) * 0.4), sample, [sample.tight_box])
    with pytest.raises(sa.SegauditError, match="takes no box prompts"):
        sa.score_boxes(sa.wrap(fill, prompts=["point"]), sample, [sample.tight_box])


def test_the_manuals_wrapped_function_runs():
    (example,) = manual.examples("boxes", "Audit any model")
    assert len([line for line in example.splitlines() if line]) <= 10
    names = {}
    exec(example, names)
    assert 0 <= names["found"].iou_min < names["found"].iou_tight


@given(boxes, boxes)
def test_ciou_loss_equals_torchvisions(box, tight):
    pair = torch.tensor([box, tight], dtype=torch.float64) + torch.tensor([0, 0, 1, 1])
    assert ciou_loss(box, tight) == pytest.approx(complete_box_iou_loss(*pair).item(), abs=1e-6)


def test_the_gamma_has_its_published_quantiles():
    assert PUBLISHED.quantile([0.25, 0.5, 0.75, 0.95]) == pytest.approx(
        [0.098, 0.178, 0.294, 0.532], abs=5e-4
    )
    assert PUBLISHED.pdf(0.2) == pytest.approx(stats.gamma.pdf(0.2, PUBLISHED.shape, scale=PUBLISHED.scale))


def test_a_gamma_is_recovered_from_its_draws():
    fitted = Realism.fit([0, *np.random.default_rng(0).gamma(3, 0.05, 5000)])
    assert (fitted.shape, fitted.scale) == pytest.approx((3, 0.05), rel=0.05)
    with pytest.raises(sa.SegauditError, match="two different errors"):
        Realism.fit([0, 0.1, 0.1])


@pytest.mark.parametrize("radii", [(20, 14), (2, 25), (500, 500)], ids=["inside", "thin", "filling"])
@pytest.mark.parametrize("realism", [PUBLISHED, Realism(3, 0.03)])
def test_simulated_errors_follow_the_gamma(radii, realism):
    sample = ellipse(radii=radii)
    drawn = simulate_boxes(sample, 2000, realism=realism)
    assert ((drawn >= 0) & (drawn <= [79, 59, 79, 59])).all() and (drawn[:, 2:] >= drawn[:, :2]).all()
    expected = stats.gamma(realism.shape, scale=realism.scale)
    assert stats.kstest(ciou_loss(drawn, sample.tight_box), expected.cdf).pvalue > 0.01


def test_simulated_users_are_seeded_and_called_simulated():
    model, sample = StandIn(), ellipse()
    users = sa.simulate_users(model, sample, 12)
    assert users.head(5).equals(sa.simulate_users(model, sample, 5))
    assert not users.equals(sa.simulate_users(model, sample, 12, seed=1))
    assert set(users.source) == {"simulated"}
    assert (users.iou == sa.score_boxes(model, sample, users[["x1", "y1", "x2", "y2"]], "single")).all()
