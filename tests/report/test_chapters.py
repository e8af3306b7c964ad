"""What the box chapters say. Their cells are run here without a kernel, and any warning is an error."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from chapter_runs import run_chapter
from scipy import stats
from squares import square, write_function, write_masks
from studies import write_model, write_study

from segaudit import Study
from segaudit.report import attack, published, users
from segaudit.report.results import Results


def read(study, *names):
    """The text of all that some notebooks show."""
    return "\n".join(run_chapter(name, study).text for name in names or ("heatmaps", "attack", "users"))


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
        "blank gives no gradients, so the paper's attack cannot be run on it.",
        "No person drew any of these boxes.",
    ):
        assert sentence in text
    assert not re.search(r"\([-+\d.%]+ to |higher than|lower than|significant|\bp [=<]", text)


def test_a_study_of_boxes_alone_and_its_pictures_without_the_data(tmp_path):
    study = Study.open(write_study(tmp_path, models=["near.py"], tables=["attack"])).run()
    assert "the true outline yellow" in read(study, "attack")
    shutil.rmtree(tmp_path / "discs")
    text = read(study)
    assert "The dataset was absent when this was built" in text and "near, worst box: IoU" in text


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


def test_the_papers_attack_beside_the_published_figures():
    ious = {"iou_tight": [1, 0.6], "iou_min": [0.5, 0.3], "iou_max": [1, 0.68]}
    rows = attack.searches(Given(id=[1, 2], method="paper", budget=np.nan, enclosing=False, **ious))
    text = repr(published.breps(rows))
    assert "m | 0.400 | 50.0% | 0.040 | 5.0%" in text and "publishes about 30% lost and 3% gained" in text


def test_one_box_an_object_has_no_spread():
    rows = Given(id=[1, 2], iou=[0.2, 0.6], ciou_loss=0.1, source="real", label=None).table("users")
    assert repr(users.spread(rows)).endswith("m | 0.400 | 50.0% | 0.100")
