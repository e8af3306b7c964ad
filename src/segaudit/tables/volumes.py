"""Each class of a volume as one object in 3D. Slices are stored one by one, and stacked when read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from segaudit.datasets.sample import Sample, Slice
from segaudit.measurements import volumes
from segaudit.tables.base import ModelRecord, Request, Rows, Subject, Table, Variant, known_metrics
from segaudit.tables.sections import Section

if TYPE_CHECKING:
    from segaudit.models.base import Model

_IDENTITY = ["model", "dataset", "id", "group", "label", "rank", "volume"]
_FIGURES = ["dice", "iou", "hd95", "slice_dice", "slice_hd95"]


class Volumes(Table[Section]):
    name = "volumes"
    size = "all"
    whole_volumes = True
    metrics = known_metrics("dice", "iou", "hd95")

    def variants(self, request: Request[Section]) -> Iterator[Variant]:
        yield {"prompt": request.model.prompt, "mask_choice": request.mask_choice, "seed": request.seed}

    def for_object(self, variant: Variant, request: Request[Section], subject: Subject) -> Variant:
        """An object's fingerprint does not cover its place, nor the distance between slices."""
        assert subject.slice is not None
        return variant | {"place": vars(subject.slice)}

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        return [
            volumes.measure_slice(model, sample, variant["prompt"], variant["mask_choice"], variant["seed"])
        ]

    def failed_rows(self, variant: Variant) -> Rows:
        asked = {"prompt": variant["prompt"], "mask_choice": variant["mask_choice"]}
        return [volumes.place_of(Slice(**variant["place"])) | asked]

    def annotate(self, rows: pd.DataFrame, models: Sequence[ModelRecord]) -> pd.DataFrame:
        """A row for each volume and class, with its first object's `id`. One failed slice fails the whole."""
        records = []
        for _, slices in rows.groupby(["model", "dataset", "volume", "label"], sort=False, dropna=False):
            failed = bool(slices.failed.any())
            figures = self.worst_values() | {"slice_dice": 0.0} if failed else volumes.stack(slices)
            record = slices.iloc[0][_IDENTITY].to_dict() | dict.fromkeys(_FIGURES, float("nan")) | figures
            records.append(record | volumes.describe(slices) | {"failed": failed})
        return pd.DataFrame(records)
