"""`segaudit harden`, its verdict, and what later studies do with its checkpoint."""

import numpy as np
import pandas as pd
import pytest
import shrunken
from chapter_runs import run_chapter
from safetensors.torch import save_file
from stand_in import ellipse
from studies import write_data
from typer.testing import CliRunner

import segaudit as sa
from segaudit import repairing
from segaudit.analysis import repair
from segaudit.cli import app
from segaudit.hardening import holdout
from segaudit.measurements.remedies import Loosened
from segaudit.models.record import image_digest, read_record
from segaudit.report.hardening import verdicts
from segaudit.study.verify import verify

QUICK = {
    "repair": {"simulated": 2, "evaluations": 3},
    "attack": {"budgets": [0.25, 0.5], "evaluations": 3},
    "heatmap": {"window": 3},
}


def harden(folder, *extra):
    arguments = ["--model", folder / "base.safetensors", "--data", folder / "discs", "--out", folder / "out"]
    options = ["--preprocessing", "sam", "--mask-choice", "single", "--steps", 2, "--no-book", *extra]
    prepare = sa.Study.prepare

    def prepare_less(study, **settings):
        return prepare(study, **settings | {name: settings.get(name, {}) | QUICK[name] for name in QUICK})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repairing.Study, "prepare", prepare_less)
        return CliRunner().invoke(app, ["harden", *map(str, arguments + options)], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harden")
    write_data(folder / "discs", 4)
    save_file(shrunken.state("sam", 128), folder / "base.safetensors")
    result = harden(folder)
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-1].startswith("No verdict on base-hardened")
    return folder


def digests(data, ids):
    return {image_digest(data.by_id(id).image) for id in ids}


def test_every_image_either_trains_or_judges(folder):
    study, data = sa.Study.open(out=folder / "out"), sa.load_dataset(folder / "discs")
    trained = set(read_record(folder / "out/model.safetensors").images)
    judged = digests(data, [id for name in QUICK for id in study.table(name).id])
    assert (len(trained), len(judged), len(trained | judged)) == (2, 2, 4)
    assert repair.bases(study) == {"base-hardened": "base"}
    remedies = study.table("repair").groupby("model").remedy.nunique()
    assert dict(remedies) == {"base": 3, "base-hardened": 2}
    assert verify(study.out, 3, tables=["repair"]).difference.max() < 1e-6


def test_the_same_command_resumes_and_another_replaces_nothing(folder):
    file = folder / "out/model.safetensors"
    written = file.stat().st_mtime_ns
    assert harden(folder).exit_code == 0
    refused = harden(folder, "--seed", 1)
    assert refused.exit_code == 1 and "is not replaced" in refused.output
    assert file.stat().st_mtime_ns == written


def test_a_later_study_leaves_out_what_trained_it_unless_asked(folder, tmp_path):
    data, file = sa.load_dataset(folder / "discs"), folder / "out/model.safetensors"
    trained = set(read_record(file).images)
    settings = {"models": [file], "data": folder / "discs", "tables": ["users"], "mask_choice": "single"}

    def scored(**changes):
        study = sa.Study.prepare(None, out=tmp_path, users={"simulated": 1}, **settings, **changes)
        return digests(data, study.table("users").id)

    assert len(unasked := scored()) == 2 and not unasked & trained
    assert scored(objects={"users": data.ids}) == unasked
    assert len(scored(limit=1) - trained) == 1
    assert scored(score_trained=True) == unasked | trained
    with pytest.raises(sa.SegauditError, match="--score-trained"):
        scored(objects={"users": [id for id in data.ids if digests(data, [id]) <= trained]})


def test_the_chapter_shows_both_models_and_the_verdict(folder):
    chapter = run_chapter("hardening", sa.Study.open(out=folder / "out"))
    assert len(chapter.variables["means"]) == 5 and len(chapter.variables["changes"]) == 12
    assert "No verdict on base-hardened" in chapter.text
    assert all(f'id="figure-{name}"' in chapter.html for name in ("remedies", "curve", "maps"))


def test_a_patient_is_never_split_and_one_slice_marks_them_all(tmp_path):
    data = sa.load_dataset(write_data(tmp_path, 24), groups=r"smith(\d)").draw(None)
    training, held_out = holdout.split(data)
    assert (len(set(training.groups)), len(set(held_out.groups))) == (2, 1)
    assert sorted(training.ids + held_out.ids) == sorted(data.ids)
    seen = holdout.trained_groups(data, digests(data, held_out.ids[:1]))
    assert seen == set(held_out.groups)
    assert not seen & set(holdout.split(data, seen=seen).held_out.groups)
    with pytest.raises(sa.SegauditError, match="leaves none"):
        holdout.split(data, 3)
    assert [holdout.default_hold_out(n) for n in (2, 19, 20, 100, 5000)] == [1, 7, 10, 25, 40]


def test_a_looser_box_is_a_tenth_wider_each_way_and_stays_in_the_image():
    given = []

    def segment(image, box):
        given.append(list(box))
        return image[..., 0] > 0

    Loosened(sa.wrap(segment), 0.1).predict(ellipse().image, [[10, 20, 29, 29], [0, 50, 79, 59]])
    assert given == [[8, 19, 31, 30], [0, 49, 79, 59]]


@pytest.mark.parametrize(
    ("shifts", "groups", "expected"),
    [
        ({"iou_min": 0.3, "iou_tight": -0.005}, 12, "use"),
        ({"iou_min": 0.3, "iou_at_5": -0.05}, 12, "boxes only"),
        ({"iou_min": 0.3, "iou_tight": -0.05}, 12, "harms"),
        ({"iou_min": 0.3, "iou_tight": [-0.2, 0.16] * 6}, 12, "unproven"),
        ({"iou_min": [-0.1, 0.12] * 6}, 12, "no help"),
        ({"iou_min": 0.3}, 9, "no verdict"),
    ],
)
def test_the_verdict_follows_the_gain_and_its_price(shifts, groups, expected):
    names = [f"object-{n}" for n in range(groups)]
    base = pd.DataFrame({"dataset": "d", "id": names, "group": names, "model": "a", "remedy": "single"})
    base[repair.MEASURES] = 0.5
    noise = 0.001 * np.sin(np.arange(groups))
    after = base.assign(model="b", **{name: 0.5 + np.array(shift) + noise for name, shift in shifts.items()})
    rows = pd.concat([base, after], ignore_index=True)
    changes = repair.changes(rows, {"b": "a"})
    assert repair.decision(changes) == expected
    assert (changes.outcome[changes.measure == "iou_min"] == "no verdict").all() == (groups < 10)
    assert verdicts(rows, changes)[-1].startswith("Use b") == (expected in ("use", "boxes only"))
