"""From tasks to jobs, in the order that loads each model once and encodes each picture once."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import pandas as pd

from segaudit.models.catalogue import ModelSpec
from segaudit.models.encodings import Encodings
from segaudit.store import Store
from segaudit.study.inputs import Data
from segaudit.study.jobs import Job, Task, encoder_of
from segaudit.study.settings import Settings
from segaudit.tables import table_called


class _Picture(NamedTuple):
    dataset: str
    image: int
    corruption: tuple[str, int]


class _Slot(NamedTuple):
    """What the tasks of one job have in common."""

    weights: str
    picture: _Picture
    timed: bool


def _in_order(slots: list[_Slot]) -> Iterator[_Slot]:
    """One encoder's work: the timings model by model, and then the rest picture by picture."""
    # The first image is timed last, and so is already embedded when its other work starts.
    yield from (slot for slot in reversed(slots) if slot.timed)
    by_picture = defaultdict(list)
    for slot in slots:
        if not slot.timed:
            by_picture[slot.picture].append(slot)
    for of_picture in by_picture.values():
        yield from of_picture


def jobs(
    plan: pd.DataFrame,
    specs: Mapping[str, ModelSpec],
    data: Mapping[str, Data],
    study: Settings,
    store: Store,
) -> list[Job]:
    """The jobs for the tasks of `plan`. `specs` are by fingerprint."""
    corruption_of = cache(lambda table, settings: table.corruption(json.loads(settings)))
    tasks: dict[_Slot, list[Task]] = defaultdict(list)
    images, names = {}, {}
    for row in plan.drop_duplicates("key").itertuples():
        table, image = table_called(row.table), data[row.dataset].objects[row.id].image
        images[id(image)], names[row.weights] = image, row.model
        picture = _Picture(row.dataset, id(image), corruption_of(table, row.settings))
        task = Task(table, row.key, row.id, row.object, row.settings)
        tasks[_Slot(row.weights, picture, table.timed)].append(task)

    models = {weights: replace(specs[weights], name=name) for weights, name in names.items()}
    encoders = {weights: encoder_of(spec) for weights, spec in models.items()}
    by_encoder = defaultdict(list)
    for slot in tasks:
        by_encoder[encoders[slot.weights]].append(slot)

    encodings = Encodings(store.encodings, int(study.encodings_gb * 1e9)) if study.encodings_gb else None
    ordered = []
    for slots in by_encoder.values():
        encoded = set()
        for slot in _in_order(slots):
            model = models[slot.weights]
            encoding = slot.picture, model.preprocessing, model.precision
            job = Job(
                model=model,
                dataset=slot.picture.dataset,
                data=images[slot.picture.image],
                corruption=(*slot.picture.corruption, study.seed),
                tasks=tuple(sorted(tasks[slot], key=lambda task: task.id)),
                device=study.device,
                scratch=store.scratch,
                encodings=encodings,
                encodes=not slot.timed and encoding not in encoded,
            )
            ordered.append(job)
            if job.encodes:
                encoded.add(encoding)
    return ordered
