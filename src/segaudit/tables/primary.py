"""Every measure of the mask from each model's own prompt."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from segaudit.models import MASK_CHOICES
from segaudit.tables.base import ModelRecord, Request, Variant
from segaudit.tables.masks import MaskTable
from segaudit.tables.sections import Section


class Primary(MaskTable[Section]):
    name = "primary"
    size = "all"
    full = True
    headline_rows = {"border": "ignored", "chosen": True}
    filters = ("border", "mask_choice")
    scorecard = {"iou": "One prompt"}
    chapter = "primary"

    def variants(self, request: Request[Section]) -> Iterator[Variant]:
        """Most fine-tunes train one mask output alone, so a study with a checkpoint gives both."""
        for choice in MASK_CHOICES if request.has_checkpoints else [request.mask_choice]:
            yield {"prompt": request.model.prompt, "mask_choice": choice, "seed": request.seed}

    def annotate(self, rows: pd.DataFrame, models: Sequence[ModelRecord]) -> pd.DataFrame:
        choices = {model.name: model.mask_choice for model in models}
        return super().annotate(rows, models).assign(chosen=rows.mask_choice == rows.model.map(choices))

    def selection(self, where: Mapping[str, Any]) -> dict[str, Any]:
        selection = super().selection(where)
        if "mask_choice" in where:
            del selection["chosen"]
        return selection
