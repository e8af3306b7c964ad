"""What the field reports of one object's IoUs, click by click."""

import numpy as np
from numpy.typing import ArrayLike

ROUNDS = 20
"""The protocol's limit. An object that never reaches a target counts as this many clicks."""
TARGETS = (85, 90, 95)
"""IoUs, in percent."""
REPORTED_CLICKS = (1, 3, 5, 10, 20)
CLICK_METRICS = (
    *(f"{count}_{target}" for count in ("noc", "nof") for target in TARGETS),
    *(f"iou_at_{click}" for click in REPORTED_CLICKS),
    "iou_area",
    "worse_clicks",
)


def clicks_needed(ious: ArrayLike, target: float) -> int:
    """NoC: the first click at which IoU reaches `target`, or the number of clicks if none does."""
    reached = np.asarray(ious) >= target
    return int(reached.argmax()) + 1 if reached.any() else len(reached)


def click_metrics(ious: ArrayLike, clicked: ArrayLike) -> dict[str, float]:
    """The metrics of `ROUNDS` IoUs. `clicked` says which rounds had a click."""
    curve = np.asarray(ious, dtype=float)
    needed = {target: clicks_needed(curve, target / 100) for target in TARGETS}
    changes = np.diff(curve)[np.asarray(clicked, dtype=bool)[1:]]
    return {
        **{f"noc_{target}": count for target, count in needed.items()},
        # As in the papers, an object that reaches the target only with the last click has failed too.
        **{f"nof_{target}": count == len(curve) for target, count in needed.items()},
        **{f"iou_at_{click}": float(curve[click - 1]) for click in REPORTED_CLICKS},
        "iou_area": float((curve[1:] + curve[:-1]).mean() / 2),
        "worse_clicks": float((changes < 0).mean()) if len(changes) else 0.0,
    }
