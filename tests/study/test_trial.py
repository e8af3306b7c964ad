from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import shrunken
import torch
from stand_in import StandIn
from studies import write_study

from segaudit.models.catalogue import ModelSpec
from segaudit.study import Study, inputs
from segaudit.study.trial import clearly_better, decide
from segaudit.study.verify import verify

LOADS = []


@dataclass(frozen=True)
class Tuned(ModelSpec):
    """A checkpoint that works only with the preprocessing in `source`, through the output in `licence`."""

    encoder_weights = ""

    def load(self, device=None, share=True):
        LOADS.append(self.preprocessing)
        spec = self

        class Model(StandIn):
            def _decode(self, embedding, prompts, mask_choice):
                right = spec.preprocessing in spec.source.split() and mask_choice in spec.licence
                lost = spec.source == "medsam" and prompts.shape[1] == 2
                self.tolerance = 0.02 if lost or not right else 0.8 if mask_choice == "single" else 0.4
                return super()._decode(embedding, prompts, mask_choice)

        return Model()


def open_tuned(tmp_path, monkeypatch, works_with, output, images=4, **changes):
    tuned = Tuned(
        "tuned",
        "sam",
        (),
        "1",
        ("point", "box"),
        True,
        ("sam", "medsam"),
        works_with,
        output,
        is_checkpoint=True,
    )
    stock = replace(
        tuned, name="stock", digest="2", preprocessings=("sam",), source="sam", is_checkpoint=False
    )
    monkeypatch.setattr(inputs, "resolve_model", lambda spec, **_: {"stock": stock, "tuned": tuned}[spec])
    LOADS.clear()
    study = write_study(tmp_path, images, models=["stock", "tuned"], tables=["primary", "attack", "users"])
    return Study.open(study, **changes)


def test_a_trial_finds_medsams_preprocessing_from_boxes_says_so_and_is_stored(tmp_path, monkeypatch, caplog):
    study = open_tuned(tmp_path, monkeypatch, "medsam", "single").run()
    stock, tuned = study.models
    assert (tuned.preprocessing, tuned.mask_choice, tuned.prompt) == ("medsam", "single", "box")
    assert (stock.preprocessing, stock.mask_choice, stock.prompt) == ("sam", "best_score", "box")
    assert "The preprocessing is medsam" in tuned.notes[0] and "The mask choice is single" in tuned.notes[1]
    assert all(note in caplog.text for note in tuned.notes)
    rows = study.table("primary")
    assert rows.groupby(["model", "mask_choice"]).chosen.all().tolist() == [True, False, False, True]
    assert rows[rows.chosen & (rows.model == "tuned")].iou.min() > 0.9
    assert set(study.table("attack").query("model == 'tuned'").mask_choice) == {"single"}
    assert open_tuned(tmp_path, monkeypatch, "medsam", "single").run().models == study.models
    assert not LOADS


def test_a_checkpoint_file_goes_through_its_trial_and_verifies(tmp_path, caplog):
    torch.save({"model": shrunken.state("sam", 64)}, tmp_path / "tuned.pth")
    study = Study.open(write_study(tmp_path, models="tuned.pth", tables=["primary"], limit=2)).run()
    tried = pd.read_parquet(tmp_path / "out" / "results" / "trial")
    assert len(tried) == 2 * 2 * 2 * 2 and study.failures().empty
    assert "preprocessing" in study.models[0].notes[0] and "mask choice" in study.models[0].notes[1]
    assert "Assuming" not in caplog.text
    assert list(verify(tmp_path / "out", 2).difference) == [0, 0]


def test_defaults_stand_when_nothing_is_clearly_better(tmp_path, monkeypatch):
    tuned = open_tuned(tmp_path, monkeypatch, "sam medsam", "best_score single").models[1]
    assert (tuned.preprocessing, tuned.prompt) == ("sam", "deepest")
    assert (tuned.mask_choices["attack"], tuned.mask_choices["users"]) == ("best_score", "single")
    assert [note[:3] for note in tuned.notes] == ["No ", "No "]


def test_given_settings_are_not_tried_and_spare_the_stock_model(tmp_path, monkeypatch):
    study = open_tuned(
        tmp_path, monkeypatch, "sam", "single", preprocessing="medsam", mask_choice="best_score"
    )
    assert [model.preprocessing for model in study.models] == ["sam", "medsam"]
    assert not LOADS


@pytest.mark.parametrize(
    ("gains", "clear"),
    [
        ([0.05, 0.04, 0.06], True),
        ([0.01] * 8, False),
        ([0.3, -0.25, 0.1], False),
        ([0.9, 0, 0, 0], True),
        ([0.05], False),
    ],
)
def test_what_counts_as_clearly_better(gains, clear):
    assert clearly_better(np.array(gains)) is clear


@pytest.mark.parametrize(("limit", "scored_images"), [(12, 12), (None, 20)])
def test_no_image_of_the_trial_is_scored(tmp_path, monkeypatch, limit, scored_images):
    study = open_tuned(tmp_path, monkeypatch, "sam", "single", images=25, limit=limit).run()
    tasks = pd.read_parquet(tmp_path / "out" / "manifest.parquet")
    tried, scored = tasks[tasks.table == "trial"], tasks[tasks.table != "trial"]
    assert tried.id.nunique() >= 4 and not set(tried.group) & set(scored.group)
    assert list(scored.groupby("model").group.nunique()) == [scored_images] * 2
    assert study.models[1].mask_choice == "single"


@pytest.mark.parametrize(("gains", "choice"), [([0.9, 0, 0, 0], None), ([0.9, 0.5, 0, 0], "single")])
def test_no_one_image_decides_its_own_setting(gains, choice):
    base = pd.DataFrame({"dataset": "d", "group": range(4), "id": range(4), "prompt": "box", "iou": 0.05})
    rows = pd.concat([base.assign(mask_choice="best_score"), base.assign(mask_choice="single", iou=gains)])
    assert decide(rows.assign(preprocessing="sam"), ("sam",))[1] == choice
