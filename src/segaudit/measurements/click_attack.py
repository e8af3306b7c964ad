"""How far the place of each click can move IoU, down and up."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.measurements.boxes import progress
from segaudit.measurements.click_search import ClickSearch
from segaudit.measurements.clicker import CLICK_EVALUATIONS, VALID_DEPTH, Click
from segaudit.measurements.interaction import Annotation, State
from segaudit.metrics import encode_mask
from segaudit.models.base import Model

MOST_EVALUATIONS = 100_000
_WORST, _BEST = 1, -1
"""A search looks for the lowest of this times IoU."""


def attack_clicks(
    model: Model,
    sample: Sample,
    clicks: int = 5,
    *,
    depth: float = VALID_DEPTH,
    evaluations: int = CLICK_EVALUATIONS,
    mask_choice: str = "best_score",
    feedback: bool = True,
    masks: bool = False,
) -> pd.DataFrame:
    """Three annotators: one takes the worst valid click in every round, one the standard, one the best.

    A click is valid if it lies in the error map that the standard click would correct, at least `depth`
    times as deep. A round tries up to `evaluations` of them, for the worst and again for the best.

    A row for each round: click, iou_min, iou_standard, iou_max, iou_delta, and as clicks_min, clicks_standard
    and clicks_max the (x, y, positive) that give each. `masks` adds prediction_min and so on, in COCO's
    run-length code. A bad click can lead to a good mask later, so the minimum and the maximum are those of
    all three annotators.
    """
    if not 0 <= depth <= 1:
        raise SegauditError(f"depth is a share of the deepest pixel's, from 0 to 1, not {depth}.")
    if not isinstance(evaluations, int | np.integer) or not 2 <= evaluations <= MOST_EVALUATIONS:
        raise SegauditError(f"evaluations must be from 2 to {MOST_EVALUATIONS:,}, not {evaluations!r}.")
    annotation = Annotation(model, sample, clicks, mask_choice, feedback)
    worst = standard = best = annotation.blank
    rows = []
    with progress((2 * clicks - 1) * evaluations, "Click attack", "click") as bar:
        search = partial(_extreme_rounds, annotation, depth=depth, evaluations=evaluations, bar=bar)
        for number in range(1, clicks + 1):
            if worst is best:  # as in the first round: one search serves both
                worst, best = search(worst, (_WORST, _BEST))
            else:
                (worst,), (best,) = search(worst, (_WORST,)), search(best, (_BEST,))
            standard = annotation.corrected(standard)
            rows.append({"click": number, **_row(worst, standard, best, masks)})
    return pd.DataFrame(rows)


def _extreme_rounds(
    annotation: Annotation, state: State, signs: tuple[int, ...], depth: float, evaluations: int, bar: tqdm
) -> list[State]:
    """For each sign, the state after the most extreme click found, decoded again by the ordinary path."""
    errors = annotation.correction(state)
    if errors is None:
        return [state] * len(signs)
    score = partial(annotation.try_clicks, state, positive=errors.positive, bar=bar)
    search, closing = ClickSearch(errors.valid(depth), score), evaluations // 4
    search.explore((errors.standard.x, errors.standard.y), evaluations - closing)
    for sign in signs:
        search.close_in(sign, closing)
    return [annotation.after(state, Click(*search.extreme(sign), errors.positive)) for sign in signs]


def _row(worst: State, standard: State, best: State, masks: bool) -> dict[str, Any]:
    ends = {
        "min": min(worst, standard, best, key=lambda state: state.iou),
        "standard": standard,
        "max": max(best, standard, worst, key=lambda state: state.iou),
    }
    row: dict[str, Any] = {f"iou_{end}": state.iou for end, state in ends.items()}
    row["iou_delta"] = row["iou_max"] - row["iou_min"]
    for end, state in ends.items():
        row[f"clicks_{end}"] = [[int(value) for value in click] for click in state.clicks]
    if masks:
        row |= {f"prediction_{end}": encode_mask(state.prediction) for end, state in ends.items()}
    return row
