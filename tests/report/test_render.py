"""The renderer, read back by parsers that it does not use."""

import csv
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markupsafe import Markup
from PIL import Image

from segaudit import analysis
from segaudit.errors import SegauditError
from segaudit.plots.style import panel
from segaudit.report import render
from segaudit.report.render import Picture, per_dataset, show, unpack

NAMES = [
    "=SUM(A1)",
    "[a] 50% & $x^2$ #_{~}",
    r"*\input{x} <b>|",
    'é "猫"\n«þ»',
    '" src="data:image/png;base64,AA"',
]


def unpacked(shown):
    html, files = unpack(shown._repr_html_(), "page")
    return BeautifulSoup(html, "html.parser"), files


def csv_rows(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


def test_the_downloads_equal_the_page():
    frame = pd.DataFrame(
        {
            "dataset": "d",
            "model": ["a", "b"],
            "objects": [1200, 7],
            "iou": [0.82649, np.nan],
            "iou_low": [0.8, np.nan],
            "iou_high": [0.8456, np.nan],
            "catastrophic": [0.0734, 1],
            "hd95_mm": [12.34, 3],
        }
    )
    page, files = unpacked(show(frame, "means"))
    assert [link["href"] for link in page.select("#table-means a")] == list(files)
    assert [[cell.text for cell in row] for row in page.select("tr")] == [
        ["Model", "Objects", "IoU", "Catastrophic", "HD95 (mm)"],
        ["d"],
        ["a", "1,200", "0.826 0.800 to 0.846", "7.3%", "12.3"],
        ["b", "7", "n/a", "100.0%", "3.0"],
    ]
    assert csv_rows(files["downloads/page-means.csv"]) == [
        ["Dataset", "Model", "Objects", "IoU", "IoU low", "IoU high", "Catastrophic", "HD95 (mm)"],
        ["d", "a", "1200", "0.826", "0.8", "0.846", "0.073", "12.3"],
        ["d", "b", "7", "", "", "", "1.0", "3.0"],
    ]
    assert (
        r"d & a & 1,200 & 0.826 (0.800 to 0.846) & 7.3\% & 12.3 \\"
        in files["downloads/page-means.tex"].decode()
    )


def test_names_stay_text_on_the_page_and_in_a_spreadsheet():
    frame = pd.DataFrame({"dataset": NAMES, "model": NAMES, NAMES[2]: -0.5})
    picture = Picture(Image.new("RGB", (4, 3)), NAMES[4])
    shown = (
        show(frame, "names", NAMES[2], fold=NAMES[2])
        + show(NAMES, "names")
        + show(picture, "names", NAMES[4])
    )
    page, files = unpacked(shown)
    assert not page.select("b") and len(files) == 3
    assert (
        [cell.text for cell in page.select("td:first-child")]
        == NAMES
        == [item.text for item in page.select("li")]
    )
    rows = csv_rows(files["downloads/page-names.csv"])[1:]
    assert [row[1:] for row in rows] == [[name, "-0.5"] for name in ["'=SUM(A1)", *NAMES[1:]]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    frame = pd.DataFrame({NAMES[1]: NAMES, NAMES[2]: -0.5, "catastrophic": 0.1})
    (tmp_path / "table.tex").write_bytes(unpacked(show(frame, "names"))[1]["downloads/page-names.tex"])
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_pictures_become_files_that_load_lazily():
    figure, axes = panel()
    axes.plot([0, 1])
    viewer = Markup('<div data-source="data:text/javascript;base64,eD0x"></div>')
    page, files = unpacked(show([figure, Picture(Image.new("RGB", (8, 6)))], "two") + show(viewer, "viewer"))
    chart, photograph = page.select("#figure-two img[loading=lazy]")
    assert b"<svg" in files[chart["src"]] and Image.open(io.BytesIO(files[photograph["src"]])).size == (8, 6)
    assert files["downloads/page-two-1.pdf"].startswith(b"%PDF")
    assert files[page.select_one("#figure-viewer div")["data-source"]] == b"x=1"
    assert "base64" not in str(page)


def test_a_sentences_title_leads_it_and_stays_text():
    shown = show(["It won.", "No more."], "said", titles={"It won.": "<i>A</i>."})
    page, _ = unpacked(shown)
    assert [bold.text for bold in page("b")] == ["<i>A</i>."] and not page("i")
    assert shown.text == "<i>A</i>. It won.\nNo more."


def test_rows_that_mix_datasets_keep_their_order_and_stay_in_sight():
    frame = pd.DataFrame({"dataset": list("ab" * 10), "model": "m", "place": range(20)})
    page, _ = unpacked(show(frame, "mixed"))
    assert [cell.text for cell in page.select("td:first-child")] == list(frame.dataset)
    assert not page.select("details, tbody th")


def test_a_long_table_is_cut_on_the_page_and_whole_in_its_download():
    frame = pd.DataFrame({"dataset": np.repeat(["a", "b"], [3, 897]), "model": "m", "iou": 0.5})
    page, files = unpacked(show(frame, "long"))
    assert len(page.select("td")) <= render.MOST_CELLS and len(page.select("figure > div td.number")) == 3
    assert len(csv_rows(files["downloads/page-long.csv"])) == 901


@pytest.mark.parametrize(
    ("datasets", "titles"), [("a", ["a"]), ("ba", [analysis.TOGETHER, "b", "a"]), ("", [])]
)
def test_charts_open_with_all_datasets(datasets, titles):
    pictures = per_dataset(len, pd.DataFrame({"dataset": list(datasets)}))
    assert [picture.title for picture in pictures] == titles
    assert [picture.image for picture in per_dataset(len, pd.DataFrame({"dataset": list("abcd")}))] == [4]


def test_nothing_becomes_a_note_and_a_name_cannot_be_a_path():
    assert repr(show(pd.DataFrame(), "none", empty="No.")) == repr(show([], "none", empty="No.")) == "No."
    with pytest.raises(SegauditError):
        show("Words.", "../up")
