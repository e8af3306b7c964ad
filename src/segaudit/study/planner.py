"""From settings to tasks, and from the tasks that have no rows yet to jobs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from segaudit.errors import SegauditError
from segaudit.hardening.holdout import trained_groups
from segaudit.measurements.drawn import is_detections
from segaudit.realism import PUBLISHED, Realism
from segaudit.store import Store
from segaudit.study import renewal, scheduling, settling, tasks, whole_volumes
from segaudit.study.cluster import Cluster
from segaudit.study.inputs import Data, Object, distinct_names, open_models, with_each_epoch
from segaudit.study.jobs import Job, unload
from segaudit.study.manifest import DataRecord, Manifest
from segaudit.study.runner import Runner
from segaudit.study.settings import Settings
from segaudit.study.tasks import Planned
from segaudit.tables import TABLES, TRIAL, ModelRecord, Request, Table, table_called
from segaudit.tables.base import Subject, Variant
from segaudit.tables.masks import prompt_kind
from segaudit.tables.sections import Size


class Planner:
    """A study whose models and data are at hand. It answers what a `Manifest` does, and can compute."""

    def __init__(
        self, settings: Settings, store: Store, cluster: Cluster | None, default_tables: list[str]
    ) -> None:
        settings = settings.model_copy(update={"models": with_each_epoch(settings.models)})
        self.settings, self.store, self.cluster = settings, store, cluster
        self.default_tables = default_tables
        self.failures: dict[str, str] = {}
        self._plans: dict[str, pd.DataFrame] = {}
        self._check_device()
        fitted = any(table.fits_realism(settings.section(table)) for table in TABLES.values())
        if fitted and not any(entry.boxes and not is_detections(entry.boxes) for entry in settings.data):
            raise SegauditError("`realism: fitted` needs boxes that people drew: give a dataset its `boxes`.")

        opened = [Data(entry, settings.seed) for entry in settings.data]
        sources = [entry.source for entry in settings.data]
        names = distinct_names("datasets", [data.name for data in opened], sources)
        self.data = dict(zip(names, opened, strict=True))
        if not any(data.dataset.has_volumes for data in opened):
            self.settings = settings = whole_volumes.without_their_tables(settings)
        self.specs = open_models(settings)
        if not settings.score_trained:
            trained_on = {image for spec in self.specs if spec.record for image in spec.record.images}
            for data in opened:
                data.trained = trained_groups(data.dataset, trained_on)
        if any(spec.is_script for spec in self.specs):
            unload()  # what it loads may have changed since an earlier study in this process
        for spec in self.specs:
            if settings.prompt and prompt_kind(settings.prompt) not in spec.prompts:
                raise SegauditError(f"{spec.name} cannot take the prompt {settings.prompt!r}.")
        self._by_fingerprint = {spec.fingerprint: spec for spec in self.specs}

        self._objects = {
            name: data.take(self._sizes(data), settings.limit, settings.objects | data.entry.objects)
            for name, data in self.data.items()
        }
        self.skipped = [(name, *skip) for name, data in self.data.items() for skip in data.skipped]
        self.datasets = [self._record_of(name, data) for name, data in self.data.items()]
        self.realism = self._fitted_realism() if fitted else PUBLISHED

    def _check_device(self) -> None:
        if self.settings.device and not (self.cluster and self.cluster.scheduler):
            from segaudit.models.base import choose_device

            choose_device(self.settings.device)

    def _record_of(self, name: str, data: Data) -> DataRecord:
        taken = self._objects[name]
        scored = {found.id for table, objects in taken.items() if table != TRIAL.name for found in objects}
        entry, dataset = data.entry, data.dataset
        read_as = {"grouping": dataset.grouping, "intensities": dataset.select(scored).intensities}
        return DataRecord(
            name, entry.source, dataset.credit, len(scored), entry.border, data.detections, **read_as
        )

    def _fitted_realism(self) -> Realism:
        errors = [errors for data in self.data.values() for errors in data.box_errors()]
        fit = Realism.fit(np.concatenate(errors))
        return Realism(round(fit.shape, 6), round(fit.scale, 8))  # the same keys on any machine

    def _sizes(self, data: Data) -> dict[Table, Size]:
        tables = self.settings.measured_tables()
        if any(map(self._needs_trial, range(len(self.specs)))):
            tables.append(TRIAL)
        given = self.settings.objects | data.entry.objects
        sizes: dict[Table, Size] = {}
        for table in tables:
            if table.name in given:
                sizes[table] = given[table.name]
            else:
                sizes[table] = (
                    "all" if data.has_boxes_for(table) else table.default_size(self.settings.device)
                )
        return sizes

    # The models

    def _given_choice(self, place: int) -> str | None:
        return self.settings.models[place].mask_choice or self.settings.mask_choice

    def _needs_trial(self, place: int) -> bool:
        spec = self.specs[place]
        return spec.is_checkpoint and (len(spec.preprocessings) > 1 or not self._given_choice(place))

    @cached_property
    def models(self) -> list[ModelRecord]:
        """Checkpoints are put to their trial when this is first asked for."""
        self.compute(self.plan(TRIAL.name))
        return self.decided()

    def decided(self) -> list[ModelRecord]:
        """The models as the stored trials leave them. With no trial, the defaults stand."""
        plan = self.plan(TRIAL.name)
        stored = self.store.read(TRIAL.name, plan.key)
        stored = stored.drop(columns=["model", "dataset", "id"], errors="ignore")
        held_out = sum(data.held_out for data in self.data.values())
        trained = sum(len(data.trained) for data in self.data.values())
        settled = [
            settling.after_trial(spec, self._whole_trials(plan[plan.model == spec.name], stored), held_out)
            for spec in self.specs
        ]
        self._by_fingerprint |= {model.spec.fingerprint: model.spec for model in settled}
        return [self._renewed(model) for model in settling.records(self.settings, settled, trained)]

    def _whole_trials(self, plan: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
        """The rows of those objects on which every candidate was tried."""
        objects = pd.MultiIndex.from_frame(plan[["dataset", "id"]])
        incomplete = objects[~plan.key.isin(stored.key).to_numpy()]
        rows = TRIAL.select(plan[~objects.isin(incomplete)].merge(stored, on="key"))
        return rows.assign(preprocessing=[self._by_fingerprint[key].preprocessing for key in rows.weights])

    def _renewed(self, model: ModelRecord) -> ModelRecord:
        """A Python file's model, under the first fingerprint whose stored rows it still gives."""
        original = self._by_fingerprint[model.fingerprint]
        while original.is_script:
            plan = self.whole_plan([model])
            plan = plan[plan.weights == model.fingerprint]
            probes = self.jobs(renewal.probes(plan.drop(self.left(plan).index)))
            if all(renewal.still_holds(job, self.store) for job in probes):
                break
            spec = renewal.renewed(original, model.renewals + 1)
            self._by_fingerprint[spec.fingerprint] = spec
            model = replace(model, fingerprint=spec.fingerprint, renewals=model.renewals + 1)
        return model

    # The tasks

    def plan(self, name: str) -> pd.DataFrame:
        """A row for each task of a table."""
        if name not in self._plans:
            found = (
                self._trial_tasks() if name == TRIAL.name else self._tasks(table_called(name), self.models)
            )
            self._plans[name] = tasks.as_plan(list(found))
        return self._plans[name]

    def whole_plan(self, models: list[ModelRecord] | None = None) -> pd.DataFrame:
        """The study's own, or what it would be with these `models`."""
        plans = [self.plan(TRIAL.name)]
        for table in self.settings.measured_tables():
            plans.append(tasks.as_plan(list(self._tasks(table, models))) if models else self.plan(table.name))
        return pd.concat(plans, ignore_index=True)

    def _trial_tasks(self) -> Iterator[Planned]:
        for place in filter(self._needs_trial, range(len(self.specs))):
            spec = self.specs[place]
            variants = list(TRIAL.candidates(spec.prompts, self._given_choice(place)))
            for preprocessing in spec.preprocessings:
                candidate = spec.with_preprocessing(preprocessing)
                self._by_fingerprint[candidate.fingerprint] = candidate
                for dataset, rank, found in self._objects_of(TRIAL):
                    for variant in variants:
                        text = tasks.as_json(variant)
                        yield _planned(
                            TRIAL, variant, text, spec.name, candidate.fingerprint, dataset, found, rank
                        )

    def _tasks(self, table: Table, models: list[ModelRecord]) -> Iterator[Planned]:
        study = self.settings
        if table.name not in study.tables:
            return
        for model in filter(table.takes, models):
            request = Request(
                model=model,
                settings=study.section(table),
                mask_choice=model.mask_choices[table.name],
                seed=study.seed,
                realism=self.realism,
                device=study.device,
                has_checkpoints=any(spec.is_checkpoint for spec in self.specs),
            )
            variants = [(variant, tasks.as_json(variant)) for variant in table.variants(request)]
            for dataset, rank, found in self._objects_of(table):
                data = self.data[dataset]
                boxes = data.boxes_on(found.id) if data.has_boxes_for(table) else None
                subject = Subject(rank, boxes, found.slice)
                for common, common_text in variants:
                    if (variant := table.for_object(common, request, subject)) is not None:
                        text = common_text if variant is common else tasks.as_json(variant)
                        yield _planned(
                            table, variant, text, model.name, model.fingerprint, dataset, found, rank
                        )

    def _objects_of(self, table: Table) -> Iterator[tuple[str, int, Object]]:
        for dataset, taken in self._objects.items():
            for rank, found in enumerate(taken.get(table.name, ())):
                yield dataset, rank, found

    # The work

    def left(self, plan: pd.DataFrame) -> pd.DataFrame:
        """The tasks that have no rows."""
        missing: set[str] = set()
        for table, keys in plan.groupby("table").key:
            missing |= self.store.missing(table, keys.tolist())
        return plan[plan.key.isin(missing)]

    def jobs(self, plan: pd.DataFrame) -> list[Job]:
        return scheduling.jobs(plan, self._by_fingerprint, self.data, self.settings, self.store)

    def compute(self, plan: pd.DataFrame) -> None:
        """Measure the tasks that have no rows, and have not failed in this run."""
        left = self.left(plan)
        Runner(self.store, self.failures).run(self.jobs(left[~left.key.isin(self.failures)]), self.cluster)

    def manifest(self) -> Manifest:
        return Manifest(
            settings=self.settings,
            store=self.store,
            models=self.models,
            datasets=self.datasets,
            realism=self.realism,
            skipped=self.skipped,
            failures=self.failures,
            tasks=self.whole_plan(),
            default_tables=self.default_tables,
        )


def _planned(
    table: Table,
    variant: Variant,
    text: str,
    model: str,
    weights: str,
    dataset: str,
    found: Object,
    rank: int,
) -> Planned:
    key = tasks.key(table.name, table.version_of(variant), weights, found.fingerprint, found.id, text)
    return Planned(
        table.name,
        key,
        model,
        dataset,
        found.id,
        found.group,
        found.label,
        weights,
        found.fingerprint,
        text,
        rank,
    )
