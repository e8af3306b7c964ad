"""The bounded search's use of a model's candidate masks."""

import numpy as np
import pytest
import shrunken
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.boxes import Scorer
from segaudit.measurements.candidates import CandidateScorer, Outcomes
from segaudit.measurements.forecast import Forecast
from segaudit.measurements.users import simulate_boxes
from segaudit.realism import PUBLISHED
from segaudit.tables import TABLES, ModelRecord, Request
from segaudit.tables.attack import AttackSettings


@pytest.mark.parametrize(
    ("family", "choice", "candidates"),
    [("sam", "best_score", 3), ("sam", "single", 1), ("robust-sam", "best_score", 1)],
)
def test_the_chosen_iou_is_the_ordinary_paths(family, choice, candidates):
    model, sample = shrunken.model(family, 128), ellipse()
    boxes = simulate_boxes(sample, 6)
    found = CandidateScorer(Scorer(model, sample, choice))(boxes)
    assert found.ious == pytest.approx(sa.score_boxes(model, sample, boxes, choice), abs=1e-3)
    assert found.candidate_ious.shape == (6, candidates)
    assert found.candidate_ious[range(6), found.candidate_scores.argmax(1)] == pytest.approx(
        found.ious, abs=0.05
    )


def test_the_forecast_goes_where_a_poor_candidate_is_about_to_win():
    """The chosen mask gets slightly worse to the left, and the empty one's score gains to the right."""
    xs = np.linspace(-1, 1, 9)
    ious = np.column_stack([0.9 + 0.01 * xs, 0 * xs])
    outcomes = Outcomes(ious[:, 0], ious, np.column_stack([0.9 + 0 * xs, 0.8 + 0.098 * xs]))
    forecast = Forecast(xs[:, None], outcomes, np.array([[-1.3], [0.1], [1.3]]), np.random.default_rng(0))
    assert list(forecast.promising(2, 1)) == [2, 0]


def test_the_enclosing_search_gets_the_effort_of_the_curve_that_it_is_compared_with():
    record = ModelRecord("m", ("box",), False, "box", "single", {}, "", "", [], "", "", "", False)
    request = Request(record, AttackSettings(evaluations=12), "single", 42, PUBLISHED, None, False)
    table = TABLES["attack"]
    rows = [row for variant in table.variants(request) for row in table.run(StandIn(), ellipse(), variant)]
    effort = {row["enclosing"]: row["evaluations"] for row in rows if row["budget"] == 0.5}
    assert effort == {False: 37, True: 37} and len(rows) == 5
