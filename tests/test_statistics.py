import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from segaudit import statistics


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def scipy_interval(statistic, groups):
    """SciPy's percentile bootstrap over groups, each drawn group bringing all of its rows."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    found = stats.bootstrap(
        [np.arange(len(members))],
        lambda drawn: statistic(np.concatenate([members[index] for index in drawn])),
        method="percentile",
        vectorized=False,
        n_resamples=1500,
        rng=1,
    )
    return pytest.approx(tuple(found.confidence_interval), abs=0.3 * found.standard_error)


def test_mean_resamples_groups_as_scipy_does(rng):
    groups = rng.integers(30, size=300)
    values = rng.normal(size=30)[groups] + 0.1 * rng.normal(size=300)
    found = statistics.mean(values, groups)
    assert found.value == pytest.approx(values.mean())
    assert (found.low, found.high) == scipy_interval(lambda rows: values[rows].mean(), groups)
    by_object = statistics.mean(values, np.arange(300))
    assert found.high - found.low > 2 * (by_object.high - by_object.low)


def test_intervals_cover_the_true_mean(rng):
    groups = np.repeat(np.arange(60), 3)
    found = [statistics.mean(rng.normal(size=60)[groups] + rng.normal(size=180), groups) for _ in range(400)]
    assert 0.92 <= np.mean([one.low < 0 < one.high for one in found]) <= 0.975


@pytest.mark.parametrize("count", [10, 20, 50])
@pytest.mark.parametrize("unequal", [False, True])
def test_intervals_cover_the_mean_of_real_ious(rng, pet_ious, count, unequal):
    """A group's objects all have one IoU, which is the hardest case."""
    for ious in pet_ious.values():
        covered = []
        for _ in range(400):
            sizes = np.ceil(rng.lognormal(0.5, 1.1, count)).astype(int) if unequal else 1
            groups = np.repeat(np.arange(count), sizes)
            found = statistics.mean(rng.choice(ious, count)[groups], groups)
            covered.append(found.low <= ious.mean() <= found.high)
        assert np.mean(covered) >= 0.92


def test_on_many_groups_the_interval_is_as_narrow_as_scipys(rng, pet_ious):
    ious = rng.choice(pet_ious["sam-vit-b"], 200)
    found = statistics.mean(ious, np.arange(200))
    low, high = stats.bootstrap([ious], np.mean, method="percentile", rng=rng).confidence_interval
    assert found.high - found.low == pytest.approx(high - low, rel=0.08)


@given(st.integers(0, 10**6), st.integers(10, 30), st.integers(1, 4))
def test_a_verdict_and_its_interval_agree(seed, count, candidates):
    rng = np.random.default_rng(seed)
    base = pd.DataFrame({"id": range(60), "group": np.arange(60) % count, "iou": 0.5, "model": "base"})
    others = [
        base.assign(model=f"m{n}", iou=0.5 + (rng.normal(0.03, 0.1, 60) * (rng.random(60) < 0.7)).round(2))
        for n in range(candidates)
    ]
    for found in statistics.compare(pd.concat([base, *others]), "iou", "base"):
        assert found.significant == (not found.difference.low <= 0 <= found.difference.high)


def test_a_differences_interval_ends_where_scipys_test_turns(rng):
    changes = rng.normal(0.3, 1, 11)
    found = statistics.difference(changes, range(11))

    def p(true_mean):
        shifted = [changes - true_mean]
        return stats.permutation_test(shifted, np.sum, permutation_type="samples", n_resamples=np.inf).pvalue

    assert p(found.low - 1e-6) < 0.05 <= p(found.low + 1e-6)
    assert p(found.high + 1e-6) < 0.05 <= p(found.high - 1e-6)


def test_half_the_reach_takes_four_times_the_groups():
    change = statistics.Estimate(0.125, -0.125, 0.5)
    assert statistics.groups_needed(change, 20) == 81
    assert statistics.groups_needed(change, 20, threshold=0.125) is None
    assert statistics.groups_needed(statistics.Estimate(0.1), 4) == 10


@given(st.permutations(range(24)))
def test_row_order_changes_nothing(order):
    values, groups = np.sin(np.arange(24)), np.array([f"g{index % 16}" for index in range(24)])
    first, second = statistics.mean(values, groups), statistics.mean(values[order], groups[order])
    assert (first.low, first.high) == pytest.approx((second.low, second.high))
    assert statistics.sign_flip(values, groups) == statistics.sign_flip(values[order], groups[order])


@pytest.mark.parametrize(("count", "enough"), [(9, False), (10, True)])
def test_ten_groups_are_needed(rng, count, enough):
    groups, values = np.arange(200) % count, rng.random(200)
    assert statistics.mean(values, groups).has_interval == enough
    assert np.isfinite(statistics.sign_flip(values, groups)) == enough
    assert np.isfinite(statistics.correlation(values, rng.random(200), groups).value) == enough


def test_equal_values_have_no_interval_or_correlation(rng):
    values, groups = np.full(30, 0.7), np.arange(30)
    assert statistics.mean(values, groups).value == pytest.approx(0.7)
    assert not statistics.mean(values, groups).has_interval
    assert np.isnan(statistics.correlation(values, rng.random(30), groups).value)


def test_a_missing_value_is_not_dropped():
    values, groups = np.r_[np.nan, np.arange(19)], np.arange(20)
    assert np.isnan(statistics.mean(values, groups).value)
    assert np.isnan(statistics.sign_flip(values, groups))
    assert np.isnan(statistics.auroc(values, groups < 10, groups).value)


@pytest.mark.parametrize(("count", "resamples", "tolerance"), [(12, np.inf, 1e-12), (40, 50_000, 0.01)])
def test_sign_flip_is_scipys_permutation_test(rng, count, resamples, tolerance):
    groups = np.arange(100) % count
    changes = rng.normal(0.35, size=100)
    expected = stats.permutation_test(
        [np.bincount(groups, changes)], np.sum, permutation_type="samples", n_resamples=resamples, rng=0
    )
    assert statistics.sign_flip(changes, groups) == pytest.approx(expected.pvalue, abs=tolerance)


def test_sign_flip_by_hand():
    assert statistics.sign_flip(np.ones(10), np.arange(10)) == 2 / 1024
    assert statistics.sign_flip(np.zeros(30), np.arange(30)) == 1
    assert statistics.sign_flip(np.ones(99), np.arange(99)) == 1 / (1 + statistics.FLIPS)


def test_holm_by_hand():
    found = statistics.holm([0.01, 0.04, np.nan, 0.03, 0.005])
    np.testing.assert_allclose(found, [0.03, 0.06, np.nan, 0.06, 0.02])
    assert list(statistics.holm([0.6, 0.7])) == [1, 1]


def test_compare_pairs_by_id_and_corrects():
    base = pd.DataFrame({"id": range(10), "group": range(10), "iou": np.linspace(0.1, 0.8, 10)})
    better = base.assign(model="better", iou=base.iou * 1.1)[::-1]
    mixed = base.assign(model="mixed", iou=base.iou + np.r_[0.1, -0.1, -0.1, np.zeros(7)])
    first, second = statistics.compare(pd.concat([better, base.assign(model="a"), mixed]), "iou", "a")
    assert (first.name, first.wins, first.p, first.significant) == ("better", 10, 2 * 2 / 1024, True)
    assert first.difference.value == pytest.approx(0.045)
    assert (second.wins, second.losses, second.ties, second.significant) == (1, 2, 7, False)


@pytest.mark.parametrize(("ranked", "reference"), [(False, stats.pearsonr), (True, stats.spearmanr)])
def test_correlations_match_scipy_with_ties(rng, ranked, reference):
    groups, x = np.arange(120) % 40, rng.random(120).round(1)
    y = (x**3 + 0.3 * rng.normal(size=120)).round(1)
    found = statistics.correlation(x, y, groups, ranked=ranked)
    assert found.value == pytest.approx(reference(x, y).statistic)
    assert (found.low, found.high) == scipy_interval(lambda rows: reference(x[rows], y[rows])[0], groups)


def test_calibration_error_by_hand():
    # The top bin holds 0.95 and a raw 1.05 against a mean IoU of 0.8; the others are off by 0.2 and 0.
    found = statistics.calibration_error([0.95, 1.05, 0.35, 0.55], [1, 0.6, 0.55, 0.55], range(4))
    assert found.value == pytest.approx((2 * 0.2 + 0.2 + 0) / 4)


@pytest.mark.parametrize("objects", [10, 50, 200])
def test_a_calibrated_model_has_no_calibration_error(rng, objects):
    found = []
    for _ in range(60):
        scores = rng.uniform(0.2, 0.95, objects)
        ious = rng.beta(3 * scores, 3 * (1 - scores))
        found.append(statistics.calibration_error(scores, ious, np.arange(objects)))
    assert np.mean([error.low > 0 for error in found]) <= 0.07
    assert np.mean([error.value for error in found]) < 0.2 / np.sqrt(objects)  # under one standard error


def test_a_known_calibration_error_is_found(rng):
    scores = rng.uniform(0.3, 0.7, 400)
    ious = scores + np.where(scores > 0.5, -0.15, 0.15) + rng.normal(0, 0.1, 400)
    found = statistics.calibration_error(scores, ious, np.arange(400))
    assert found.value == pytest.approx(0.15, abs=0.015) and 0.1 < found.low < 0.15 < found.high


def test_a_mean_of_means_weighs_datasets_equally_and_keeps_their_groups_apart(rng):
    assert statistics.mean_of_means([0, 0, 0.3, 1], list("aaab"), range(4)).value == pytest.approx(0.55)
    a, b = rng.random(90), rng.random(60)
    found = statistics.mean_of_means([*a, *b], ["a"] * 90 + ["b"] * 60, [*range(90), *range(60)])
    expected = stats.bootstrap((a, b), lambda a, b: (a.mean() + b.mean()) / 2, method="percentile", rng=rng)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval, abs=0.006)


def test_a_dataset_too_small_for_an_interval_has_no_weight_among_others(rng):
    values, datasets = rng.random(43), np.repeat(["a", "b", "tiny"], [20, 20, 3])
    with_tiny = statistics.mean_of_means(values, datasets, range(43))
    assert with_tiny == statistics.mean_of_means(values[:40], datasets[:40], range(40))
    change = statistics.difference(values, range(43), datasets=datasets)
    assert change.value == pytest.approx(values[:40].mean()) and change.has_interval
    small_ones = np.arange(43) // 9
    assert not statistics.mean_of_means(values, small_ones, range(43)).has_interval
    assert not statistics.difference(values, range(43), datasets=small_ones).has_interval


def test_auroc_matches_scikit_learn(rng):
    failed, groups = rng.random(200) < 0.3, np.arange(200) // 2
    good, poor = (rng.normal(size=200) - 2 * failed).round(1), (rng.normal(size=200) - failed / 2).round()
    found = statistics.auroc(good, failed, groups)
    assert found.value == pytest.approx(roc_auc_score(failed, -good))
    assert (found.low, found.high) == scipy_interval(
        lambda rows: np.mean(np.sign(good[rows][~failed[rows], None] - good[rows][failed[rows]])) / 2 + 0.5,
        groups,
    )
    gain = statistics.auroc(good, failed, groups, less=poor)
    assert gain.value == pytest.approx(roc_auc_score(failed, -good) - roc_auc_score(failed, -poor))
    assert gain.low > 0


def test_auroc_needs_failures(rng):
    signal, groups = rng.random(100), np.arange(100)
    assert np.isnan(statistics.auroc(signal, groups < 0, groups).value)
    assert not statistics.auroc(signal, groups < 9, groups).has_interval
    assert statistics.auroc(signal, groups < 10, groups).has_interval


def test_frontier_by_hand():
    assert list(statistics.frontier([0.9, 0.8, 0.7, 0.8, 0.8], [3, 1, 2, 1, 2])) == [1, 1, 0, 1, 0]


@given(st.integers(0, 1000))
def test_rank_agreement_is_kendalls_tau_of_the_means(seed):
    first, second = np.random.default_rng(seed).integers(4, size=(2, 4, 6))  # ties are common
    found = statistics.rank_agreement(first, second, range(4))
    assert found.value == pytest.approx(
        stats.kendalltau(first.mean(0), second.mean(0)).statistic, nan_ok=True
    )
