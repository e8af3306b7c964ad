import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from manual import examples
from PIL import Image
from stand_in import StandIn
from studies import QUICK, assert_same_tables, calls, stored_rows, write_data, write_model, write_study

import segaudit as sa
from segaudit.errors import SegauditError
from segaudit.realism import PUBLISHED, Realism
from segaudit.study import Study
from segaudit.study.jobs import unload
from segaudit.tables import FIRST_DEFAULTS, TABLES

PROBED_IMAGES = 2
"""Those on which a Python file's stored rows are measured again."""


@pytest.fixture(autouse=True)
def no_model_is_loaded():
    unload()


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """The folder of a finished study. Tests that change anything take `copy`."""
    folder = tmp_path_factory.mktemp("done")
    Study.open(write_study(folder)).run()
    return folder


@pytest.fixture
def copy(done, tmp_path):
    shutil.copytree(done, tmp_path, dirs_exist_ok=True)
    (tmp_path / "calls.log").unlink()
    return tmp_path


def test_tables_hold_what_the_library_gives_when_called_directly(done):
    study, data, model = Study.open(out=done / "out"), sa.load_dataset(done / "discs"), StandIn(0.1)
    primary, stress, attack, users = (
        study.table(name).query("model == 'tight'") for name in ("primary", "stress", "attack", "users")
    )
    assert dict(zip(primary.id, primary.iou, strict=True)) == dict(
        sa.evaluate(model, data).set_index("id").iou
    )
    blurred = sa.evaluate(model, data.draw(3), corruption="blur", seed=42)
    assert list(stress[stress.corruption == "blur"].score) == list(blurred.score)
    assert list(stress[stress.baseline].iou) == list(primary.iou[:3])
    first = data.draw(1)[0]
    curve = sa.robustness_curve(model, first, (0.25, 0.5), evaluations=6, seed=42)
    assert list(attack[attack["rank"] == 0].iou_min) == [found.iou_min for found in curve]
    assert list(users[users["rank"] == 0].iou) == list(sa.simulate_users(model, first, 3, seed=42).iou)


def test_a_model_is_loaded_once_and_embeds_each_picture_once(done):
    assert [name for name, _, _ in calls(done, "first")] == ["near", "tight"]
    # Four images and three blurred ones. Timing adds a warm-up and a run, and leaves its embedding behind.
    assert len(set(calls(done))) == 2 * 7 and len(calls(done)) == 2 * 8


def test_sizes_are_prefixes_of_one_draw_capped_by_the_limit(done, copy):
    order = sa.load_dataset(done / "discs").draw(None).ids
    for study, limit in ((Study.open(out=done / "out"), 5), (Study.open(copy / "study.yml", limit=2), 2)):
        for table, size in (QUICK["objects"] | {"primary": 5}).items():
            assert list(study.table(table).id.unique()) == order[: min(size, limit)]


def test_a_repeat_run_only_probes_a_python_model_and_rewrites_no_rows(copy):
    before = sorted((copy / "out").glob("results/*/*.parquet"))
    Study.open(copy / "study.yml").run()
    assert len(calls(copy)) == 2 * PROBED_IMAGES
    assert sorted((copy / "out").glob("results/*/*.parquet")) == before and len(before) == len(FIRST_DEFAULTS)


def test_a_finished_study_opens_with_no_data_weights_or_torch(tmp_path):
    Study.open(write_study(tmp_path, tables=["primary", "heatmap"], limit=2)).run()
    shutil.rmtree(tmp_path / "discs")
    (tmp_path / "near.py").unlink()
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    code = f"""
import sys, segaudit as sa
study = sa.Study.open(out={str(moved)!r})
rows = study.table("primary")
print(len(rows), len(study.table("attack")), study.sample("discs", rows.id[0]), study.summary()["passed"])
print({{"torch", "transformers"}} & set(sys.modules))
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert said.split() == ["4", "0", "None", "True", "set()"]


def test_the_manuals_pandas_recipe_gives_the_studys_table(done, monkeypatch):
    monkeypatch.chdir(done)
    exec(examples("results", "Reading it with pandas")[0].replace("out/study", "out"), names := {})
    columns = ["model", "dataset", "id", "iou"]
    assert names["rows"][columns].equals(Study.open(out="out").table("primary")[columns])


def test_a_notebook_alone_computes_its_table_and_leaves_the_folders_study(done, copy):
    other = write_model(copy, "other", 0.3)
    rows = Study.open(
        None, models=str(other), data=str(copy / "discs"), limit="2", out=str(copy / "out"), device="None"
    ).table("primary")
    assert list(rows.model) == ["other"] * 2 and len(calls(copy)) == 2
    assert (copy / "out" / "manifest.parquet").read_bytes() == (
        done / "out" / "manifest.parquet"
    ).read_bytes()
    assert_same_tables(copy / "out", done / "out")


def test_a_changed_mask_is_measured_again_and_nothing_else(copy):
    study = write_study(copy, tables=["primary"])
    before = Study.open(study).run()
    assert before.sample("discs", "smith00").id == "smith00"
    mask = np.array(Image.open(file := copy / "discs" / "masks" / "smith00.png"))
    mask[:15] = 0
    Image.fromarray(mask).save(file)
    assert Study.open(out=copy / "out").sample("discs", "smith00") is None
    after = Study.open(study).run().table("primary")
    assert set(after.id[after.iou != before.table("primary").iou]) == {"smith00"}
    assert stored_rows(copy, "primary") == 2 * (5 + 1)


def test_a_mask_that_changes_during_a_run_is_not_stored_under_the_old_key(tmp_path):
    study = Study.open(write_study(tmp_path, tables=["primary"]))
    mask = np.array(Image.open(file := tmp_path / "discs" / "masks" / "smith00.png"))
    Image.fromarray(mask[::-1]).save(file)
    assert set(study.run().failures().id) == {"smith00"}


def test_new_weights_settings_versions_and_hardware_make_new_keys(copy, monkeypatch):
    def left(**changes):
        counts = Study.open(copy / "study.yml", **changes).remaining()[0]
        return {(row.model, row.table) for row in counts.itertuples() if row.left}

    def both(*tables):
        return {(model, table) for model in ("near", "tight") for table in tables}

    assert left() == left(private=True, title="Renamed", groups="smith") == set()
    assert left(attack={"evaluations": 7}) == both("attack")
    assert left(stress={"severities": [1]}, heatmap={"step": 2}) == both("stress", "heatmap")
    assert left(mask_choice="single") == both("primary", "stress", "latency", "attack")
    assert left(spacing=(1, 2)) == both(*FIRST_DEFAULTS)
    with monkeypatch.context() as patch:
        patch.setattr(TABLES["users"], "version", 99)
        patch.setattr("segaudit.measurements.latency.hardware", lambda device: "an abacus")
        assert left() == both("users", "latency")
    write_model(copy, "tight", 0.11)
    assert left() == {("tight", table) for table in FIRST_DEFAULTS}


def test_a_damaged_file_is_measured_again(done, copy, caplog):
    (file,) = (copy / "out" / "results" / "attack").iterdir()
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(SegauditError, match="results of 'attack' are missing"):
        Study.open(out=copy / "out").table("attack")
    assert str(file) in caplog.text
    Study.open(copy / "study.yml").run()
    assert stored_rows(copy, "attack") == stored_rows(done, "attack")
    assert_same_tables(copy / "out", done / "out")


def test_a_failure_counts_against_its_own_model_alone_and_is_tried_again(done, tmp_path):
    study = write_study(tmp_path, gates=[{"metric": "iou", "at_least": 0}])
    (tmp_path / "fault.txt").write_text("assert not (self.tolerance == 0.1 and image.shape[1] == 41), 'no'")
    first = Study.open(study).run()
    rows, healthy = first.table("primary"), Study.open(out=done / "out").table("primary")
    lost = (healthy.model == "tight") & (healthy.id == "smith01")
    assert list(rows.failed) == list(lost) and list(rows.iou) == list(healthy.iou.mask(lost, 0))
    assert dict(zip(first.gates().model, first.gates().passed, strict=True)) == {"near": True, "tight": False}
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert {(f["model"], f["id"], f["reason"]) for f in summary["failures"]} == {
        ("tight", "smith01", "AssertionError: no")
    }
    assert not summary["passed"]
    assert Study.open(out=tmp_path / "out").failures().equals(first.failures())
    (tmp_path / "fault.txt").unlink()
    assert Study.open(study).run().failures().empty
    assert_same_tables(tmp_path / "out", done / "out")


def test_a_model_that_fails_everywhere_is_an_error(tmp_path):
    study = write_study(tmp_path, tables=["primary"])
    (tmp_path / "fault.txt").write_text("1 / 0")
    with pytest.raises(SegauditError, match=r"near failed on every object\. ZeroDivisionError"):
        Study.open(study).run()


def test_each_model_gets_what_it_can(tmp_path):
    attack = QUICK["attack"] | {"methods": ["bounded", "paper"]}
    study = write_study(tmp_path, limit=1, attack=attack, models=["near.py", "points.py", "boxes.py"])
    write_model(tmp_path, "points", prompts=("point",))
    write_model(tmp_path, "boxes", prompts=("box",), differentiable=False)
    found = Study.open(study).run()

    def seen(table, column):
        return found.table(table).groupby("model")[column].agg(set).to_dict()

    assert found.failures().empty
    assert seen("primary", "prompt") == {"near": {"deepest"}, "points": {"deepest"}, "boxes": {"box"}}
    assert seen("stress", "prompt")["boxes"] == {"box"}
    assert seen("attack", "method") == {"near": {"bounded", "paper"}, "boxes": {"bounded"}}
    assert set(seen("heatmap", "id")) == set(seen("users", "id")) == {"near", "boxes"}
    paired = Study.open(study, models=[tmp_path / "near.py", tmp_path / "boxes.py"])
    assert set(paired.table("primary").prompt) == {"box"}
    with pytest.raises(SegauditError, match="boxes cannot take the prompt 'centroid'"):
        Study.open(study, prompt="centroid")


def test_datasets_have_their_own_sizes_and_clashing_names_are_told_apart(tmp_path):
    write_data(tmp_path / "second" / "discs", 2)
    data = ["discs", {"source": "second/discs", "objects": {"primary": ["smith01"]}}]
    rows = Study.open(write_study(tmp_path, data=data, models="near.py")).table("primary")
    assert rows.groupby("dataset").size().to_dict() == {f"{tmp_path.name}/discs": 5, "second/discs": 1}
    with pytest.raises(SegauditError, match="Two models are called"):
        Study.open(write_study(tmp_path, models=["near.py", "near.py"]))


def test_real_boxes_replace_simulated_ones_and_their_gamma_bounds_the_attack(tmp_path):
    data = {"source": "discs", "boxes": "boxes.csv"}
    study = write_study(
        tmp_path,
        data=data,
        models="near.py",
        objects={"attack": 1},
        attack=QUICK["attack"] | {"realism": "fitted"},
    )
    sample = sa.load_dataset(tmp_path / "discs").by_id("smith03")
    boxes = sample.tight_box + np.array([[0, 0, 1, 0], [0, 0, 1, 1], [0, 1, 0, 0.0], [0.5, 0, 0, 0]])
    drawn = pd.DataFrame(boxes, columns=["x1", "y1", "x2", "y2"]).assign(id="smith03", user=list("abcd"))
    drawn.to_csv(tmp_path / "boxes.csv", index=False)
    found = Study.open(study)
    users = found.table("users")
    assert set(users.source) == {"real"}
    assert list(users.iou) == list(sa.score_boxes(StandIn(), sample, boxes, "single"))
    assert found.realism.shape == pytest.approx(Realism.fit(users.ciou_loss).shape, rel=1e-5)
    assert 0 < found.table("attack").ciou_min.max() <= found.realism.quantile(0.5) < PUBLISHED.quantile(0.25)
    with pytest.raises(SegauditError, match="needs boxes that people drew"):
        Study.open(study, data=tmp_path / "discs")


def test_a_private_study_shows_no_file_name_and_the_same_numbers(done, copy):
    (copy / "discs" / "images" / "smith99.png").write_text("not a picture")
    shutil.copy(copy / "discs" / "masks" / "smith00.png", copy / "discs" / "masks" / "smith99.png")
    (copy / "fault.txt").write_text("assert image.shape[1] != 41, 'smith01.png'")
    Study.open(copy / "study.yml", private=True, users={"simulated": 2}, objects={"users": "all"}).run()
    study = Study.open(out=copy / "out")
    assert len(study.skipped()) and len(study.failures())
    shown = [study.table(name).to_csv() for name in TABLES] + [(copy / "out" / "summary.json").read_text()]
    for secret in ("smith", "discs", str(copy)):
        assert not any(secret in text for text in shown)
    rows, open_rows = study.table("primary"), Study.open(out=done / "out").table("primary")
    assert sorted(rows.iou) == sorted(open_rows.iou) and rows.group.nunique() == 4
    assert study.sample(rows.dataset[0], rows.id[0]) is None


def test_a_folders_study_is_not_replaced_by_the_sample_for_want_of_arguments(done):
    with pytest.raises(SegauditError, match="holds a study of discs"):
        Study.prepare(None, out=done / "out", limit=1)


def test_a_finished_study_with_gates_opens_for_another_model(copy):
    gates = [{"metric": "iou", "no_worse_than": "near"}, {"metric": "iou", "at_least": 0}]
    Study.open(write_study(copy, gates=gates)).run()
    other = write_model(copy, "other", 0.3)
    reopened = Study.open(out=copy / "out", models=other, limit="2")
    assert list(reopened.table("stress").corruption.unique()) == ["original", "blur"]
    assert list(reopened.gates().model) == ["other"]
    assert list(Study.open(copy / "study.yml", models=other).table("primary").model) == ["other"] * 5


def test_a_stored_study_gains_no_table_unasked(copy, monkeypatch):
    class Later(type(TABLES["primary"])):
        name = "later"

    before = Study.open(out=copy / "out").settings.tables
    monkeypatch.setitem(TABLES, "later", Later())
    for _ in range(2):
        assert Study.open(copy / "study.yml").run().settings.tables == before
    assert Study.open(copy / "study.yml", objects={"later": 1}).settings.tables == [*before, "later"]
    assert Study.open(copy / "study.yml", out=copy / "new").settings.tables == [*before, "later"]


def test_a_copy_holds_only_the_studys_own_rows(copy):
    small = Study.open(copy / "study.yml", limit=1, tables=["primary", "users"]).run()
    small.copy_to(copy / "archive")
    assert_same_tables(copy / "archive", copy / "out")
    assert len(pd.read_parquet(copy / "archive" / "results" / "primary")) == 2


def test_studies_can_share_a_store(copy):
    Study.open(copy / "study.yml", limit=2, out=copy / "second", store=copy / "out" / "results").run()
    assert stored_rows(copy, "primary") == 2 * 5 and not (copy / "second" / "results").exists()
    assert len(Study.open(out=copy / "second").table("primary")) == 4


def test_someone_elses_summary_is_not_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "summary.json").write_text("{}")
    with pytest.raises(SegauditError, match=r"summary\.json would be replaced"):
        Study.open(write_study(tmp_path))


def test_a_stopped_exhaustive_heatmap_resumes(tmp_path, monkeypatch):
    study = write_study(
        tmp_path, models="near.py", tables=["heatmap"], heatmap={"method": "exhaustive", "window": 16}
    )
    monkeypatch.setattr("segaudit.measurements.heatmap._SAVE_SECONDS", 0)
    monkeypatch.setattr("segaudit.measurements.heatmap._CHUNK", 20)
    decode, decoded, stop = StandIn._decode, [], [200]

    def counting(self, embedding, prompts, mask_choice):
        decoded.extend(prompts)
        if stop and len(decoded) > stop[0]:
            raise KeyboardInterrupt(stop.pop())
        return decode(self, embedding, prompts, mask_choice)

    monkeypatch.setattr(StandIn, "_decode", counting)
    with pytest.raises(KeyboardInterrupt):
        Study.open(study).run()
    Study.open(study).run()
    assert 16 * 16 <= len(decoded) <= 16 * 16 + 40
    assert not list((tmp_path / "out").rglob("*.npz"))
    Study.open(study, out=tmp_path / "whole").run()
    assert_same_tables(tmp_path / "out", tmp_path / "whole")
