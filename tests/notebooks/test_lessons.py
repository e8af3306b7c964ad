import jupytext
import pytest
from matplotlib import pyplot as plt
from stand_in import StandIn

import segaudit as sa
from segaudit.report.lessons import write_lessons


def code_of(path):
    return [cell.source for cell in jupytext.read(path).cells if cell.cell_type == "code"]


@pytest.mark.parametrize("number", range(4))
def test_a_lesson_runs_and_every_exercise_has_a_solution_that_the_class_does_not_get(
    number, tmp_path, monkeypatch
):
    monkeypatch.setattr(sa, "load_model", lambda name: StandIn(), raising=False)
    monkeypatch.setattr(plt, "show", plt.close)
    teachers = write_lessons(tmp_path / "teacher", solutions=True)[number]
    students = write_lessons(tmp_path / "class")[number]
    exec("\n".join(code_of(teachers)), {})
    plt.close("all")
    withheld = set(code_of(teachers)) - set(code_of(students))
    assert (
        len(withheld)
        == code_of(students).count("# Your answer")
        == students.read_text().count("**Exercise")
        == 3
    )


def test_answers_are_never_overwritten(tmp_path):
    first = write_lessons(tmp_path)[0]
    first.write_text("my answers")
    with pytest.raises(sa.SegauditError, match="exists"):
        write_lessons(tmp_path)
    assert first.read_text() == "my answers"
