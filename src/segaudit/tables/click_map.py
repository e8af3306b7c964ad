"""The IoU of one click, wherever on an object it lands."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pandas as pd

from segaudit.datasets.sample import Sample
from segaudit.measurements.adaptive import METHODS
from segaudit.measurements.clickgrid import ClickMap
from segaudit.seeds import SEED
from segaudit.tables.base import Cost, Pairs, Request, Rows, Table, Variant, known_metrics
from segaudit.tables.heatmap import ADAPTIVE_SHARE, VERIFIED_CELLS
from segaudit.tables.sections import MaskChoice, Section, Tries, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

OBJECT_SHARE = 0.15
"""About how much of its image an object covers, for an estimate of time."""


class ClickMapSettings(Section):
    method: Annotated[str, one_of("click map method", *METHODS)] = "adaptive"
    cells: Tries | Literal["all"] = 2500
    """A larger object is mapped at every second pixel, or third, and so on, to have about this many."""
    mask_choice: MaskChoice | None = None


class ClickMaps(Table[ClickMapSettings]):
    name = "click_map"
    section = ClickMapSettings
    size = 1
    needs = ("point",)
    metrics = known_metrics("iou_standard", "iou_anywhere", "cliffs", "steepest_drop")
    chapter = "clicks"

    def variants(self, request: Request[ClickMapSettings]) -> Iterator[Variant]:
        yield request.settings.model_dump() | {"mask_choice": request.mask_choice}

    def cost(self, variant: Variant, pixels: int) -> Cost:
        cells = min(OBJECT_SHARE * pixels, math.inf if variant["cells"] == "all" else variant["cells"])
        return Cost(cells * ADAPTIVE_SHARE if variant["method"] == "adaptive" else cells)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.click_map import click_map

        step = 1 if variant["cells"] == "all" else math.ceil(math.sqrt(sample.mask.sum() / variant["cells"]))
        return [
            click_map(model, sample, variant["method"], step=step, mask_choice=variant["mask_choice"]).row()
        ]

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """Some of the evaluated clicks are scored again."""
        from segaudit.measurements.boxes import Scorer

        cells = ClickMap.from_row(stored.iloc[0]).cells()
        cells = cells[cells.evaluated].sample(frac=1, random_state=SEED).head(VERIFIED_CELLS)
        score = Scorer(model, sample, variant["mask_choice"], kind="point")
        return {"iou": (cells.iou, score(np.column_stack([cells.x, cells.y])))}

    def failed_rows(self, variant: Variant) -> Rows:
        return []  # there is no worst map
