"""A Python file's model keeps no rows that it would no longer give."""

import numpy as np
import pytest
from studies import stored_rows, write_data, write_study

from segaudit.study import Study
from segaudit.study.verify import verify

HEAD = """\
from pathlib import Path
import numpy as np
import segaudit as sa

HERE = Path(__file__).parent
"""
KINDS = {
    "a constant in a neighbour's neighbour": """
from first import LEVEL
model = sa.wrap(lambda image, box: image[..., 0] > LEVEL)
""",
    "weights from np.load, in a closure": """
def make(level):
    return lambda image, box: image[..., 0] > level
model = sa.wrap(make(np.load(HERE / "level.npy")))
""",
    "a file that is read at each call": """
model = sa.wrap(lambda image, box: image[..., 0] > np.load(HERE / "level.npy"))
""",
}


def set_level(folder, level):
    (folder / "first.py").write_text("from second import LEVEL")
    (folder / "second.py").write_text(f"LEVEL = {level}")
    np.save(folder / "level.npy", level)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_outside_the_file_renews_its_rows_and_undoing_it_brings_them_back(tmp_path, kind):
    write_data(tmp_path / "discs")
    (tmp_path / "mine.py").write_text(HEAD + KINDS[kind])
    gate = {"metric": "iou", "at_least": 0.5}
    study = write_study(tmp_path, models="mine.py", tables=["primary", "attack"], gates=[gate])
    outcomes = []
    for level in (120, 120, 254, 254, 120):
        set_level(tmp_path, level)
        outcomes.append((Study.open(study).run().passed, stored_rows(tmp_path, "primary")))
        assert verify(tmp_path / "out", 2).difference.max() == 0
    assert outcomes == [(True, 5), (True, 5), (False, 10), (False, 10), (True, 10)]


def test_two_files_each_get_their_own_neighbours(tmp_path):
    write_data(tmp_path / "discs")
    for name, level in (("good", 120), ("bad", 254)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(HEAD + next(iter(KINDS.values())))
        set_level(tmp_path / name, level)
    rows = Study.open(write_study(tmp_path, models=["good/good.py", "bad/bad.py"])).table("primary")
    means = rows.groupby("model").iou.mean()
    assert means["good"] > 0.5 > 0.01 > means["bad"]
