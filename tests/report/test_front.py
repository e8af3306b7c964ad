"""The scorecard, on results that are written out here."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from segaudit import analysis, report
from segaudit.metric_catalogue import Metric
from segaudit.report import front
from segaudit.tables import TABLES, Table

DEFAULT_TABLES = [name for name, table in TABLES.items() if table.by_default]


class Written:
    """A study in which each model's every result is the same objects' IoU, plus its shift and some noise."""

    def __init__(self, shifts, images=20, tables=DEFAULT_TABLES, noise=0.01):
        self.models = [SimpleNamespace(name=name) for name in shifts]
        self.settings = SimpleNamespace(measured_tables=lambda: [TABLES[name] for name in tables])
        rng = np.random.default_rng(0)
        self.rows = pd.concat(
            pd.DataFrame({"model": name, "id": range(images), "group": range(images)}).assign(
                iou=np.linspace(0.4, 0.8, images) + shift + rng.normal(0, noise, images)
            )
            for name, shift in shifts.items()
        ).assign(dataset="scans", failed=False, prompt="deepest", source="simulated", severity=2)
        self.rows = self.rows.assign(iou_tight=self.rows.iou, iou_min=self.rows.iou / 2, seconds=1.5)
        self.rows["noc_90"] = 20 * (1 - self.rows.iou)

    def headline(self, name):
        corruptions = ["blur", "dark"] if name == "stress" else ["original"]
        return pd.concat([self.rows.assign(corruption=name) for name in corruptions], ignore_index=True)

    def failures(self):
        return self.rows.iloc[:0]

    skipped = gates = failures


EPOCHS = {"sam-vit-b": 0, "checkpoint-1000": 0.02, "checkpoint-2000": 0.06, "checkpoint-3000": -0.05}


def test_three_epochs_can_be_chosen_among_from_24_lines():
    study = Written(EPOCHS)
    card, lines = analysis.scorecard(study), report.findings(study)
    assert len(lines) <= 24 and max(map(len, lines)) <= 110
    cells = card.cells[card.cells.table == "primary"]
    means = study.rows.groupby("model", sort=False).iou.mean()
    np.testing.assert_allclose(cells.value, means)
    np.testing.assert_allclose(cells.value_change[1:], (means - means.iloc[0])[1:])
    assert list(cells.value_verdict[1:]) == ["better", "better", "worse"]
    leader = card.leaders.iloc[0]
    assert (leader.best, leader.runner_up, leader.verdict) == ("checkpoint-2000", "checkpoint-1000", "better")
    assert leader.difference == pytest.approx(means.iloc[2] - means.iloc[1]) and leader.difference_low > 0
    last = next(place for place, line in enumerate(lines) if line.startswith("checkpoint-3000"))
    assert lines[last].split()[1] == f"{means.iloc[3]:.3f}"
    assert lines[last + 1].split()[1:3] == [f"{means.iloc[3] - means.iloc[0]:+.3f}", "!"]
    assert front.verdict(card).startswith("checkpoint-2000 is clearly best")


def test_epochs_that_tie_but_beat_the_baseline_still_give_a_choice():
    card = analysis.scorecard(Written({"base": 0, "early": 0.1, "late": 0.101}, tables=["primary"]))
    (leader,) = card.leaders.itertuples()
    assert leader.verdict == "unclear" and {leader.best, leader.runner_up} == {"early", "late"}
    assert front.verdict(card).startswith(f"{leader.best} beats the baseline")


def test_an_unclear_lead_gives_a_sample_that_would_settle_it():
    card = analysis.scorecard(Written({"a": 0, "b": 0.01}, tables=["primary"], noise=0.05))
    leader = card.leaders.iloc[0]
    assert leader.verdict == "unclear" and leader.difference_low < 0 < leader.difference
    reach = leader.difference - leader.difference_low
    assert leader.groups_needed == pytest.approx(20 * (reach / leader.difference) ** 2, rel=0.1)
    assert f"about {leader.groups_needed:,.0f} images" in front.verdict(card)


@pytest.mark.parametrize("shift", np.linspace(-0.05, 0.05, 7))
def test_the_lead_over_the_baseline_agrees_with_the_scorecard(shift):
    card = analysis.scorecard(Written({"a": 0, "b": shift, "c": -0.3}, tables=["primary"], noise=0.04))
    cell, leader = card.cells.iloc[1], card.leaders.iloc[0]
    assert (leader.verdict == "better") == (cell.value_verdict in ("better", "worse"))
    assert leader.difference == pytest.approx(abs(cell.value_change))


def test_real_and_simulated_boxes_have_columns_of_their_own():
    study = Written({"a": 0}, tables=["users"])
    study.rows = pd.concat([study.rows, study.rows.assign(dataset="drawn", source="real", iou=0.1)])
    cells = analysis.scorecard(study).cells
    assert list(cells.dataset) == ["scans", "drawn"] and "simulated" in cells.title[0]
    np.testing.assert_allclose(cells.value, [0.6, 0.1], atol=0.01)


def test_a_new_table_gains_a_column(monkeypatch):
    class Holes(Table):
        name, variants, run = "holes", None, None
        metrics = (Metric("holes", "Holes", "lower", (0, np.inf), form=".1f"),)
        scorecard = {"holes": "Holes in the mask"}  # noqa: RUF012

    monkeypatch.setitem(TABLES, "holes", Holes())
    study = Written({"a": 0, "b": 0.1}, tables=["primary", "holes"])
    study.rows["holes"] = 10 * study.rows.iou
    card = analysis.scorecard(study)
    assert card.wide()["Holes in the mask_verdict"][1] == "worse" and list(card.leaders.best) == ["b", "a"]
    assert "| 6.0 (" in repr(front.scorecard_table(card))


@pytest.mark.parametrize("shift", [0.001, 0.05])
def test_long_names_and_open_questions_fit_too(shift):
    shifts = {f"sam-vit-b-finetuned-on-scans-epoch-{n}": n * shift for n in range(4)}
    lines = report.findings(Written(shifts))
    assert len(lines) <= 24 and max(map(len, lines)) <= 110
    assert [line.split()[0][-2:] for line in lines if line.startswith("sam-")][:4] == ["-0", "-1", "-2", "-3"]


def test_a_model_measured_only_on_easy_objects_does_not_lead():
    study = Written({"a": 0, "b": -0.05}, tables=["primary"])
    study.rows = study.rows[(study.rows.model == "a") | (study.rows.id >= 10)]
    card = analysis.scorecard(study)
    leader = card.leaders.iloc[0]
    assert card.cells.value[1] > card.cells.value[0]
    assert (leader.best, leader.verdict, leader.groups) == ("a", "better", 10)
