"""The models and datasets that a study names, found and checked."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segaudit.datasets import Dataset, load_dataset
from segaudit.datasets.sample import Slice
from segaudit.errors import SegauditError
from segaudit.measurements.detections import read_detections
from segaudit.measurements.drawn import COLUMNS, CORNERS, is_detections, read_boxes_and_skips
from segaudit.models.catalogue import ModelSpec, resolve_model
from segaudit.models.entries import CATALOGUE
from segaudit.models.sources import models_in
from segaudit.realism import ciou_loss
from segaudit.study import trial, whole_volumes
from segaudit.study.reading import located
from segaudit.study.settings import DataEntry, ModelEntry, Settings
from segaudit.tables import TRIAL, Table
from segaudit.tables.sections import Size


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


def with_each_epoch(entries: list[ModelEntry]) -> list[ModelEntry]:
    """A folder of epochs, or a pattern, gives an entry for each, with the folder's own settings."""
    expanded = []
    for entry in entries:
        path = Path(located(entry.source))
        epochs = {} if entry.source.lower() in CATALOGUE else models_in(path)
        folder = Path(entry.source) if path.is_dir() else Path(entry.source).parent
        for name, found in epochs.items():
            changes = {
                "source": str(folder / found.name),
                "name": f"{entry.name}/{name}" if entry.name else name,
            }
            expanded.append(entry.model_copy(update=changes))
        if not epochs:
            expanded.append(entry)
    return expanded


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
    slice: Slice | None


class Data:
    """One dataset of a study. Only the objects that some table takes are ever read."""

    def __init__(self, entry: DataEntry, seed: int) -> None:
        self.entry, self.seed = entry, seed
        self.dataset = open_data(entry)
        self.name = self.dataset.name
        self.trained: set[str] = set()
        """The groups that no table takes, since a model was trained on them."""
        self.objects: dict[str, Object] = {}
        self.skipped: list[tuple[str, str]] = []
        self.held_out = 0
        """How many groups a trial keeps from being scored."""
        self.boxes: pd.DataFrame | None = None
        self.detections: dict[str, int] = {}
        self._skipped_boxes: list[tuple[str, str]] = []
        if entry.boxes and is_detections(entry.boxes):
            found = read_detections(located(entry.boxes), self.dataset)
            self.boxes, self.detections = found.boxes[[*COLUMNS, "source"]], found.counts
            self._skipped_boxes = found.skipped
        elif entry.boxes:
            self.boxes, self._skipped_boxes = read_boxes_and_skips(located(entry.boxes), self.dataset)

    def take(
        self, sizes: dict[Table, Size], limit: int | None, sized: Collection[str] = ()
    ) -> dict[str, list[Object]]:
        """Each table's objects: those named, or a prefix of one draw. A trial's are kept apart.

        A table of whole volumes that the user has not `sized` takes no more objects than the largest other.
        """
        in_volumes = {table.name: size for table, size in sizes.items() if table.whole_volumes}
        sizes = {table: size for table, size in sizes.items() if not table.whole_volumes}
        trial_size = sizes.pop(TRIAL, 0)
        tried = trial_size if isinstance(trial_size, int) else TRIAL.size
        assert isinstance(tried, int)
        drawn = self._draw(sizes, limit, tried)
        groups = dict(zip(drawn.ids, drawn.groups, strict=True))
        groups = {id: group for id, group in groups.items() if group not in self.trained}
        ids = {table.name: self._ids(table, size, list(groups))[:limit] for table, size in sizes.items()}

        if isinstance(trial_size, list):
            ids[TRIAL.name] = list(dict.fromkeys(trial_size))
        elif tried:
            named = [id for size in sizes.values() if isinstance(size, list) for id in size]
            named_groups = set(self.dataset.select(named).groups) if named else set()
            scored = named_groups | {groups[id] for taken in ids.values() for id in taken if id in groups}
            chosen = trial.choose_objects(groups, scored, named_groups, min(tried, limit or tried))
            kept = [id for id, group in groups.items() if group not in chosen.held_out]
            ids = {table.name: self._ids(table, size, kept)[:limit] for table, size in sizes.items()}
            ids[TRIAL.name], self.held_out = chosen.ids, len(chosen.held_out)

        largest = max((len(ids[table.name]) for table in sizes), default=limit)
        unscored = set(self.dataset.select(ids.get(TRIAL.name, [])).groups) if in_volumes else set()
        unscored -= {groups.get(id, "") for table in sizes for id in ids[table.name]}
        for name, size in in_volumes.items():
            most = limit if name in sized else largest
            ids[name] = whole_volumes.take(self.dataset, size, most, unscored | self.trained, self.seed)

        ids = self._without_trained(ids)
        self._read([id for taken in ids.values() for id in taken])
        self.skipped = [*drawn.skipped, *self._skipped_boxes]
        return {table: [self.objects[id] for id in taken] for table, taken in ids.items()}

    def _without_trained(self, ids: dict[str, list[str]]) -> dict[str, list[str]]:
        """Not even an object that was named is scored on weights that it trained."""
        if not self.trained:
            return ids
        groups = dict(zip(self.dataset.ids, self.dataset.groups, strict=True))
        kept = {
            name: [id for id in taken if groups.get(id) not in self.trained] for name, taken in ids.items()
        }
        if not any(kept.values()):
            raise SegauditError(
                f"A hardened model was trained on all that this study takes of {self.name}. Give other data, "
                "or --score-trained (`score_trained: true`) to score it there all the same."
            )
        return kept

    def _draw(self, sizes: dict[Table, Size], limit: int | None, spare: int) -> Dataset:
        """As many objects as the largest table takes, and `spare` more."""
        counts = [1]
        for table, size in sizes.items():
            if isinstance(size, list) or size == 0:
                continue
            if self.trained or self.has_boxes_for(table) or (size == "all" and limit is None):
                return self.dataset.draw(None, self.seed)
            counts.append(min(count for count in (size, limit) if isinstance(count, int)))
        return self.dataset.draw(max(counts) + spare, self.seed)

    def _ids(self, table: Table, size: Size, order: list[str]) -> list[str]:
        if isinstance(size, list):
            return list(dict.fromkeys(size))
        if self.has_boxes_for(table):
            order = [id for id in order if id in self.drawn_on]
        return order if size == "all" else order[:size]

    def _read(self, ids: list[str]) -> None:
        taken = self.dataset.select(ids)
        images = {id: image for image in taken.by_image() for id in image.ids}
        facts = zip(taken.ids, taken.groups, taken.labels, taken.fingerprints(), taken.slices, strict=True)
        self.objects = {
            id: Object(id, group, label, fingerprint, images[id], place)
            for id, group, label, fingerprint, place in facts
        }

    def has_boxes_for(self, table: Table) -> bool:
        return table.scores_given_boxes and self.boxes is not None

    @cached_property
    def drawn_on(self) -> dict[str, pd.DataFrame]:
        return {} if self.boxes is None else {str(id): rows for id, rows in self.boxes.groupby("id")}

    def boxes_on(self, id: str) -> dict[str, Any]:
        if id not in self.drawn_on:
            raise SegauditError(f"There is no box on {id!r} of {self.name} in {self.entry.boxes}.")
        return self.drawn_on[id].drop(columns="id").to_dict("list")

    def box_errors(self) -> list[np.ndarray]:
        """The CIoU loss of every box that people drew, whatever the study's limit."""
        if self.detections:
            return []
        return [
            ciou_loss(rows[CORNERS].to_numpy(), self.dataset.by_id(id).tight_box)
            for id, rows in self.drawn_on.items()
        ]
