"""The IoU of the boxes that came with the data, or else of simulated users' boxes."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from segaudit.datasets.sample import Sample
from segaudit.realism import Realism
from segaudit.tables.base import Cost, Request, Rows, Subject, Table, Variant, known_metrics
from segaudit.tables.sections import MaskChoice, Section, Tries

if TYPE_CHECKING:
    from segaudit.models.base import Model


class UsersSettings(Section):
    simulated: Tries = 25
    mask_choice: MaskChoice | None = None


class Users(Table[UsersSettings]):
    name = "users"
    section = UsersSettings
    needs = ("box",)
    mask_choice = "single"
    scores_given_boxes = True
    metrics = known_metrics("iou")
    conditions = ("source",)
    filters = ("source", "device")
    scorecard = {"iou": "Imperfect boxes"}
    chapter = "users"

    def variants(self, request: Request[UsersSettings]) -> Iterator[Variant]:
        yield {
            "mask_choice": request.mask_choice,
            "seed": request.seed,
            "users": request.settings.simulated,
            "realism": astuple(request.realism),
        }

    def for_object(self, variant: Variant, request: Request[UsersSettings], subject: Subject) -> Variant:
        if subject.boxes is None:
            return variant
        return {"boxes": subject.boxes, "mask_choice": request.mask_choice}

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(len(variant["boxes"]["x1"]) if "boxes" in variant else variant["users"])

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.users import score_drawn, simulate_users

        if "boxes" in variant:
            rows = score_drawn(model, sample, pd.DataFrame(variant["boxes"]), variant["mask_choice"])
        else:
            settings: Variant = {**variant, "realism": Realism(*variant["realism"])}
            rows = simulate_users(model, sample, **settings)
        return rows.to_dict("records")

    def failed_rows(self, variant: Variant) -> Rows:
        outcome = {"mask_choice": variant["mask_choice"], **self.worst_values()}
        if "boxes" not in variant:
            return [{"source": "simulated", "device": "simulated", "user": "simulated-0", **outcome}]
        return [
            {"source": "real", **box, **outcome} for box in pd.DataFrame(variant["boxes"]).to_dict("records")
        ]
