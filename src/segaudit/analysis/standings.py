"""The scorecard: each model's headline means beside the baseline's. Every table adds its columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.analysis.estimates import Record, differences, estimate, means, spread, units
from segaudit.analysis.measures import metric_of
from segaudit.analysis.reading import headline
from segaudit.statistics import Estimate
from segaudit.study import Study
from segaudit.tables import Table, table_called

_OBJECT = ["model", "dataset", "id", "group"]
_AS_CHANGE = {"difference": "_change", "difference_low": "_change_low", "difference_high": "_change_high"}
_AS_CHANGE |= {"verdict": "_verdict"}
CELL = ("", "_low", "_high", *_AS_CHANGE.values())
"""What follows a measure's name in the columns that describe it."""


def _headline_objects(study: Study, table: Table) -> tuple[pd.DataFrame, list[str]]:
    """A row for each model and object, and the columns by which those must be kept apart.

    A condition that every object meets in several ways, such as the corruption, is averaged over. One that
    is a fact of the object, such as who drew its boxes, keeps objects apart. So do models' own prompts.
    """
    rows = table.scorecard_rows(headline(study, table.name))
    if rows.empty:
        return rows, []
    words = [name for name in table.conditions if name != "prompt" and rows[name].dtype.kind not in "iufb"]
    words += ["prompt"] if "prompt" in rows and rows.prompt.nunique() > 1 else []
    by_object = rows.groupby(_OBJECT, observed=True, sort=False)
    apart = [name for name in words if by_object[name].nunique().max() == 1]
    shown = [metric for metric in table.metrics if metric.name in table.scorecard]
    unit_columns = [metric.unit_column for metric in shown if metric.unit_column]
    rows = rows.astype(dict.fromkeys(table.scorecard, float))
    summaries = dict.fromkeys(table.scorecard, "mean") | dict.fromkeys([*apart, *unit_columns], "first")
    by_object = rows.groupby(_OBJECT, observed=True, sort=False, as_index=False)
    return by_object.agg(summaries | {"failed": "any"}), apart


def _with_changes(rows: pd.DataFrame, columns: list[str], by: list[str], each: bool = True) -> pd.DataFrame:
    result, changes = means(rows, columns, by, each=each), differences(rows, columns, by, each=each)
    keys = ["dataset", "model", *by]
    for measure, compared in changes.groupby("measure", sort=False):
        names = {name: f"{measure}{part}" for name, part in _AS_CHANGE.items()}
        compared = compared.assign(verdict=compared.verdict.replace("no verdict", ""))
        result = result.merge(compared[[*keys, *names]].rename(columns=names), on=keys, how="left")
    return result


def headline_means(study: Study, name: str) -> pd.DataFrame:
    """A table's scorecard metrics for each dataset and model, the pooled ones first.

    Beside each mean `x` stand `x_change`, its paired difference from the first model, and `x_verdict`.
    """
    table = table_called(name)
    rows, apart = _headline_objects(study, table)
    return _with_changes(rows, list(table.scorecard), apart)


@dataclass(frozen=True)
class Scorecard:
    """`cells` has a row for each column of the scorecard and model, and `leaders` one for each column."""

    cells: pd.DataFrame
    """title, table, measure, dataset, model, objects, and `value` with all of `CELL`."""
    leaders: pd.DataFrame
    """title, measure, best, runner_up, the best's `difference` and `verdict`, groups, groups_needed."""

    def wide(self) -> pd.DataFrame:
        """A row a model. Each title has the columns of `CELL`."""
        columns = {
            title + part: cells.set_index("model")[f"value{part}"]
            for title, cells in self.cells.groupby("title", sort=False)
            for part in CELL
        }
        return pd.DataFrame(columns).sort_index().rename_axis("model").reset_index()


def _rounded_up(number: float | None) -> float:
    """To two significant digits, which is more than such a forecast can claim."""
    if number is None:
        return np.nan
    step = 10 ** max(0, len(str(int(number))) - 2)
    return float(np.ceil(number / step) * step)


def _leader(rows: pd.DataFrame, column: str, cells: pd.DataFrame, measure: str) -> Record | None:
    """The best model against the runner-up. With the baseline among them, it is the scorecard's own test."""
    metric, valued = metric_of(measure), cells.dropna(subset="value")
    if metric is None or metric.better is None or len(valued) < 2:
        return None
    # Paired changes rank the models, since their means may be of different objects.
    ranked = valued.fillna({"value_change": 0}).sort_values(
        "value_change", ascending=metric.better == "lower", kind="stable"
    )
    best, runner_up = ranked.model.iloc[:2]
    baseline = cells.model.iloc[0] if cells.model.iloc[0] in (best, runner_up) else best
    compared = differences(rows, [column], baseline=baseline, each=False)
    compared = compared[(compared.measure == measure) & compared.model.isin([best, runner_up])]
    if compared.empty or compared.difference.isna().any():
        return None
    pair = compared.iloc[0]
    lead, verdict = estimate(pair, "difference"), pair.verdict
    best, runner_up = pair.model, baseline
    if lead.value == 0 or (lead.value < 0) == (metric.better == "higher"):
        best, runner_up = runner_up, best
        lead = Estimate(0 - lead.value, 0 - lead.high, 0 - lead.low)  # a plain minus would make -0.0
        verdict = "better" if verdict == "worse" else verdict
    objects = rows[rows.model.isin([best, runner_up])]
    objects = objects[objects.duplicated(["dataset", "id"])]
    counted = objects[statistics.in_pooled_datasets(objects.dataset, objects.group)]
    sizes = counted.groupby("dataset").group.nunique()
    needed: float | None = None
    if verdict == "unclear":
        needed = statistics.groups_needed(lead, int(sizes.sum()))
    elif verdict == "no verdict":
        needed = max(statistics.MIN_GROUPS, sizes.max() + 1)
    standing = {"best": best, "runner_up": runner_up, "difference": lead, "verdict": verdict}
    return spread(standing) | {"groups": sizes.sum(), "groups_needed": _rounded_up(needed)}


def _columns(study: Study, table: Table) -> Iterator[tuple[pd.DataFrame, Record | None]]:
    """The cells and the leader of each column that a table gives."""
    objects, apart = _headline_objects(study, table)
    if objects.empty:
        return
    parts = objects.groupby(apart, sort=False) if apart else [((), objects)]
    for qualifiers, rows in parts:
        result = _with_changes(rows, list(table.scorecard), [], each=False)
        for measure, column, _ in units(rows, list(table.scorecard)):
            metric = metric_of(measure)
            remarks = ", ".join(filter(None, [*qualifiers, metric.unit if metric else ""]))
            title = f"{table.scorecard[column]} ({remarks})" if remarks else table.scorecard[column]
            labels = {"title": title, "table": table.name, "measure": measure}
            values = {f"value{part}": result.get(measure + part, np.nan) for part in CELL}
            cells = result[["dataset", "model", "objects"]].assign(**labels, **values)
            leader = None if table.timed else _leader(rows, column, cells, measure)  # time is only a cost
            yield cells, leader and labels | leader


def scorecard(study: Study) -> Scorecard:
    """With several datasets, each column is the mean over those that have it."""
    tables = [table for table in study.settings.measured_tables() if table.scorecard]
    columns = [column for table in tables for column in _columns(study, table)]
    cells = [cells for cells, _ in columns] or [
        pd.DataFrame(columns=["title", "table", "measure", "dataset"])
    ]
    leaders = pd.DataFrame([leader for _, leader in columns if leader])
    return Scorecard(pd.concat(cells, ignore_index=True), leaders)
