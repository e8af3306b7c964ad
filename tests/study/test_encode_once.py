"""Checkpoints that share an encoder cost a study one encoding of each picture."""

from concurrent.futures import Future

import pytest
import shrunken
import torch
from studies import assert_same_tables, write_study
from typer.testing import CliRunner

from segaudit.cli import app
from segaudit.models import sharing
from segaudit.study import Study, cluster, jobs
from segaudit.study.verify import verify

PICTURES = 2 * 2
"""Two images, as they are and blurred."""


@pytest.fixture
def study(tmp_path):
    state = shrunken.state("sam", 64)
    for epoch in range(4):
        tuned = {key: tensor * (1 + epoch / 50) for key, tensor in state.items()}
        torch.save(tuned | sharing.encoder_part(state), tmp_path / f"{epoch}.pth")
    models = ["0.pth", "1.pth", "2.pth"]
    return write_study(tmp_path, 2, models=models, tables=["primary", "stress"], preprocessing="sam")


def test_three_checkpoints_and_their_trial_encode_once_and_a_fourth_not_at_all(study, runs, tmp_path):
    together = Study.open(study).run()
    assert len(runs) == PICTURES and together.table("primary").groupby("model").score.mean().nunique() == 3
    later = Study.open(
        study, models=tmp_path / "3.pth", out=tmp_path / "later", store=tmp_path / "out/results"
    )
    later.run()
    assert len(runs) == PICTURES
    Study.open(study, models=tmp_path / "3.pth", out=tmp_path / "alone", encodings_gb=0).run()
    assert len(runs) >= 2 * PICTURES and not list((tmp_path / "alone").rglob("*.encoding"))
    assert_same_tables(tmp_path / "later", tmp_path / "alone")

    runs.clear()
    assert verify(tmp_path / "out", 1).difference.max() == 0 and len(runs) == 1
    runs.clear()
    Study.open(study, tables=["latency"], models=tmp_path / "3.pth").table("latency")
    assert len(runs) == 2  # the warm-up and the timed run

    together.copy_to(tmp_path / "copy")
    assert len(list((tmp_path / "out").rglob("*.encoding"))) == PICTURES
    assert not list((tmp_path / "copy").rglob("*.encoding"))
    assert CliRunner().invoke(app, ["encodings", str(tmp_path / "out"), "--delete"]).exit_code == 0
    assert not (tmp_path / "out" / "results" / "encodings").exists()


def test_one_worker_gets_a_picture_for_all_that_share_its_encoding(study, monkeypatch):
    class Here(cluster.Cluster):
        def submit(self, bundle):
            bundles.append([job.model.name for job in bundle])
            future = Future()
            future.set_result(jobs.run_on_worker(bundle))
            return future

    pytest.importorskip("distributed")
    bundles = []
    monkeypatch.setattr("segaudit.study.study.Cluster", Here)
    assert Study.open(study, workers=2, mask_choice="single").run().passed
    assert bundles == [["0", "1", "2"]] * PICTURES
