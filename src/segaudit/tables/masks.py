"""What the tables share that score one mask from one prompt."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from segaudit.datasets.sample import Sample
from segaudit.measurements.evaluate import measure
from segaudit.metrics import reads_as_probability
from segaudit.tables.base import Cost, ModelRecord, Rows, SectionT, Table, Variant, known_metrics

if TYPE_CHECKING:
    from segaudit.models.base import Model


def prompt_kind(strategy: str) -> str:
    return "box" if strategy == "box" else "point"


class MaskTable(Table[SectionT]):
    """A row for each border rule that could differ."""

    metrics = known_metrics(
        "iou",
        "dice",
        "precision",
        "recall",
        "boundary_f1",
        "boundary_f1_relative",
        "boundary_iou",
        "hd95",
        "catastrophic",
        "confident_failure",
    )
    unsteady = ("components",)
    full = False
    """Whether rows also hold the mask, and the agreement among jittered prompts."""

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(prompts=6 if self.full else 2)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        settings = {name: variant[name] for name in ("prompt", "mask_choice", "seed") if name in variant}
        return measure(model, sample, **settings, full=self.full)

    def annotate(self, rows: pd.DataFrame, models: Sequence[ModelRecord]) -> pd.DataFrame:
        """A model whose scores are no probabilities cannot be said to fail with confidence."""
        if "score" not in rows:
            return rows
        scores = rows[~rows.failed].groupby("model").score
        unscaled = [model for model, of_model in scores if not reads_as_probability(of_model)]
        if not unscaled:
            return rows
        return rows.assign(
            confident_failure=rows.confident_failure.astype(float).mask(rows.model.isin(unscaled))
        )

    def failed_rows(self, variant: Variant) -> Rows:
        condition = {name: value for name, value in variant.items() if name != "seed"}
        outcome = {"border": "ignored", "catastrophic": True, "confident_failure": False}
        return [condition | self.worst_values() | outcome]
