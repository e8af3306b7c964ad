import importlib.util
import re
import subprocess
import warnings

import clickable
import jupytext
import numpy as np
import pytest
from matplotlib import pyplot as plt
from stand_in import StandIn

import segaudit as sa
from segaudit import answers
from segaudit.bundle import LESSONS
from segaudit.report import installing
from segaudit.report.lessons import read_lesson, write_lessons


@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    """Each lesson's two notebooks: the teacher's, and the students'."""
    teachers = write_lessons(tmp_path_factory.mktemp("teacher"), solutions=True)
    return list(zip(teachers, write_lessons(tmp_path_factory.mktemp("class")), strict=True))


def code_of(path):
    return [cell.source for cell in jupytext.read(path).cells if cell.cell_type == "code"]


def verdicts(cells, capsys):
    """What the checks print. Any warning is an error."""
    with warnings.catch_warnings(action="error"):
        exec("\n".join(cells), {})
    plt.close("all")
    return re.findall(r"^(?:Right\.|Not yet\.|Not answered yet\.)", capsys.readouterr().out, re.MULTILINE)


@pytest.mark.parametrize("number", range(len(LESSONS)))
def test_the_checks_pass_the_solutions_and_no_other_answer(number, handed_out, monkeypatch, capsys):
    whole = sa.load_dataset("sample")
    few = whole.select(["voc#17", "voc#19", "arc2017#4", "arc2017#1"]) if number in (0, 1, 4) else whole
    model = StandIn()
    if "clicks" in LESSONS[number].stem:
        model = sa.wrap(clickable.paint, prompts=["clicks"])
    monkeypatch.setattr(sa, "load_model", lambda name: model, raising=False)
    monkeypatch.setattr(sa, "load_dataset", lambda name: few, raising=False)
    monkeypatch.setattr(plt, "show", plt.close)
    teachers, students = map(code_of, handed_out[number])
    assert len(set(teachers) - set(students)) == handed_out[number][1].read_text().count("**Exercise") == 3
    solved = verdicts(teachers, capsys)
    assert len(solved) >= 3 and set(solved) == {answers.RIGHT}
    guesses = [cell.replace(" = ...", " = 7.5") for cell in students]
    assert verdicts(guesses, capsys) == [answers.WRONG] * len(solved)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ([0.5, 0.5004], "Right."),
        ([0.5, 0.51], "Not yet."),
        (0.5, "Not yet."),
        ("a", "Not yet."),
        (..., "Not an"),
    ],
)
def test_an_answer_must_have_the_shape_and_the_values(answer, verdict, capsys):
    answers.check(answer, np.array([0.5, 0.5]), "A hint.")
    assert capsys.readouterr().out.startswith(verdict)


def test_the_line_that_shows_of_a_folded_cell_gives_nothing_away(handed_out):
    cells = [cell for pair in handed_out for path in pair for cell in jupytext.read(path).cells]
    shown = {cell.source.splitlines()[0] for cell in cells if "jupyter" in cell.metadata}
    assert shown == {"# Run this cell to check your answer.", "# Solution"}


def test_the_lessons_are_numbered_and_linked_in_order(handed_out):
    names = [students.name for _, students in handed_out]
    for place, (_, students) in enumerate(handed_out):
        cells = jupytext.read(students).cells
        assert cells[0].source.startswith(f"# Lesson {place + 1}: ")
        neighbours = names[max(place - 1, 0) : place] + names[place + 1 : place + 2]
        assert re.findall(r"\]\((.+)\)", cells[-1].source) == neighbours


@pytest.mark.parametrize(
    ("address", "source"),
    [("https://example.org/segaudit", "git+https://example.org/segaudit"), ("", "a.whl")],
)
def test_the_set_up_cell_installs_segaudit_only_where_it_is_missing(address, source, monkeypatch):
    commands = []
    monkeypatch.setattr(installing, "repository", lambda: address)
    cell = read_lesson(LESSONS[0], "a.whl").cells[1].source
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    exec(cell, {})
    assert not commands
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(cell, {})
    assert [command[1:] for command in commands] == [["-m", "pip", "install", "--quiet", source]]


def test_answers_are_never_overwritten(tmp_path):
    last = tmp_path / f"{LESSONS[-1].stem}.ipynb"
    last.write_text("my answers")
    with pytest.raises(sa.SegauditError, match="exists"):
        write_lessons(tmp_path)
    assert last.read_text() == "my answers" and list(tmp_path.iterdir()) == [last]
