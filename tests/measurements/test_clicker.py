"""The clicker, on shapes worked out by hand and against scipy's transform of the whole image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stock_clicks import plain_click

from segaudit.datasets.sample import Sample
from segaudit.measurements.clicker import Click, correction
from segaudit.prompts import make_prompt


def drawn(picture):
    """A sample and a prediction. m: missed, e: extra, o: rightly found, i and I: ignored, I predicted."""
    cells = np.array([list(row) for row in picture.split()])
    mask, ignore = np.isin(cells, ["m", "o"]), np.isin(cells, ["i", "I"])
    return Sample("drawn", np.zeros((*cells.shape, 3), np.uint8), mask, ignore), np.isin(cells, list("eoI"))


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        pytest.param("..... .mmm. .mmm. .mmm. .....", (2, 2, True), id="the middle of a square"),
        pytest.param("...... .mmmm. .mmmm. .mmmm. .mmmm.", (2, 2, True), id="first of four equals"),
        pytest.param("...m m... ....", (3, 0, True), id="rows come before columns"),
        pytest.param("mmm.eee mmm.eee mmm.eee", (5, 1, False), id="a tie is negative"),
        pytest.param("mmm.ee mmm.ee mmm.ee", (1, 1, True), id="missed is deeper"),
        pytest.param("mmmmmmmm.eee mmmmmmmm.eee .........eee", (10, 1, False), id="depth beats area"),
        pytest.param("mmmmm mmmmm mmmmm mmmmm mmmmm", (2, 2, True), id="the image's edge is a boundary"),
        pytest.param("mmm.. mmm.. mmm.. .....", (1, 1, True), id="in a corner"),
        pytest.param("mmeee mmeee mmeee", (3, 1, False), id="maps that touch stay apart"),
        pytest.param("III.. III.m III..", (4, 1, True), id="ignored pixels are not extra"),
        pytest.param("eeeeo eIIIo eIIIo eeeeo", (0, 0, False), id="ignored pixels bound a map"),
        pytest.param("iiii imii iiii", (1, 1, True), id="ignored pixels are not missed"),
        pytest.param("... ..m ...", (2, 1, True), id="an object of one pixel"),
        pytest.param("m", (0, 0, True), id="an image of one pixel"),
        # The cross's centre is root 2 from the background, and the square's 2. By city blocks both are 2.
        pytest.param(".e..mmm eee.mmm .e..mmm", (5, 1, True), id="depth is Euclidean"),
    ],
)
def test_the_standard_click(picture, expected):
    assert correction(*drawn(picture)).standard == expected


@pytest.mark.parametrize("picture", ["oo. oo.", "ooo", "oI. .i."])
def test_a_perfect_mask_gets_no_click(picture):
    assert correction(*drawn(picture)) is None


def test_a_clicked_pixel_has_no_depth_and_leaves_its_neighbours_theirs():
    shape = drawn("mmmmm mmmmm mmmmm mmmmm mmmmm")
    again = correction(*shape, [Click(2, 2, True)])
    assert (again.standard, again.deepest) == ((1, 1, True), 2)
    assert correction(*drawn("mmm.e mmm.. mmm.."), [Click(1, 1, True)]).standard == (4, 0, False)


def test_a_wrong_pixel_is_clicked_once():
    assert correction(*drawn(".m."), [Click(1, 0, True)]) is None


def test_valid_clicks_are_those_deep_enough():
    square = drawn(" ".join(["m" * 7] * 7))  # rings of depth 1, 2, 3 and 4
    found = correction(*square)
    assert [len(found.valid(share)) for share in (0, 0.25, 0.26, 0.5, 0.75, 1)] == [49, 49, 25, 25, 9, 1]
    assert found.valid(1).tolist() == [[3, 3]]
    assert [3, 3] not in correction(*square, [found.standard]).valid(0).tolist()


@given(st.integers(0, 10**6))
def test_crops_give_the_clicks_of_the_whole_image(seed):
    rng = np.random.default_rng(seed)

    def blocks(share):
        return np.kron(rng.random((5, 6)) < share, np.ones((7, 5), bool))

    mask, prediction = blocks(0.4), np.roll(blocks(0.3), rng.integers(7, size=2), (0, 1))
    mask[10, 10] = True
    sample = Sample("blocks", np.zeros((*mask.shape, 3), np.uint8), mask, blocks(0.1) & ~mask)
    assert correction(sample, np.zeros_like(mask)).standard[:2] == tuple(make_prompt(sample, "deepest"))
    clicked = []
    for _ in range(6):
        expected = plain_click(sample, prediction, clicked, transform="scipy")
        assert correction(sample, prediction, clicked).standard == expected
        clicked.append(Click(*expected))
