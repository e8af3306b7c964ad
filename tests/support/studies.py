"""Small datasets and a talkative stand-in model, for tests that run whole studies."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from segaudit.study import Study
from segaudit.tables import FIRST_DEFAULTS

TESTS = Path(__file__).parent
QUICK = {
    "objects": {
        "primary": "all",
        "stress": 3,
        "latency": 1,
        "attack": 2,
        "heatmap": 1,
        "users": 2,
        "click_map": 0,
    },
    "stress": {"prompts": ["centroid"], "corruptions": ["blur"]},
    "latency": {"repeats": 1},
    "attack": {"methods": ["bounded"], "budgets": [0.25, 0.5], "enclosing": [], "evaluations": 6},
    "heatmap": {"window": 5},
    "users": {"simulated": 3},
    "click_attack": {"clicks": 2, "evaluations": 4},
    "click_map": {"cells": 30},
    "device": "cpu",
}
_MODEL = """
import os, sys, zlib
from pathlib import Path

sys.path.append({tests!r})
from stand_in import StandIn

HERE = Path(__file__).parent


def say(what):
    with (HERE / "calls.log").open("a") as log:
        print({name!r}, os.getpid(), what, file=log)


class Talkative(StandIn):
    prompts, differentiable = {prompts!r}, {differentiable!r}

    def _encode(self, image, frame):
        if not self.encoded:
            say("first")
        say(f"encode-{{zlib.crc32(image.tobytes())}}")
        if (HERE / "fault.txt").exists():
            exec((HERE / "fault.txt").read_text())
        return super()._encode(image, frame)


model = Talkative({tolerance!r})
"""


def write_model(folder, name="near", tolerance=0.2, prompts=("point", "box"), differentiable=True):
    """It logs each encoding, and then runs the code in fault.txt, which changes no fingerprint."""
    path = folder / f"{name}.py"
    path.write_text(_MODEL.format(tests=str(TESTS), **locals()))
    return path


def calls(folder, what="encode"):
    """The log's (model, pid, event) lines. "first" is the first encoding by a newly loaded model."""
    log = folder / "calls.log"
    lines = [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []
    return [line for line in lines if line[-1].startswith(what)]


def stored_rows(folder, table):
    """All that was ever measured into the store of `folder`/out."""
    return len(pd.read_parquet(folder / "out" / "results" / table))


def write_data(folder, images=4):
    """Noisy discs. Image n is 40 + n pixels wide, and every third has a second object."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for n in range(images):
        rng, (ys, xs) = np.random.default_rng(n), np.indices((32, 40 + n))
        labels = ((xs - 13) ** 2 + (ys - 15) ** 2 <= rng.integers(30, 90)).astype(np.uint8)
        labels[4:12, 28:37] = 2 * (n % 3 == 2)
        colours = np.array([[30, 60, 160], [200, 140, 30], [40, 200, 90]])[labels]
        image = (colours + rng.normal(0, 14, colours.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(image).save(folder / "images" / f"smith{n:02}.png")
        Image.fromarray(labels).save(folder / "masks" / f"smith{n:02}.png")
    return folder


def write_volumes(folder, volumes=3, thickness=5.0):
    """Noisy NIfTI volumes of 6 slices. Class 1 is a cone in slices 1 to 3, and class 2 a block in 2 and 4."""
    import nibabel

    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for n in range(volumes):
        xs, ys, zs = np.indices((36, 30, 6))
        labels = ((np.hypot(xs - 12, ys - 15) <= 3 + n % 3 + zs) & np.isin(zs, [1, 2, 3])).astype(np.uint8)
        labels[26:33, 4:12, [2, 4]] = 2
        image = np.array([20, 120, 220])[labels] + np.random.default_rng(n).normal(0, 12, labels.shape)
        for part, voxels in (("images", image.astype(np.float32)), ("masks", labels)):
            file = nibabel.Nifti1Image(voxels, np.diag([1.5, 2, thickness, 1]))
            file.header.set_xyzt_units("mm")
            file.to_filename(folder / part / f"{chr(97 + n)}smith.nii.gz")
    return folder


def write_study(folder, images=4, **settings):
    """A study file, with two models and a dataset beside it. Its results go to `folder`/out."""
    folder.mkdir(exist_ok=True)
    if not (folder / "discs").exists():
        write_data(folder / "discs", images)
        write_model(folder, "near")
        write_model(folder, "tight", 0.1)
    given = {"models": ["near.py", "tight.py"], "data": "discs", "out": "out", **QUICK, **settings}
    (folder / "study.yml").write_text(yaml.safe_dump(given))
    return folder / "study.yml"


def assert_same_tables(one, other):
    """Of two finished studies' folders, timings aside."""
    one, other = Study.open(out=one), Study.open(out=other)
    for name in one.settings.tables:
        left, right = (
            study.table(name).drop(columns=["seconds", "peak_memory_mb", "hardware"], errors="ignore")
            for study in (one, other)
        )
        assert len(left) or name not in FIRST_DEFAULTS
        pd.testing.assert_frame_equal(left, right, check_exact=True)
