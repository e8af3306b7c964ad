"""The front page and the chapters on one prompt, run without a kernel. Any warning is an error."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from chapter_runs import run_chapter
from matplotlib import pyplot as plt
from sklearn.metrics import roc_auc_score
from squares import square, write_function, write_masks
from studies import TESTS, write_model, write_study

from segaudit import Study, analysis, report, statistics
from segaudit.analysis import published
from segaudit.bundle import ROOT
from segaudit.report import conclusions
from segaudit.study import inputs
from segaudit.tables import TABLES

CHAPTERS = ("index", "primary", "paired", "stress", "calibration", "method")
EXACT = "image[..., 0] > 99"
GROWN = "ndimage.maximum_filter(image[..., 0], 3) > 99"


def run_all(study):
    return {name: run_chapter(name, study) for name in CHAPTERS}


def by_model(result, column):
    return analysis.overall(result).set_index("model")[column].to_dict()


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A dot, a full image and a ring, for models with no boxes, no score, a score of 87, or an error."""
    folder = tmp_path_factory.mktemp("odd")
    ring = square(side=13) - np.roll(square(side=7), (3, 3), (0, 1))
    masks = {"dot": square(side=1), "full": np.full((20, 60), 255, np.uint8), "ring": ring}
    write_model(folder, "clicks", prompts=("point",))
    models = [
        write_function(folder, "exact", f"{EXACT}, 0.9"),
        "clicks.py",
        write_function(folder, "blank", "np.zeros(image.shape[:2], bool)", ("box",)),
        write_function(folder, "percent", "np.zeros(image.shape[:2], bool), 87"),
        write_function(folder, "raising", f"{EXACT}, 1 // int(image.min() < 99)"),
    ]
    data = [{"source": write_masks(folder / "odd", masks), "masks": "merged"}]
    file = write_study(folder, models=models, data=data, tables=["primary", "stress", "latency", "attack"])
    return run_all(Study.open(file).run())


def test_three_objects_get_values_and_no_interval_or_verdict(odd):
    text = "\n".join(chapter.text for chapter in odd.values())
    assert not re.search(
        r"\([-+\d.%]+ to |\| (better|worse|unclear)|(better|worse) than|is clearly best for", text
    )
    card = odd["index"].variables["card"]
    assert set(card.leaders.groups_needed.dropna()) == {statistics.MIN_GROUPS}
    assert "clicks" not in set(card.cells.model[card.cells.table == "attack"])


def test_a_score_of_87_is_no_probability(odd):
    confident = by_model(odd["primary"].variables["failures"], "confident_failure")
    assert np.isnan([confident["percent"], confident["blank"]]).all() and confident["exact"] == 0
    errors = by_model(odd["calibration"].variables["scores"], "calibration_error")
    assert np.isnan(errors["percent"]) and "blank" not in errors and errors["exact"] == pytest.approx(0.1)


def test_an_error_counts_against_its_model_alone(odd):
    primary = odd["primary"].variables
    ious, distances = by_model(primary["regions"], "iou"), by_model(primary["boundaries"], "hd95_px")
    assert (ious["exact"], ious["raising"]) == (1, pytest.approx(2 / 3))
    assert distances["exact"] == 0 and np.isnan(distances["raising"])
    assert by_model(primary["failures"], "catastrophic")["raising"] == pytest.approx(1 / 3)
    assert set(odd["paired"].variables["changes"].model) == {"clicks", "percent", "raising"}


@pytest.fixture(scope="module")
def banded(tmp_path_factory):
    """Squares of 9 pixels, which one model grows to 11. Ten of twelve have an undecided band that wide."""
    folder = tmp_path_factory.mktemp("banded")
    pets = {f"n{n:02}": square(left=10 + n, band=int(n < 10)) for n in range(12)}
    plain = {f"n{n:02}": square(side=3 + n) for n in range(10)}
    data = [
        {"source": write_masks(folder / "pets", pets), "ignore": 128, "name": "oxford-iiit-pet"},
        {"source": write_masks(folder / "plain", plain)},
        {"source": "discs", "classes": {1: "disc"}, "spacing": [2, 2]},
    ]
    models = [
        write_function(folder, "grown", f"{GROWN}, 0.9"),
        write_function(folder, "exact", f"{EXACT}, 1"),
    ]
    file = write_study(
        folder,
        models=models,
        data=data,
        tables=["primary", "stress", "latency"],
        objects={"latency": 1},
        stress={"prompts": ["centroid"], "corruptions": ["dark"], "corrupted": 2},
    )
    return run_all(Study.open(file).run())


def test_border_rules_by_hand(banded):
    borders = banded["primary"].variables["borders"].query("model == 'grown'")
    assert set(borders.dataset) == {"oxford-iiit-pet"}
    np.testing.assert_allclose(borders.iou, [(10 + 2 * 81 / 121) / 12, 81 / 121])


def test_several_datasets_open_with_the_mean_over_the_large_ones(banded):
    regions = banded["primary"].variables["regions"].query("model == 'grown'")
    plain = np.mean([side**2 / (side + 2) ** 2 for side in range(3, 13)])
    assert list(regions.dataset) == [analysis.POOLED, "oxford-iiit-pet", "plain", "discs"]
    assert regions.iou.iloc[0] == pytest.approx(((10 + 2 * 81 / 121) / 12 + plain) / 2)


def test_classes_and_units_are_kept_apart(banded):
    primary = banded["primary"].variables
    discs = primary["objects"].query("dataset == 'discs' and model == 'grown'")
    boundaries = primary["boundaries"].query("model == 'grown'").set_index("dataset")
    assert boundaries.hd95_mm.dropna().to_dict() == {"discs": pytest.approx(discs.hd95.mean())}
    classes = primary["classes"].query("model == 'grown'").set_index("class")
    assert set(classes.dataset) == {"discs"}
    assert classes.iou["disc"] == pytest.approx(discs.iou[discs.label == "disc"].mean())


def test_published_figures_are_marked_and_ours_count_the_band_as_background(banded):
    theirs, grown, _ = published.stt(banded["primary"].variables["study"], 499).itertuples()
    assert theirs.dataset.startswith("Published") and (theirs.dice, theirs.catastrophic) == (0.715, 66 / 499)
    assert (grown.dataset, grown.dice) == ("oxford-iiit-pet", pytest.approx(2 * 81 / (81 + 121)))


def test_fewer_objects_may_be_corrupted_than_clicked(banded):
    stress = banded["stress"].variables
    for changes, objects in ((stress["corruptions"], 2), (stress["prompts"], 12)):
        pets = changes[changes.dataset == "oxford-iiit-pet"]
        assert list(pets.wins + pets.losses + pets.ties) == [objects] * 2


def test_each_front_page_figure_is_at_the_anchor_that_it_links_to(banded):
    pages = {f"{name}.html": BeautifulSoup(chapter.html, "html.parser") for name, chapter in banded.items()}
    front, claims = pages["index.html"], []
    for place, heading in enumerate(front.select("#table-scorecard thead th")):
        for row in front.select("#table-scorecard tbody tr") if heading.a else ():
            cells = row.select("td")
            if cells[place].text != "n/a":
                claims.append((heading.a["href"], cells[0].text, cells[place].text))
    for item in front.select("#text-beyond li"):
        figures = re.findall(r"[-+]?\d\.\d{3}|[\d.]+%", item.text)
        claims += [(item.a["href"], "", figure) for figure in figures]
    assert len(claims) > 10
    for address, model, figure in claims:
        page, anchor = address.split("#")
        rows = [
            [cell.text for cell in row.select("td")] for row in pages[page].select(f"#{anchor} tr:has(td)")
        ]
        assert any(model in ("", cells[0]) and figure in " ".join(cells) for cells in rows), (address, figure)
    for page in pages.values():
        anchors = [element["id"] for element in page.select("[id]")]
        assert len(anchors) == len(set(anchors))


def test_the_calibration_chapter_takes_its_threshold_as_a_parameter():
    variables = run_chapter(
        "calibration", Study.open(out=ROOT / "data/report/main"), failure_iou=0.6
    ).variables
    rows = variables["objects"].query("model == 'sam-vit-b'")
    detected = variables["detection"].iloc[0]
    assert detected.failures == (rows.iou < 0.6).sum()
    assert detected.score == pytest.approx(roc_auc_score(rows.iou >= 0.6, rows.score))
    assert detected.agreement == pytest.approx(roc_auc_score(rows.iou >= 0.6, rows.agreement))
    few = rows.head(4).assign(
        score=[0.5, 0.9, 0.5, 0.1], predicted_iou=[0.52, 1.02, 0.58, 0.05], agreement=np.nan
    )
    few["iou"] = [0.8, 1, 0.6, 0]
    for draw, by_hand in (
        ("draw_risk", [[0.25, 0], [0.75, 0.2], [1, 0.4]]),
        ("draw_reliability", [[0.05, 0], [0.55, 0.7], [1.02, 1]]),
    ):
        figure = variables[draw](few)
        plt.close(figure)
        (line,) = (line for line in figure.axes[0].lines if len(line.get_xdata()) == 3)
        np.testing.assert_allclose(line.get_xydata(), by_hand, atol=1e-9)


def test_the_tolerance_curve_passes_through_the_stored_f1(banded):
    primary = banded["primary"].variables
    at_two = primary["curves"].query("pixels == 2 and undecided_pixels == 'ignored'")
    np.testing.assert_allclose(at_two.boundary_f1, primary["boundaries"].boundary_f1)


@pytest.mark.parametrize(
    "table",
    [table for table in TABLES.values() if table.scorecard and table.chapter],
    ids=lambda table: table.name,
)
def test_every_column_of_the_scorecard_has_its_table_in_its_chapter(table):
    source = (ROOT / "notebooks" / f"{table.chapter}.py").read_text(encoding="utf-8")
    assert f'headline_means(study, "{table.name}")' in source
    assert f'"{table.name.replace("_", "-")}-headline"' in source


def test_a_study_without_these_tables_has_nothing_to_show(tmp_path):
    study = Study.open(write_study(tmp_path, models=["near.py"], tables=["heatmap"])).run()
    chapters = run_all(study)
    assert not [name for name in CHAPTERS[:-1] if "<figure" in chapters[name].html]
    assert report.findings(study) == []


@pytest.mark.parametrize("private", [False, True])
def test_no_photograph_means_no_picture(tmp_path, private):
    study = Study.open(write_study(tmp_path, models=["near.py"], tables=["primary"], private=private)).run()
    if not private:
        assert run_chapter("primary", study).html.count("image/jpeg") == 3
        shutil.rmtree(tmp_path / "discs")
    html = run_chapter("primary", study).html
    assert "image/jpeg" not in html and "smith" not in html


def test_a_checkpoint_shows_under_both_mask_choices(tmp_path, monkeypatch):
    """Only its single-mask output differs, and for the worse, so the mask that is used hides the change."""
    file = write_study(
        tmp_path, images=12, models=["near.py", "tuned.py"], tables=["primary"], mask_choice="best_score"
    )
    (tmp_path / "tuned.py").write_text(
        f"import sys\nsys.path.append({str(TESTS)!r})\nfrom stand_in import StandIn\n"
        "class Tuned(StandIn):\n"
        "    def _decode(self, embedding, prompts, choice):\n"
        "        self.tolerance = 0.1 if choice == 'single' else 0.2\n"
        "        return super()._decode(embedding, prompts, choice)\n"
        "model = Tuned()"
    )
    resolve = inputs.resolve_model

    def as_checkpoint(source, **settings):
        return replace(resolve(source, **settings), is_checkpoint=source.endswith("tuned.py"))

    monkeypatch.setattr(inputs, "resolve_model", as_checkpoint)
    paired = run_chapter("paired", Study.open(file).run()).variables
    assert set(paired["changes"].verdict) == {"same"}
    assert paired["by_choice"].set_index("mask_choice").verdict.to_dict() == {
        "best_score": "same",
        "single": "worse",
    }


def test_the_worst_condition_is_named_with_its_change():
    base = np.linspace(0.3, 0.8, 12)
    rows = pd.DataFrame({"dataset": "d", "model": "m", "id": list(range(12)) * 3}).assign(
        group=lambda rows: rows.id,
        iou=np.r_[base, base + np.resize([0.01, -0.01], 12), base / 2],
        condition=np.repeat(["baseline", "dark", "blur"], 12),
    )
    (said,) = conclusions.harm(
        analysis.differences(rows, ["iou"], ["model"], between="condition"), "corruption"
    )
    assert "(blur)" in said and "-0.275" in said and said.endswith("worse for blur.")
