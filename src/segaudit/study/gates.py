"""Conditions on a study's results, which set the command's exit status."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from segaudit import statistics
from segaudit.errors import SegauditError, require_known
from segaudit.study.settings import Gate, Settings

if TYPE_CHECKING:
    from segaudit.study.study import Study

COLUMNS = ["gate", "model", "dataset", "value", "passed", "detail"]
_MASKS = "iou dice precision recall boundary_f1 boundary_f1_relative boundary_iou hd95"
_MASKS += " catastrophic confident_failure"
METRICS = {
    "primary": _MASKS,
    "stress": _MASKS,
    "latency": "seconds peak_memory_mb",
    "attack": "iou_tight iou_min iou_max iou_delta boundary_iou_tight boundary_iou_min boundary_iou_max",
    "heatmap": "cliffs steepest_drop",
    "users": "iou",
}
_LOWER_IS_BETTER = "hd95 catastrophic confident_failure seconds peak_memory_mb iou_delta cliffs steepest_drop"
_FILTERS = {
    "primary": "border mask_choice",
    "stress": "border prompt corruption severity",
    "attack": "method budget enclosing",
    "users": "source device",
}


def _table(gate: Gate) -> str:
    tables = [gate.table] if gate.table else list(METRICS)
    require_known("metric", gate.metric, dict.fromkeys(" ".join(METRICS[table] for table in tables).split()))
    return next(table for table in tables if gate.metric in METRICS[table].split())


def _where(gate: Gate) -> dict[str, Any]:
    """The rows that a gate is about. Unless it says otherwise, those of the report's headline."""
    defaults: dict[str, dict[str, Any]] = {
        "primary": {"border": "ignored"} | ({} if "mask_choice" in gate.where else {"chosen": True}),
        "stress": {"border": "ignored"},
        "attack": {"method": "bounded", "budget": 0.5, "enclosing": False},
    }
    paper = str(gate.where.get("method")).lower() == "paper"
    return ({} if paper else defaults.get(_table(gate), {})) | gate.where


def _equal(column: pd.Series, value: Any) -> pd.Series:
    if column.dtype.kind in "if":
        return column == pd.to_numeric(value, errors="coerce")
    return column.isin([one for one in column.dropna().unique() if str(one).lower() == str(value).lower()])


def check(study: Settings, models: Collection[str], datasets: Collection[str]) -> None:
    """Refuse, before any work, a gate that could never be judged."""
    for gate in study.gates:
        table, where = _table(gate), _where(gate)
        if table not in study.tables:
            raise SegauditError(f"The gate on {gate.metric} needs the table {table!r}, which is left out.")
        for name in gate.where:
            require_known(f"`where` key for {table}:", name, ["label", *_FILTERS.get(table, "").split()])
        for name in filter(None, (gate.model, gate.no_worse_than)):
            require_known("model in a gate:", name, models)
        if gate.dataset:
            require_known("dataset in a gate:", gate.dataset, datasets)
        if not {*([gate.model] if gate.model else models)} - {gate.no_worse_than}:
            raise SegauditError(
                f"The gate on {gate.metric} has no model to set against {gate.no_worse_than}."
            )
        if table == "attack":
            require_known("attack method in a gate:", where["method"], study.attack.methods)
            budgets = (
                study.attack.enclosing
                if str(where.get("enclosing")).lower() == "true"
                else study.attack.budgets
            )
            if "budget" in where and not _equal(pd.Series(budgets, dtype=float), where["budget"]).any():
                raise SegauditError(
                    f"The gate on {gate.metric} is at budget {where['budget']}, which is not attacked."
                )


def _describe(gate: Gate) -> str:
    if gate.no_worse_than:
        condition = f"no worse than {gate.no_worse_than}" + (
            f" by over {gate.margin:g}" if gate.margin else ""
        )
    else:
        condition = f"at most {gate.at_most:g}" if gate.at_least is None else f"at least {gate.at_least:g}"
    where = "".join(f", {name} {value}" for name, value in gate.where.items())
    return f"{gate.metric} ({_table(gate)}{where}) {condition}"


def _objects(gate: Gate, rows: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """A row for each model and object, with the means of the rows that the gate is about."""
    names, kept = ["model", "dataset", "id", "group"], pd.Series(True, rows.index)
    for name, value in _where(gate).items() if len(rows) else ():
        kept &= _equal(rows[name], value)
    rows = rows.reindex(columns=[*names, *metrics])[kept].astype(dict.fromkeys(metrics, float))
    return rows.groupby(names, sort=False, as_index=False).mean()


def _verdict(gate: Gate, own: pd.DataFrame, base: pd.DataFrame) -> tuple[float, bool, str]:
    """From a row an object. A gate that cannot be judged fails."""
    if own.empty or (gate.no_worse_than and base.empty):
        return float("nan"), False, "no rows match"
    if gate.no_worse_than is None:
        value = float(own.value.mean(skipna=False))
        passed = value >= gate.at_least if gate.at_least is not None else value <= (gate.at_most or 0)
        return value, passed, f"mean of {len(own)} objects"
    pairs = own.merge(base, on=["id", "group"], suffixes=("", "_base"))
    change = statistics.mean(pairs.value - pairs.value_base, pairs.group)
    if pairs.group.nunique() < statistics.MIN_GROUPS:
        return change.value, False, f"no verdict under {statistics.MIN_GROUPS} images or patients"
    low, high = (change.low, change.high) if change.has_interval else (change.value, change.value)
    at_best = -low if gate.metric in _LOWER_IS_BETTER.split() else high
    return change.value, at_best >= -gate.margin, f"paired difference, 95% interval {low:.4f} to {high:.4f}"


def judge(study: "Study") -> Iterator[tuple]:
    """A row of `COLUMNS` for each gate, model and dataset."""
    failures = study.failures()
    datasets = dict(zip(study.dataset_names, study.datasets, strict=True))
    for gate in study.settings.gates:
        objects = _objects(gate, study.table(table := _table(gate)), [gate.metric])
        objects = objects.rename(columns={gate.metric: "value"})
        for model in study.models:
            able = "box" in model.prompts or table in ("primary", "stress", "latency")
            if model.name == gate.no_worse_than or not (model.name == gate.model if gate.model else able):
                continue
            for data in [datasets[gate.dataset]] if gate.dataset else study.datasets:
                here = objects[objects.dataset == data.name]
                own, base = (here[here.model == name] for name in (model.name, gate.no_worse_than))
                value, passed, detail = _verdict(gate, own, base)
                if lost := failures.id[(failures.table == table) & (failures.dataset == data.name)].nunique():
                    passed, detail = False, f"{lost} objects could not be measured"
                yield _describe(gate), model.name, data.name, value, passed, detail


def means(study: "Study") -> pd.DataFrame:
    """The mean over objects of all that a gate can name, on the rows that it would take by default."""
    found = []
    for table in study.settings.tables:
        metrics = METRICS[table].split()
        objects = _objects(Gate(metric=metrics[0], table=table, at_least=0), study.table(table), metrics)
        by_model = objects.groupby(["model", "dataset"], sort=False)
        mean = by_model[metrics].mean().assign(table=table, objects=by_model.size()).reset_index()
        found.append(mean.melt(["table", "model", "dataset", "objects"], var_name="metric"))
    return pd.concat(found)
