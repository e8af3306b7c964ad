"""The report's stored clicks, against the figures that SegNext printed for the same model and frames."""

import numpy as np
import pandas as pd
import pytest
from chapter_runs import run_chapter

from segaudit import Study
from segaudit.bundle import ROOT

FOLDER = ROOT / "data" / "report" / "clicks"


def test_sam_on_davis_gives_segnexts_figures():
    """From the stored IoUs, with none of segaudit's metrics."""
    ious = np.stack(pd.read_parquet(FOLDER / "results" / "clicks").query("start == 'click'").ious)
    assert ious.shape == (345, 20)

    def noc(target):
        return np.where((ious >= target).any(1), (ious >= target).argmax(1) + 1, 20).mean()

    assert noc(0.90) == pytest.approx(5.148, abs=0.03)
    assert noc(0.95) == pytest.approx(10.791, abs=0.05)
    assert ious[:, 4].mean() == pytest.approx(0.9095, abs=0.002)


def test_the_chapter_sets_them_side_by_side():
    chapter = run_chapter("clicks", Study.open(out=FOLDER))
    beside = chapter.variables["beside_segnext"](chapter.variables["objects"])
    assert beside.dataset.tolist() == ["Published by SegNext", "davis345"]
    assert beside.noc_90.tolist() == pytest.approx([5.148, 5.148], abs=0.03)
    assert 'id="table-segnext"' in chapter.html
