"""The published report: its stored results, its own pages, and the README's figures."""

import io
import re
import runpy
import shutil
import subprocess
from urllib.parse import unquote

import jupytext
import pandas as pd
import pyarrow.parquet as pq
import pytest
from bs4 import BeautifulSoup
from chapter_runs import run_chapter
from playwright.sync_api import sync_playwright
from scipy import stats
from typer.testing import CliRunner

from segaudit import Study, analysis
from segaudit.analysis import repair
from segaudit.bundle import ROOT
from segaudit.cli import app
from segaudit.report.contents import Contents
from segaudit.statistics import Estimate
from segaudit.study.reading import read_settings

REPORT = ROOT / "data" / "report"
CONTENTS = Contents.read(ROOT / "notebooks/report/contents.yml")
NUMBER = re.compile(r"(?<![\w.-])[-+]?\d+(?:\.\d+)?(?![\w-]|\.\d)")


@pytest.fixture(scope="module")
def main():
    return Study.open(out=REPORT / "main")


@pytest.fixture(scope="module")
def claims(main):
    return run_chapter("report/claims", main).variables


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    """The report, built with no dataset and no network."""
    folder = tmp_path_factory.mktemp("report")
    environment = {"SEGAUDIT_DATA": str(folder / "nothing"), "HF_HUB_OFFLINE": "1"}
    command = ["book", "--no-lessons", "--out", str(folder)]
    done = CliRunner().invoke(app, command, env=environment, catch_exceptions=False)
    assert done.stdout.split()[-1] == str(folder / "html" / "index.html")
    return folder / "html"


@pytest.fixture(scope="module")
def articles(html):
    pages = {path.name: BeautifulSoup(path.read_bytes(), "html.parser") for path in html.glob("*.html")}
    return {name: page.article for name, page in pages.items() if page.article}


def plain_rows(study, table):
    """With pandas alone, as the manual shows."""
    names = ["model", "dataset", "id"]
    keys = pd.read_parquet(REPORT / study / "manifest.parquet", columns=["key", *names, "group"])
    return keys.merge(pd.read_parquet(REPORT / study / "results" / table).drop(columns=names), on="key")


def test_the_readme_repeats_the_stored_findings(main):
    """When this fails, run tools/readme.py."""
    readme = (ROOT / "README.md").read_text("utf-8")
    quoted = re.search(r"<!-- findings -->\n(.*)\n<!-- end -->", readme, re.DOTALL)[1]
    tool = runpy.run_path(str(ROOT / "tools/readme.py"))
    assert quoted == tool["findings"](run_chapter("report/index", main).variables)

    clicks = plain_rows("main", "primary").query("dataset == 'oxford-iiit-pet' and border == 'ignored'")
    boxes = plain_rows("main", "attack").query("budget == 0.5 and not enclosing")
    boxes = boxes[boxes.groupby("dataset").group.transform("nunique") >= 10]
    for prompt, rows, column in (("one click", clicks, "iou"), ("a sloppy box", boxes, "iou_min")):
        means = rows.groupby(["model", "dataset"])[column].mean().groupby("model").mean()
        assert re.search(rf"{prompt} \| {means['sam-vit-b']:.3f} [^|]+\| {means['sam2.1-tiny']:.3f} ", quoted)


def test_the_readme_and_the_manual_repeat_the_stored_hardening():
    readme, manual = ((ROOT / name).read_text("utf-8") for name in ("README.md", "book/manual/hardening.md"))
    rows = plain_rows("hardening", "repair").query("remedy == 'best_score'")
    means = rows.groupby("model")[["iou_tight", "iou_users", "iou_min", "iou_at_1", "iou_at_5"]].mean()
    assert len(means) == 4
    for _, row in means.iterrows():
        assert " | ".join(f"{value:.3f}" for value in row) in manual
    for base in ("sam-vit-b", "sam2.1-tiny"):
        before, after = means.iou_min[[base, f"{base}-hardened"]]
        assert f"from {before:.2f} to {after:.2f}" in " ".join(readme.split())


@pytest.mark.parametrize(
    ("border", "figures"),
    [
        ("background", {"iou": 0.683, "recall": 0.863, "precision": 0.799, "boundary_f1": 0.118}),
        ("ignored", {"iou": 0.826, "recall": 0.863, "precision": 0.961}),
    ],
)
def test_sam_on_pet_agrees_with_a_separate_implementation(main, border, figures):
    """Those figures are for the same first 100 images, and came from other code."""
    rows = analysis.objects(main, border).query("model == 'sam-vit-b' and rank < 100")
    assert len(rows) == 100
    assert rows[list(figures)].mean().to_dict() == pytest.approx(figures, abs=0.005)


@pytest.mark.parametrize("folder", CONTENTS.studies, ids=lambda folder: folder.name)
def test_a_stored_study_is_whole_and_is_what_its_file_asks_for(folder):
    study = Study.open(out=folder)
    asked = read_settings("sample" if folder.name == "sample" else folder / "study.yml", {})
    unasked = {"out"} | ({"tables"} - asked.model_fields_set)
    assert study.settings.model_dump(exclude=unasked) == asked.model_dump(exclude=unasked)
    assert study.failures().empty and all(len(study.table(table)) for table in study.settings.tables)


def test_the_stored_results_are_small_and_name_no_folder():
    files = [path for path in REPORT.rglob("*") if path.is_file() and ".scratch" not in path.parts]
    assert sum(path.stat().st_size for path in files) < 20e6
    assert {path.suffix for path in files} == {".parquet", ".json", ".yml", ".csv"}
    for manifest in REPORT.rglob("manifest.parquet"):
        header = pq.read_schema(manifest).metadata[b"segaudit"].decode()
        assert not re.search(r'[" ]/\w+/', header + manifest.with_name("summary.json").read_text("utf-8"))


def test_the_prose_holds_no_decimal_but_the_protocols_constants():
    notebooks = [*ROOT.glob("notebooks/*.py"), *ROOT.glob("notebooks/report/*.py")]
    cells = [cell for path in notebooks for cell in jupytext.read(path).cells]
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown")
    constants = {"0.05", "0.1", "0.25", "0.5", "0.70", "0.8%", "2.1", "5%", "95%"}
    assert set(re.findall(r"\d+\.\d+%?|\d+%", prose)) <= constants


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [(Estimate(0.2, 0.1, 0.3), "held"), (Estimate(0.2, 0.1, 0.29), "failed"), (Estimate(0.3), "unclear")],
)
def test_a_figure_holds_where_our_interval_contains_it(claims, ours, verdict):
    assert claims["covers"](ours, 0.3) == verdict


def test_a_separate_draw_adds_its_own_variance(claims):
    row = claims["accuracy"].iloc[0]
    assert (row.widened_high - row.ours) / (row.ours_high - row.ours) == pytest.approx((1 + 499 / 100) ** 0.5)


def test_a_verdict_follows_the_results(claims, main, monkeypatch):
    slow = pd.read_csv(REPORT / "stt-latency.csv").assign(seconds=1e6)
    monkeypatch.setattr(pd, "read_csv", lambda path: slow)
    again = run_chapter("report/claims", main).variables
    assert [page["claims"]["speed"]["verdict"] for page in (claims, again)] == ["held", "failed"]


def test_the_ranking_agrees_with_scipy(main):
    rows = plain_rows("models", "attack").query("budget == 0.5")
    means = rows.groupby("model")[["iou_tight", "iou_min"]].mean()
    page = run_chapter("report/models", main).variables
    assert list(page["ranking"].model) == list(means.iou_min.sort_values(ascending=False).index)
    assert page["agreements"].tau.iloc[-1] == pytest.approx(
        stats.kendalltau(means.iou_tight, means.iou_min)[0]
    )


def test_the_models_page_and_the_main_study_searched_their_shared_objects_alike():
    main, models = (set(plain_rows(name, "attack").key) for name in ("main", "models"))
    assert len(main & models) == 2 * 50


def test_the_changes_of_hardening_keep_each_datasets_rows_together():
    study = Study.open(out=REPORT / "hardening")
    datasets = repair.changes(repair.rows(study), repair.bases(study)).dataset
    assert list(datasets[datasets != datasets.shift()]) == [analysis.POOLED, "grabcut", "berkeley"]


def test_photographs_are_shown_where_they_are_present(fixtures, main, monkeypatch):
    monkeypatch.setenv("SEGAUDIT_DATA", str(fixtures / "data"))
    page = run_chapter("primary", main)
    assert 'class="picture' in page.html and "absent" not in page.text


def test_each_figure_on_the_front_page_is_at_the_anchor_that_it_links_to(articles):
    front = articles["index.html"]
    cited = [(item.a["href"], item.get_text(" ")) for item in front.select(".finding li")]
    for table in front.select(".segaudit table"):
        for place, heading in enumerate(table.select("thead th")[1:], 2):
            cited += [
                (heading.a["href"], cell.get_text(" ")) for cell in table.select(f"td:nth-child({place})")
            ]
    assert len(cited) > 12
    for link, text in cited:
        page, anchor = link.split("#")
        evidence = articles[page].find(id=anchor).get_text(" ")
        assert set(NUMBER.findall(text)) - {"0", "1"} <= set(NUMBER.findall(evidence)), (link, text)


def test_the_front_page_names_the_masks_that_were_read(main):
    assert set(analysis.headline(main, "users").mask_choice) == {"single"}
    assert set(analysis.headline(main, "attack").mask_choice) == {"best_score"}


def test_every_link_leads_to_a_file_and_an_anchor(html, articles):
    for name, article in articles.items():
        for link in (unquote(tag["href"]) for tag in article.select("a[href]:not([href^=http])")):
            file, _, anchor = link.partition("#")
            assert (html / (file or name)).exists(), (name, link)
            if anchor and (file or name) in articles:
                assert articles[file or name].find(id=anchor), (name, link)


def test_each_claim_has_an_anchor_a_source_and_its_evidence(claims, articles):
    for name, claim in claims["claims"].items():
        box = articles["claims.html"].find(id=f"text-{name}")
        *source, evidence = box("a")
        assert claim["source"] in box.text and claim["verdict"] in box.text and evidence["href"]
        assert [link.text for link in source] == ([] if "STT-B" in claim["source"] else [claim["source"]])
        assert (evidence.text == "Evidence") == (claim["verdict"] != "not tested")


def test_a_page_explains_its_pooling_once_and_does_not_call_published_samples_small(articles):
    assert articles["attack.html"].text.count("each counts equally") == 1
    assert "no interval" not in articles["claims.html"].find(id="table-segnext").text


def test_a_section_with_nothing_to_show_is_left_off_its_page(articles):
    headings = [heading.get_text().rstrip("#") for heading in articles["primary.html"]("h2")]
    assert "Whole volumes" not in headings and "Beside the published STT-B study" in headings


def numbers_in(cells):
    """With shares as fractions, as a CSV file has them."""
    found = re.findall(r"(?<![\w.])([-+]?\d[\d,]*(?:\.\d+)?)(%?)", " ".join(cells))
    return [round(float(digits.replace(",", "")) / (100 if share else 1), 9) for digits, share in found]


def test_every_table_and_chart_is_offered_and_a_download_equals_its_table(html, articles):
    tables = [figure for article in articles.values() for figure in article.select("figure[id^=table-]")]
    assert len(tables) == sum(len(list(html.glob(f"downloads/*.{kind}"))) for kind in ("csv", "tex")) / 2 > 30
    for figure in tables:
        csv, latex = ((html / link["href"]).read_text("utf-8") for link in figure.select("a.download"))
        shown = [numbers_in(cell.get_text(" ") for cell in row.select("td.number")) for row in figure("tr")]
        shown = [number for row in shown for number in row]
        saved = pd.read_csv(io.StringIO(csv), dtype=str, keep_default_na=False)
        titles = tuple(heading.text for heading in figure.select("th.number"))
        assert (
            numbers_in(saved[[name for name in saved if name.startswith(titles)]].to_numpy().ravel()) == shown
        )
        assert set(shown) <= set(numbers_in([latex.replace("\\%", "%")])), figure["id"]
    for article in articles.values():
        for chart in article.select(".panel:has(img.chart, img.map)"):
            assert (html / chart.a["href"]).read_bytes().startswith(b"%PDF")


def test_the_downloaded_latex_compiles(html, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables = "\n\\clearpage\n".join(path.read_text("utf-8") for path in sorted(html.glob("downloads/*.tex")))
    preamble = r"\documentclass{article}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{tables}\\end{{document}}", encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout[-2000:]


def test_the_report_reads_offline_on_a_phone(html):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.route(re.compile("^https?:"), lambda route: (faults.append(route.request.url), route.abort()))
        page.on("pageerror", lambda error: faults.append(error))
        for name in (listed.name for listed in CONTENTS.pages):
            page.goto((html / f"{name}.html").as_uri())
            text = " ".join(page.locator(".cell_output").all_inner_texts())
            assert not re.search(r"\b(nan|inf|None|Warning:)\b", text) and str(ROOT) not in page.content()
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
            assert (html / f"{name}.html").stat().st_size < 1e6
            if name in ("index", "primary", "attack", "users"):  # the embedded sample stands in for the data
                assert page.locator("article img.picture").count(), name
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
