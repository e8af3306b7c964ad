"""Notebooks that take turns in a kernel."""

import psutil
import pytest
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

from segaudit import SegauditError
from segaudit.report.execute import kernel


def notebook(*sources):
    return new_notebook(cells=[new_code_cell(source) for source in sources])


def test_a_notebook_finds_nothing_of_the_one_before(tmp_path):
    look = "import os, matplotlib as m; print(os.getpid(), m.rcParams['font.size'], 'left' in dir(), len(In))"
    with kernel(tmp_path) as execute:
        first = execute(notebook(look, "left = 1; m.rcParams['font.size'] = 99"))
        second = execute(notebook(look))
    assert second.cells[0].outputs == first.cells[0].outputs
    assert second.cells[0].execution_count == 1
    assert not psutil.pid_exists(int(first.cells[0].outputs[0].text.split()[0]))


def test_an_error_stops_its_notebook_and_segaudits_own_keeps_its_words(tmp_path):
    refusal = "class SegauditError(Exception): pass\nraise SegauditError('No such model.')"
    with kernel(tmp_path) as execute:
        with pytest.raises(SegauditError, match=r"^No such model\.$"):
            execute(notebook(refusal, "open('reached', 'w')"))
        with pytest.raises(CellExecutionError, match="ZeroDivisionError"):
            execute(notebook("open('here', 'w').close()", "1 / 0"))
    assert [path.name for path in tmp_path.iterdir()] == ["here"]
