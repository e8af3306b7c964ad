"""The one object that commands and notebooks ask for results."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock

from segaudit.datasets import Dataset
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.realism import Realism
from segaudit.store import FORMAT, Store
from segaudit.study import cost, folder, gates
from segaudit.study.cluster import Cluster
from segaudit.study.inputs import open_data
from segaudit.study.jobs import unload
from segaudit.study.manifest import DataRecord, Manifest
from segaudit.study.means import headline_means
from segaudit.study.planner import Planner
from segaudit.study.privacy import WITHHELD, without_names
from segaudit.study.reading import changed_settings, is_given, read_settings
from segaudit.study.rows import read_rows
from segaudit.study.settings import Settings, default_tables
from segaudit.study.tasks import digest
from segaudit.tables import TABLES, TRIAL, ModelRecord
from segaudit.writing import writing

log = logging.getLogger(__name__)


class Study:
    """Tables of results. A private study shows no file names, except in `settings` and `out`.

    A finished study reads its `Manifest`. Any other has a `Planner`, which computes what is asked for.
    """

    def __init__(self, source: Planner | Manifest, out: Path) -> None:
        self._source, self.out = source, out
        self.settings, self.private = source.settings, source.settings.private
        self.realism: Realism = source.realism
        self.dataset_names = [data.name for data in source.datasets]
        """As they are in the store, whether or not the study is private."""
        self._opened: dict[str, Dataset] = {}
        self._tables: dict[str, pd.DataFrame] = {}

    # Opening

    @classmethod
    def open(
        cls,
        study: str | Path | None = None,
        *,
        out: str | Path | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        **changes: Any,
    ) -> Self:
        """A study file's study, whose settings `changes` overrule: `models`, `data`, `limit` and so on.

        With no file and no `data`, it is the finished study in `out`. Unchanged, that needs no data, weights
        or torch.
        """
        if is_given(out) and not is_given(study) and not is_given(changes.get("data")):
            place = Path(str(out)).expanduser().resolve()
            if not any(map(is_given, (workers, scheduler, *changes.values()))):
                return cls(Manifest.read(place), place)
            if stored := folder.stored_manifest(place):
                settings = changed_settings(
                    stored.settings, {"store": stored.store.root, **changes, "out": place}
                )
                return cls._planned(settings, workers, scheduler)
        return cls.prepare(study, out=out, workers=workers, scheduler=scheduler, **changes)

    @classmethod
    def prepare(
        cls,
        study: str | Path | None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        **changes: Any,
    ) -> Self:
        """As `open`, but the settings never come from the study that `out` holds."""
        settings = read_settings(study, changes)
        if not (is_given(study) or is_given(changes.get("data"))):
            stored = folder.stored_manifest(Path(str(settings.out)))
            if stored and [data.name for data in stored.datasets] != ["sample"]:
                held = f"{settings.out} holds a study of {stored.datasets[0].name}"
                raise SegauditError(f"{held}. Name its data or its study file.")
        return cls._planned(settings, workers, scheduler)

    @classmethod
    def _planned(cls, settings: Settings, workers: int | None, scheduler: str | None) -> Self:
        out = Path(str(settings.out))
        store = Store(settings.store or out / "results")
        folder.require_ours(out, store)
        stored = folder.stored_manifest(out)
        defaults = stored.default_tables if stored else default_tables()
        if "tables" not in settings.model_fields_set:
            gated = [gates.subject_of(gate)[0].name for gate in settings.gates]
            tables = [name for name in TABLES if name in (*defaults, *gated) or settings.mentions(name)]
            settings = settings.model_copy(update={"tables": tables})
        cluster = Cluster(workers, scheduler, settings.device) if workers or scheduler else None
        return cls(Planner(settings, store, cluster, defaults), out)

    # Computing

    def compute(self) -> "Study":
        """Measure all that is missing, and return the finished study."""
        if not isinstance(planner := self._source, Planner):
            return self
        try:
            planner.store.create()
            for model in planner.models:
                for note in model.notes:
                    log.warning("%s: %s", model.name, note)
                tables = self.settings.measured_tables()
                if passed_over := ", ".join(table.name for table in tables if not table.takes(model)):
                    log.warning(
                        "%s: It has no rows in %s, whose prompts it cannot take.", model.name, passed_over
                    )
            plan = planner.whole_plan()
            planner.compute(plan)
        finally:
            unload()
        for table in plan.table.unique():
            planner.store.merge(table)
        plan = plan[plan.table != TRIAL.name]
        if plan.empty:
            raise SegauditError(f"No model here takes the prompts of {' or '.join(self.settings.tables)}.")
        for name, keys in plan.groupby("model").key:
            if keys.isin(planner.failures).all():
                raise SegauditError(f"{name} failed on every object. {planner.failures[keys.iloc[0]]}")
        return Study(planner.manifest(), self.out)

    def run(self, then: Callable[["Study"], object] | None = None) -> "Study":
        """`compute`, and make this the study of its folder.

        `then` is called with the finished study, while no other run can take the folder over.
        """
        if not isinstance(planner := self._source, Planner):
            return self
        self._check_gates(planner)
        folder.begin_run(self.out, self.private)
        finished = self.compute()
        with writing(self.out), FileLock(planner.store.scratch / f"{digest(str(self.out))}.lock"):
            folder.record(self.out, finished._manifest, finished.summary())
            if then:
                then(finished)
        return finished

    def remaining(self) -> tuple[pd.DataFrame, float]:
        """How many tasks are stored and left, by model and table, and about how many seconds they need."""
        if not isinstance(planner := self._source, Planner):
            raise SegauditError("A finished study has nothing left to run.")
        self._check_gates(planner)
        plan = planner.whole_plan(planner.decided())
        left = planner.left(plan)
        counts = plan.assign(left=plan.index.isin(left.index)).groupby(["model", "table"], sort=False).left
        table = pd.DataFrame({"stored": counts.size() - counts.sum(), "left": counts.sum()})
        return table.reset_index(), cost.estimate_seconds(planner.jobs(left))

    def copy_to(self, out: str | Path) -> "Study":
        """The finished study, recorded in another folder. No other study's rows come with it."""
        manifest, out = self.compute()._manifest, Path(out).resolve()
        store = Store(out / "results")
        folder.require_ours(out, store)
        store.create()
        for table, keys in manifest.tasks.groupby("table").key:
            store.copy_from(manifest.store, table, keys)
        copy = Study(replace(manifest, store=store), out)
        folder.record(out, copy._manifest, copy.summary())
        return copy

    def _check_gates(self, planner: Planner) -> None:
        gates.check(self.settings, [spec.name for spec in planner.specs], self.dataset_names)

    @property
    def _manifest(self) -> Manifest:
        return self._source.manifest() if isinstance(self._source, Planner) else self._source

    # Reading

    def table(self, name: str) -> pd.DataFrame:
        """One of `TABLES`, computed if it is missing.

        Where a model raised an error, its row has `failed` set and the worst value that each metric can take.
        """
        require_known("table", name, TABLES)
        if name not in self._tables:
            source = self._source
            plan = source.plan(name)
            if isinstance(source, Planner):
                source.compute(plan)
            rows = read_rows(TABLES[name], plan, source.store, source.failures, source.models)
            self._tables[name] = self._shown(rows)
        return self._tables[name].copy()

    def headline(self, name: str) -> pd.DataFrame:
        """The rows of a table that gates, summary.json and the scorecard are about."""
        rows = self.table(name)
        return TABLES[name].select(rows)

    @property
    def models(self) -> list[ModelRecord]:
        return [
            replace(model, source=WITHHELD) if self.private and model.is_checkpoint else model
            for model in self._source.models
        ]

    @cached_property
    def datasets(self) -> list[DataRecord]:
        if not self.private:
            return self._source.datasets
        entries = zip(self._source.datasets, self.settings.data, strict=True)
        return [
            replace(data, name=entry.name or f"dataset-{number}", source=WITHHELD)
            for number, (data, entry) in enumerate(entries, 1)
        ]

    def sample(self, dataset: str, id: str) -> Sample | None:
        """An object and its photograph, unless the study is private, or the data is absent or changed."""
        if self.private:
            return None
        require_known("dataset", dataset, self.dataset_names)
        if isinstance(source := self._source, Planner):
            return source.data[dataset].dataset.by_id(id)
        measured = source.tasks.object[(source.tasks.dataset == dataset) & (source.tasks.id == id)]
        try:
            if dataset not in self._opened:
                entry = self.settings.data[self.dataset_names.index(dataset)]
                self._opened[dataset] = open_data(entry, download=False)
            found = self._opened[dataset].select([id])
            return found[0] if measured.isin(found.fingerprints()).any() else None
        except SegauditError:
            return None

    def skipped(self) -> pd.DataFrame:
        """What the data holds that could not be measured: dataset, name, reason."""
        return self._shown(pd.DataFrame(self._source.skipped, columns=["dataset", "name", "reason"]))

    def failures(self) -> pd.DataFrame:
        """What raised an error: table, model, dataset, id, reason. The next run tries it again."""
        plan, reasons = self._source.whole_plan(), self._source.failures
        failed = plan[plan.key.isin(reasons)]
        failed = failed[["table", "model", "dataset", "id"]].assign(reason=failed.key.map(reasons))
        return self._shown(failed.drop_duplicates(ignore_index=True))

    def gates(self) -> pd.DataFrame:
        """A row for each gate, model, dataset and condition: `passed`, `verdict`, `value`, `detail`."""
        verdicts = []
        for gate in self.settings.gates:
            try:
                table, _ = gates.subject_of(gate)
            except SegauditError:
                verdicts.append(gates.unjudged(gate, "its table is not registered in this program"))
                continue
            names = self._shown_dataset_names
            datasets = [names.get(gate.dataset, WITHHELD)] if gate.dataset else list(names.values())
            verdicts += gates.judge(gate, self.table(table.name), self.models, datasets, self.failures())
        return pd.DataFrame(verdicts, columns=gates.COLUMNS).astype({"passed": bool})

    @property
    def passed(self) -> bool:
        """Whether every gate passed, and every object could be measured."""
        return bool(self.gates().passed.all()) and self.failures().empty

    def provenance(self) -> dict[str, Any]:
        """What was measured. `environments` are the hardware and versions that computed the rows."""
        plan, environments = self._source.whole_plan(), set[str]()
        for table, keys in plan.groupby("table").key:
            stored = self._source.store.read(table, keys.tolist(), ["key", "environment"])
            environments |= set(stored.environment.unique())
        objects = self._shown(plan[["table", "dataset", "id"]]).groupby(["table", "dataset"], sort=False).id
        return {
            "format": FORMAT,
            "seed": self.settings.seed,
            "environments": sorted(environments),
            "models": [asdict(model) for model in self.models],
            "datasets": [asdict(data) for data in self.datasets],
            "objects": objects.nunique().reset_index(name="objects").to_dict("records"),
            "realism": asdict(self.realism),
        }

    def summary(self) -> dict[str, Any]:
        """The gates, the headline means, the failures and the provenance, as JSON's types."""
        tables = self.settings.measured_tables()
        means = [mean for table in tables for mean in headline_means(self.headline(table.name), table)]
        parts = {
            "gates": self.gates(),
            "means": pd.DataFrame(means),
            "failures": self.failures(),
            "skipped": self.skipped(),
        }
        records = {name: json.loads(part.to_json(orient="records")) for name, part in parts.items()}
        return {"passed": self.passed, "finished": True, **records, **self.provenance()}

    @property
    def _shown_dataset_names(self) -> dict[str, str]:
        return dict(zip(self.dataset_names, (data.name for data in self.datasets), strict=True))

    def _shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows as a reader may see them."""
        if not self.private:
            return rows
        return without_names(rows, self._source.whole_plan(), self._shown_dataset_names)
