import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from stand_in import ellipse

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.prompts import POINT_STRATEGIES, jitter, make_prompt

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=30)).filter(np.any)
ring = ellipse().mask & ~ellipse(radii=(15, 10)).mask


def sample_of(mask, id="object"):
    return Sample(id, np.zeros((*mask.shape, 3), np.uint8), mask, np.zeros_like(mask))


def depth_of(mask):
    return ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


@given(
    masks | st.sampled_from([ring, np.ones((20, 60), bool), np.arange(12).reshape(3, 4) == 11]), st.integers()
)
def test_every_click_lies_in_the_object(mask, seed):
    for strategy in POINT_STRATEGIES:
        x, y = make_prompt(sample_of(mask), strategy, seed)
        assert min(x, y) >= 0 and mask[y, x]


@given(masks)
def test_the_deepest_pixel_is_the_first_that_scipy_finds(mask):
    y, x = np.unravel_index(depth_of(mask).argmax(), mask.shape)
    assert make_prompt(sample_of(mask)).tolist() == [x, y]


def test_prompts_worked_out_by_hand():
    assert make_prompt(sample_of(np.ones((20, 60), bool))).tolist() == [9, 9]
    assert make_prompt(ellipse(), "centroid").tolist() == [38, 28]
    assert make_prompt(sample_of(ring), "centroid").tolist() == [37, 18]
    assert make_prompt(ellipse(), "box").tolist() == [18, 14, 58, 42]


def test_near_boundary_is_at_a_tenth_of_the_greatest_depth():
    sample = ellipse((200, 200), (100, 100), (80, 60))
    clicks = np.array([make_prompt(sample, "near_boundary", seed) for seed in range(30)])
    assert np.abs(depth_of(sample.mask)[clicks[:, 1], clicks[:, 0]] - 6).max() < 0.6
    assert np.ptp(clicks, axis=0).min() > 80


@pytest.mark.parametrize("strategy", ["random", "near_boundary"])
def test_a_random_click_depends_on_the_seed_and_the_object_but_not_on_order(strategy):
    samples = [ellipse(id=name) for name in "abcdef"]
    forwards = [tuple(make_prompt(sample, strategy, 1)) for sample in samples]
    assert [tuple(make_prompt(sample, strategy, 1)) for sample in samples[::-1]] == forwards[::-1]
    assert [tuple(make_prompt(sample, strategy, 2)) for sample in samples] != forwards
    assert len(set(forwards)) > 3


def test_jitter_scales_with_the_prediction_and_stays_in_the_image():
    rng, prediction = np.random.default_rng(0), np.ones((50, 200), bool)
    np.testing.assert_allclose(np.hypot(*(jitter(np.array([90, 25]), prediction, rng) - [90, 25]).T), 10)
    for prompt in ([0, 0], [199, 49], [0, 0, 199, 49]):
        moved = jitter(np.array(prompt), prediction, rng)
        assert moved.min() >= 0 and (moved.reshape(-1, 2) <= [199, 49]).all()
        assert 0 < np.abs(moved - prompt).max() <= 20


def test_an_unknown_strategy_names_the_nearest():
    with pytest.raises(SegauditError, match="Did you mean 'centroid'"):
        make_prompt(ellipse(), "centriod")
