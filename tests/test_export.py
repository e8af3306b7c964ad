import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segaudit.errors import SegauditError
from segaudit.export import as_text, from_text, write_csv


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "@SUM(A1)", " -2", 'a,"b"\r=c', "猫 <script>"]
    frame = pd.DataFrame({"id": names, "=change": -0.25, "box": [np.array([1, 2])] * 5})
    with write_csv(frame, tmp_path / "new" / "table.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "'=change", "box"]
    assert rows == [[name, "-0.25", "[1, 2]"] for name in ["'=1+1", "'@SUM(A1)", "' -2", *names[3:]]]


@given(st.text("'=-a \t"))
def test_the_guard_can_be_undone(text):
    assert from_text(as_text(text)) == text
    assert not as_text(text).startswith(("=", "-", "\t"))


def test_a_folder_in_the_way_is_named(tmp_path):
    with pytest.raises(SegauditError, match="Cannot write"):
        write_csv(pd.DataFrame({"id": ["a"]}), tmp_path)
