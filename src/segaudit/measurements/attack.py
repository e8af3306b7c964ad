"""How far a realistic change of box can move IoU, down and up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segaudit import metrics
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements import BUDGETS, EVALUATIONS
from segaudit.measurements.bounded import BoundedSearch
from segaudit.measurements.boxes import Scorer, clean_boxes, progress
from segaudit.measurements.paper import paper_iterates
from segaudit.models.base import Model
from segaudit.prompts import object_rng
from segaudit.realism import PUBLISHED, Realism, ciou_loss, ordered
from segaudit.seeds import SEED

METHODS = ("bounded", "paper")
MOST_EVALUATIONS = 100_000


@dataclass(frozen=True, eq=False)
class Attack:
    """The tight box and the worst and best boxes found. The true minimum may be lower, the maximum higher."""

    method: str
    enclosing: bool
    budget: float
    """NaN for the paper's attack, which has none."""
    mask_choice: str
    iou_tight: float
    iou_min: float
    iou_max: float
    box_tight: np.ndarray
    box_min: np.ndarray
    box_max: np.ndarray
    boundary_iou_tight: float
    boundary_iou_min: float
    boundary_iou_max: float
    ciou_min: float
    """The CIoU loss of `box_min`."""
    ciou_max: float
    prediction_tight: str = field(repr=False)
    """The mask, in COCO's run-length code."""
    prediction_min: str = field(repr=False)
    prediction_max: str = field(repr=False)
    height: int
    width: int
    trace: pd.DataFrame = field(repr=False)
    """Every box tried, in order: x1, y1, x2, y2, ciou_loss, iou. The paper's two runs follow each other."""

    @property
    def iou_delta(self) -> float:
        return self.iou_max - self.iou_min

    def row(self) -> dict[str, Any]:
        """One row of a table: all but the trace."""
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "trace"}
        row = {
            name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()
        }
        return row | {"iou_delta": self.iou_delta, "evaluations": len(self.trace)}


def attack(
    model: Model,
    sample: Sample,
    method: str = "bounded",
    budget: float = 0.5,
    *,
    enclosing: bool = False,
    mask_choice: str = "best_score",
    seed: int = SEED,
    realism: Realism = PUBLISHED,
    evaluations: int = EVALUATIONS,
) -> Attack:
    """Search for the boxes that give one object its lowest and its highest IoU.

    `"bounded"` tries up to `evaluations` boxes in the image, none further from the tight box than a share
    `budget` of people's boxes are. With `enclosing` each also contains the tight box. It needs no gradients.
    `"paper"` is BREPS's gradient attack, which has no budget, seed or number of evaluations to set.
    """
    require_known("attack method", method, METHODS)
    if method == "bounded":
        settings: dict[str, Any] = {"mask_choice": mask_choice, "seed": seed, "evaluations": evaluations}
        return robustness_curve(model, sample, [budget], enclosing=enclosing, realism=realism, **settings)[0]
    if enclosing:
        raise SegauditError("Only the bounded search can keep its boxes enclosing.")
    score = Scorer(model, sample, mask_choice)
    boxes, ious = paper_iterates(score, realism)
    return _Judge(score).verdict(boxes.reshape(-1, 4), ious.ravel(), method, False, np.nan)


def robustness_curve(
    model: Model,
    sample: Sample,
    budgets: Sequence[float] = BUDGETS,
    *,
    enclosing: bool = False,
    mask_choice: str = "best_score",
    seed: int = SEED,
    realism: Realism = PUBLISHED,
    evaluations: int = EVALUATIONS,
) -> list[Attack]:
    """The bounded search at each budget, smallest first. A box found for one counts for the larger ones."""
    if not all(0 < budget < 1 for budget in budgets):
        raise SegauditError(f"A budget is a share of people, above 0 and below 1, not {list(budgets)}.")
    if not 2 <= evaluations <= MOST_EVALUATIONS:
        raise SegauditError(
            f"The bounded search takes at least 2 evaluations and at most {MOST_EVALUATIONS:,}, "
            f"not {evaluations}."
        )
    score = Scorer(model, sample, mask_choice)
    judge, curve = _Judge(score), []
    with progress(evaluations * len(set(budgets)), "Bounded search") as bar:
        search = BoundedSearch(score, object_rng(sample, seed, "bounded search"), enclosing, bar)
        for budget in sorted(set(budgets)):
            search.run(float(realism.quantile(budget)), evaluations)
            curve.append(judge.verdict(search.boxes, search.ious, "bounded", enclosing, budget))
    return curve


class _Scored(NamedTuple):
    iou: float
    box: np.ndarray
    boundary_iou: float
    prediction: str


class _Judge:
    """Takes no search's word: its answers are clipped to the image and scored again by the ordinary path."""

    def __init__(self, score: Scorer) -> None:
        self.score, self.sample = score, score.sample
        self.scored: dict[tuple[float, ...], _Scored] = {}
        self.tight = self._rescore(self.sample.tight_box)

    def _rescore(self, box: np.ndarray) -> _Scored:
        sample, box = self.sample, clean_boxes([box], self.sample.mask.shape)[0]
        if tuple(box) not in self.scored:
            masks = (
                self.score.model.predict(sample.image, [box], self.score.mask_choice)[0][0],
                sample.mask,
                sample.ignore,
            )
            self.scored[tuple(box)] = _Scored(
                metrics.iou(*masks), box, metrics.boundary_iou(*masks), metrics.encode_mask(masks[0])
            )
        return self.scored[tuple(box)]

    def _extreme(self, boxes: np.ndarray, ious: np.ndarray, sign: int) -> _Scored:
        """The lowest of `sign` x IoU. Where clipping spoils a box, the runners-up get their turn."""
        best = min(self.scored.values(), key=lambda scored: sign * scored.iou)
        for index in np.argsort(sign * ious, kind="stable"):
            if sign * ious[index] >= sign * best.iou - 1e-6:
                break
            best = min(best, self._rescore(boxes[index]), key=lambda scored: sign * scored.iou)
        return best

    def verdict(
        self, boxes: np.ndarray, ious: np.ndarray, method: str, enclosing: bool, budget: float
    ) -> Attack:
        found = {
            "tight": self.tight,
            "min": self._extreme(boxes, ious, 1),
            "max": self._extreme(boxes, ious, -1),
        }
        values: dict[str, Any] = {
            f"{name}_{end}": value
            for end, scored in found.items()
            for name, value in scored._asdict().items()
        }
        values |= {f"ciou_{end}": float(ciou_loss(found[end].box, self.tight.box)) for end in ("min", "max")}
        trace = pd.DataFrame(boxes, columns=["x1", "y1", "x2", "y2"])
        trace = trace.assign(ciou_loss=ciou_loss(ordered(boxes), self.tight.box), iou=ious)
        height, width = self.sample.mask.shape
        return Attack(
            method,
            enclosing,
            budget,
            self.score.mask_choice,
            height=height,
            width=width,
            trace=trace,
            **values,
        )
