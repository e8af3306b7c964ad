import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _remembered_studies(tmp_path_factory):
    """The books that tests build, and the batches that they time, are not kept in the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGAUDIT_STUDIES", str(tmp_path_factory.mktemp("studies")))
        patch.setenv("SEGAUDIT_BATCHES", str(tmp_path_factory.mktemp("batches")))
        yield


@pytest.fixture(scope="session")
def fixtures():
    """The folder of outside datasets and reference outputs, which are not part of the project."""
    if not os.environ.get("SEGAUDIT_FIXTURES"):
        pytest.skip("SEGAUDIT_FIXTURES is unset: this test reads outside data")
    return Path(os.environ["SEGAUDIT_FIXTURES"])


@pytest.fixture(scope="session")
def sam_vit_b():
    import segaudit as sa

    return sa.load_model("sam-vit-b", device="cpu")


@pytest.fixture(scope="session")
def sam2_tiny():
    import segaudit as sa

    return sa.load_model("sam2.1-tiny", device="cpu")


@pytest.fixture(scope="session")
def pet_ious():
    """The published report's 499 IoUs from one click, by model."""
    from segaudit.bundle import ROOT
    from segaudit.study import Study

    rows = Study.open(out=ROOT / "data" / "report" / "main").table("primary")
    rows = rows[rows.chosen & (rows.border == "ignored")]
    return {model: ious.to_numpy() for model, ious in rows.groupby("model").iou}


@pytest.fixture
def runs(monkeypatch):
    """An entry for each time that an image encoder runs."""
    from segaudit.models.twoway import TwoWayModel

    runs, run = [], TwoWayModel._run_encoder
    monkeypatch.setattr(TwoWayModel, "_run_encoder", lambda *given: runs.append(1) or run(*given))
    return runs
