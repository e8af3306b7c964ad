"""The means that gates judge and summary.json lists. Conditions and units are never averaged together."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from segaudit.metric_catalogue import Metric
from segaudit.tables import Table


def by_condition(
    rows: pd.DataFrame, table: Table, metric: Metric
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each condition in `rows`, with each model's objects: their `value`, and whether they `failed`."""
    if rows.empty or metric.name not in rows:
        return
    apart = list(table.conditions)
    if metric.unit_column and metric.unit_column in rows:
        apart.append(metric.unit_column)
    rows = rows.assign(value=rows[metric.name].astype(float))
    parts = rows.groupby(apart, sort=False) if apart else [((), rows)]
    for values, part in parts:
        objects = part.groupby(["model", "dataset", "id", "group"], sort=False, as_index=False)
        condition = dict(zip(apart, values, strict=True))
        yield condition, objects.agg(value=("value", "mean"), failed=("failed", "any"))


def headline_means(rows: pd.DataFrame, table: Table) -> Iterator[dict[str, Any]]:
    """A record for each metric, condition, model and dataset of a table's headline `rows`."""
    for metric in table.metrics:
        for condition, objects in by_condition(rows, table, metric):
            for (model, dataset), part in objects.groupby(["model", "dataset"], sort=False):
                yield {
                    "table": table.name,
                    "model": model,
                    "dataset": dataset,
                    "objects": len(part),
                    "metric": metric.name,
                    "value": part.value.mean(skipna=False),
                    "where": condition,
                }
