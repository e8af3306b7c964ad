"""A study as the chapters read it, and the parameters by which a notebook opens one."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from segaudit.bundle import REPORT
from segaudit.datasets.sample import Sample
from segaudit.metrics import decode_mask
from segaudit.report import parameters
from segaudit.study import Study


class Results:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.table = cache(self._table)

    def _table(self, name: str) -> pd.DataFrame:
        """One of the study's tables, computed if missing. `model` is categorical, in the study's order."""
        rows = self.study.table(name)
        return rows.assign(model=pd.Categorical(rows.model, [model.name for model in self.study.models]))

    def objects(self, border: str = "ignored", both_choices: bool = False) -> pd.DataFrame:
        """The primary results under one border rule, a row for each model and object.

        Only objects with ignored pixels have a "background" row. For the others the two rules are one.
        """
        rows = self.table("primary")
        if rows.empty:
            return rows
        rows = rows if both_choices else rows[rows.chosen]
        rows = pd.concat([rows[rows.border == border], rows[rows.border == "ignored"]])
        return rows.drop_duplicates(["model", "dataset", "id", "mask_choice"]).sort_index()

    @cached_property
    def example(self) -> "Results | None":
        """For the published report alone: the same models on the embedded sample, to picture absent data."""
        return Results(Study.open(out=REPORT / "sample")) if self.study.out == REPORT / "main" else None

    def pixels(self, row: pd.Series) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The photograph and the true mask of a row's object, unless they are absent or private."""
        sample: Sample | None = self.study.sample(row.get("of_dataset", row.dataset), row.id)
        return (None, None) if sample is None else (sample.image, sample.mask)

    def picture_note(self, row: pd.Series) -> str:
        """What the colours of a row's pictures mean, and why they have no photograph if so."""
        if self.pixels(row)[0] is not None:
            return "The prediction is blue, the true outline yellow, and the prompt white."
        reason = (
            "This book is private" if self.study.private else "The dataset was absent when this was built"
        )
        return f"{reason}, so only the stored prediction (blue) and the prompt (white) are shown."


def stored_mask(row: pd.Series, column: str) -> np.ndarray:
    return decode_mask(row[column], (row.height, row.width))


def split(rows: pd.DataFrame, column: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    """The rows for each value of a column: models in the study's order, the rest as they first appear."""
    yield from () if rows.empty else rows.groupby(column, observed=True, sort=column == "model")


def open_study(namespace: Mapping[str, Any]) -> Results:
    return Results(parameters.open_study(namespace))
