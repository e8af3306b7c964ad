"""What every table promises, and that the stored report's keys still follow from its settings."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import examples
from studies import write_model, write_study, write_volumes

import segaudit.study
from segaudit import SegauditError, tables
from segaudit.bundle import ROOT
from segaudit.metric_catalogue import METRICS
from segaudit.study import Study, tasks
from segaudit.study.manifest import Manifest
from segaudit.study.rows import IDENTITY
from segaudit.study.verify import verify
from segaudit.tables import TABLES, Request
from segaudit.tables.base import Subject


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    model = write_model(folder, "versatile", prompts=("point", "box", "clicks")).name
    Study.open(write_study(folder, models=model, tables=list(TABLES), objects={}, limit=2)).run()
    return folder / "out"


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_keeps_the_contract(folder, table, tmp_path):
    if table.whole_volumes:
        data = str(write_volumes(tmp_path / "scans", 1))
        folder = Study.open(write_study(tmp_path, models="near.py", data=data, tables=table.name)).run().out
    study, plan = Study.open(out=folder), Manifest.read(folder).plan(table.name)
    rows, headline = study.table(table.name), study.headline(table.name)
    assert len(headline) and not rows.failed.any()
    assert {*table.headline_rows, *table.conditions, *table.filters} <= set(rows)
    assert set(table.scorecard) <= {metric.name for metric in table.metrics}
    assert table.chapter is None or (ROOT / "notebooks" / f"{table.chapter}.py").is_file()
    for metric in table.metrics:
        assert METRICS[metric.name] is metric
        assert headline[metric.name].astype(float).between(*metric.bounds).all()
    summarised = {mean["metric"] for mean in study.summary()["means"] if mean["table"] == table.name}
    assert summarised == {metric.name for metric in table.metrics}
    if not table.timed:
        assert verify(folder, 2, tables=[table.name]).difference.max() < 1e-6

    variants = [json.loads(text) for text in plan.settings.unique()]
    assert all(table.cost(variant, 100).prompts > 0 for variant in variants)
    if failed := [row for variant in variants for row in table.failed_rows(variant)]:
        failed = pd.DataFrame(failed).assign(**plan[IDENTITY].iloc[0], failed=True)
        failed = table.annotate(failed, study.models)
        counted = table.select(failed)
        assert len(counted) and set(table.conditions) <= set(counted)
        for metric in table.metrics:
            assert counted[metric.name].astype(float).between(*metric.bounds).all() or np.isnan(metric.worst)


def test_the_study_package_names_no_table():
    quoted = re.compile(rf"""["']({"|".join([*TABLES, "trial"])})["']""")
    for file in Path(segaudit.study.__file__).parent.glob("*.py"):
        text = file.read_text(encoding="utf-8")
        assert not quoted.search(text), file.name
        assert not any(f"from {type(table).__module__} import" in text for table in TABLES.values()), (
            file.name
        )


def test_the_manuals_table_from_outside_is_planned_run_stored_verified_gated_and_summarised(tmp_path):
    try:
        exec(examples("architecture", "Add a measurement")[0], {})
        gates = [{"metric": "mirror_iou", "at_least": floor} for floor in (0.5, 1.5)]
        file = write_study(tmp_path, tables=["primary", "mirror"], mirror={"prompt": "box"}, gates=gates)
        counts, _ = Study.open(file).remaining()
        assert list(counts[counts.table == "mirror"].left) == [5, 5]
        Study.open(file).run()
        study = Study.open(out=tmp_path / "out")
        means = study.table("mirror").groupby("model").mirror_iou.mean()
        assert len(pd.read_parquet(tmp_path / "out" / "results" / "mirror")) == 10
        assert list(verify(study.out, 3, tables=["mirror"]).difference) == [0, 0, 0]
        assert list(study.gates().query("model == 'near'").passed) == [True, False]
        listed = json.loads((study.out / "summary.json").read_text())["means"]
        listed = {mean["model"]: mean["value"] for mean in listed if mean["table"] == "mirror"}
        assert listed == pytest.approx(dict(means))
        with pytest.raises(SegauditError, match="mirror: Unknown key 'promt'"):
            Study.open(file, mirror={"promt": "box"})
        with pytest.raises(SegauditError, match="already"):
            tables.register(TABLES["mirror"])
    finally:
        TABLES.pop("mirror", None)
    elsewhere = Study.open(out=tmp_path / "out")
    assert len(elsewhere.table("primary")) == 10 and set(elsewhere.gates().verdict) == {"inconclusive"}
    with pytest.raises(SegauditError, match="Unknown table 'mirror'"):
        elsewhere.table("mirror")


@pytest.mark.parametrize("name", ["main", "curves", "models", "sample"])
def test_the_stored_report_opens_whole_and_plans_its_own_keys(name):
    manifest = Manifest.read(folder := ROOT / "data" / "report" / name)
    settings, study = manifest.settings, Study.open(out=folder)
    for table in settings.measured_tables():
        plan = manifest.plan(table.name)
        assert len(study.table(table.name)) == len(pd.read_parquet(folder / "results" / table.name))
        for model in manifest.models if not table.timed else ():  # a timing's key names the hardware
            choice = model.mask_choices[table.name]
            request = Request(
                model, settings.section(table), choice, settings.seed, manifest.realism, None, False
            )
            stored = plan[plan.model == model.name]
            planned = set()
            for task in stored.drop_duplicates(["dataset", "id"]).itertuples():
                for common in table.variants(request):
                    variant = table.for_object(common, request, Subject(task.rank, None))
                    if variant is None:
                        continue
                    parts = task.weights, task.object, task.id, tasks.as_json(variant)
                    planned.add(tasks.key(table.name, table.version_of(variant), *parts))
            assert len(planned) == len(stored)
            assert planned == set(stored.key)
