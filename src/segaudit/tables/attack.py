"""The worst and the best realistic box for each object."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements import BUDGETS, EVALUATIONS
from segaudit.realism import Realism
from segaudit.tables.base import Cost, Pairs, Request, Rows, Table, Variant, known_metrics, matches
from segaudit.tables.sections import Distinct, Listed, MaskChoice, Section, Tries, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

Budget = Annotated[float, Field(gt=0, lt=1)]
Method = Annotated[str, one_of("attack method", "bounded", "paper")]
BOUNDED_VERSION, PAPER_VERSION = 2, 2
PAPER_COST = 260
"""The paper's attack, with its gradients, in decoded prompts."""


class AttackSettings(Section):
    methods: Annotated[list[Method], Listed, Distinct, Field(min_length=1)] = ["bounded", "paper"]
    budgets: Annotated[list[Budget], Listed, Distinct, Field(max_length=100)] = list(BUDGETS)
    enclosing: Annotated[list[Budget], Listed, Distinct, Field(max_length=100)] = [0.5]
    evaluations: Annotated[Tries, Field(ge=2)] = EVALUATIONS
    realism: Annotated[str, one_of("realism", "published", "fitted")] = "published"
    mask_choice: MaskChoice | None = None


def _is_bounded(variant: Variant) -> bool:
    return "budgets" in variant


def _climbed(variant: Variant) -> list[float]:
    return [*variant["budgets"], *variant.get("by_way_of", ())]


class Attack(Table[AttackSettings]):
    name = "attack"
    section = AttackSettings
    needs = ("box",)
    metrics = known_metrics(
        "iou_tight",
        "iou_min",
        "iou_max",
        "iou_delta",
        "boundary_iou_tight",
        "boundary_iou_min",
        "boundary_iou_max",
    )
    headline_rows = {"method": "bounded", "budget": 0.5, "enclosing": False}
    filters = ("method", "budget", "enclosing")
    scorecard = {"iou_tight": "Tight box", "iou_min": "Worst box"}
    chapter = "attack"

    def fits_realism(self, settings: AttackSettings) -> bool:
        return settings.realism == "fitted"

    def variants(self, request: Request[AttackSettings]) -> Iterator[Variant]:
        settings = request.settings
        common = {
            "mask_choice": request.mask_choice,
            "seed": request.seed,
            "realism": astuple(request.realism),
        }
        if "paper" in settings.methods and request.model.differentiable:
            yield common | {"method": "paper"}
        if "bounded" not in settings.methods:
            return
        for enclosing, budgets in ((False, settings.budgets), (True, settings.enclosing)):
            if budgets:
                search = {"budgets": sorted(budgets), "enclosing": enclosing}
                # The curve's boxes add up from budget to budget, so the enclosing search climbs them too.
                if steps := sorted({b for b in settings.budgets if b < max(budgets)} - set(budgets)):
                    search["by_way_of"] = steps
                yield common | search | {"evaluations": settings.evaluations}

    def version_of(self, variant: Variant) -> int:
        return BOUNDED_VERSION if _is_bounded(variant) else PAPER_VERSION

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(len(_climbed(variant)) * variant["evaluations"] if _is_bounded(variant) else PAPER_COST)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.attack import attack, robustness_curve

        settings: Variant = {**variant, "realism": Realism(*variant["realism"])}
        if _is_bounded(variant):
            settings.pop("by_way_of", None)
            settings["budgets"] = _climbed(variant)
            curve = robustness_curve(model, sample, **settings)
            return [found.row() for found in curve if found.budget in variant["budgets"]]
        return [attack(model, sample, **settings).row()]

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """A search takes another path after the least rounding, so its stored boxes are scored instead."""
        from segaudit.measurements.boxes import score_boxes

        pairs: Pairs = {}
        for end in ("tight", "min", "max"):
            fresh = score_boxes(model, sample, np.stack(stored[f"box_{end}"]), variant["mask_choice"])
            pairs[f"iou_{end}"] = stored[f"iou_{end}"], fresh
        return pairs

    def failed_rows(self, variant: Variant) -> Rows:
        row = {"mask_choice": variant["mask_choice"], **self.worst_values()}
        if not _is_bounded(variant):
            return [row | {"method": "paper", "enclosing": False, "budget": np.nan}]
        row |= {"method": "bounded", "enclosing": variant["enclosing"]}
        return [row | {"budget": budget} for budget in variant["budgets"]]

    def selection(self, where: Mapping[str, Any]) -> dict[str, Any]:
        """The paper's attack has no budget."""
        return dict(where) if str(where.get("method")).lower() == "paper" else super().selection(where)

    def check_selection(self, where: Mapping[str, Any], settings: AttackSettings) -> None:
        require_known("attack method in a gate:", where["method"], settings.methods)
        budgets = settings.enclosing if str(where.get("enclosing")).lower() == "true" else settings.budgets
        if "budget" in where and not matches(pd.Series(budgets, dtype=float), where["budget"]).any():
            raise SegauditError(f"A gate is at budget {where['budget']}, which is not attacked.")
