"""Whole books: built by kernels and Jupyter Book, and read in a browser."""

import base64
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlparse

import manual
import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from studies import calls, write_data, write_model, write_study

from segaudit import Study, report
from segaudit.bundle import ROOT
from segaudit.report.book import chapters_of

CHAPTERS = ["primary", "paired", "stress", "calibration", "heatmaps", "attack", "users"]
TABLES = ["primary", "stress", "latency", "attack", "heatmap", "users"]
HOSTILE = "<script>window.hit=1</script> {glue}`x` $a^$ _é猫"
MODEL, FILE = "_<b>$x^$ `m` 猫", "={glue}`x` $1$ & é"
LOAD_IMAGES = """images => Promise.all(images.map(async image => {
    image.loading = "eager";
    await image.decode();
    return [image.alt, image.naturalWidth];
}))"""


def pages_of(folder):
    return {page.stem: page.read_text(encoding="utf-8") for page in folder.glob("*.html")}


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """Two models on twelve images, with names that mean something to HTML, MyST or Matplotlib."""
    folder = tmp_path_factory.mktemp("a {book} [1]")
    file = write_study(
        folder,
        images=13,
        title=HOSTILE,
        tables=TABLES,
        models=["near.py", {"source": "tight.py", "name": MODEL}],
        data=[{"source": "discs", "name": HOSTILE, "classes": {1: HOSTILE, 2: "square"}}],
        objects={"stress": 12, "latency": 1, "attack": 12, "heatmap": [FILE], "users": 3},
        heatmap={"window": "all"},
        gates=[{"metric": "iou", "at_least": 0.999, "model": MODEL}],
    )
    for part in ("images", "masks"):
        (folder / "discs" / part / "smith00.png").rename(folder / "discs" / part / f"{FILE}.png")
    (folder / "discs/images/lonely.png").write_bytes((folder / "discs/images/smith01.png").read_bytes())
    (folder / "fault.txt").write_text(f"if image.shape[1] == 47: raise RuntimeError({HOSTILE!a})")
    # Another environment's kernel, under the usual name, must not be the one that runs.
    (folder / "jupyter/kernels/python3").mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "other", "language": "python"}
    (folder / "jupyter/kernels/python3/kernel.json").write_text(json.dumps(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder / "jupyter"))
        assert report.build(Study.open(file)) == folder / "out/html/index.html"
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def test_the_book_opens_with_findings_and_closes_with_the_method(book):
    pages = pages_of(book / "html")
    order = list(dict.fromkeys(re.findall(r'toctree-l1"><a [^>]*href="([\w/]+)\.html"', pages["index"])))
    assert order[:7] == CHAPTERS and order[-2:] == ["method", "credits"]
    manual_pages = {f"manual/{page.stem}" for page in (ROOT / "book/manual").glob("*.md")}
    assert set(order[7:-2]) == {"install", *manual_pages}
    assert all(re.findall(r"<h2>([^<]+)<a ", pages[name])[-1] == "Limits" for name in CHAPTERS)


def test_the_front_page_gives_the_tables_mean(book):
    rows = Study.open(out=book).table("primary")
    assert f"{rows.iou[rows.model == 'near'].mean():.3f} <small>" in pages_of(book / "html")["index"]


def test_losses_and_gates_are_reported(book):
    for words in ("smith07", "RuntimeError", "lonely", "0.999"):
        assert words in pages_of(book / "html")["method"]


def test_pages_are_light_and_offer_their_notebooks(book):
    for name in chapters_of(Study.open(out=book)):
        page = pages_of(book / "html")[name]
        assert len(page) < 1e6 and f'href="downloads/{name}.ipynb"' in page
        assert all('loading="lazy"' in image for image in re.findall(r"<img [^>]+images/[^>]+>", page))
        offered, executed = (
            [cell.source for cell in nbformat.read(book / folder / f"{name}.ipynb", 4).cells]
            for folder in ("html/downloads", "executed")
        )
        assert offered == executed


def test_nbval_reproduces_the_chapters(book):
    """Every table and picture is the same when the chapter is run again, and nothing warns."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run(
        [*command, *(f"{name}.ipynb" for name in CHAPTERS)],
        cwd=book / "executed",
        capture_output=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-3000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 7 * len(CHAPTERS)


def test_pages_work_offline_on_a_phone_and_names_stay_text(book, browser):
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark"), []
    page.route(re.compile("^https?:"), lambda route: (faults.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: faults.append(error))
    for name in ("index", *CHAPTERS, "method"):
        page.goto((book / f"html/{name}.html").as_uri())
        text = page.inner_text("article")
        assert HOSTILE in text and MODEL in text, name
        assert page.evaluate("window.hit") is None and not page.locator("article b").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        assert name not in CHAPTERS or page.locator("div.cell_input:visible").count()
        assert page.eval_on_selector_all(
            ".scroll", "all => all.every(one => one.scrollWidth <= one.clientWidth)"
        )
        images = page.eval_on_selector_all("article img[src]", LOAD_IMAGES)
        assert all(len(alt) > 10 and width for alt, width in images)
        assert bool(images) == (name in CHAPTERS)
        for link in set(page.eval_on_selector_all("a[href]", "all => all.map(one => one.href)")):
            assert not link.startswith("file:") or os.path.exists(unquote(urlparse(link).path)), link  # noqa: PTH110
    assert not faults
    page.locator("button.primary-toggle:visible").click()
    page.locator("a:visible", has_text="Heatmaps").first.click()
    page.wait_for_url("**/heatmaps.html")
    assert FILE in page.inner_text("article")
    before = (status := page.locator(".segaudit-viewer output").first).inner_text()
    page.locator(".segaudit-viewer .sv-scene svg").first.hover()
    assert "IoU" in status.inner_text() and status.inner_text() != before


def bitmaps_in(text):
    """Every bitmap in a data URL, those inside charts and scripts too."""
    for kind, data in re.findall(r"data:(image/[\w+]+|text/javascript);base64,\s*([\w+/=\s]+)", text):
        content = base64.b64decode(data)
        is_text = kind in ("image/svg+xml", "text/javascript")
        yield from bitmaps_in(content.decode()) if is_text else [Image.open(io.BytesIO(content))]


def images_in(path):
    if path.suffix in (".jpg", ".jpeg", ".png"):
        return [Image.open(path)]
    return list(bitmaps_in(path.read_text(encoding="utf-8", errors="replace").replace("\\n", "")))


def test_a_private_book_has_no_photograph_or_file_name(book, tmp_path):
    """Its photographs are red noise, and it replaces a book that showed photographs."""
    folder = write_data(tmp_path / "secret-clinic", 4)
    for file in (folder / "images").iterdir():
        pixels = np.array(Image.open(file))
        pixels[..., 0], pixels[..., 1:] = 255, pixels[..., 1:] // 4
        Image.fromarray(pixels).save(file)
    (folder / "masks/smith-lonely.png").write_bytes((folder / "masks/smith01.png").read_bytes())
    drawn = {"id": "smith01", "user": ["Smith-A", "Smith-B"], "x1": [4, 6], "y1": 5, "x2": 22, "y2": 24}
    pd.DataFrame(drawn).to_csv(tmp_path / "secret.csv", index=False)
    data = [{"source": "secret-clinic", "boxes": "secret.csv"}]
    file = write_study(tmp_path, private=True, models=["near.py"], data=data)
    (tmp_path / "fault.txt").write_text("if image.shape[1] == 43: raise OSError('secret-clinic/smith03.png')")
    for folder in ("html", "executed"):
        shutil.copytree(book / folder, tmp_path / "out" / folder)

    html = report.build(Study.open(file)).parent
    files = [path for part in (html, html.parent / "executed") for path in part.rglob("*") if path.is_file()]
    secrets = re.compile(
        rb"smith-?[\dabl]|secret-clinic|secret\.csv|" + re.escape(tmp_path.name.encode()), re.I
    )
    assert not [path for path in files if "smith" in path.name or secrets.search(path.read_bytes())]
    assert "This book is private" in pages_of(html)["primary"]
    pictures = [image for path in files if "_static" not in path.parts for image in images_in(path)]
    for pixels in (np.array(image.convert("RGB"), int) for image in pictures):
        assert not ((pixels[..., 0] > 240) & (pixels[..., 1:].max(-1) < 70)).any()
        # Under a map a photograph is grey, so it would show as many levels of grey.
        assert len(np.unique(pixels[np.ptp(pixels, axis=2) == 0])) < 16


def test_one_chapter_runs_alone_as_the_manual_shows(tmp_path):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    write_model(tmp_path, "another")
    convert, execute = re.search(r"```sh\n(.*?)\n```", manual.page("notebooks"), re.DOTALL)[1].splitlines()

    def run(line):
        words = shlex.split(line.replace("sam2.1-small", "another.py"))
        return subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, errors="replace"
        )

    assert run(convert).returncode == 0
    misspelt = run(execute.replace("-p model", "-p modle"))
    assert misspelt.returncode and "Unknown parameter 'modle'. Did you mean 'model'?" in misspelt.stderr
    assert not (tmp_path / "out").exists()
    assert (done := run(execute)).returncode == 0, done.stderr
    text = (tmp_path / "calibration-small.ipynb").read_text(encoding="utf-8")
    assert "sample | another | 4 |" in text and "for another" in text and "sam-vit-b" not in text


def test_an_executed_notebook_runs_on_its_moved_study_with_another_model(book, tmp_path):
    """From another folder, by a user who has never seen it. The gate names a model that is now gone."""
    moved = shutil.copytree(book, tmp_path / "moved")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    write_model(elsewhere, "another")
    manifest = (moved / "manifest.parquet").read_bytes()
    command = ["papermill", "../moved/executed/calibration.ipynb", "again.ipynb", "-p", "model", "another.py"]
    environment = os.environ | {"SEGAUDIT_STUDIES": str(tmp_path / "nothing")}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=elsewhere, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert "another" in set(pd.read_parquet(moved / "results/primary", columns=["model"]).model)
    assert (moved / "manifest.parquet").read_bytes() == manifest
    assert len(calls(elsewhere)) == 13
