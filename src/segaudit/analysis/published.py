"""Other people's figures beside ours. Theirs are read from data/published, and always marked as theirs."""

from typing import Any

import numpy as np
import pandas as pd
import yaml

from segaudit import statistics
from segaudit.analysis.estimates import Record, spread, summarise
from segaudit.analysis.reading import objects, table
from segaudit.bundle import ROOT
from segaudit.metric_catalogue import METRICS
from segaudit.statistics import Estimate
from segaudit.study import Study

PET = "oxford-iiit-pet"
PUBLISHED_BY = "Published by"
"""How the dataset's name starts in a row that is not ours."""


def load(name: str) -> dict[str, Any]:
    return yaml.safe_load((ROOT / "data" / "published" / f"{name}.yml").read_bytes())


def theirs(figure: float | dict[str, float], images: int) -> Estimate:
    """A figure is a number, a `count` of the images, or a `value` with its `low` and `high`."""
    if not isinstance(figure, dict):
        return Estimate(figure)
    return Estimate(figure["count"] / images) if "count" in figure else Estimate(**figure)


def _ours(name: str, rows: pd.DataFrame, timings: pd.DataFrame) -> Estimate | float:
    """One of their figures, for one model and dataset."""
    if name == "pearson":
        masks = rows[~rows.failed]
        return statistics.correlation(masks.score, masks.iou, masks.group)
    if name in METRICS:
        return statistics.mean(rows[name], rows.group, bounds=METRICS[name].bounds)
    timed = timings[(timings.model == rows.model.iloc[0]) & (timings.dataset == rows.dataset.iloc[0])]
    if timed.empty:
        return np.nan
    return 1000 * timed.seconds.median() if name == "milliseconds" else 1 / timed.seconds.mean()


def stt(study: Study, images: int) -> pd.DataFrame:
    """The STT-B study's figures on its sample of that many `images`, over ours on a draw of the same size.

    Empty unless this study clicks on the deepest point of their dataset. Undecided pixels are background.
    """
    source, rows = load("stt-b"), objects(study, "background")
    sample = next(sample for sample in source["samples"] if sample["images"] == images)
    same_data = rows.dataset.astype(str).str.lower().str.startswith(PET) | (
        study.settings.published == "stt-b"
    )
    rows = rows[same_data & (rows.prompt == "deepest") & (rows["rank"] < sample["drawn"])]
    if rows.empty:
        return pd.DataFrame()
    names = list(next(iter(sample["models"].values())))
    timings = table(study, "latency") if "latency" in study.settings.tables else rows.iloc[:0]

    def figures(part: pd.DataFrame) -> Record:
        return {"objects": len(part)} | {name: _ours(name, part, timings) for name in names}

    published = [
        {"dataset": f"{PUBLISHED_BY} the {source['source']}", "model": model, "objects": images}
        | spread({name: theirs(figure, images) for name, figure in reported.items()})
        for model, reported in sample["models"].items()
    ]
    ours = summarise(rows, figures, pooled=False)
    return pd.DataFrame([*published, *ours.to_dict("records")])[ours.columns]
