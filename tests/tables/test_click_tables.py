"""The three tables of corrective clicks in a study: their rows, gates, chapter and commands."""

import json

import numpy as np
import pandas as pd
import pytest
from chapter_runs import run_chapter
from clickable import stripes
from PIL import Image
from squares import write_function
from studies import TESTS, write_model, write_study
from typer.testing import CliRunner

import segaudit as sa
from segaudit import analysis, tables
from segaudit.analysis.clicks import by_round
from segaudit.cli import app
from segaudit.study.verify import verify

TABLES = ["clicks", "click_attack", "click_map"]
WIDTHS = [(12, 8, 4), (24,), (23, 1)] * 4
"""The bucket needs a click for each stripe. To reach 0.9 it needs three, one and one."""


def write_clickable(folder, name, body):
    lines = [f"import sys; sys.path.append({str(TESTS)!r})", "import clickable, segaudit as sa"]
    (folder / f"{name}.py").write_text("\n".join([*lines, f"model = {body}"]))
    return f"{name}.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicked")
    for number, widths in enumerate(WIDTHS):
        sample = stripes(widths, height=24 + number)
        for part, pixels in (("images", sample.image), ("masks", sample.mask)):
            (folder / "stripes" / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / "stripes" / part / f"{number:02}.png")
    models = [
        write_clickable(folder, "bucket", "clickable.bucket()"),
        write_clickable(folder, "brush", "clickable.brush(6)"),
        write_function(folder, "single", "image[..., 0] > 0", ("point",)),
        write_function(folder, "raising", "image[..., 0] > 0, 1 // (len(image) - 34)", ("clicks",)),
    ]
    gates = [
        {"metric": "noc_90", "model": "bucket", "at_most": 12},
        {"metric": "noc_90", "model": "brush", "no_worse_than": "bucket"},
        {"metric": "iou_at_1", "model": "brush", "where": {"start": "box"}, "at_least": 0.5},
    ]
    sizes = {"clicks": "all", "click_attack": ["00", "03"], "click_map": ["03"]}
    settings = {"tables": TABLES, "objects": sizes, "clicks": {"boxed": 10}, "click_map": {"cells": "all"}}
    sa.Study.open(write_study(folder, 0, models=models, data="stripes", gates=gates, **settings)).run()
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return sa.Study.open(out=folder / "out")


def test_each_model_gets_the_starts_that_it_takes(study):
    rows = study.table("clicks")
    assert rows.groupby(["model", "start"]).size().to_dict() == {
        ("bucket", "click"): 12,
        ("brush", "click"): 12,
        ("brush", "box"): 10,
        ("brush", "user"): 10,
        ("raising", "click"): 12,
    }
    assert not rows.feedback.any() and set(rows["rank"][rows.predictions.notna()]) <= {0, 1}
    assert set(study.table("click_map").model) == {"bucket", "brush", "single", "raising"}


def test_rows_are_those_of_interact_and_count_the_stripes(study):
    bucket = study.headline("clicks").query("model == 'bucket'").sort_values("id")
    assert bucket.noc_90.tolist() == [3, 1, 1] * 4
    assert bucket.iou_area.iloc[0] == pytest.approx((1 / 4 + 5 / 6 + 17.5) / 19)
    row = study.table("clicks").query("start == 'user'").head(1)
    model, sample = sa.load_model(study.out.parent / "brush.py"), study.sample("stripes", row.id.item())
    direct, stored = sa.interact(model, sample, start="user"), by_round(row)
    columns = ["click", "x", "y", "positive", "iou"]
    pd.testing.assert_frame_equal(stored[columns].astype(float), direct[columns].astype(float))


def test_an_error_counts_as_twenty_clicks_and_no_mask(study):
    (failed,) = study.headline("clicks").query("failed").itertuples()
    assert (failed.model, failed.id, failed.noc_90, failed.nof_90, max(failed.ious)) == (
        "raising",
        "00",
        20,
        1,
        0,
    )
    assert study.table("click_attack").query("failed").iou_min.tolist() == [0, 0]


def test_gates_and_the_scorecard(study):
    gates = study.gates()
    assert gates.verdict.tolist() == ["passed", "failed", "passed"]
    assert (gates.value[0], gates.value[2]) == pytest.approx((5 / 3, 1))
    cells = analysis.scorecard(study).cells.query("model == 'bucket'").set_index("measure").value
    assert cells.to_dict() == pytest.approx({"noc_90": 5 / 3, "iou_min": 1 / 3})


@pytest.mark.parametrize(
    "gate",
    [
        {"metric": "noc_90", "where": {"start": "user"}},
        {"metric": "iou_min", "table": "click_attack", "where": {"click": 3}},
    ],
)
def test_a_gate_on_what_is_not_measured_is_refused_before_any_work(tmp_path, gate):
    file = write_study(tmp_path, 1, clicks={"starts": "click"}, gates=[gate | {"at_most": 1}])
    with pytest.raises(sa.SegauditError, match="gate"):
        sa.Study.open(file).run()
    assert not (tmp_path / "calls.log").exists()


def test_verify_notices_another_model(folder, tmp_path):
    assert verify(folder / "out", 6, models=["brush"], seed=0).difference.max() < 1e-6
    study = sa.Study.open(out=folder / "out")
    other = sa.load_model(tmp_path / write_clickable(tmp_path, "wide", "clickable.brush(8)"))
    for name in TABLES:
        rows = study.table(name).query("model == 'brush' and id == '03'")
        rows = rows[rows.start == "click"] if name == "clicks" else rows
        way = {"mask_choice": "best_score", "feedback": False}
        pairs = tables.TABLES[name].verify(other, study.sample("stripes", "03"), way, rows)
        assert tables.base.largest_difference(pairs).difference > 0.05


def test_the_chapter(study):
    chapter = run_chapter("clicks", study, setback=0)
    results = {name: chapter.variables[name] for name in ("needed", "curve", "harmed", "starts", "costs")}
    assert results["needed"].set_index("model").noc_90["bucket"] == pytest.approx(5 / 3)
    bucket = results["curve"].query("model == 'bucket'").iou
    assert bucket.tolist()[:3] == pytest.approx([(1 / 2 + 1 + 23 / 24) / 3, (5 / 6 + 2) / 3, 1])
    brush = results["harmed"].set_index("model").loc["brush"]
    assert brush.setbacks == pytest.approx(brush.worse_clicks) and brush.setbacks > 0
    assert results["starts"].objects.tolist() == [10, 10, 10]
    noc = results["starts"].set_index("start").noc_90
    assert results["costs"].set_index("start").difference.to_dict() == pytest.approx(
        {"click": noc["click"] - 1, "user": noc["user"] - 1}
    )
    assert "single, which cannot take several" in chapter.text
    assert all(f'id="figure-{name}"' in chapter.html for name in ("click-map", "rounds", "widest"))


@pytest.mark.parametrize(("private", "maps"), [(False, 1), (True, 1), (False, 0)])
def test_the_chapter_where_no_model_takes_several_clicks(tmp_path, private, maps, caplog):
    write_model(tmp_path, "single")
    settings = {"tables": ["primary", *TABLES], "objects": {"click_map": maps}, "private": private}
    study = sa.Study.open(write_study(tmp_path, 1, models="single.py", **settings)).run()
    assert "no rows in clicks, click_attack," in caplog.text
    chapter = run_chapter("clicks", study)
    assert "single, which cannot take several" in chapter.text
    assert ('id="figure-click-map"' in chapter.html) == (maps and not private)


@pytest.fixture
def command(folder, tmp_path):
    def run(line, out, model="bucket", status=0):
        given = ["--model", folder / f"{model}.py", "--data", folder / "stripes", "--out", tmp_path / out]
        result = CliRunner().invoke(app, [*line.split(), *map(str, given)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if status else tmp_path / out

    return run


def test_the_commands_write_csv(command):
    rounds = pd.read_csv(command("interact --id 00 --id 01", "rounds.csv"))
    assert rounds.click.tolist() == [*range(1, 21)] * 2 and rounds.noc_90.mean() == 2
    assert rounds.iou[:4].tolist() == pytest.approx([1 / 2, 5 / 6, 1, 1])
    assert rounds.loc[0, ["x", "y", "positive"]].tolist() == [16, 16, True]
    cells = pd.read_csv(command("click-map --id 00 --cells all", "map.csv"))
    assert len(cells) == 24 * 24 and np.allclose(
        cells.iou, np.select([cells.x < 17, cells.x < 25], [3, 2], 1) / 6
    )
    attack = pd.read_csv(command("attack-clicks --id 00 --clicks 2 --depth 0", "attack.csv"))
    assert attack.iou_min.tolist() == pytest.approx([1 / 6, 1 / 2])
    assert json.loads(attack.clicks_standard[0]) == [[16, 16, 1]]


@pytest.mark.parametrize(
    "line", ["interact --start user", "click-map --id 00", "attack-clicks --evaluations 4"]
)
def test_the_commands_draw(command, line):
    assert np.asarray(Image.open(command(line, "picture.png", "brush"))).std() > 10


def test_the_commands_refuse_mistakes_in_a_line(command):
    assert "Did you mean 'box'" in command("interact --start bx", "a.csv", status=1)
    assert "No model here takes" in command("interact", "b.csv", "single", status=1)
    assert "depth" in command("attack-clicks --depth 2", "c.csv", status=1)


def test_a_picture_never_replaces_a_file_of_the_dataset(command, folder):
    before = (mask := folder / "stripes" / "masks" / "00.png").read_bytes()
    assert "a file of the dataset" in command("click-map", mask, status=1)
    assert mask.read_bytes() == before
