import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_in import StandIn, ellipse
from test_boxes import fill, rectangle

import segaudit as sa
from segaudit.metrics import decode_mask, iou
from segaudit.realism import PUBLISHED, Realism, ciou_loss

CORNERS = ["x1", "y1", "x2", "y2"]
samples = st.builds(
    ellipse,
    centre=st.tuples(st.integers(0, 79), st.integers(0, 59)),
    radii=st.tuples(*[st.sampled_from([0.5, 3, 20, 500])] * 2),
)


def assert_honest(found, model, sample):
    assert found.iou_min <= found.iou_tight <= found.iou_max
    answers = np.array([found.box_tight, found.box_min, found.box_max])
    assert ((answers >= 0) & (answers <= [79, 59, 79, 59])).all()
    assert sa.score_boxes(model, sample, answers) == pytest.approx(
        [found.iou_tight, found.iou_min, found.iou_max]
    )
    assert iou(decode_mask(found.prediction_min, (60, 80)), sample.mask, sample.ignore) == found.iou_min


@settings(max_examples=20)
@given(samples, st.booleans(), st.integers(0, 9))
def test_the_curve_is_monotone_and_every_box_keeps_its_budget(sample, enclosing, seed):
    model, tight = StandIn(), sample.tight_box
    curve = sa.robustness_curve(
        model, sample, [0.75, 0.1, 0.5], enclosing=enclosing, seed=seed, evaluations=20
    )
    assert [found.budget for found in curve] == [0.1, 0.5, 0.75]
    assert (np.diff([found.iou_min for found in curve]) <= 0).all()
    assert (np.diff([found.iou_max for found in curve]) >= 0).all()
    for found in curve:
        assert_honest(found, model, sample)
        tried = np.vstack([found.trace[CORNERS], found.box_min, found.box_max])
        assert (ciou_loss(tried, tight) <= PUBLISHED.quantile(found.budget)).all()
        assert ((tried >= 0) & (tried <= [79, 59, 79, 59])).all() and (tried[:, 2:] >= tried[:, :2]).all()
        if enclosing:
            assert (tried[:, :2] <= tight[:2]).all() and (tried[:, 2:] >= tight[2:]).all()


@settings(max_examples=12)
@given(samples)
def test_the_papers_attack_copes_with_any_object(sample):
    model = StandIn()
    found = sa.attack(model, sample, "paper")
    assert_honest(found, model, sample)
    assert len(found.trace) == 100 and np.isfinite(found.trace).all(axis=None)


def test_the_same_seed_gives_the_same_answer():
    first, again, other = (sa.attack(StandIn(), ellipse(), seed=seed, evaluations=40) for seed in (1, 1, 2))
    assert first.row() == again.row()
    assert not first.trace.equals(other.trace)


def test_the_search_reaches_a_minimum_that_is_known():
    """Filling the box gives IoU 1 - loss at a concentric box of the same shape, and no less anywhere."""
    sample = ellipse((600, 800))
    sample = dataclasses.replace(sample, mask=fill(sample.image, np.array([200, 150, 599, 449])))
    found = sa.attack(sa.wrap(fill), sample)
    assert found.iou_min == pytest.approx(1 - PUBLISHED.quantile(0.5), abs=0.006)
    assert found.iou_max == found.iou_tight == 1


def test_the_search_finds_a_cliff_on_one_edge():
    def brittle(image, box):
        return fill(image, box) & (box[0] < 13)

    assert sa.attack(sa.wrap(brittle), rectangle()).iou_min == 0
    assert sa.attack(sa.wrap(brittle), rectangle(), budget=0.1).iou_min > 0.7
    assert sa.attack(sa.wrap(brittle), rectangle(), enclosing=True).iou_min > 0.7


def test_a_refitted_gamma_changes_both_attacks():
    careful, model, sample = Realism(2, 0.01), StandIn(), ellipse()
    assert sa.attack(model, sample, realism=careful).trace.ciou_loss.max() <= careful.quantile(0.5)
    losses = [
        sa.attack(model, sample, "paper", realism=r).trace.ciou_loss.mean() for r in (careful, PUBLISHED)
    ]
    assert losses[0] < losses[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "bonded"}, "Did you mean 'bounded'"),
        ({"budget": 50}, "above 0 and below 1"),
        ({"evaluations": 0}, "at least 2"),
        ({"mask_choice": "best"}, "mask_choice"),
        ({"method": "paper"}, "needs gradients"),
        ({"method": "paper", "enclosing": True}, "Only the bounded"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(sa.SegauditError, match=message):
        sa.attack(sa.wrap(fill), ellipse(), **settings)
