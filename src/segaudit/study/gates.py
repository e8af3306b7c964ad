"""Conditions on a study's results, which set the command's exit status."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.errors import SegauditError, require_known
from segaudit.metric_catalogue import Metric
from segaudit.statistics import MIN_GROUPS, Estimate
from segaudit.study.means import by_condition
from segaudit.study.settings import Gate, Settings
from segaudit.tables import TABLES, ModelRecord, Table

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
SHARE_MARGIN = 0.01
"""The default margin of a metric with a closed range, as a share of that range."""
RELATIVE_MARGIN = 0.05
"""That of any other metric, as a share of the baseline's mean."""
FEW_GROUPS = 20
"""Fewer can easily miss a fault that strikes one object in five, so the gate allows for unseen ones."""


class Verdict(NamedTuple):
    verdict: str
    value: float
    detail: str
    low: float = np.nan
    high: float = np.nan
    more_needed: int | None = None
    """About how many more images or patients would settle it."""


COLUMNS = ["gate", "model", "dataset", "passed", *Verdict._fields]


def subject_of(gate: Gate) -> tuple[Table, Metric]:
    """The gate's table, which unless named is the first that has its metric, and that metric."""
    if gate.table:
        require_known("table in a gate:", gate.table, TABLES)
    found: dict[str, tuple[Table, Metric]] = {}
    for table in [TABLES[gate.table]] if gate.table else TABLES.values():
        for metric in table.metrics:
            found.setdefault(metric.name, (table, metric))
    require_known("metric", gate.metric, found)
    return found[gate.metric]


def check(study: Settings, models: Collection[str], datasets: Collection[str]) -> None:
    """Refuse, before any work, a gate that could never be judged."""
    for gate in study.gates:
        table, metric = subject_of(gate)
        if table.name not in study.tables:
            raise SegauditError(
                f"The gate on {gate.metric} needs the table {table.name!r}, which is left out."
            )
        for name in gate.where:
            require_known(f"`where` key for {table.name}:", name, ["label", *table.filters])
        for name in filter(None, (gate.model, gate.no_worse_than)):
            require_known("model in a gate:", name, models)
        if gate.dataset:
            require_known("dataset in a gate:", gate.dataset, datasets)
        if not {*([gate.model] if gate.model else models)} - {gate.no_worse_than}:
            raise SegauditError(
                f"The gate on {gate.metric} has no model to set against {gate.no_worse_than}."
            )
        if gate.no_worse_than and metric.better is None:
            raise SegauditError(f"No value of {gate.metric} is worse than another. Use at_least or at_most.")
        table.check_selection(table.selection(gate.where), study.section(table))


def _describe(gate: Gate, table: str, condition: Mapping[str, Any]) -> str:
    if gate.no_worse_than:
        rule = f"no worse than {gate.no_worse_than}"
    elif gate.at_least is not None:
        rule = f"at least {gate.at_least:g}"
    else:
        rule = f"at most {gate.at_most:g}"
    where = "".join(f", {name} {value}" for name, value in {**condition, **gate.where}.items())
    return f"{gate.metric} ({table}{where}) {rule}"


def _against_threshold(gate: Gate, objects: pd.DataFrame) -> Verdict:
    value = float(objects.value.mean(skipna=False))
    holds = value >= gate.at_least if gate.at_least is not None else value <= (gate.at_most or 0)
    return Verdict(PASSED if holds else FAILED, value, f"mean of {len(objects)} objects")


def _with_unseen_faults(gain: Estimate, gains: pd.Series, groups: pd.Series, metric: Metric) -> Estimate:
    """The mean paired gain, with the interval that a gate judges."""
    span = metric.bounds[1] - metric.bounds[0]
    if groups.nunique() >= FEW_GROUPS or not np.isfinite(span):
        return gain
    with_unseen = statistics.mean(gains, groups, bounds=(-span, span))
    return Estimate(gain.value, float(np.fmin(gain.low, with_unseen.low)), gain.high)


def no_worse_than(
    objects: pd.DataFrame, baseline: pd.DataFrame, metric: Metric, margin: float | None
) -> Verdict:
    """Passed only if the paired interval's worse end is within `margin`. Rows have id, group and value."""
    pairs = objects.merge(baseline, on=["id", "group"], suffixes=("", "_base"))
    if pairs.empty:
        return Verdict(INCONCLUSIVE, np.nan, "the baseline has no such rows")
    if margin is None:
        span = metric.bounds[1] - metric.bounds[0]
        margin = SHARE_MARGIN * span if np.isfinite(span) else RELATIVE_MARGIN * abs(pairs.value_base.mean())
    sign, groups = -1 if metric.better == "lower" else 1, pairs.group.nunique()
    gains = sign * (pairs.value - pairs.value_base)
    plain = statistics.difference(gains, pairs.group)
    gain = _with_unseen_faults(plain, gains, pairs.group, metric)
    value = sign * gain.value + 0.0
    if not np.isfinite(value):
        return Verdict(INCONCLUSIVE, value, "some objects have no value")
    if groups < MIN_GROUPS:
        detail = f"no verdict under {MIN_GROUPS} images or patients, so at least {MIN_GROUPS - groups} more"
        return Verdict(INCONCLUSIVE, value, detail, more_needed=MIN_GROUPS - groups)

    low, high = sorted((sign * gain.low + 0.0, sign * gain.high + 0.0))
    detail = f"paired difference, 95% interval {low:.4f} to {high:.4f}, margin {margin:.3g}"
    if gain.low < plain.low:
        detail += ", allowing for unseen faults"
    if gain.low >= -margin:
        return Verdict(PASSED, value, detail, low, high)
    if gain.high < -margin:
        return Verdict(FAILED, value, detail, low, high)
    needed = statistics.groups_needed(gain, groups, -margin)
    if needed is None:
        return Verdict(
            INCONCLUSIVE, value, f"{detail}; it is on the margin, so no sample would settle it", low, high
        )
    if groups < FEW_GROUPS:  # where the allowance for unseen faults ends
        needed = min(needed, max(FEW_GROUPS, statistics.groups_needed(plain, groups, -margin) or needed))
    more = max(1, needed - groups)
    detail = f"{detail}; about {more:,} more images or patients would settle it"
    return Verdict(INCONCLUSIVE, value, detail, low, high, more)


def _verdicts(
    gate: Gate, rows: pd.DataFrame, model: str, failed_objects: int
) -> Iterator[tuple[dict[str, Any], Verdict]]:
    """For one model on one dataset's selected rows, a verdict for each condition."""
    table, metric = subject_of(gate)
    for condition, objects in by_condition(rows, table, metric):
        of_model = objects[objects.model == model]
        if of_model.empty:
            continue
        if gate.no_worse_than:
            # An object that the baseline failed on would flatter the model.
            baseline = objects[(objects.model == gate.no_worse_than) & ~objects.failed]
            verdict = no_worse_than(of_model, baseline, metric, gate.margin)
        else:
            verdict = _against_threshold(gate, of_model)
        if failed_objects:
            verdict = Verdict(FAILED, verdict.value, f"{failed_objects} objects could not be measured")
        yield condition, verdict


def judge(
    gate: Gate,
    rows: pd.DataFrame,
    models: Sequence[ModelRecord],
    datasets: Sequence[str],
    failures: pd.DataFrame,
) -> Iterator[tuple]:
    """A row of `COLUMNS` for each model, dataset and condition. `rows` are the gate's whole table."""
    table, _ = subject_of(gate)
    rows, failures = table.select(rows, gate.where), failures[failures.table == table.name]
    names = [gate.model] if gate.model else [model.name for model in models if table.takes(model)]
    names = [name for name in names if name != gate.no_worse_than]
    if not names:
        yield unjudged(gate, "no model has such rows")
    for name in names:
        for dataset in datasets:
            failed = failures.id[(failures.model == name) & (failures.dataset == dataset)].nunique()
            verdicts = list(_verdicts(gate, rows[rows.dataset == dataset], name, failed))
            for condition, verdict in verdicts or [({}, Verdict(INCONCLUSIVE, np.nan, "no rows match"))]:
                yield (
                    _describe(gate, table.name, condition),
                    name,
                    dataset,
                    verdict.verdict == PASSED,
                    *verdict,
                )


def unjudged(gate: Gate, reason: str) -> tuple:
    description = _describe(gate, gate.table or "any table", {})
    return description, gate.model or "", gate.dataset or "", False, *Verdict(INCONCLUSIVE, np.nan, reason)
