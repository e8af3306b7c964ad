"""The users table: boxes from people, a detector or the simulation, which are never averaged together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from segaudit.analysis.estimates import TOGETHER, differences
from segaudit.analysis.published import PUBLISHED_BY
from segaudit.analysis.reading import table
from segaudit.errors import SegauditError
from segaudit.measurements.drawn import CORNERS, UNKNOWN
from segaudit.realism import PUBLISHED, Realism
from segaudit.study import Study

SOURCES = {"real": "boxes drawn by people", "detector": "a detector's boxes", "simulated": "simulated boxes"}
"""Each value of `source`, in words."""
_STORED = ["source", "user", "device", *CORNERS, "ciou_loss", "iou", "mask_choice"]


def boxes(study: Study) -> pd.DataFrame:
    """A row for each model and box."""
    return table(study, "users", _STORED)


def each_once(boxes: pd.DataFrame) -> pd.DataFrame:
    """A row for each box, with nothing of any model. All models are given the same boxes."""
    numbered = boxes.assign(number=boxes.groupby(["dataset", "model", "id"], observed=True).cumcount())
    scored = numbered[~numbered.failed].drop_duplicates(["dataset", "id", "number"])
    return scored[["dataset", "id", "group", "source", "user", "device", *CORNERS, "ciou_loss"]]


def fit(losses: pd.Series) -> Realism | None:
    """The Gamma that fits some CIoU losses, unless they do not vary."""
    try:
        return Realism.fit(losses)
    except SegauditError:
        return None


def _described(gamma: Realism | None) -> dict[str, float]:
    values = [gamma.shape, gamma.scale, *gamma.quantile([0.5, 0.95])] if gamma else [np.nan] * 4
    return dict(zip(["shape", "scale", "median_loss", "loss_at_95"], values, strict=True))


def gammas(drawn: pd.DataFrame) -> pd.DataFrame:
    """From `each_once`, a fit for each source, dataset and device, and last the published Gamma.

    A detector's boxes are left out: the Gamma describes people.
    """
    records = []
    for source, rows in drawn[drawn.source != "detector"].groupby("source"):
        datasets = dict(list(rows.groupby("dataset", sort=False)))
        for dataset, part in ({TOGETHER: rows} | datasets if len(datasets) > 1 else datasets).items():
            devices = list(part.groupby("device")) if part.device.nunique() > 1 else []
            for device, some in [("all", part), *devices]:
                labels = {"dataset": dataset, "source": source, "device": device, "boxes": len(some)}
                records.append(labels | _described(fit(some.ciou_loss)))
    if records:
        labels = {"dataset": f"{PUBLISHED_BY} BREPS", "source": "real", "device": "all", "boxes": 25_000}
        records.append(labels | _described(PUBLISHED))
    return pd.DataFrame(records)


def between_devices(objects: pd.DataFrame, column: str, by: Sequence[str] = ()) -> pd.DataFrame:
    """Each `device` less each other `baseline`, on the objects that were drawn on both of those two.

    `objects` has a row for each object, device and value of `by`. The result is that of `differences`, with
    Holm's correction among the pairs of devices.
    """
    keys = ["dataset", *by, "id", "group"]
    known = objects[objects.device != UNKNOWN]
    wide = known.pivot(index=keys, columns="device", values=column)
    pairs = list(combinations(sorted(wide.columns), 2))
    # Each pair's change is set against no change, so that one test covers all the pairs.
    changes = {"none": pd.Series(0.0, wide.index)}
    changes |= {str(place): wide[device] - wide[baseline] for place, (baseline, device) in enumerate(pairs)}
    rows = pd.concat(changes, names=["pair"]).dropna().rename(column).reset_index()
    rows = rows.astype({name: objects[name].dtype for name in by})
    result = differences(rows, [column], by, between="pair", baseline="none")
    named = [pairs[int(place)] for place in result.pair]
    result = result.rename(columns={"pair": "device"})
    return result.assign(device=[device for _, device in named], baseline=[first for first, _ in named])


def detections(study: Study) -> pd.DataFrame:
    """For all of each dataset with a detector: objects `found` and `missed`, detections `unmatched`."""
    records = [{"dataset": data.name, **data.detections} for data in study.datasets if data.detections]
    counts = pd.DataFrame(records, columns=["dataset", "found", "missed", "unmatched"])
    if len(counts) > 1:
        together = pd.DataFrame([{"dataset": TOGETHER, **counts.drop(columns="dataset").sum()}])
        counts = pd.concat([together, counts], ignore_index=True)
    return counts.assign(share_found=counts.found / (counts.found + counts.missed))
