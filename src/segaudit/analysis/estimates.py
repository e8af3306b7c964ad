"""Means, paired differences and any other statistic, for each dataset and model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.analysis.measures import metric_of
from segaudit.statistics import Comparison, Estimate

POOLED = "Mean over datasets"
"""The `dataset` of rows in which each dataset counts equally. See `statistics.in_pooled_datasets`."""
TOGETHER = "All datasets together"
"""The `dataset` of rows in which each object counts equally."""

Record = dict[str, Any]


def spread(record: Mapping[str, Any]) -> Record:
    """Each `Estimate` called `x` becomes the three numbers `x`, `x_low` and `x_high`."""
    flat: Record = {}
    for name, value in record.items():
        if isinstance(value, Estimate):
            flat |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        else:
            flat[name] = value
    return flat


def estimate(row: pd.Series, column: str) -> Estimate:
    """The inverse of `spread`, for one column of a result's row."""
    return Estimate(row[column], row.get(f"{column}_low", np.nan), row.get(f"{column}_high", np.nan))


def overall(result: pd.DataFrame) -> pd.DataFrame:
    """A result's pooled rows, or those of its only dataset."""
    return result[result.dataset == result.dataset.iloc[0]] if len(result) else result


def _parts(
    rows: pd.DataFrame, keys: Sequence[str], pooled: str | None, each: bool = True
) -> Iterator[tuple[Record, pd.DataFrame]]:
    """The rows for each value of `keys`: of several datasets under the name `pooled`, then of `each` one."""
    if rows.empty:
        return
    datasets = list(rows.groupby("dataset", sort=False))
    if pooled and len(datasets) > 1:
        datasets = [(pooled, rows), *datasets] if each else [(pooled, rows)]
    for dataset, members in datasets:
        if "model" in members:
            members = members.sort_values("model", kind="stable")
        if not keys:
            yield {"dataset": dataset}, members
            continue
        for values, part in members.groupby(list(keys), observed=True, sort=False, dropna=False):
            yield {"dataset": dataset, **dict(zip(keys, values, strict=True))}, part


def _frame(records: list[Record], rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """`columns` are those of a result with no rows."""
    result = pd.DataFrame(map(spread, records)) if records else pd.DataFrame(columns=["dataset", *columns])
    return result.astype({"model": rows.model.dtype}) if "model" in result else result


def _prompt_key(rows: pd.DataFrame, by: Sequence[str]) -> list[str]:
    """Models that got different prompts are never shown as if they had not."""
    if "prompt" in by or "prompt" not in rows or rows.empty:
        return []
    prompts = rows.groupby("model", observed=True).prompt.agg(frozenset)
    return ["prompt"] if prompts.nunique() > 1 else []


def summarise(
    rows: pd.DataFrame,
    statistic: Callable[[pd.DataFrame], Mapping[str, Any]],
    by: Sequence[str] = (),
    *,
    pooled: bool = True,
) -> pd.DataFrame:
    """A row for each dataset, model and value of `by`, with the numbers or estimates that `statistic` names.

    Several datasets are first taken `TOGETHER`, if `pooled`.
    """
    records = []
    for labels, part in _parts(rows, ["model", *by], TOGETHER if pooled else None):
        if labels["dataset"] == TOGETHER:  # two datasets' groups differ, whatever their names
            part = part.assign(group=part.groupby(["dataset", "group"]).ngroup())
        records.append(labels | dict(statistic(part)))
    return _frame(records, rows, ["model", *by])


def _failed(rows: pd.DataFrame) -> np.ndarray:
    return rows.failed.to_numpy(bool) if "failed" in rows else np.zeros(len(rows), bool)


def units(rows: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[str, str, np.ndarray]]:
    """(name in the result, column, which rows have a value). Each unit has a name, such as `hd95_mm`."""
    for column in columns:
        # A model that raised has the worst value of a bounded metric, and no value of any other.
        valued = ~(_failed(rows) & rows[column].isna().to_numpy())
        metric = metric_of(column)
        if metric is None or metric.unit_column is None:
            yield column, column, valued
            continue
        for unit in sorted(rows[metric.unit_column].dropna().unique()):
            in_unit = (rows[metric.unit_column] == unit).to_numpy(bool, na_value=False)
            yield f"{column}_{unit}", column, valued & in_unit


def means(
    rows: pd.DataFrame,
    columns: Sequence[str],
    by: Sequence[str] = (),
    *,
    pooled: bool = True,
    each: bool = True,
) -> pd.DataFrame:
    """The mean of each column with its interval, for each dataset, model and value of `by`.

    `rows` has one row for each of those and each object. Several datasets are first `POOLED`, if `pooled`,
    and then given `each` alone. A model that failed on an object has no mean of a metric with no worst value.
    """
    keys = ["model", *_prompt_key(rows, by), *by]
    if rows.empty:
        return _frame([], rows, [*keys, "objects", *columns])
    measures = [(name, column, valued, metric_of(column)) for name, column, valued in units(rows, columns)]
    values = {column: rows[column].to_numpy(float, na_value=np.nan) for column in columns}
    groups, datasets = (pd.factorize(rows[name], sort=True)[0] for name in ("group", "dataset"))
    failed = _failed(rows)
    places = rows[list(dict.fromkeys(["dataset", *keys]))].reset_index(drop=True)
    records = []
    for labels, part in _parts(places, keys, POOLED if pooled else None, each):
        members, is_pooled = part.index.to_numpy(), labels["dataset"] == POOLED
        if is_pooled:
            members = members[statistics.in_pooled_datasets(datasets[members], groups[members])]
        record = labels | {"objects": len(members)}
        if failed.any():
            record["failed"] = int(failed[members].sum())
        for name, column, valued, metric in measures:
            taken, bounds = members[valued[members]], metric.bounds if metric else None
            flattered = metric and metric.better and np.isnan(values[column][members[failed[members]]]).any()
            if flattered or set(datasets[taken]) != set(datasets[members]):  # or a dataset lacks this unit
                record[name] = Estimate(np.nan)
            elif is_pooled:
                record[name] = statistics.mean_of_means(
                    values[column][taken], datasets[taken], groups[taken], bounds=bounds
                )
            else:
                record[name] = statistics.mean(values[column][taken], groups[taken], bounds=bounds)
        records.append(record)
    return _frame(records, rows, keys)


def by_class(rows: pd.DataFrame, columns: Sequence[str], by: Sequence[str] = ()) -> pd.DataFrame:
    """`means` for each `class`, in the datasets whose objects have labels."""
    labelled = rows[rows.dataset.isin(rows.dataset[rows.label.notna()])]
    order = {dataset: place for place, dataset in enumerate(labelled.dataset.unique())}
    labelled = labelled.sort_values("label", kind="stable")
    labelled = labelled.sort_values("dataset", kind="stable", key=lambda names: names.map(order))
    labelled["class"] = labelled.label.astype(object).fillna("(none)")
    return means(labelled, columns, ["class", *by], pooled=False)


def verdict(change: Estimate, better: str | None = "higher") -> str:
    """What an interval says of a change. It is "unclear" just when the interval holds zero."""
    if not change.has_interval:
        return "no verdict"
    if change.low <= 0 <= change.high:
        return "unclear"
    direction = "higher" if change.low > 0 else "lower"
    if better is None:
        return direction
    return "better" if direction == better else "worse"


def _judged(comparison: Comparison, better: str | None) -> Record:
    wins, losses = comparison.wins, comparison.losses
    if better == "lower":
        wins, losses = losses, wins
    same = comparison.ties > 0 and wins + losses == 0 and not np.isnan(comparison.difference.value)
    return {
        "difference": comparison.difference,
        "wins": wins,
        "losses": losses,
        "ties": comparison.ties,
        "p": comparison.p,
        "verdict": "same" if same else verdict(comparison.difference, better),
    }


def differences(
    rows: pd.DataFrame,
    columns: Sequence[str],
    by: Sequence[str] = (),
    *,
    between: str = "model",
    baseline: str | None = None,
    pooled: bool = True,
    each: bool = True,
) -> pd.DataFrame:
    """Each value of `between` less the `baseline`, by default the first, on the objects that both have.

    A row for each dataset, value of `by`, `measure` and value of `between`, with the `difference`, `wins`,
    `losses`, `ties`, `p` and a `verdict`: better, worse, unclear, same or no verdict. Both `p` and the
    interval are corrected, by Holm's method, among the values of `between`. Datasets are as in `means`.
    """
    keys = [*(_prompt_key(rows, by) if between == "model" else []), *by]
    records = []
    for labels, part in _parts(rows, keys, POOLED if pooled else None, each):
        first = part[between].iloc[0] if baseline is None else baseline
        if not (part[between] == first).any():
            continue
        for name, column, valued in units(part, columns):
            measured = part.loc[valued, ["dataset", "id", "group", between, column]]
            if measured.dataset.nunique() < part.dataset.nunique():  # some dataset has no value in this unit
                continue
            better = metric.better if (metric := metric_of(column)) else "higher"
            for comparison in statistics.compare(measured, column, first, between):
                pair = {"measure": name, between: comparison.name, "baseline": first}
                records.append(labels | pair | _judged(comparison, better))
    judged = ["difference", "wins", "losses", "ties", "p", "verdict"]
    return _frame(records, rows, [*keys, "measure", between, "baseline", *judged])
