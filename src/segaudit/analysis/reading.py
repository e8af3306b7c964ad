"""A study's tables, as the chapters take them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from segaudit.metric_catalogue import METRICS
from segaudit.metrics import decode_mask, reads_as_probability
from segaudit.study import Study

_ABOUT_A_MASK = ["prompt", "mask_choice", "border", "score", "agreement"]


def _in_study_order(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """`model` becomes categorical, so that a model keeps its place in tables and its colour in charts."""
    return rows.assign(model=pd.Categorical(rows.model, [model.name for model in study.models], ordered=True))


def table(study: Study, name: str, columns: Sequence[str] = ()) -> pd.DataFrame:
    """One of the study's tables, computed if it is missing. It has `columns` even if nothing was measured."""
    rows = study.table(name)
    return _in_study_order(study, rows.reindex(columns=list(dict.fromkeys([*rows, *columns]))))


def headline(study: Study, name: str) -> pd.DataFrame:
    """Those of a table's rows that gates and the scorecard are about."""
    return _in_study_order(study, study.headline(name))


def objects(study: Study, border: str = "ignored", *, both_choices: bool = False) -> pd.DataFrame:
    """The primary results under one border rule, "ignored" or "background": a row a model and object.

    `predicted_iou` is the `score`, for the models whose scores can be read as one, and else NaN.
    With `both_choices`, a model that was measured under both mask choices has two rows.
    """
    rows = table(study, "primary")
    if rows.empty:
        return table(study, "primary", [*_ABOUT_A_MASK, "predicted_iou", *METRICS]).assign(chosen=True)
    if not both_choices:
        rows = rows[rows.chosen]
    # Only objects with ignored pixels have a "background" row. For the others the two rules are one.
    rows = pd.concat([rows[rows.border == border], rows[rows.border == "ignored"]])
    rows = rows.drop_duplicates(["model", "dataset", "id", "mask_choice"]).sort_index()
    scores = rows[~rows.failed].groupby("model", observed=True).score
    readable = [model for model, values in scores if reads_as_probability(values)]
    return rows.assign(predicted_iou=rows.score.where(rows.model.isin(readable)))


def stored_mask(row: pd.Series, column: str = "prediction") -> np.ndarray:
    """The (H, W) boolean mask that a row keeps in `column`."""
    return decode_mask(row[column], (int(row.height), int(row.width)))


def f1_by_tolerance(rows: pd.DataFrame) -> pd.DataFrame:
    """From the columns `f1_at_<n>px` to a row for each object and tolerance: `pixels` and `boundary_f1`."""
    columns = {name: int(name[len("f1_at_") : -len("px")]) for name in rows if name.startswith("f1_at_")}
    long = rows.drop(columns=list(columns)).merge(pd.DataFrame({"pixels": columns.values()}), how="cross")
    values = rows[list(columns)].mask(rows.failed, 0, axis=0)
    return long.assign(boundary_f1=values.to_numpy(float).ravel())
