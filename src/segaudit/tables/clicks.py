"""The standard protocol of corrective clicks: a row for each object and way to start."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from segaudit.datasets.sample import Sample
from segaudit.errors import require_known
from segaudit.measurements.click_metrics import CLICK_METRICS, ROUNDS, click_metrics
from segaudit.measurements.clicker import STARTS, Click
from segaudit.realism import PUBLISHED, Realism
from segaudit.seeds import SEED
from segaudit.tables.base import Cost, Pairs, Request, Rows, Subject, Table, Variant, known_metrics
from segaudit.tables.sections import Count, Distinct, Listed, MaskChoice, Section, Whole, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

Start = Annotated[str, one_of("start", *STARTS)]
ROUND_COST = 2.5
"""A round, which has many points and is decoded alone, in plain prompts."""


class WayToRun(Section):
    """Papers run SAM in different ways, so the way is stored with each row."""

    mask_choice: MaskChoice | None = None
    feedback: bool = True
    """Whether a model that takes its earlier logits is given them."""


def way_to_run(request: Request[Any]) -> Variant:
    feedback = request.settings.feedback and "mask" in request.model.prompts
    return {"mask_choice": request.mask_choice, "feedback": feedback}


class ClicksSettings(WayToRun):
    starts: Annotated[list[Start], Listed, Distinct, Field(min_length=1)] = list(STARTS)
    boxed: Count | Literal["all"] = "all"
    """How many of the objects also start from boxes."""
    pictured: Whole | Literal["all"] = 2
    """How many of the objects keep the mask of every round."""


def _among_first(count: int | str, subject: Subject) -> bool:
    return isinstance(count, str) or subject.rank < count


class Clicks(Table[ClicksSettings]):
    name = "clicks"
    section = ClicksSettings
    size = 100
    needs = ("clicks",)
    metrics = known_metrics(*CLICK_METRICS)
    headline_rows = {"start": "click"}
    filters = ("start",)
    scorecard = {"noc_90": "Clicks to IoU 0.9"}
    chapter = "clicks"

    def variants(self, request: Request[ClicksSettings]) -> Iterator[Variant]:
        for start in request.settings.starts:
            if start == "click" or "box" in request.model.prompts:
                drawn = {"seed": request.seed, "realism": astuple(request.realism)} if start == "user" else {}
                yield {"start": start, **way_to_run(request), **drawn}

    def for_object(
        self, variant: Variant, request: Request[ClicksSettings], subject: Subject
    ) -> Variant | None:
        if variant["start"] != "click" and not _among_first(request.settings.boxed, subject):
            return None
        return variant | {"masks": True} if _among_first(request.settings.pictured, subject) else variant

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(ROUNDS * ROUND_COST)

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        from segaudit.measurements.interaction import interact, starting_box

        realism = Realism(*variant["realism"]) if "realism" in variant else PUBLISHED
        box = starting_box(sample, variant["start"], variant.get("seed", SEED), realism)
        way, masks = {name: variant[name] for name in ("mask_choice", "feedback")}, "masks" in variant
        rounds = interact(model, sample, ROUNDS, "click" if box is None else box, **way, masks=masks)
        lists = {"xs": rounds.x, "ys": rounds.y, "positives": rounds.positive, "ious": rounds.iou}
        row = {
            "start": variant["start"],
            **way,
            **click_metrics(rounds.iou, rounds.x.notna()),
            "box": [np.nan] * 4 if box is None else box.astype(float).tolist(),
            **{name: values.to_numpy(float, na_value=np.nan).tolist() for name, values in lists.items()},
            "predictions": rounds.prediction.tolist() if masks else None,
        }
        return [row]

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """One pixel of a mask can move every later click, so the stored clicks are given again."""
        from segaudit.measurements.interaction import Annotation

        row = stored.iloc[0]
        clicks = [
            None if np.isnan(x) else Click(int(x), int(y), bool(positive))
            for x, y, positive in zip(row["xs"], row["ys"], row["positives"], strict=True)
        ]
        box = None if row.start == "click" else np.array(row.box)
        annotation = Annotation(model, sample, ROUNDS, variant["mask_choice"], variant["feedback"], box)
        derived = click_metrics(row.ious, ~np.isnan(row["xs"]))
        pairs: Pairs = {name: ([row[name]], [value]) for name, value in derived.items()}
        return {"ious": (row.ious, [state.iou for state in annotation.replay(clicks)]), **pairs}

    def failed_rows(self, variant: Variant) -> Rows:
        condition = {name: variant[name] for name in ("start", "mask_choice", "feedback")}
        unclicked = {name: [np.nan] * ROUNDS for name in ("xs", "ys", "positives")}
        return [{**condition, **self.worst_values(), **unclicked, "ious": [0.0] * ROUNDS}]

    def check_selection(self, where: Mapping[str, Any], settings: ClicksSettings) -> None:
        require_known("start in a gate:", where["start"], settings.starts)
