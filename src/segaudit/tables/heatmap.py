"""The IoU of boxes of every size around an object."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pandas as pd

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.measurements.boxgrid import Heatmap
from segaudit.seeds import SEED
from segaudit.tables.base import Cost, Pairs, Request, Rows, Table, Variant, known_metrics
from segaudit.tables.sections import MaskChoice, Section, Tries, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

ADAPTIVE_SHARE = 0.25
"""About how many of its cells an adaptive map evaluates."""
VERIFIED_CELLS = 32


class HeatmapSettings(Section):
    method: Annotated[str, one_of("heatmap method", "adaptive", "exhaustive")] = "adaptive"
    window: Tries | Literal["all"] = 49
    step: Tries = 1
    mask_choice: MaskChoice | None = None


class Heatmaps(Table[HeatmapSettings]):
    name = "heatmap"
    section = HeatmapSettings
    size = 1
    needs = ("box",)
    mask_choice = "single"
    metrics = known_metrics("cliffs", "steepest_drop")
    chapter = "heatmaps"

    def variants(self, request: Request[HeatmapSettings]) -> Iterator[Variant]:
        settings = request.settings
        window = None if settings.window == "all" else settings.window
        yield settings.model_dump() | {"window": window, "mask_choice": request.mask_choice}

    def cost(self, variant: Variant, pixels: int) -> Cost:
        cells = variant["window"] ** 2 if variant["window"] else pixels / variant["step"] ** 2
        return Cost(cells * ADAPTIVE_SHARE if variant["method"] == "adaptive" else cells)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.heatmap import heatmap

        try:
            return [heatmap(model, sample, **variant, resume=progress).row()]
        except SegauditError as error:
            # Unless the disk is at fault, the file is damaged, and would fail every later run too.
            if progress and not isinstance(error.__cause__, OSError):
                progress.unlink(missing_ok=True)
            raise

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """Some of the evaluated cells are scored again."""
        from segaudit.measurements.boxes import score_boxes

        found = Heatmap.from_row(stored.iloc[0])
        cells = np.random.default_rng(SEED).permutation(np.argwhere(found.evaluated))
        rows, columns = cells[:VERIFIED_CELLS].T
        fresh = score_boxes(model, sample, found.boxes_at(rows, columns), variant["mask_choice"])
        return {"iou": (found.iou[rows, columns], fresh)}

    def failed_rows(self, variant: Variant) -> Rows:
        return []  # there is no worst map
