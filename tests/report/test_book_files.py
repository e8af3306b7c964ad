"""What a build does to a study's folder, and how its notebooks find their study. No kernel runs here."""

import shutil
from contextlib import nullcontext

import jupytext
import nbformat
import pytest
from studies import write_study

from segaudit import SegauditError, Study, report
from segaudit.bundle import ROOT
from segaudit.report import book, execute, installing, site
from segaudit.report.contents import Contents
from segaudit.report.parameters import PARAMETERS, open_finished, open_study

THEIRS = ("html/.git/HEAD", "html/CNAME", "html/_static/logo.png", "executed/mine.ipynb", ".book/draft.md")


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    file = write_study(tmp_path_factory.mktemp("measured"), images=2, tables=["primary"], models=["near.py"])
    return Study.open(file).run()


@pytest.fixture
def study(measured, tmp_path, monkeypatch):
    """Its book has a page for each notebook, with nothing on it."""
    monkeypatch.setattr(execute, "kernel", lambda folder: nullcontext(lambda notebook: notebook))
    monkeypatch.setattr(site, "render_site", lambda pages: {f"{name}.html": b"page" for name in pages})
    return measured.copy_to(tmp_path / "secret-clinic")


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def parameters_of(notebook):
    namespace = {}
    cells = nbformat.read(notebook, 4).cells
    exec(next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())), namespace)
    return namespace


def test_a_book_has_the_chapters_of_its_studys_tables(study):
    report.build(study)
    chapters = {"index", "primary", "paired", "calibration", "method"}
    for folder, pattern in (("html", "*.html"), ("executed", "*.ipynb"), ("html/downloads", "*.ipynb")):
        assert {path.stem for path in (study.out / folder).glob(pattern)} == chapters


def test_every_notebook_is_a_chapter_with_a_place_in_the_contents():
    assert {path.stem for path in (ROOT / "notebooks").glob("*.py")} == set(book.CHAPTERS)
    contents = (ROOT / "_toc.yml").read_text()
    assert all(f": {path.stem}\n" in contents for path in (ROOT / "notebooks").rglob("*.py"))


def test_a_reference_to_an_absent_chapter_becomes_words():
    text = "{doc}`primary`, {doc}`attack`, {doc}`the worst box <attack>`, {doc}`manual/boxes`"
    assert site._without_dead_references(text, ["primary"]) == (
        "{doc}`primary`, the attack chapter (not in this book), the worst box, {doc}`manual/boxes`"
    )


def test_a_rebuild_keeps_the_users_files_and_drops_its_own_old_pages(study, monkeypatch):
    put(study.out, *THEIRS[:2], *THEIRS[3:])
    report.build(study)
    put(study.out, THEIRS[2])
    monkeypatch.delitem(book.CHAPTERS, "paired")
    report.build(study)
    assert [(study.out / name).read_text() for name in THEIRS] == ["mine"] * len(THEIRS)
    assert not list(study.out.rglob("paired.*")) and not list(study.out.glob("*-set-aside"))


@pytest.mark.parametrize("name", ["html/thesis.html", "html", "executed/index.ipynb", "executed"])
def test_someones_own_site_or_notebook_is_refused_and_kept(study, name):
    put(study.out, name)
    with pytest.raises(SegauditError, match="Move it"):
        report.build(study)
    assert (study.out / name).read_text() == "mine"


@pytest.mark.parametrize("private", [False, True])
def test_an_interrupted_build_keeps_the_earlier_book_unless_the_study_is_private(study, private, monkeypatch):
    def interrupt(pages):
        raise KeyboardInterrupt

    report.build(study)
    monkeypatch.setattr(site, "render_site", interrupt)
    monkeypatch.setattr(study, "private", private)
    with pytest.raises(KeyboardInterrupt):
        report.build(study)
    assert bool([*study.out.rglob("*.html"), *study.out.rglob("*.ipynb")]) != private


def test_a_book_is_not_put_beside_a_study_that_changed_meanwhile(study, monkeypatch):
    def another_run_finishes(pages):
        (study.out / "manifest.parquet").write_bytes(b"another study")
        return {"index.html": b"page"}

    monkeypatch.setattr(site, "render_site", another_run_finishes)
    with pytest.raises(SegauditError, match="Another run"):
        report.build(study)
    assert not (study.out / "html").exists()


def test_another_book_does_not_take_a_studys_folder(study):
    with pytest.raises(SegauditError, match="holds a study"):
        Contents([], [book.Page("method")]).build(study.out, lessons=False)


def test_a_notebook_finds_its_study_from_anywhere_and_after_a_move(study, tmp_path, monkeypatch):
    report.build(study)
    notebook = study.out / "executed/primary.ipynb"
    assert "secret-clinic" not in notebook.read_text("utf-8")
    namespace = parameters_of(notebook)
    monkeypatch.chdir(tmp_path)
    assert open_study(namespace).out == study.out

    copied = shutil.copytree(study.out, tmp_path / "moved")
    shutil.rmtree(study.out)
    with pytest.raises(SegauditError, match="Set `out`"):
        open_study(namespace)
    monkeypatch.chdir(copied / "executed")  # as Jupyter does
    assert open_study(namespace).out == copied
    monkeypatch.chdir(tmp_path)
    assert open_study(namespace).out == copied


def test_a_chapter_may_add_parameters_and_a_misspelt_one_is_refused(measured):
    namespace = dict.fromkeys(PARAMETERS) | {"out": measured.out}
    cells = ["import numpy", "out = None\nfailure_iou = 0.25", "# Parameters\nfailure_iou = 0.4\n"]
    assert open_study(namespace | {"In": cells}).out == measured.out
    with pytest.raises(SegauditError, match="Did you mean 'failure_iou'"):
        open_study(namespace | {"In": [*cells[:2], "# Parameters\nfailure_io = 0.4\n"]})


def test_a_study_that_comes_with_segaudit_is_named_without_a_path():
    notebook = jupytext.reads(
        '# %% tags=["parameters"]\nout = None\nexample = None  # pictures\n', "py:percent"
    )
    execute.set_defaults(notebook, {"example": "bundled:data/report/sample", "absent": "x"})
    exec(notebook.cells[0].source, namespace := {})
    assert namespace["out"] is None and open_finished(namespace["example"]).out == ROOT / "data/report/sample"


@pytest.mark.parametrize(
    ("address", "first"), [("https://example.org/x", "git clone https://example.org/x "), ("", "# ")]
)
def test_the_install_pages_commands_need_no_editing(address, first, monkeypatch):
    monkeypatch.setattr(installing, "repository", lambda: address)
    page = installing.with_address((ROOT / "book/install.md").read_text("utf-8"))
    assert "ADDRESS" not in page and page.split("```bash\n")[1].startswith(first)
