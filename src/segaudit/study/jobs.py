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
from segaudit.models.encodings import Encodings
from segaudit.tables.base import Rows, Table, Variant

if TYPE_CHECKING:
    from segaudit.models.base import Model

PACKAGES = ("segaudit", "torch", "transformers", "segment-anything", "numpy", "pillow")
MODEL_FAULTS = (Exception, SystemExit)
"""What a model's code may raise on one object. Its `sys.exit()` must not end the study as a success."""


class Loaded(NamedTuple):
    model: "Model"
    environment: str
    """The hardware and the versions that it runs on."""
    encoder: str


_ModelKey = tuple[str, str | None, bool]
_models: dict[_ModelKey, Loaded] = {}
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
    encodings: Encodings | None
    encodes: bool
    """Whether it is the first to need its encoding. A timed job counts its own."""

    def shares_encoding_with(self, other: "Job") -> bool:
        same_picture = self.data is other.data and self.corruption == other.corruption
        return same_picture and encoder_of(self.model) == encoder_of(other.model)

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


def encoder_of(spec: ModelSpec) -> str:
    """Equal for the models that hold one encoder between them."""
    return spec.encoder_weights or spec.fingerprint


def loaded(
    spec: ModelSpec, device: str | None, *, keep: int = 1, alone: bool = False, share: bool = True
) -> Loaded:
    """The model, loaded once. Those of the latest `keep` encoders stay in memory, or if `alone` no other."""
    from segaudit.measurements.latency import hardware

    key, encoder = (spec.fingerprint, device, share), encoder_of(spec)
    others = [other for other in dict.fromkeys(held.encoder for held in _models.values()) if other != encoder]
    kept = [encoder, *others[::-1]][:keep]
    _drop([other for other, held in _models.items() if other != key and (alone or held.encoder not in kept)])
    for other, held in _models.items():
        if other != key:
            held.model.forget_image()
    if key not in _models:
        model = spec.load(device, share=share)
        software = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
        _models[key] = Loaded(model, f"{hardware(model.device)}; {software}", encoder)
    return _models[key]


def _drop(keys: list[_ModelKey]) -> None:
    for key in keys:
        del _models[key]
    if keys:
        gc.collect()


def unload() -> None:
    _drop(list(_models))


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
    model, environment, _ = loaded(job.model, job.device, keep=keep, alone=job.timed)
    model.encodings = job.encodings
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


def run_on_worker(jobs: list[Job]) -> list[list[Outcome]]:
    """Jobs that share an encoding. Threads take turns at the model, so one reads while another computes.

    Jobs come encoder by encoder, but may cross where one ends, so the previous one is kept too.
    """
    first_objects = read_objects(jobs[0])
    with _device:
        return [
            list(run_job(job, first_objects if job is jobs[0] else read_objects(job), keep=2)) for job in jobs
        ]
