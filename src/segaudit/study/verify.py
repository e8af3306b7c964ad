"""Measure a random part of a finished study again, and compare."""

import json
import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import segaudit as sa
from segaudit.corruptions import corrupt
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements.boxgrid import Heatmap
from segaudit.metrics import decode_mask, iou
from segaudit.study.inputs import open_data, open_model
from segaudit.study.jobs import Task, loaded, run_task, unload
from segaudit.study.manifest import Manifest

if TYPE_CHECKING:
    from segaudit.models.base import Model

TABLES = ("primary", "stress", "attack", "heatmap", "users")
_CELLS = 32
_UNSTEADY = ("components", "catastrophic", "confident_failure")
"""One pixel can change these by a whole step."""

log = logging.getLogger(__name__)


def _pairs(model: "Model", sample: Sample, task: Task, stored: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Stored and fresh values, by column.

    A search takes another path after the least rounding, so its stored boxes are scored again instead.
    """
    choice = stored.mask_choice.iloc[0]
    if task.table == "attack":
        return {
            f"iou_{end}": (
                stored[f"iou_{end}"],
                sa.score_boxes(model, sample, np.stack(stored[f"box_{end}"]), choice),
            )
            for end in ("tight", "min", "max")
        }
    if task.table == "heatmap":
        found = Heatmap.from_row(stored.iloc[0])
        rows, columns = np.random.default_rng(seed).permutation(np.argwhere(found.evaluated))[:_CELLS].T
        return {
            "iou": (
                found.iou[rows, columns],
                sa.score_boxes(model, sample, found.boxes_at(rows, columns), choice),
            )
        }
    fresh = pd.DataFrame(run_task(model, sample, task))
    if len(fresh) != len(stored):
        return {"rows": ([len(stored)], [len(fresh)])}
    pairs = {
        name: (stored[name], fresh[name]) for name in fresh.select_dtypes("number") if name not in _UNSTEADY
    }
    if "prediction" in fresh:
        masks = (decode_mask(rows.prediction.iloc[0], sample.mask.shape) for rows in (stored, fresh))
        pairs["prediction"] = [1], [iou(*masks)]
    return pairs


def _worst(pairs: dict[str, Any]) -> dict[str, Any]:
    """The largest difference. Values above 1, such as distances, are compared in proportion."""
    found = []
    for column, sides in pairs.items():
        for stored, fresh in zip(*(np.asarray(side, float) for side in sides), strict=True):
            same = stored == fresh or (np.isnan(stored) and np.isnan(fresh))
            gap = 0 if same else np.nan_to_num(abs(stored - fresh) / max(1, abs(stored)), nan=np.inf)
            found.append({"column": column, "stored": stored, "fresh": fresh, "difference": gap})
    return max(found, key=lambda one: one["difference"])


def verify(
    out: str | Path,
    rows: int = 10,
    *,
    seed: int = 0,
    tables: Collection[str] = (),
    models: Collection[str] = (),
    device: str | None = None,
) -> pd.DataFrame:
    """The worst `difference` in each of `rows` measurements, spread over the tables.

    Datasets and models that this machine lacks are passed over, with a warning.
    """
    manifest = Manifest.read(Path(out).expanduser().resolve())
    study, names = manifest.settings, [model.name for model in manifest.models]
    for table in tables:
        require_known("table to verify:", table, TABLES)
    for name in models:
        require_known("model", name, names)
    plan = manifest.tasks[~manifest.tasks.key.isin(manifest.failures)]
    plan = plan[plan.table.isin(tables or TABLES) & plan.model.isin(models or names)]
    data = {}
    specs: dict[str, Any] = {}
    for record, entry in zip(manifest.datasets, study.data, strict=True):
        try:
            data[record.name] = open_data(entry, download=False)
        except SegauditError as error:
            log.warning("Not verified: %s. %s", record.name, error)
    plan = plan[plan.dataset.isin(data)].sample(frac=1, random_state=seed)
    chosen: list[Any] = []
    for row in plan.iloc[plan.groupby("table").cumcount().argsort(kind="stable")].itertuples():
        if len(chosen) == rows:
            break
        if row.model not in specs:
            place = names.index(row.model)
            try:
                specs[row.model] = open_model(study.models[place], study).with_preprocessing(
                    manifest.models[place].preprocessing
                )
            except SegauditError as error:
                specs[row.model] = None
                log.warning("Not verified: %s. %s", row.model, error)
        chosen += [row] if specs[row.model] else []
    if not chosen:
        raise SegauditError(
            "Nothing can be verified: no stored measurement has both its model and its data here."
        )
    found = []
    for row in tqdm(sorted(chosen, key=lambda row: (row.model, row.dataset, row.id)), "Verifying", delay=1):
        part, settings = data[row.dataset].select([row.id]), json.loads(row.settings)
        if specs[row.model].fingerprint != row.weights:
            raise SegauditError(f"The weights of {row.model} are not those that the study measured.")
        if part.fingerprints() != [row.object]:
            raise SegauditError(
                f"{row.id!r} of {row.dataset} is not the image and mask that the study measured."
            )
        if (stored := manifest.store.read(row.table, [row.key])).empty:
            raise SegauditError(f"Results of {row.table!r} are missing from {manifest.store.root}.")
        image = corrupt(
            part[0].image, settings.get("corruption", "original"), settings.get("severity") or 1, study.seed
        )
        task = Task(row.table, row.key, row.id, row.object, row.settings)
        pairs = _pairs(loaded(specs[row.model], device)[0], replace(part[0], image=image), task, stored, seed)
        found.append(
            {"table": row.table, "model": row.model, "dataset": row.dataset, "id": row.id, **_worst(pairs)}
        )
    unload()
    return pd.DataFrame(found)
