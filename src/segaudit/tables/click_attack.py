"""The worst and the best valid clicks: a row for each object and round."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
from pydantic import Field

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.measurements.click_metrics import ROUNDS
from segaudit.measurements.clicker import CLICK_EVALUATIONS, VALID_DEPTH, Click
from segaudit.tables.base import Cost, Pairs, Request, Rows, Table, Variant, known_metrics, matches
from segaudit.tables.clicks import WayToRun, way_to_run
from segaudit.tables.sections import Count, Tries

if TYPE_CHECKING:
    from segaudit.models.base import Model


class ClickAttackSettings(WayToRun):
    clicks: Annotated[Count, Field(le=ROUNDS)] = 5
    depth: Annotated[float, Field(ge=0, le=1)] = VALID_DEPTH
    evaluations: Annotated[Tries, Field(ge=2)] = CLICK_EVALUATIONS


def _condition(variant: Variant) -> Variant:
    return {name: value for name, value in variant.items() if name != "clicks"}


class ClickAttack(Table[ClickAttackSettings]):
    name = "click_attack"
    section = ClickAttackSettings
    size = 10
    needs = ("clicks",)
    metrics = known_metrics("iou_min", "iou_standard", "iou_max", "iou_delta")
    headline_rows = {"click": 1}
    filters = ("click",)
    scorecard = {"iou_min": "Worst click"}
    chapter = "clicks"

    def variants(self, request: Request[ClickAttackSettings]) -> Iterator[Variant]:
        yield request.settings.model_dump() | way_to_run(request)

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(2 * variant["clicks"] * variant["evaluations"])

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.click_attack import attack_clicks

        rounds = attack_clicks(model, sample, **variant, masks=True)
        return rounds.assign(**_condition(variant)).to_dict("records")

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """A search takes another path after the least rounding, so its stored clicks are given again."""
        from segaudit.measurements.interaction import Annotation

        annotation = Annotation(model, sample, len(stored), variant["mask_choice"], variant["feedback"])
        pairs: Pairs = {}
        for end in ("min", "standard", "max"):
            paths = [[Click(*click) for click in clicks] for clicks in stored[f"clicks_{end}"]]
            pairs[f"iou_{end}"] = stored[f"iou_{end}"], [annotation.replay(path)[-1].iou for path in paths]
        return pairs

    def failed_rows(self, variant: Variant) -> Rows:
        row = _condition(variant) | self.worst_values()
        return [{"click": click, **row} for click in range(1, variant["clicks"] + 1)]

    def check_selection(self, where: Mapping[str, Any], settings: ClickAttackSettings) -> None:
        if not matches(pd.Series(range(1, settings.clicks + 1)), where["click"]).any():
            raise SegauditError(f"A gate is at click {where['click']}, but the attack has {settings.clicks}.")
