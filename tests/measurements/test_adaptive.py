import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segaudit.measurements.adaptive import find_cliffs, interpolate, rounds

ROWS, COLUMNS = np.mgrid[:90, :120]
TRUTH = np.where(ROWS + COLUMNS / 2 > 70, 0.2, 0.7 + COLUMNS / 1000)


def search(truth, valid=None, **options):
    known = np.full(truth.shape, np.nan)
    for cells in rounds(known, valid, **options):
        known[tuple(cells.T)] = truth[tuple(cells.T)]
    return interpolate(known, valid), ~np.isnan(known)


def test_every_cliff_in_a_disc_with_a_thin_tail_is_found_from_a_fifth_of_its_cells():
    valid = (np.hypot(ROWS - 45, COLUMNS - 45) < 38) | (ROWS == 21) & (COLUMNS > 45)
    iou, evaluated = search(TRUTH, valid)
    for found, true in zip(find_cliffs(iou, evaluated), find_cliffs(TRUTH, valid), strict=True):
        assert found.tolist() == true.tolist() and pytest.approx(found[0], abs=0.5) == [21, 98.5]
    assert abs(iou - TRUTH)[valid].max() < 0.005
    assert evaluated.sum() < valid.sum() / 5


def test_an_island_between_the_lattice_points_is_evaluated():
    valid = (ROWS % 8 == 0) | (COLUMNS % 8 == 0)
    valid[12, 12] = True
    truth = np.where((ROWS == 12) & (COLUMNS == 12), 0.1, 0.9)
    assert search(truth, valid)[0][12, 12] == 0.1


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_every_valid_cell_and_no_other_gets_a_value(height, width, density, seed):
    rng = np.random.default_rng(seed)
    valid, start = rng.random((height, width)) < density, (height // 2, width // 3)
    valid[start] = True
    truth = TRUTH[40 : 40 + height, :width]
    iou, evaluated = search(truth, valid, start=[start])
    assert (np.isfinite(iou) == valid).all() and evaluated[start] and not evaluated[~valid].any()
    assert (iou == truth)[evaluated].all()
    assert (search(truth, valid, method="exhaustive")[1] == valid).all()


def test_a_score_that_is_no_number_ends_the_search():
    with pytest.raises(ValueError, match="must be given a number"):
        search(np.full((3, 3), np.nan))
