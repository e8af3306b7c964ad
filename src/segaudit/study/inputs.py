"""The models and datasets that a study names, found and checked."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segaudit.datasets import Dataset, load_dataset
from segaudit.errors import SegauditError
from segaudit.measurements.drawn import read_boxes
from segaudit.models.catalogue import ModelSpec, resolve_model
from segaudit.realism import ciou_loss
from segaudit.study.reading import located
from segaudit.study.settings import DataEntry, ModelEntry, Settings, Size


def distinct_names(what: str, names: list[str], sources: list[str]) -> list[str]:
    """Two files that are both called best.pth are told apart by their folders."""
    counts = Counter(names)
    names = [
        f"{Path(source).parent.name}/{name}" if counts[name] > 1 and Path(source).parent.name else name
        for name, source in zip(names, sources, strict=True)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise SegauditError(
            f"Two {what} are called {name!r}. Leave one out, or give each a `name` in a study file."
        )
    return names


def open_model(entry: ModelEntry, study: Settings) -> ModelSpec:
    base = entry.base or study.base
    return resolve_model(
        located(entry.source),
        precision=entry.precision or study.precision or "float32",
        preprocessing=entry.preprocessing,
        base=located(base) if base else None,
        name=entry.name,
    )


def open_models(study: Settings) -> list[ModelSpec]:
    """The study's own `preprocessing` is for its checkpoints, or for every model if it has none."""
    specs = [open_model(entry, study) for entry in study.models]
    names = distinct_names("models", [spec.name for spec in specs], [entry.source for entry in study.models])
    for_all = not any(spec.is_checkpoint for spec in specs)
    for place, (spec, entry) in enumerate(zip(specs, study.models, strict=True)):
        if study.preprocessing and not entry.preprocessing and (spec.is_checkpoint or for_all):
            spec = spec.with_preprocessing(study.preprocessing)
        specs[place] = replace(spec, name=names[place])
    return specs


def open_data(entry: DataEntry, download: bool = True) -> Dataset:
    return load_dataset(located(entry.source), download=download, **entry.options)


class Object(NamedTuple):
    id: str
    group: str
    label: str | None
    fingerprint: str
    image: Dataset


class Data:
    """One dataset of a study. Only the objects that some table takes are ever read."""

    def __init__(self, entry: DataEntry, seed: int) -> None:
        self.entry, self.seed = entry, seed
        self.dataset = open_data(entry)
        self.name = self.dataset.name
        self.objects: dict[str, Object] = {}
        self.skipped: list[tuple[str, str]] = []
        self.boxes = read_boxes(located(entry.boxes), self.dataset) if entry.boxes else None

    def take(self, sizes: dict[str, Size], limit: int | None) -> dict[str, list[Object]]:
        """Each table's objects: a prefix of one draw, of those with boxes for real users, or those named."""
        counts = {table: limit if size == "all" else size for table, size in sizes.items()}
        real = self.boxes is not None and isinstance(counts.get("users", []), int | None)
        numbers = [min(n, limit or n) if n else n for n in counts.values() if not isinstance(n, list)]
        most = None if real or None in numbers else max(filter(None, numbers), default=1)
        drawn = self.dataset.draw(most, self.seed)
        order, ids = list(drawn.ids), {}
        for table, size in counts.items():
            if isinstance(size, list):
                ids[table] = list(dict.fromkeys(size))[:limit]
            else:
                pool = [id for id in order if id in self.drawn_on] if real and table == "users" else order
                ids[table] = pool[:size][:limit]
        wanted = list(dict.fromkeys(id for some in ids.values() for id in some))
        taken = self.dataset.select(wanted)
        images = {id: image for image in taken.by_image() for id in image.ids}
        columns = wanted, taken.groups, taken.labels, taken.fingerprints(), map(images.__getitem__, wanted)
        self.objects = dict(zip(wanted, map(Object, *columns), strict=True))
        self.skipped = drawn.skipped
        return {table: [self.objects[id] for id in some] for table, some in ids.items()}

    @cached_property
    def drawn_on(self) -> dict[str, pd.DataFrame]:
        return {} if self.boxes is None else {str(id): rows for id, rows in self.boxes.groupby("id")}

    def boxes_on(self, id: str) -> dict[str, Any]:
        if id not in self.drawn_on:
            raise SegauditError(f"No one drew a box on {id!r} of {self.name}.")
        return self.drawn_on[id].drop(columns="id").to_dict("list")

    def box_errors(self) -> list[np.ndarray]:
        """The CIoU loss of every box that people drew, whatever the study's limit."""
        return [
            ciou_loss(rows[["x1", "y1", "x2", "y2"]].to_numpy(), self.dataset.by_id(id).tight_box)
            for id, rows in self.drawn_on.items()
        ]
