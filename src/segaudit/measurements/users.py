"""What imperfect boxes give: people's, a detector's, or simulated ones that are as wrong as people's."""

import numpy as np
import pandas as pd

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.measurements.boxes import clean_boxes, score_boxes
from segaudit.measurements.drawn import CORNERS
from segaudit.models.base import Model
from segaudit.prompts import object_rng
from segaudit.realism import PUBLISHED, Realism, boxes_at, ciou_loss
from segaudit.seeds import SEED

MOST_USERS = 100_000
_TRIES = 32


def simulate_boxes(sample: Sample, users: int, seed: int = SEED, realism: Realism = PUBLISHED) -> np.ndarray:
    """(users, 4) boxes in the image, whose CIoU losses are drawn from `realism`, in random directions.

    Where the image's border keeps a direction from reaching its loss, another is drawn. Each object has
    its own users, and fewer users are a prefix of more.
    """
    if not 1 <= users <= MOST_USERS:
        raise SegauditError(f"At least one user must be simulated, and at most {MOST_USERS:,}, not {users}.")
    errors, *streams = object_rng(sample, seed, "users").spawn(1 + _TRIES)
    losses, tight = errors.gamma(realism.shape, realism.scale, users), sample.tight_box
    boxes, short = np.empty((users, 4)), np.full(users, np.inf)
    for stream in streams:
        again = np.flatnonzero(short > 0.002)
        if len(again):
            tried = boxes_at(losses[again], stream.normal(size=(users, 4))[again], tight, sample.mask.shape)
            gap = losses[again] - ciou_loss(tried, tight)
            closer = gap < short[again]
            boxes[again[closer]], short[again[closer]] = tried[closer], gap[closer]
    return boxes


def score_drawn(
    model: Model, sample: Sample, boxes: pd.DataFrame, mask_choice: str = "single"
) -> pd.DataFrame:
    """Score the boxes (user, device, x1, y1, x2, y2) around one object: people's, unless a `source` says."""
    corners = clean_boxes(boxes[CORNERS].to_numpy(), sample.mask.shape)
    return pd.DataFrame(
        {
            "source": boxes["source"].to_numpy() if "source" in boxes else "real",
            "user": boxes["user"].to_numpy(),
            "device": boxes["device"].to_numpy(),
            **dict(zip(CORNERS, corners.T, strict=True)),
            "ciou_loss": ciou_loss(corners, sample.tight_box),
            "iou": score_boxes(model, sample, corners, mask_choice),
            "mask_choice": mask_choice,
        }
    )


def simulate_users(
    model: Model,
    sample: Sample,
    users: int = 25,
    mask_choice: str = "single",
    seed: int = SEED,
    realism: Realism = PUBLISHED,
) -> pd.DataFrame:
    """A row for each simulated user: the box, its CIoU loss, and the IoU of its mask."""
    boxes = pd.DataFrame(simulate_boxes(sample, users, seed, realism), columns=CORNERS)
    boxes = boxes.assign(user=[f"simulated-{user}" for user in range(users)], device="simulated")
    return score_drawn(model, sample, boxes, mask_choice).assign(source="simulated")
