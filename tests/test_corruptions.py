import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from segaudit.corruptions import SEVERITIES, STRENGTHS, corrupt
from segaudit.errors import SegauditError

PHOTOGRAPH = data.astronaut()[:250, 6:506]
PHOTOGRAPH.flags.writeable = False


@pytest.mark.parametrize("name", STRENGTHS)
def test_each_severity_does_more_harm(name):
    errors = [np.abs(corrupt(PHOTOGRAPH, name, s) - PHOTOGRAPH.astype(int)).mean() for s in SEVERITIES]
    assert 0 < errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize("name", STRENGTHS)
@pytest.mark.parametrize("size", [(1, 1), (20, 60), (61, 3)])
def test_size_and_type_are_kept(name, size):
    image = corrupt(PHOTOGRAPH[: size[0], : size[1]], name, 3)
    assert (image.shape, image.dtype) == ((*size, 3), np.uint8)


def test_brightness_is_a_gain_that_saturates():
    pixel = np.uint8([[[0, 100, 200]]])
    assert corrupt(pixel, "bright").tolist() == [[[0, 160, 255]]]
    assert corrupt(pixel, "dark").tolist() == [[[0, 45, 90]]]
    assert corrupt(pixel, "original").tolist() == [[[0, 100, 200]]]


def test_blur_is_scipys_gaussian_of_two_pixels_in_500():
    expected = ndimage.gaussian_filter(PHOTOGRAPH.astype(float), (2, 2, 0), mode="nearest")
    assert np.abs(corrupt(PHOTOGRAPH, "blur") - expected).mean() < 0.5


def test_low_resolution_moves_nothing():
    image = np.zeros((50, 70, 3), np.uint8)
    image[10:30, 21:50] = 255
    assert ndimage.center_of_mass(corrupt(image, "low_resolution"))[:2] == pytest.approx((19.5, 35), abs=0.5)


def test_noise_has_its_stated_strength_and_follows_the_seed():
    grey = np.full((100, 100, 3), 128, np.uint8)
    noisy = corrupt(grey, "noise", seed=1)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 20), abs=0.3)
    assert np.array_equal(noisy, corrupt(grey, "noise", seed=1))
    assert not np.array_equal(noisy, corrupt(grey, "noise", seed=2))


@pytest.mark.parametrize(
    ("name", "severity", "message"), [("blurr", 2, "mean 'blur'"), ("blur", 0, "1, 2 or 3")]
)
def test_mistakes_are_named(name, severity, message):
    with pytest.raises(SegauditError, match=message):
        corrupt(PHOTOGRAPH, name, severity)
