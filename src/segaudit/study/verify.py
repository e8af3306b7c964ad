"""Measure a random part of a finished study again, and compare."""

import json
import logging
from collections.abc import Collection, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from segaudit.errors import SegauditError, require_known
from segaudit.models.catalogue import ModelSpec
from segaudit.study.inputs import open_data, open_model
from segaudit.study.jobs import Objects, loaded, unload
from segaudit.study.manifest import Manifest
from segaudit.study.renewal import renewed
from segaudit.tables import TABLES
from segaudit.tables.base import largest_difference

log = logging.getLogger(__name__)


class _Inputs:
    """A finished study's data and models, where this machine has them."""

    def __init__(self, out: str | Path) -> None:
        self.manifest = manifest = Manifest.read(Path(out).expanduser().resolve())
        self.names = [model.name for model in manifest.models]
        self.data, self.absent = {}, {}
        for record, entry in zip(manifest.datasets, manifest.settings.data, strict=True):
            try:
                self.data[record.name] = open_data(entry, download=False)
            except SegauditError as error:
                self.absent[record.name] = error
        self.spec = cache(self._spec)

    def _spec(self, name: str) -> ModelSpec | None:
        study, place = self.manifest.settings, self.names.index(name)
        try:
            spec = open_model(study.models[place], study)
            record = self.manifest.models[place]
            return renewed(spec.with_preprocessing(record.preprocessing), record.renewals)
        except SegauditError as error:
            log.warning("Not verified: %s. %s", name, error)
            return None

    def plan(self) -> pd.DataFrame:
        tasks = self.manifest.tasks
        return tasks[~tasks.key.isin(self.manifest.failures) & tasks.dataset.isin(self.data)]

    def repeat(self, row: Any, device: str | None) -> dict[str, Any]:
        spec, store = self.spec(row.model), self.manifest.store
        part = self.data[row.dataset].select([row.id])
        if spec is None or spec.fingerprint != row.weights:
            raise SegauditError(f"The weights of {row.model} are not those that the study measured.")
        if part.fingerprints() != [row.object]:
            raise SegauditError(
                f"{row.id!r} of {row.dataset} is not the image and mask that the study measured."
            )
        if (stored := store.read(row.table, [row.key])).empty:
            raise SegauditError(f"Results of {row.table!r} are missing from {store.root}.")
        table, variant = TABLES[row.table], json.loads(row.settings)
        sample = Objects(part, (*table.corruption(variant), self.manifest.settings.seed)).current
        model = loaded(spec, device, share=False).model
        worst = largest_difference(table.verify(model, sample, variant, stored))
        return {
            "table": row.table,
            "model": row.model,
            "dataset": row.dataset,
            "id": row.id,
            **worst._asdict(),
        }


def verify(
    out: str | Path | Sequence[Path],
    rows: int = 10,
    *,
    seed: int = 0,
    tables: Collection[str] = (),
    models: Collection[str] = (),
    datasets: Collection[str] = (),
    device: str | None = None,
) -> pd.DataFrame:
    """The worst `difference` in each of `rows` measurements of one study or several, spread over the tables.

    Datasets and models that this machine lacks are passed over, with a warning.
    """
    studies = [_Inputs(folder) for folder in ([out] if isinstance(out, str | Path) else out)]
    plan = pd.concat(study.plan().assign(study=place) for place, study in enumerate(studies))
    for column, wanted, known in (
        ("table", tables, [name for name, table in TABLES.items() if not table.timed]),
        ("model", models, [name for study in studies for name in study.names]),
        ("dataset", datasets, [data.name for study in studies for data in study.manifest.datasets]),
    ):
        for name in wanted:
            require_known(f"{column} to verify:", name, known)
        plan = plan[plan[column].isin(wanted or known)]
    for name, error in {name: error for study in studies for name, error in study.absent.items()}.items():
        if name in datasets or not datasets:
            log.warning("Not verified: %s. %s", name, error)
    plan = plan.sample(frac=1, random_state=seed)
    turns = plan.iloc[plan.groupby("table").cumcount().argsort(kind="stable")].itertuples()
    chosen = list(islice((row for row in turns if studies[row.study].spec(row.model)), rows))
    if not chosen:
        raise SegauditError(
            "Nothing can be verified: no stored measurement has both its model and its data here."
        )
    chosen.sort(key=lambda row: (row.model, row.dataset, row.id))
    found = [studies[row.study].repeat(row, device) for row in tqdm(chosen, "Verifying", delay=1)]
    unload()
    return pd.DataFrame(found)
