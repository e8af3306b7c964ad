"""The work itself. A job is one model on one image under one corruption, and embeds that image once."""

import errno
import gc
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from segaudit.corruptions import corrupt
from segaudit.datasets import Dataset
from segaudit.datasets.sample import Sample
from segaudit.models.catalogue import ModelSpec
from segaudit.tables.base import Rows, Table, Variant

if TYPE_CHECKING:
    from segaudit.models.base import Model

PACKAGES = ("segaudit", "torch", "transformers", "segment-anything", "numpy", "pillow")
MODEL_FAULTS = (Exception, SystemExit)
"""What a model's code may raise on one object. Its `sys.exit()` must not end the study as a success."""

_models: dict[tuple[str, str | None], tuple["Model", str]] = {}
_device = threading.Lock()


class Task(NamedTuple):
    """One measurement of one object."""

    table: Table
    key: str
    id: str
    object: str
    """The object's fingerprint."""
    settings: str
    """The variant, as JSON."""

    @property
    def variant(self) -> Variant:
        return json.loads(self.settings)


Outcome = tuple[Task, Rows | str]
"""A task with its rows, or with the reason that it failed."""


@dataclass(frozen=True)
class Job:
    model: ModelSpec
    dataset: str
    data: Dataset
    """The objects of one image."""
    corruption: tuple[str, int, int]
    """Name, severity and seed."""
    tasks: tuple[Task, ...]
    """Those of one object stand together."""
    device: str | None
    scratch: Path

    @property
    def timed(self) -> bool:
        return self.tasks[0].table.timed

    def progress_file(self, task: Task) -> Path:
        return self.scratch / f"{task.key}.npz"


class Objects:
    """A job's objects on its corrupted image. Only the one in hand has its masks in memory."""

    def __init__(self, data: Dataset, corruption: tuple[str, int, int]) -> None:
        self._ahead = iter(data)
        first = next(self._ahead)
        name, severity, seed = corruption
        self.current = replace(first, image=corrupt(first.image, name, severity or 1, seed))

    def advance_to(self, id: str) -> Sample:
        """Objects must be asked for in the order of the data."""
        while self.current.id != id:
            self.current = replace(next(self._ahead), image=self.current.image)
        return self.current


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def loaded(spec: ModelSpec, device: str | None, keep: int = 1) -> tuple["Model", str]:
    """The model, loaded once, and what it runs on. Only the latest `keep` models stay in memory."""
    from segaudit.measurements.latency import hardware

    key = spec.fingerprint, device
    if key not in _models:
        unload(keep - 1)
        model = spec.load(device)
        software = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
        _models[key] = model, f"{hardware(model.device)}; {software}"
    return _models[key]


def unload(keep: int = 0) -> None:
    while len(_models) > keep:
        del _models[next(iter(_models))]
        gc.collect()


def read_objects(job: Job) -> Objects | str:
    """The job's objects, or the reason that they cannot be read."""
    try:
        expected = {task.id: task.object for task in job.tasks}
        data = job.data.select(list(expected))
        if data.fingerprints() != list(expected.values()):
            return "Its files changed after the study was opened."
        return Objects(data, job.corruption)
    except Exception as error:
        return describe(error)


def run_job(job: Job, objects: Objects | str, keep: int = 1) -> Iterator[Outcome]:
    """Each task's outcome, as it comes. Only a model that will not load, or a full disk, ends the study."""
    if isinstance(objects, str):
        yield from ((task, objects) for task in job.tasks)
        return
    model, environment = loaded(job.model, job.device, keep)
    for task in job.tasks:
        names = {"key": task.key, "model": job.model.name, "dataset": job.dataset, "id": task.id}
        progress = job.progress_file(task) if job.scratch.is_dir() else None
        try:
            rows = task.table.run(model, objects.advance_to(task.id), task.variant, progress)
        except MODEL_FAULTS as error:
            if getattr(error.__cause__ or error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            yield task, describe(error)
        else:
            stamped = [{**names, "row": n, **row, "environment": environment} for n, row in enumerate(rows)]
            yield task, stamped or f"The table {task.table.name!r} gave no rows."


def run_on_worker(job: Job) -> list[Outcome]:
    """A worker's threads take turns at the model, so one reads the next image while another computes.

    Jobs come model by model, but may cross where one ends, so the previous model is kept too.
    """
    objects = read_objects(job)
    with _device:
        return list(run_job(job, objects, keep=2))
