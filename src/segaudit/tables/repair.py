"""A hardened model beside its base, and beside the remedies that need no training."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
from pydantic import Field

from segaudit.datasets.sample import Sample
from segaudit.measurements import EVALUATIONS
from segaudit.realism import Realism
from segaudit.tables.attack import BOUNDED_VERSION, Budget
from segaudit.tables.base import Cost, Pairs, Request, Rows, Table, Variant, known_metrics
from segaudit.tables.sections import Distinct, Listed, Section, Tries, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

REMEDIES = {"single": "Single mask", "best_score": "Best of three", "looser": "Looser box"}
CLICKS = 5


class RepairSettings(Section):
    simulated: Tries = 25
    budget: Budget = 0.5
    evaluations: Annotated[Tries, Field(ge=2)] = EVALUATIONS
    searched: Annotated[list[Annotated[str, one_of("remedy", *REMEDIES)]], Listed, Distinct] = list(REMEDIES)
    """The remedies under which the worst box is sought. Each gets the same effort."""
    margin: Annotated[float, Field(gt=0, le=1)] = 0.1
    """How far each edge of the looser box moves out, as a share of the box's size."""


class Repair(Table[RepairSettings]):
    name = "repair"
    section = RepairSettings
    by_default = False
    needs = ("box",)
    metrics = known_metrics("iou_tight", "iou_users", "iou_min", "iou_at_1", "iou_at_5", "score_error")
    headline_rows = {"remedy": "best_score"}
    conditions = filters = ("remedy",)
    scorecard = {"iou_users": "Simulated users"}
    chapter = "hardening"

    def variants(self, request: Request[RepairSettings]) -> Iterator[Variant]:
        settings, prompts = request.settings, request.model.prompts
        common = {"seed": request.seed, "realism": astuple(request.realism), "users": settings.simulated}
        search = {"budget": settings.budget, "evaluations": settings.evaluations}
        clicks = CLICKS if "clicks" in prompts else int("point" in prompts)
        for remedy in REMEDIES:
            variant = common | {"remedy": remedy, "search": search if remedy in settings.searched else None}
            if remedy != "looser":
                yield variant | {"mask_choice": remedy, "margin": 0, "clicks": clicks}
            elif not request.model.hardened_from:
                yield variant | {"mask_choice": "single", "margin": settings.margin, "clicks": 0}

    def version_of(self, variant: Variant) -> int:
        return self.version + (100 * BOUNDED_VERSION if variant["search"] else 0)

    def cost(self, variant: Variant, pixels: int) -> Cost:
        searched = variant["search"]["evaluations"] if variant["search"] else 0
        return Cost(1 + variant["users"] + 2 * variant["clicks"] + searched)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.attack import attack
        from segaudit.measurements.remedies import box_figures, click_figures

        model, choice = _as_used(model, variant), variant["mask_choice"]
        settings: dict[str, Any] = {"seed": variant["seed"], "realism": Realism(*variant["realism"])}
        row = self._blank(variant) | box_figures(model, sample, choice, variant["users"], **settings)
        if variant["clicks"]:
            row |= click_figures(model, sample, choice, variant["clicks"])
        if variant["search"]:
            found = attack(model, sample, mask_choice=choice, **variant["search"], **settings)
            row |= {"iou_min": found.iou_min, "box_min": found.box_min.tolist()}
        return [row]

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """A search takes another path after the least rounding, so its stored box is scored instead."""
        from segaudit.measurements.boxes import score_boxes

        pairs = super().verify(model, sample, variant | {"search": None}, stored)
        if variant["search"]:
            worst = score_boxes(
                _as_used(model, variant), sample, list(stored.box_min), variant["mask_choice"]
            )
            pairs["iou_min"] = stored.iou_min, worst
        return pairs

    def failed_rows(self, variant: Variant) -> Rows:
        measured = {
            "iou_min": variant["search"],
            "iou_at_1": variant["clicks"],
            "iou_at_5": variant["clicks"] > 1,
        }
        worst = {name: value for name, value in self.worst_values().items() if measured.get(name, True)}
        return [self._blank(variant) | worst]

    def _blank(self, variant: Variant) -> dict[str, Any]:
        unmeasured = {metric.name: float("nan") for metric in self.metrics}
        return {"remedy": variant["remedy"], **unmeasured, "box_min": [float("nan")] * 4}


def _as_used(model: "Model", variant: Variant) -> "Model":
    from segaudit.measurements.remedies import Loosened

    return Loosened(model, variant["margin"]) if variant["margin"] else model
