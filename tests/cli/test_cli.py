import inspect
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image
from stand_in import StandIn
from studies import calls, write_study
from typer.testing import CliRunner

import segaudit as sa
from segaudit import report
from segaudit.cli import app, options
from segaudit.datasets import DataOptions
from segaudit.models.entries import CATALOGUE
from segaudit.store import Store
from segaudit.study import Study


def segaudit(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("done")
    Study.open(write_study(folder, 11)).run()
    return folder


@pytest.fixture(autouse=True)
def here(done, tmp_path, monkeypatch):
    """Work in a copy of a finished study's folder."""
    shutil.copytree(done, tmp_path, dirs_exist_ok=True)
    (tmp_path / "calls.log").unlink()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "segaudit", "run", "--help"]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in said.stderr.splitlines()}
    assert "--dry-run" in said.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "torch", "rich"}


def test_every_data_option_has_a_flag():
    assert set(inspect.signature(options.data_options).parameters) == set(DataOptions.model_fields) - {"name"}


def test_run_prints_the_findings_and_then_the_books_path(here, monkeypatch):
    monkeypatch.setattr(report, "build", lambda study: Study.open(out=study.out).out / "html" / "index.html")
    *findings, last = segaudit("run study.yml --limit 10").stdout.splitlines()
    mean = Study.open(out="out").table("primary").query("model == 'near'").iou.mean()
    assert last == str(here / "out" / "html" / "index.html") and f"{mean:.3f}" in " ".join(findings)
    assert segaudit("book out --out copy").stdout.strip() == str(here / "copy" / "html" / "index.html")


def test_run_with_no_study_takes_the_embedded_sample(here):
    said = segaudit("run --model near.py --table primary --limit 1 --no-book")
    assert said.stdout.splitlines()[-1] == str(here / "out" / "sample" / "summary.json")
    assert list(Study.open(out="out/sample").table("primary").dataset) == ["sample"]


def test_a_dry_run_counts_and_stores_nothing(here):
    assert "nothing is left" in segaudit("run study.yml --dry-run").stdout
    said = segaudit("run study.yml --dry-run --table primary --table users --mask-choice single").stdout
    assert ["near", "primary", "0", "14"] in map(str.split, said.splitlines())
    assert ["near", "users", "2", "0"] in map(str.split, said.splitlines())
    assert "28 measurements left: about 00:" in said
    segaudit("run study.yml --dry-run --out fresh")
    assert not (here / "fresh").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nothing.yml", "No study file at nothing.yml"),
        ("run stt", "Did you mean 'stt-b'?"),
        ("run study.yml --model sam-vit-x", "Unknown model 'sam-vit-x'"),
        ("run study.yml --model gone.pth", "No such model file"),
        ("run study.yml --data gone/away", "There is no folder"),
        ("run study.yml --device abacus", "Device 'abacus'"),
        ("run study.yml --precision half", "Unknown precision 'half'"),
        ("run study.yml --preprocessing medsam", "Unknown near preprocessing"),
        ("run study.yml --border none-such", "border"),
        ("run study.yml --class liver", "VALUE=NAME"),
        ("run study.yml --boxes gone.csv", "No such file or folder of boxes"),
        ("run study.yml --workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
        ("run study.yml --out near.py", "Cannot write"),
        ("run --out out", "holds a study of discs"),
        ("book discs", "No finished study"),
        ("evaluate --data discs --out x.csv", "Give --model"),
        ("evaluate --model near.py --data discs --out x.png", "Known: .csv"),
        ("evaluate --model near.py --data discs --id jones --out x.csv", "no object 'jones'"),
        ("attack --model near.py --data discs --budget 2 --out x.csv", "less than 1"),
        ("attack --model near.py --data discs --method paper --enclosing --out x.csv", "belong to"),
        ("verify out --table latency", "Unknown table to verify"),
    ],
)
def test_a_mistake_is_one_line_before_any_work(here, line, message):
    said = segaudit(line, options.MISTAKE)
    assert message in said.stderr and len(said.output.splitlines()) == 1
    assert not calls(here)


def test_ctrl_c_says_how_to_resume(here):
    (here / "fault.txt").write_text("raise KeyboardInterrupt")
    assert "the same command resumes" in segaudit("run study.yml --seed 1", options.INTERRUPTED).stderr


def test_a_model_that_calls_exit_does_not_pass(here):
    assert json.loads((here / "out" / "summary.json").read_text())["passed"]
    (here / "fault.txt").write_text("sys.exit()")
    assert "SystemExit" in segaudit("run study.yml --no-book", options.MISTAKE).stderr
    assert not json.loads((here / "out" / "summary.json").read_text())["passed"]
    (here / "near.py").write_text("raise SystemExit")
    assert "near.py failed at line 1" in segaudit("run study.yml --no-book", options.MISTAKE).stderr


def test_a_run_with_a_failed_object_does_not_pass(here):
    (here / "fault.txt").write_text("assert image.shape[1] != 41")
    segaudit("run study.yml --no-book --table primary --out fresh", options.FAILED)
    assert not json.loads((here / "fresh" / "summary.json").read_text())["passed"]
    segaudit("evaluate --model near.py --data discs --out x.csv", options.FAILED)
    assert list(pd.read_csv("x.csv").query("failed").iou) == [0]


def test_a_file_that_may_not_be_used_is_one_line(here, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr("pathlib.Path.read_bytes", refuse)
    assert (
        segaudit("run study.yml", options.MISTAKE).stderr
        == "Error: Cannot use study.yml: Permission denied.\n"
    )


def verdicts(here, *gates, status, flags=""):
    write_study(here, gates=list(gates))
    said = segaudit(f"run study.yml --no-book {flags}", status)
    summary = json.loads((here / "out" / "summary.json").read_text())
    assert (
        summary["passed"] == (status == 0) == (said.stdout.count("Gate ") == said.stdout.count("Gate passed"))
    )
    return summary["gates"]


def test_a_floor_sets_the_exit_status(here):
    rows = Study.open(out="out").table("attack").query("model == 'near'").groupby("budget").iou_min.mean()
    assert rows[0.5] < rows[0.25]
    floor = {"metric": "iou_min", "model": "near", "at_least": float(rows.mean())}
    assert verdicts(here, floor, status=options.FAILED)[0]["value"] == pytest.approx(rows[0.5])
    assert verdicts(here, floor | {"where": {"budget": 0.25}}, status=0)[0]["value"] == pytest.approx(
        rows[0.25]
    )


def test_a_loss_against_a_baseline_fails_unless_it_is_within_the_margin(here):
    means = Study.open(out="out").table("primary").groupby("model").iou.mean()
    gates = [
        {"metric": metric, "no_worse_than": name} for name in ("near", "tight") for metric in ("iou", "hd95")
    ]
    found = verdicts(here, *gates, gates[0] | {"margin": 0.9}, status=options.FAILED)
    assert [gate["passed"] for gate in found] == [False, False, True, True, True]
    assert found[0]["value"] == pytest.approx(means["tight"] - means["near"])
    assert "no verdict" in verdicts(here, gates[2], status=options.FAILED, flags="--limit 9")[0]["detail"]
    unmatched = {"metric": "iou", "table": "stress", "where": {"corruption": "jpeg"}, "at_least": 0}
    assert verdicts(here, unmatched, status=options.FAILED)[0]["detail"] == "no rows match"


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"metric": "iou_mn", "at_least": 1}, "Did you mean 'iou_min'?"),
        ({"metric": "iou", "no_worse_than": "naer"}, "Did you mean 'near'?"),
        ({"metric": "iou", "model": "near", "no_worse_than": "near"}, "no model to set against"),
        ({"metric": "iou_min", "at_least": 1, "where": {"budget": 0.75}}, "not attacked"),
        ({"metric": "iou_min", "at_least": 1, "where": {"budgte": 0.5}}, "Did you mean 'budget'?"),
    ],
)
def test_a_gate_that_could_never_be_judged_is_refused(here, gate, message):
    write_study(here, gates=[gate])
    assert message in segaudit("run study.yml", options.MISTAKE).stderr


def test_evaluate_writes_a_row_an_object(here):
    before = {file.name for file in here.iterdir()}
    segaudit("evaluate --model near.py --data discs --prompt box --class 1==cmd --out x.csv")
    rows, direct = pd.read_csv("x.csv"), sa.evaluate(StandIn(), sa.load_dataset("discs"), prompt="box")
    assert dict(rows.set_index("id").iou) == pytest.approx(dict(direct.set_index("id").iou))
    assert "'=cmd" in set(rows.label) and {file.name for file in here.iterdir()} - before == {
        "x.csv",
        "calls.log",
    }


def test_heatmap_and_attack_write_tables_and_pictures():
    sample, common = sa.load_dataset("discs").by_id("smith03"), "--model near.py --data discs --id smith03"
    segaudit(f"heatmap {common} --cells 7 --method exhaustive --out map.csv")
    cells = pd.read_csv("map.csv")
    boxes = cells[["x1", "y1", "x2", "y2"]].to_numpy()
    assert len(cells) == 49 and list(cells.iou) == pytest.approx(
        sa.score_boxes(StandIn(), sample, boxes, "single")
    )
    segaudit(f"attack {common} --budget 0.25 --enclosing --evaluations 8 --out attack.csv")
    direct = sa.attack(StandIn(), sample, budget=0.25, enclosing=True, evaluations=8, seed=42)
    assert list(pd.read_csv("attack.csv").iou_min) == pytest.approx([direct.iou_min])
    said = segaudit(f"heatmap {common} --cells 7 --out map.png").stdout
    said += segaudit(f"attack {common} --id smith04 --evaluations 4 --out a.png").stdout
    assert said.split() == ["map.png", "a-1.png", "a-2.png"]
    assert all(Image.open(name).convert("L").entropy() > 1 for name in said.split())


def test_verify_passes_on_true_results_and_finds_altered_ones(here):
    said = segaudit("verify out --rows 5").stdout
    assert "5 of 5" in said and all(
        table in said for table in ("primary", "stress", "attack", "heatmap", "users")
    )
    for table, column in (("primary", "dice"), ("attack", "iou_min"), ("users", "iou")):
        rows = pd.read_parquet(folder := here / "out" / "results" / table)
        shutil.rmtree(folder)
        Store(folder.parent).write(table, rows.assign(**{column: rows[column] - 0.01}).to_dict("records"))
        said = segaudit(f"verify out --rows 2 --table {table}", options.FAILED).stdout
        assert "0 of 2" in said and column in said


def test_verify_does_not_pass_on_other_weights_or_absent_data(tmp_path):
    Study.open(write_study(tmp_path, models="near.py", tables=["primary"])).run()
    (tmp_path / "near.py").write_text((tmp_path / "tight.py").read_text())
    assert "are not those that the study measured" in segaudit("verify out", options.MISTAKE).stderr
    shutil.rmtree("discs")
    assert "Nothing can be verified" in segaudit("verify out", options.MISTAKE).stderr


def test_models_check_and_collect(here):
    assert [line.split()[0] for line in segaudit("models").stdout.splitlines()[1:]] == list(CATALOGUE)
    assert "14" in segaudit("check discs --out sheet.png").stdout and (here / "sheet.png").exists()
    page = segaudit("collect --data discs --limit 2 --per-person 1 --out page").stdout.strip()
    assert (here / page).samefile(here / "page" / "index.html")
