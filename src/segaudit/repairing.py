"""Harden a study's one model on part of its one dataset, and plan the audit of both models on the rest."""

import logging
from pathlib import Path
from typing import Any

from segaudit.datasets import Dataset
from segaudit.errors import SegauditError
from segaudit.hardening import holdout
from segaudit.hardening.training import harden, origin
from segaudit.models.catalogue import ModelSpec
from segaudit.models.encodings import Encodings
from segaudit.models.record import read_record
from segaudit.models.saving import FILE
from segaudit.store import Store
from segaudit.study.inputs import open_data, open_models
from segaudit.study.reading import read_settings
from segaudit.study.study import Study
from segaudit.tables import TRIAL
from segaudit.tables.attack import Attack
from segaudit.tables.heatmap import Heatmaps, HeatmapSettings
from segaudit.tables.repair import Repair

JUDGED, CURVES = 40, 10
"""How many held-out objects decide the verdict, and how many of those get a robustness curve."""

log = logging.getLogger(__name__)


def harden_and_plan(out: Path, hold_out: int | None, steps: int | None, **options: Any) -> Study:
    """Write `out`/model.safetensors, unless this same call did before, and return the audit, ready to run.

    `options` are those of `Study.open`. With people's `boxes`, realism is fitted to them.
    """
    if any(len(options.get(name, ())) != 1 for name in ("models", "data")):
        raise SegauditError("Give one --model and one --data.")
    cluster = {name: options.pop(name, None) for name in ("workers", "scheduler")}
    limit, realism = options.pop("limit", None), "fitted" if options.get("boxes") else "published"
    options |= {"out": out, "score_trained": False}
    settings = read_settings(None, options | {"objects": {}})
    (base,), data = open_models(settings), open_data(settings.data[0])
    seen = holdout.trained_groups(data, set(base.record.images if base.record else ()))
    training, held_out = holdout.split(data.draw(limit, settings.seed), hold_out, seen)
    judged = held_out.ids[: max(JUDGED, hold_out or 0)]

    # Naming every held-out object keeps a checkpoint's trial, which settles its preprocessing, off them all.
    options |= {"tables": [Repair.name], Attack.name: {"realism": realism}}
    alone = Study.prepare(None, objects={Repair.name: held_out.ids}, **options)
    (settled,) = alone.models
    base = base.with_preprocessing(settled.preprocessing)
    file = alone.out / FILE
    if not _is_made(file, origin(base.fingerprint, training, settings.seed, alone.realism, steps)):
        log.warning("Objects to train on: %d. Held out: %d.", len(training), len(held_out))
        _train(base, training, alone, steps)

    entry = settings.models[0].model_dump(exclude_none=True) | {"preprocessing": base.preprocessing}
    options |= {"models": [entry, {"source": str(file), "name": f"{base.name}-hardened"}]}
    objects: dict[str, Any] = {Repair.name: judged, TRIAL.name: 0}
    with_names: dict[str, Any] = options | {"private": False}  # it is only computed, so it publishes nothing
    named = Study.prepare(None, objects=objects, **with_names, **cluster)
    rows = named.compute().headline(Repair.name)

    # The map is of the object on which the base falls furthest, wide enough to hold most people's boxes.
    before = rows[rows.model == base.name].set_index("id")
    weakest = str((before.iou_tight - before.iou_min).idxmax())
    box = data.by_id(weakest).tight_box
    step = max(1, round(0.6 * (box[2:] - box[:2]).max() / int(HeatmapSettings().window)))
    search = {"methods": "bounded", "enclosing": [], "realism": realism}
    options |= {
        "tables": [Repair.name, Attack.name, Heatmaps.name],
        Attack.name: search | {"mask_choice": settled.mask_choices[Attack.name]},
        Heatmaps.name: {"step": step, "mask_choice": settled.mask_choices[Heatmaps.name]},
    }
    objects |= {Attack.name: judged[:CURVES], Heatmaps.name: [weakest]}
    return Study.prepare(None, objects=objects, **options, **cluster)


def _is_made(file: Path, wanted: str) -> bool:
    """Whether `file` is this very hardening. Any other weights there are never replaced."""
    if file.exists() and (record := read_record(file)) and record.origin == wanted:
        return True
    if file.exists():
        raise SegauditError(f"{file} holds other weights, and is not replaced. Choose another --out.")
    return False


def _train(base: ModelSpec, data: Dataset, study: Study, steps: int | None) -> None:
    settings = study.settings
    model = base.load(settings.device)
    if settings.encodings_gb:
        store = Store(study.out / "results")
        store.create()
        model.encodings = Encodings(store.encodings, int(settings.encodings_gb * 1e9))
    if (config := study.out / "config.json").exists():  # said now, not after the training
        raise SegauditError(f"{config} would be taken for the hardened model's. Choose another --out.")
    study.out.mkdir(parents=True, exist_ok=True)
    harden(model, data, settings.seed, realism=study.realism, steps=steps).save(study.out)
