"""A study's table, from its plan and its store."""

import json
from collections.abc import Collection, Sequence

import pandas as pd

from segaudit.errors import SegauditError
from segaudit.store import Store
from segaudit.tables import ModelRecord, Table

IDENTITY = ["model", "dataset", "id", "group", "label", "rank"]


def _failed_rows(table: Table, failed: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {**row, "key": task.key, "row": number, "failed": True}
        for task in failed.drop_duplicates("key").itertuples()
        for number, row in enumerate(table.failed_rows(json.loads(task.settings)))
    ]
    return pd.DataFrame(rows)


def read_rows(
    table: Table, plan: pd.DataFrame, store: Store, failures: Collection[str], models: Sequence[ModelRecord]
) -> pd.DataFrame:
    """The rows of every task in `plan`, in its order. One that raised an error counts at its worst."""
    has_failed = plan.key.isin(failures)
    measured = plan.key[~has_failed]
    stored = store.read(table.name, measured.tolist())
    if lost := measured.nunique() - stored.key.nunique():
        raise SegauditError(
            f"{lost} results of {table.name!r} are missing from {store.root}. Run the study again."
        )
    stored = stored.drop(columns=["model", "dataset", "id", "environment"], errors="ignore")
    parts = [
        part for part in (stored.assign(failed=False), _failed_rows(table, plan[has_failed])) if len(part)
    ]
    if not parts:
        return plan[IDENTITY].iloc[:0].assign(failed=False).reset_index(drop=True)
    columns = stored.columns if len(stored) else parts[0].columns
    values = pd.concat(parts)[list(dict.fromkeys([*columns, "failed"]))]
    rows = plan[["key", *IDENTITY]].reset_index(names="place").merge(values, on="key")
    rows = rows.sort_values(["place", "row"], ignore_index=True).drop(columns=["key", "place", "row"])
    return table.annotate(rows, models)
