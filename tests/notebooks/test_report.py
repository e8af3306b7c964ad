"""The published report: its stored results, its own pages, and the README's figures."""

import os
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote, urlparse

import jupytext
import pandas as pd
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats
from typer.testing import CliRunner

from segaudit.bundle import REPORT, REPORT_STUDIES, ROOT
from segaudit.cli import app
from segaudit.report import attack, heatmaps, primary, users
from segaudit.report.edition import Stored, claims, front, lineup
from segaudit.statistics import Estimate
from segaudit.study.reading import read_settings

STAND_IN = "These pictures are of the embedded sample"


@pytest.fixture(scope="module")
def stored():
    return Stored.open()


def plain_rows(study, table):
    """With pandas alone, as the manual shows."""
    names = ["model", "dataset", "id"]
    keys = pd.read_parquet(REPORT / study / "manifest.parquet", columns=["key", *names, "rank"])
    return keys.merge(pd.read_parquet(REPORT / study / "results" / table).drop(columns=names), on="key")


def test_the_readme_repeats_the_stored_findings(stored):
    """When this fails, run tools/readme.py."""
    section = re.search(r"<!-- findings -->(.*)<!-- end -->", (ROOT / "README.md").read_text("utf-8"), re.S)[
        1
    ]
    quoted = dict(re.findall(r"- \*\*(.+?)\.\*\* (.+?)(?= - \*\*|$)", " ".join(section.split())))
    found = front.findings(stored)
    assert len(quoted) >= 3 and quoted == {topic: found[topic][0] for topic in quoted}
    clicks = plain_rows("main", "primary").query("dataset == 'oxford-iiit-pet' and border == 'ignored'")
    boxes = plain_rows("main", "attack").query("budget == 0.5 and not enclosing")
    for topic, rows, column in (("One click", clicks, "iou"), ("A plausible box", boxes, "iou_min")):
        for model, mean in rows.groupby(["model", "dataset"])[column].mean().groupby("model").mean().items():
            assert re.search(rf"{mean:.3f} \([^)]+\) for {model}", quoted[topic])


@pytest.mark.parametrize(
    ("border", "figures"),
    [
        ("background", {"iou": 0.683, "recall": 0.863, "precision": 0.799, "boundary_f1": 0.118}),
        ("ignored", {"iou": 0.826, "recall": 0.863, "precision": 0.961}),
    ],
)
def test_sam_on_pet_agrees_with_a_separate_implementation(stored, border, figures):
    """Those figures are for the same first 100 images, and came from other code."""
    rows = stored.pet(border).query("model == 'sam-vit-b' and rank < 100")
    assert len(rows) == 100
    assert rows[list(figures)].mean().to_dict() == pytest.approx(figures, abs=0.005)


@pytest.mark.parametrize("name", REPORT_STUDIES)
def test_a_stored_study_is_whole_and_is_what_its_file_asks_for(stored, name):
    study = getattr(stored, name).study
    asked = read_settings("sample" if name == "sample" else REPORT / name / "study.yml", {})
    assert study.settings.model_dump(exclude={"out"}) == asked.model_dump(exclude={"out"})
    assert study.failures().empty and all(len(study.table(table)) for table in asked.tables)


def test_the_stored_results_are_small_and_name_no_folder():
    files = [path for path in REPORT.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 20e6
    assert {path.suffix for path in files if ".scratch" not in path.parts} == {
        ".parquet",
        ".json",
        ".yml",
        ".csv",
    }
    for name in REPORT_STUDIES:
        header = pq.read_schema(REPORT / name / "manifest.parquet").metadata[b"segaudit"].decode()
        assert not re.search(r'[" ]/\w+/', header + (REPORT / name / "summary.json").read_text("utf-8"))


def test_the_prose_holds_no_decimal_but_the_protocols_constants():
    notebooks = [*ROOT.glob("notebooks/*.py"), *ROOT.glob("notebooks/report/*.py")]
    prose = " ".join(cell.source for path in notebooks for cell in jupytext.read(path).cells)
    assert set(re.findall(r"\d+\.\d+%?|\d+%", prose)) <= {
        "0.05",
        "0.1",
        "0.25",
        "0.70",
        "0.8%",
        "2.1",
        "5%",
        "95%",
    }


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [(Estimate(0.2, 0.1, 0.3), "held"), (Estimate(0.2, 0.1, 0.29), "failed"), (Estimate(0.3), "unclear")],
)
def test_a_figure_holds_where_our_interval_contains_it(ours, verdict):
    assert claims.covers(ours, 0.3) == verdict


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [(["held", "unclear"], "held"), (["held", "failed"], "mixed"), (["failed"], "failed"), ([], "unclear")],
)
def test_verdicts_combine(parts, verdict):
    assert claims.overall(parts) == verdict


def test_a_separate_draw_adds_its_own_variance():
    assert claims.for_another_draw(Estimate(0.5, 0.375, 0.75), 300, 100) == Estimate(0.5, 0.25, 1)


def test_a_verdict_follows_the_results(stored):
    def verdict(results):
        return next(one.verdict for one in claims.SOURCES["stt-b"](results) if "faster" in one.title)

    timed = [replace(stored, stt_timings=stored.stt_timings.assign(seconds=time)) for time in (1e-6, 1e6)]
    assert list(map(verdict, timed)) == ["held", "failed"]


def test_the_ranking_agrees_with_scipy(stored):
    means = (
        plain_rows("models", "attack")
        .query("budget == 0.5")
        .groupby("model")[["iou_tight", "iou_min"]]
        .mean()
    )
    tau = stats.kendalltau(means.iou_tight, means.iou_min).statistic
    pairs = len(means) * (len(means) - 1) // 2
    said = lineup.ranking(stored.models)[-1]
    assert f"tau is {tau:z.2f} (" in said and f" {round(pairs * (1 - tau) / 2)} of {pairs} pairs" in said


def test_photographs_are_shown_where_they_are_present(fixtures, monkeypatch):
    monkeypatch.setenv("SEGAUDIT_DATA", str(fixtures / "data"))
    results = Stored.open().main
    for view in (primary.gallery, attack.worst_boxes, heatmaps.maps, users.widest_spread):
        text = repr(view(results))
        assert "true outline" in text and STAND_IN not in text and "absent" not in text


def test_the_report_builds_with_no_data_and_reads_offline_on_a_phone(tmp_path, monkeypatch):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    monkeypatch.setenv("SEGAUDIT_DATA", str(tmp_path / "nothing"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = CliRunner().invoke(app, ["book", "--no-lessons", "--out", str(tmp_path)], catch_exceptions=False)
    html = tmp_path / "html"
    assert done.stdout.split()[-1] == str(html / "index.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.route(re.compile("^https?:"), lambda route: (faults.append(route.request.url), route.abort()))
        page.on("pageerror", lambda error: faults.append(error))
        for name in ("index", "claims", "models", "primary", "heatmaps", "attack", "users"):
            page.goto((html / f"{name}.html").as_uri())
            text = page.inner_text("article")
            assert (STAND_IN in text) == (name not in ("index", "claims", "models")), name
            assert not re.search(r"\b(nan|inf|None|Warning:)\b", text) and str(ROOT) not in page.content()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
            assert bool(page.locator("article img:visible").count()) == (name != "claims")
            for link in set(
                page.eval_on_selector_all("a[href^='.'], a[href*='.html']", "a => a.map(x => x.href)")
            ):
                assert not link.startswith("file:") or os.path.exists(unquote(urlparse(link).path)), link  # noqa: PTH110
        for path in (html / "credits.html", *html.glob("manual/*.html")):
            page.goto(path.as_uri())
            edges = page.eval_on_selector_all("td", "all => all.map(td => td.getBoundingClientRect().right)")
            assert max([*edges, page.evaluate("document.documentElement.scrollWidth")]) <= 360, path.name
    assert not faults


def verified(line):
    done = CliRunner().invoke(app, ["verify", *line.split()], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.weights
def test_stored_rows_of_the_sample_are_measured_again():
    assert "2 of 2" in verified(
        "--rows 2 --data sample --model sam2.1-tiny --table attack --table heatmap --seed 0"
    )


@pytest.mark.weights
@pytest.mark.parametrize(("model", "data"), [("sam-vit-b", "oxford-iiit-pet"), ("sam2.1-tiny", "grabcut")])
def test_stored_rows_of_the_datasets_are_measured_again(fixtures, monkeypatch, model, data):
    monkeypatch.setenv("SEGAUDIT_DATA", str(fixtures / "data"))
    assert "1 of 1" in verified(f"--rows 1 --data {data} --model {model} --seed 0")
