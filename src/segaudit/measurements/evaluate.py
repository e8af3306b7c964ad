"""One prompt for each object, and every measure of the mask that it gives."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from segaudit import metrics
from segaudit.corruptions import corrupt
from segaudit.datasets.dataset import Dataset
from segaudit.datasets.sample import Sample
from segaudit.errors import require_known
from segaudit.models import MASK_CHOICES
from segaudit.prompts import jitter, make_prompt, object_rng
from segaudit.seeds import SEED

if TYPE_CHECKING:
    from segaudit.models.base import Model


def measure(
    model: "Model",
    sample: Sample,
    *,
    prompt: str = "deepest",
    mask_choice: str = "best_score",
    seed: int = SEED,
    full: bool = True,
) -> list[dict[str, Any]]:
    """One prediction, scored under each border rule: "ignored", then "background" if that could differ.

    `full` adds the agreement among jittered prompts, the curve of F1 against tolerance, and the mask.
    """
    require_known("mask_choice", mask_choice, MASK_CHOICES)
    coordinates = make_prompt(sample, prompt, seed)
    masks, scores = model.predict(sample.image, coordinates[None], mask_choice)
    prediction, score = masks[0], float(scores[0])
    extras: dict[str, Any] = {"height": prediction.shape[0], "width": prediction.shape[1]}
    if full:
        nearby = jitter(coordinates, prediction, object_rng(sample, seed, "jitter"))
        others, _ = model.predict(sample.image, nearby, mask_choice)
        extras["agreement"] = float(np.mean([metrics.iou(other, prediction) for other in others]))
        extras["prediction"] = metrics.encode_mask(prediction)
    rules = {"ignored": sample.ignore, "background": None} if sample.ignore.any() else {"ignored": None}
    rows = []
    for border, ignore in rules.items():
        values = metrics.all_metrics(prediction, sample.mask, ignore, sample.spacing)
        catastrophic = float(values["iou"]) < metrics.CATASTROPHIC_IOU
        rows.append(
            {
                "prompt": prompt,
                "mask_choice": mask_choice,
                "border": border,
                "coordinates": coordinates.tolist(),
                "score": score,
                **{name: value for name, value in values.items() if full or not name.startswith("f1_at_")},
                "catastrophic": catastrophic,
                # Scores are float32, in which 0.7 is a little under 0.7.
                "confident_failure": catastrophic and round(score, 6) >= metrics.CONFIDENT_SCORE,
                **extras,
            }
        )
    return rows


def evaluate(
    model: "Model",
    data: Sequence[Sample] | Sample,
    *,
    prompt: str = "deepest",
    mask_choice: str = "best_score",
    corruption: str = "original",
    severity: int = 2,
    seed: int = SEED,
    full: bool = False,
) -> pd.DataFrame:
    """A row for each object, in the order of `data`: id, group, label, iou, dice and the other metrics.

    `prompt` is one of `prompts.STRATEGIES`, and `corruption` one of `corruptions.CORRUPTIONS`. `full` is as
    in `measure`. A sample's ignored pixels are ignored; `load_dataset(border=...)` decides which they are.
    """
    samples = [data] if isinstance(data, Sample) else data
    # A draw comes back to its images in turn. Taking each image's objects together encodes it once.
    visited = chain.from_iterable(data.by_image()) if isinstance(data, Dataset) else samples
    rows, original, corrupted = [], None, None
    for sample in tqdm(visited, model.name, len(samples), unit="object", delay=1):
        if corrupted is None or sample.image is not original:
            original, corrupted = sample.image, corrupt(sample.image, corruption, severity, seed)
        seen = replace(sample, image=corrupted)
        row = measure(model, seen, prompt=prompt, mask_choice=mask_choice, seed=seed, full=full)[0]
        del row["border"]
        rows.append({"id": sample.id, "group": sample.group, "label": sample.label, **row})
    table = pd.DataFrame(rows).assign(corruption=corruption, severity=severity * (corruption != "original"))
    return table.set_index("id").loc[data.ids].reset_index() if rows and isinstance(data, Dataset) else table
