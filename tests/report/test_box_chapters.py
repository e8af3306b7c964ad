"""The heatmap, attack and users chapters. Their cells run without a kernel, and any warning is an error."""

import base64
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from chapter_runs import run_chapter
from matplotlib import pyplot as plt
from scipy import stats
from squares import square, write_function, write_masks
from studies import write_model, write_study

from segaudit import SegauditError, Study, analysis
from segaudit.analysis import attacks, users
from segaudit.bundle import ROOT
from segaudit.measurements.boxgrid import PLAUSIBLE, Heatmap
from segaudit.report import render

CHAPTERS = ("heatmaps", "attack", "users")
FILL = (
    "(prompt[0] <= np.arange(60)) & (np.arange(60) <= prompt[2])"
    " & ((prompt[1] <= np.arange(20)) & (np.arange(20) <= prompt[3]))[:, None]"
)
"""A model whose mask is its box."""


@pytest.fixture(autouse=True)
def charts_are_drawn_but_not_saved(monkeypatch):
    """Saving is most of a chapter's time, and the renderer has its own tests."""
    monkeypatch.setattr(render, "to_pdf", lambda figure: b"")
    monkeypatch.setattr(render, "to_svg", lambda figure: plt.close(figure) or b"")


def viewer_maps(html):
    scripts = re.findall(r'data-source="data:text/javascript;base64,([^"]*)"', html)
    return [json.loads(base64.b64decode(script).partition(b"=")[2].rstrip(b";")) for script in scripts]


def test_odd_objects_and_odd_models(tmp_path):
    ring = square(side=13) - np.roll(square(side=7), (3, 3), (0, 1))
    masks = {"dot": square(side=1), "full": np.full((20, 60), 255, np.uint8), "ring": ring}
    write_model(tmp_path, "clicks", prompts=("point",))
    blank = write_function(tmp_path, "blank", "np.zeros(image.shape[:2], bool)", ("box",))
    broken = write_function(
        tmp_path, "broken", "(image[..., 0] > 99) & bool(1 // int(image.min() < 99))", ("box",)
    )
    file = write_study(
        tmp_path,
        models=["near.py", "clicks.py", blank, broken],
        data=[{"source": write_masks(tmp_path / "odd", masks), "masks": "merged"}],
        tables=["heatmap", "attack", "users"],
        objects={"heatmap": ["dot", "full"]},
        attack={"methods": ["bounded"], "budgets": [0.25], "evaluations": 4},
    )
    study = Study.open(file).run()
    heatmaps, attack, boxes = (run_chapter(name, study) for name in CHAPTERS)
    for run in (heatmaps, attack, boxes):
        assert "clicks takes no boxes" in run.text and "broken raised an error on 1" in run.text
        assert not re.search(r"\([-+\d.%]+ to |better than|worse than", run.text)
    assert "blank gives no gradients" in attack.text and "No person drew" in boxes.text
    assert set(attack.variables["quoted"].search) == {"bounded 0.25"}
    means = boxes.variables["means"].set_index("model")
    assert means.iou[["blank", "broken"]].tolist() == pytest.approx([0, 2 / 3])
    assert len(boxes.variables["drawn"]) == 3 * 3


def test_a_study_without_these_tables_and_one_without_its_data(tmp_path):
    study = Study.open(write_study(tmp_path, models=["near.py"], tables=["attack"])).run()
    assert run_chapter("attack", study).html.count('class="picture') == 3
    shutil.rmtree(tmp_path / "discs")
    assert 'class="picture' not in run_chapter("attack", study).html
    other = Study.open(write_study(tmp_path / "other", 1, models=["near.py"], tables=["primary"])).run()
    for name in CHAPTERS:
        run = run_chapter(name, other)
        assert render.NOT_MEASURED in run.text and "<img" not in run.html and "<table" not in run.html


def test_the_viewer_comes_first_on_the_steepest_plausible_cliff_of_the_stored_maps():
    study = Study.open(out=ROOT / "data" / "report" / "main")
    run = run_chapter("heatmaps", study)
    stored = [Heatmap.from_row(row) for _, row in study.table("heatmap").iterrows()]
    cliffs = pd.concat([heatmap.cliffs for heatmap in stored], ignore_index=True)
    telling = cliffs.loc[cliffs["drop"][cliffs.ciou_loss <= PLAUSIBLE].idxmax()]
    first, *others = viewer_maps(run.html)
    column, row = first["jumps"][0]["cell"]
    box = [first["lows"][0][column], first["lows"][1][row], first["highs"][0][column], first["highs"][1][row]]
    assert box == telling.box_high and len(others) == len(stored) - 1
    assert run.html.index("segaudit-viewer") < min(run.html.index("<table"), run.html.index("<img"))
    totals = analysis.overall(run.variables["totals"])
    assert totals.cliffs.sum() == study.table("heatmap").cliffs.sum()
    assert totals.plausible_drop.max() == pytest.approx(telling["drop"])
    steep = run_chapter("heatmaps", study, cliff_drop=0.5, budget=0.1, pictured=0).variables["cliffs"]
    assert len(steep) == (cliffs["drop"] > 0.5).sum()
    assert steep.plausible.sum() == ((cliffs["drop"] > 0.5) & (cliffs.ciou_loss <= 0.0522)).sum()
    with pytest.raises(SegauditError, match="not known"):
        run_chapter("heatmaps", study, cliff_drop=0.01)


def test_the_attack_chapter_s_figures_are_the_table_s():
    study = Study.open(out=ROOT / "data" / "report" / "sample")
    run, rows = run_chapter("attack", study, budget=0.7).variables, study.table("attack")
    assert set(run["quoted"].search) == {"bounded 0.75"}
    assert attacks.quoted(run["rows"]).index.equals(study.headline("attack").index)
    bounded = rows[(rows.method == "bounded") & ~rows.enclosing & (rows.model == "sam-vit-b")]
    line = attacks.curve(run["means"]).query("model == 'sam-vit-b' and box == 'worst box'")
    expected = {0: bounded.iou_tight.mean(), **bounded.groupby("budget").iou_min.mean()}
    assert dict(zip(line.budget, line.iou, strict=True)) == pytest.approx(expected)
    paper = (
        rows[rows.method == "paper"].groupby("model", sort=False)[["iou_tight", "iou_min", "iou_max"]].mean()
    )
    assert run["changes"].share_lost.tolist() == pytest.approx(list(1 - paper.iou_min / paper.iou_tight))
    assert run["changes"].gained.tolist() == pytest.approx(list(paper.iou_max - paper.iou_tight))


def squares_study(folder, **settings):
    """Twelve squares of 9 pixels, under a model whose mask is its box."""
    write_masks(folder / "squares", {f"n{n:02}": square(left=10 + n) for n in range(12)})
    model = write_function(folder, "filled", FILL, ("box",))
    return Study.open(write_study(folder, models=[model], tables=["users"], objects={}, **settings)).run()


def test_people_a_detector_and_the_simulation_stay_apart_and_a_third_device_removes_nothing(tmp_path):
    drawn = [
        (f"n{n:02}", f"{device}{user}", device, 10 + n - slip - user, 5, 18 + n + n % 3, 13)
        for n in range(11)
        for device, slip in (("desktop", 1), ("mobile", 4))
        for user in range(2)
    ]
    drawn += [("n11", "ada", "a tablet", 20, 5, 29, 13), ("n99", "ada", "a tablet", 1, 2, 3, 4)]
    pd.DataFrame(drawn, columns=["id", "user", "device", "x1", "y1", "x2", "y2"]).to_csv(
        tmp_path / "boxes.csv"
    )
    results = [{"image_id": f"n{n:02}", "bbox": [10 + n, 5, 10, 9], "score": 1} for n in (0, 0, 1, 2)]
    (tmp_path / "found.json").write_text(json.dumps(results))
    given = {"people": "boxes.csv", "detected": "found.json", "plain": None}
    study = squares_study(
        tmp_path, data=[{"source": "squares", "name": k, "boxes": v} for k, v in given.items()]
    )
    run = run_chapter("users", study, failure_iou=0.7)
    found, table = run.variables, study.table("users")

    means = found["means"].query("dataset == 'detected'").iloc[0]
    assert (means.source, means.objects, means.iou) == ("detector", 3, pytest.approx(0.9))
    assert users.detections(study).to_numpy().tolist() == [["detected", 3, 9, 1, 0.25]]
    real = table[table.source == "real"]
    catastrophic = (real.iou < 0.7).groupby(real.id).mean().mean()
    assert found["means"].query("dataset == 'people'").catastrophic.item() == pytest.approx(catastrophic)

    gammas = users.gammas(found["drawn"])
    shape, _, scale = stats.gamma.fit(real.ciou_loss[real.device == "mobile"], floc=0)
    mobile = gammas[gammas.device == "mobile"].iloc[0]
    assert (mobile.boxes, mobile["shape"], mobile.scale) == pytest.approx((22, shape, scale))
    assert "detector" not in set(gammas.source)

    for result, column in ((found["device_losses"], "ciou_loss"), (found["device_ious"], "iou")):
        [pair] = result.itertuples()
        by_device = real.groupby("device")[column].mean()
        assert (pair.device, pair.baseline, pair.verdict, pair.losses) == ("mobile", "desktop", "worse", 11)
        assert pair.difference == pytest.approx(by_device["mobile"] - by_device["desktop"])
    for words in (
        "45 boxes drawn by 5 people",
        "3 boxes from a detector",
        "found 3 of 12",
        "the data: 1 box.",
    ):
        assert words in run.text


@pytest.mark.parametrize("private", [False, True])
def test_boxes_that_name_no_one_are_not_one_person_s_and_one_box_has_no_spread(tmp_path, private):
    (tmp_path / "boxes.csv").write_text("id,x1,y1,x2,y2\nn00,10,5,18,13\nn01,11,5,28,13")
    study = squares_study(tmp_path, data=[{"source": "squares", "boxes": "boxes.csv"}], private=private)
    run = run_chapter("users", study)
    assert run.variables["means"].iou.tolist() == [0.75] and run.variables["spread"].empty
    assert "2 boxes drawn by people who are not named" in run.text and "1 person" not in run.text


def test_a_private_viewer_has_its_maps_and_nothing_of_the_objects(tmp_path):
    file = write_study(tmp_path, models=["near.py"], tables=["heatmap"], heatmap={"window": 25}, private=True)
    study = Study.open(file).run()
    assert Heatmap.from_row(study.table("heatmap").iloc[0]).masks
    [shown] = viewer_maps(run_chapter("heatmaps", study, pictured=0).html)
    assert (shown["photograph"], shown["truth"], shown["masks"]) == (None, None, {})
