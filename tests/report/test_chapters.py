"""What the chapters say. Their cells are run here without a kernel, and any warning is an error."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from chapter_runs import run_chapter
from PIL import Image
from scipy import stats
from studies import TESTS, write_model, write_study

from segaudit import Study, report
from segaudit.report import attack, calibration, paired, primary, published, show, stress, users, words
from segaudit.report.book import CHAPTERS
from segaudit.report.results import Results
from segaudit.statistics import Comparison, Estimate
from segaudit.study import inputs


def read(study, *names):
    """The text of all that some notebooks show."""
    return "\n".join(run_chapter(name, study).text for name in names or CHAPTERS)


def write_function(folder, name, body, prompts=("point", "box")):
    lines = [
        "import numpy as np",
        "import segaudit as sa",
        "def segment(image, prompt):",
        f"    return {body}",
    ]
    (folder / f"{name}.py").write_text("\n".join([*lines, f"model = sa.wrap(segment, prompts={prompts!r})"]))
    return f"{name}.py"


def write_masks(folder, masks):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for name, mask in masks.items():
        Image.fromarray(np.where(mask == 255, 220, 30).astype(np.uint8)).save(
            folder / "images" / f"{name}.png"
        )
        Image.fromarray(mask).save(folder / "masks" / f"{name}.png")
    return folder.name


def square(size=(20, 60), left=10, side=9, band=0):
    mask = np.zeros(size, np.uint8)
    mask[5 - band : 5 + side + band, left - band : left + side + band] = 128
    mask[5 : 5 + side, left : left + side] = 255
    return mask


def test_odd_objects_and_odd_models(tmp_path):
    ring = square(side=13) - np.roll(square(side=7), (3, 3), (0, 1))
    masks = {"dot": square(side=1), "full": np.full((20, 60), 255, np.uint8), "ring": ring}
    write_model(tmp_path, "clicks", prompts=("point",))
    models = [
        "near.py",
        "clicks.py",
        write_function(tmp_path, "blank", "np.zeros(image.shape[:2], bool)", ("box",)),
    ]
    file = write_study(
        tmp_path,
        models=models,
        data=[{"source": write_masks(tmp_path / "odd", masks), "masks": "merged"}],
        objects={"latency": 1, "heatmap": ["dot", "full"]},
        attack={"methods": ["bounded"], "budgets": [0.5], "evaluations": 4},
    )
    study = Study.open(file).run()
    text = read(study)
    for sentence in (
        "With 3 images or patients, fewer than 10, no interval, correlation, test or verdict can be given.",
        "clicks takes no boxes, so it has no results here.",
        "blank gives no score to calibrate.",
        "blank gives no gradients, so the paper's attack cannot be run on it.",
        "Only blank was prompted with the tight box.",
        "From the tight box, mean IoU is 0.000 for blank.",
        "blank | 3 | 100.0% | n/a | n/a | 3",
        "No person drew any of these boxes.",
    ):
        assert sentence in text
    assert not re.search(r"\([-+\d.%]+ to |higher than|lower than|significant|\bp [=<]", text)
    assert any("no interval or correlation can be given" in line for line in report.findings(study))


def test_one_model_whose_every_iou_is_equal(tmp_path):
    data = write_masks(tmp_path / "same", {f"n{n}": square(left=10 + n) for n in range(11)})
    models = [write_function(tmp_path, "exact", "image[..., 0] > 99, 0.9")]
    file = write_study(tmp_path, models=models, data=data, tables=["primary", "stress"], objects={})
    text = read(Study.open(file).run())
    for sentence in (
        "Every IoU is equal for exact, so no interval or correlation can be given.",
        "This study has one model, exact, so there is nothing to compare.",
        "For exact, no other prompt changes any object's IoU.",
        "exact | 11 | -0.100 (-0.100 to -0.100) | 0.100 | n/a | n/a",
        "No mask of exact is a failure",
        "Not measured in this study.",
    ):
        assert sentence in text


def test_a_study_of_boxes_alone_and_its_pictures_without_the_data(tmp_path):
    study = Study.open(write_study(tmp_path, models=["near.py"], tables=["attack"])).run()
    assert "the true outline yellow" in read(study, "attack")
    shutil.rmtree(tmp_path / "discs")
    text = read(study)
    assert "The dataset was absent when this was built" in text and "near, worst box: IoU" in text


def test_a_checkpoint_shows_under_both_mask_choices(tmp_path, monkeypatch):
    """Only its single-mask output differs, and for the worse, so the mask that is used hides the change."""
    file = write_study(tmp_path, images=12, models=["near.py", "tuned.py"], tables=["primary"])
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
    results = Results(Study.open(file).run())
    said = repr(paired.finding(results).leads())
    assert "The IoU of tuned equals that of near on every object." in said
    assert "With the single mask of both, the IoU of tuned is lower than that of near" in said
    assert re.search(r"single \| tuned \(against near\) \| -0\..* lower", repr(paired.mask_choices(results)))
    rows = results.table("primary").query("model == 'tuned' and mask_choice == 'single'")
    assert f"tuned | single | {rows.iou.mean():.3f}" in repr(primary.mask_choices(results))
    assert "tuned | best_score (used)" in repr(primary.mask_choices(results))


@pytest.fixture(scope="module")
def banded(tmp_path_factory):
    """Squares of 9 pixels, which a model grows to 11. Ten of twelve have an undecided band that wide."""
    folder = tmp_path_factory.mktemp("banded")
    masks = {f"n{n:02}": square(left=10 + n, band=int(n < 10)) for n in range(12)}
    grow = "__import__('scipy.ndimage').ndimage.maximum_filter(image[..., 0], 3) > 99, 0.9"
    drawn = [
        {"id": name, "user": f"{device}{user}", "device": device}
        | dict(zip(("x1", "y1", "x2", "y2"), (10 + n - slip - user, 5, 18 + n + n % 3, 13), strict=True))
        for n, name in enumerate(masks)
        for device, slip in (("desktop", 1), ("mobile", 4))
        for user in range(2)
    ]
    pd.DataFrame(drawn).to_csv(folder / "boxes.csv", index=False)
    pets = {"source": write_masks(folder / "pets", masks), "ignore": 128, "boxes": "boxes.csv"}
    file = write_study(
        folder,
        models=[write_function(folder, "grown", grow)],
        data=[
            pets | {"name": "oxford-iiit-pet"},
            {"source": "discs", "classes": {1: "disc"}, "spacing": [2, 2]},
        ],
        tables=["primary", "latency", "users"],
        objects={"latency": 1},
    )
    return Results(Study.open(file).run())


def test_border_rules_by_hand(banded):
    text = repr(primary.border_rules(banded))
    assert f"grown | ignored | {(10 + 2 * 81 / 121) / 12:.3f} (" in text
    assert f"grown | background | {81 / 121:.3f} | {81 / 121:.3f} | 1.000" in text
    assert "oxford-iiit-pet: 12 objects" in text and "discs" not in text


def test_published_figures_are_marked_and_ours_count_the_band_as_background(banded):
    text = repr(published.stt(banded))
    assert "Measure | STT-B, published | grown, here" in text and "discs" not in text
    assert f"Dice | 0.715 (0.692 to 0.736) | {2 * 81 / (81 + 121):.3f}" in text
    assert f"Catastrophic | {66 / 499:.1%} | 0.0%" in text
    assert f"IoU | 0.631 | 0.672 | {81 / 121:.3f}" in text


def test_datasets_classes_and_units_are_kept_apart(banded):
    objects = banded.objects()
    discs = objects[objects.dataset == "discs"]
    header, *lines = repr(show.means(objects, ["hd95"], "")).splitlines()
    assert header == "Model | HD95 (px) | HD95 (mm)" and lines[-1] == f"grown |  | {discs.hd95.mean():.1f}"
    text = repr(show.by_class(objects, ["iou"]))
    assert f"grown | disc | 4 | {discs.iou[discs.label == 'disc'].mean():.3f}" in text
    assert "oxford" not in text


def test_real_boxes_by_device_with_their_gamma(banded):
    text = read(banded.study, "users")
    rows = banded.table("users").query("source == 'real' and device == 'mobile'")
    shape, _, scale = stats.gamma.fit(rows.ciou_loss, floc=0)
    assert f"mobile (24 boxes) | {shape:.3f} | {scale:.3f}" in text
    assert f"grown | mobile | {rows.ciou_loss.mean():.3f} (" in text
    assert "The CIoU loss of boxes drawn on mobile is higher than that on desktop" in text
    assert "Over 48 boxes drawn by 4 people" in text and "discs, boxes simulated" in text
    assert "No person drew" not in text


class Given(Results):
    """Results that a test writes out."""

    def __init__(self, **columns):
        rows = pd.DataFrame({"dataset": "d", "model": "m", "border": "ignored", "chosen": True, **columns})
        rows = rows.assign(group=rows.id, mask_choice="single", model=rows.model.astype("category"))
        self.table = lambda name: rows


@pytest.mark.parametrize(("better", "ending"), [("agreement", "Agreement is"), ("score", "The score is")])
def test_the_better_detector_is_named(better, ending):
    iou, noise = np.linspace(0, 1, 80), np.random.default_rng(0).random(80)
    results = Given(
        id=range(80), iou=iou, catastrophic=iou < 0.25, **{"score": noise, "agreement": noise, better: iou}
    )
    assert f"{ending} the better detector." in repr(calibration.finding(results))


def test_stress_names_what_harms():
    base = np.linspace(0.3, 0.8, 12)
    results = Given(
        id=list(range(12)) * 4,
        iou=np.r_[base, base / 2, base + np.resize([0.01, -0.01], 12), base * 1.1],
        prompt=np.repeat(["deepest", "deepest", "deepest", "centroid"], 12),
        corruption=np.repeat(["original", "blur", "dark", "original"], 12),
        baseline=np.arange(48) < 12,
        severity=2,
    )
    _, corruption, prompt = repr(stress.finding(results)).splitlines()
    assert "worst corruption (blur) changes mean IoU by -0.275" in corruption
    assert corruption.endswith("IoU is significantly lower for blur.")
    assert "+0.055" in prompt and prompt.endswith("IoU is significantly higher for centroid.")


def test_the_papers_attack_beside_the_published_figures():
    ious = {"iou_tight": [1, 0.6], "iou_min": [0.5, 0.3], "iou_max": [1, 0.68]}
    rows = attack.searches(Given(id=[1, 2], method="paper", budget=np.nan, enclosing=False, **ious))
    text = repr(published.breps(rows))
    assert "m | 0.400 | 50.0% | 0.040 | 5.0%" in text and "publishes about 30% lost and 3% gained" in text


def test_one_box_an_object_has_no_spread():
    rows = Given(id=[1, 2], iou=[0.2, 0.6], ciou_loss=0.1, source="real", label=None).table("users")
    assert repr(users.spread(rows)).endswith("m | 0.400 | 50.0% | 0.100")


@pytest.mark.parametrize(
    ("change", "wins", "p", "clause"),
    [
        (0.1, 9, 0.0001, "A is higher than B: +0.100, p < 0.001"),
        (-0.1, 1, 0.049, "A is lower than B: -0.100, p = 0.049"),
        (0.1, 9, 0.05, "A cannot be told apart from B: +0.100, p = 0.050"),
        (0.1, 2, np.nan, "A differs from B by +0.100 on average"),
        (0, 0, 1, "A equals B on every object"),
    ],
)
def test_verdicts_follow_the_test(change, wins, p, clause):
    assert words.contrast(Comparison("A", Estimate(change), wins, 0, 0, p), "A", "B") == clause


@pytest.mark.parametrize(
    ("name", "said"), [("noise", r"\(noise\) changes mean IoU by \S+"), ("blur", "changes any object's IoU")]
)
def test_fewer_objects_may_be_corrupted_than_clicked(tmp_path, name, said):
    settings = {"prompts": ["centroid"], "corruptions": [name], "corrupted": 2}
    file = write_study(
        tmp_path, models=["near.py"], tables=["stress"], objects={"stress": 4}, stress=settings
    )
    study = Study.open(file).run()
    assert study.table("stress").groupby("corruption").id.nunique().to_dict() == {name: 2, "original": 4}
    stressed = stress.conditions(Results(study))
    assert "discs: 2 objects" in repr(stress.changes(stressed, clicks=False))
    assert "discs: 4 objects" in repr(stress.changes(stressed, clicks=True))
    assert re.search(f"{said} on 2 objects", read(study, "stress"))
