"""A Python file's answers can depend on anything, so no hash proves that its stored rows still hold.

A few are measured again. If one differs, the model takes its next fingerprint, and so is measured anew.
Undoing the change brings back the earlier rows.
"""

import json
from dataclasses import replace

import pandas as pd

from segaudit.models.catalogue import ModelSpec
from segaudit.store import Store
from segaudit.study.jobs import MODEL_FAULTS, Job, loaded, read_objects
from segaudit.tables import table_called
from segaudit.tables.base import UNCORRUPTED, largest_difference

TOLERANCE = 1e-6
ELSEWHERE_TOLERANCE = 0.005
"""For rows from other hardware or other versions of the libraries, which round differently."""


def renewed(spec: ModelSpec, renewals: int) -> ModelSpec:
    return replace(spec, held=f"{spec.held} renewal {renewals}") if renewals else spec


def probes(stored: pd.DataFrame) -> pd.DataFrame:
    """Of one model's stored tasks, one from each table in the first and last group of each dataset."""
    stored = stored.loc[[not table_called(name).timed for name in stored.table]]
    variants = stored[["table", "settings"]].drop_duplicates()
    plain = [
        settings
        for name, settings in variants.itertuples(index=False)
        if table_called(name).corruption(json.loads(settings)) == UNCORRUPTED
    ]
    stored = stored[stored.settings.isin(plain)]
    objects = stored.sort_values("rank").drop_duplicates(["dataset", "group"]).groupby("dataset")
    ends = pd.concat([objects.head(1), objects.tail(1)])[["dataset", "id"]]
    return stored.merge(ends).drop_duplicates(["table", "dataset", "id"])


def still_holds(job: Job, store: Store) -> bool:
    """Whether a job's tasks give what is stored for them."""
    objects = read_objects(job)
    if isinstance(objects, str):
        return False
    model, environment, _ = loaded(job.model, job.device)
    for task in job.tasks:
        stored = store.read(task.table.name, [task.key])
        try:
            pairs = task.table.verify(model, objects.advance_to(task.id), task.variant, stored)
        except MODEL_FAULTS:
            return False
        tolerance = TOLERANCE if stored.environment.iloc[0] == environment else ELSEWHERE_TOLERANCE
        if largest_difference(pairs).difference > tolerance:
            return False
    return True
