import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from studies import write_data, write_study

from segaudit.metric_catalogue import METRICS
from segaudit.study import Study
from segaudit.study.gates import no_worse_than
from segaudit.study.means import headline_means
from segaudit.tables import TABLES


def judged(values, base, metric="iou", margin=None):
    def objects(values):
        return pd.DataFrame({"id": range(len(values)), "group": range(len(values)), "value": values})

    return no_worse_than(objects(values), objects(base), METRICS[metric], margin)


def test_a_fall_from_0_99_to_0_69_on_ten_images_does_not_pass():
    base = np.full(10, 0.993)
    found = judged(np.where(np.arange(10) < 3, 0, base), base, margin=0.01)
    assert found.verdict == "inconclusive" and found.low < -0.5 and 1 <= found.more_needed <= 20
    assert judged(np.where(np.arange(40) < 12, 0, 0.993), np.full(40, 0.993)).verdict == "failed"


@pytest.mark.parametrize("margin", [None, 0])
@pytest.mark.parametrize("metric", ["iou", "hd95"])
def test_identical_results_pass_from_ten_images_on(metric, margin):
    values = np.linspace(0.2, 0.9, 10)
    assert judged(values, values, metric, margin).verdict == "passed"
    assert judged(values[:7], values[:7], metric, margin)[::5] == ("inconclusive", 3)


@pytest.mark.parametrize(("groups", "most"), [(10, 0.12), (20, 0.05)])
def test_a_model_that_breaks_a_fifth_of_real_objects_seldom_passes(pet_ious, groups, most):
    """The chance of passing with each number of broken objects, weighed by the chance of that number."""
    rng, chance = np.random.default_rng(0), 0
    for broken in range(groups + 1):
        draws = [
            rng.choice(np.concatenate(list(pet_ious.values())), groups) for _ in range(60 // (broken + 1))
        ]
        passes = [judged(np.where(np.arange(groups) < broken, 0, base), base).verdict for base in draws]
        chance += binom.pmf(broken, groups, 0.2) * passes.count("passed") / len(passes)
    assert 0 < chance <= most


def test_the_sample_that_it_asks_for_settles_it():
    changes = np.random.default_rng(1).normal(0, 0.05, 30)
    changes -= changes.mean()
    found = judged(0.5 + changes, np.full(30, 0.5))
    assert found.verdict == "inconclusive"
    larger = np.tile(changes, -(-(30 + found.more_needed) // 30))
    assert len(larger) < 200 and judged(0.5 + larger, np.full(len(larger), 0.5)).verdict == "passed"


def test_lower_is_better_and_an_open_range_has_a_relative_margin():
    base = np.linspace(50, 150, 30)
    verdicts = [judged(base * factor, base, "hd95").verdict for factor in (0.5, 1.02, 1.2)]
    assert verdicts == ["passed", "passed", "failed"]
    assert judged(base * 1.2, base, "hd95").value == pytest.approx(20)


def test_millimetres_are_not_averaged_with_pixels():
    rows = pd.DataFrame({"id": list("abc"), "hd95": [2, 4, 90], "hd95_unit": ["mm", "mm", "px"]})
    rows = rows.assign(model="m", dataset="d", group=rows.id, failed=False)
    means = [(mean["where"], mean["value"]) for mean in headline_means(rows, TABLES["primary"])]
    assert means == [({"hd95_unit": "mm"}, 3), ({"hd95_unit": "px"}, 90)]


def test_stress_conditions_are_summarised_and_judged_apart(tmp_path):
    gate = {"metric": "iou", "table": "stress", "at_least": 0}
    study = Study.open(write_study(tmp_path, models="near.py", tables=["stress"], gates=[gate])).run()
    expected = dict(
        study.table("stress").groupby(["prompt", "corruption", "severity"], sort=False).iou.mean()
    )
    means = [mean for mean in study.summary()["means"] if mean["metric"] == "iou"]
    assert {tuple(mean["where"].values()): mean["value"] for mean in means} == pytest.approx(expected)
    assert list(study.gates().value) == pytest.approx(list(expected.values())) and len(expected) == 3


def test_a_score_of_87_is_no_probability(tmp_path):
    write_data(tmp_path / "discs")
    (tmp_path / "percent.py").write_text(
        "import segaudit as sa\nmodel = sa.wrap(lambda image, box: (image[..., 0] > 255, 87))"
    )
    gate = {"metric": "confident_failure", "at_most": 1}
    study = Study.open(write_study(tmp_path, models="percent.py", tables=["primary"], gates=[gate])).run()
    rows = study.table("primary")
    assert rows.catastrophic.all() and rows.confident_failure.isna().all() and not study.passed
