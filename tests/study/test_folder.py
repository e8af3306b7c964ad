"""A folder tells of one study, and loses none."""

import json

import pytest
from studies import assert_same_tables, write_study

from segaudit.ledger import book_ledgers
from segaudit.study import Study


@pytest.fixture
def study(tmp_path):
    """A finished study's file. Its folder has a book, with a file of the user's in it."""
    file = write_study(tmp_path, models="near.py", tables=["primary"])
    Study.open(file).run()
    html, executed = book_ledgers(tmp_path / "out")
    html.write("index.html", b"smith00")
    executed.write("index.ipynb", b"smith00")
    (tmp_path / "out" / "html" / "CNAME").touch()
    return file


def book(folder):
    return {file.name for file in folder.glob("out/[he]*/[!.]*") if file.is_file()}


def test_a_smaller_run_keeps_the_earlier_study_and_withdraws_its_book(study, tmp_path):
    Study.open(out=tmp_path / "out").copy_to(tmp_path / "before")
    Study.open(study).run()
    assert book(tmp_path) == {"index.html", "index.ipynb", "CNAME"}
    Study.open(study, limit=2).run()
    assert book(tmp_path) == {"CNAME"} and len(Study.open(out=tmp_path / "out").table("primary")) == 2
    Study.open(study).run()
    Study.open(study, limit=1).run()
    (earlier,) = (tmp_path / "out" / "earlier").iterdir()
    assert_same_tables(earlier, tmp_path / "before")


def test_a_private_run_leaves_nothing_public_even_if_it_is_interrupted(study, tmp_path):
    (tmp_path / "fault.txt").write_text("raise KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt):
        Study.open(study, private=True).run()
    assert book(tmp_path) == {"CNAME"}
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == {"passed": False, "finished": False}
