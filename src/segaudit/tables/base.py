"""The contract that every table keeps. A study knows its tables only through it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from segaudit.datasets.sample import Sample, Slice
from segaudit.metric_catalogue import METRICS, Metric
from segaudit.metrics import decode_mask, iou
from segaudit.realism import Realism
from segaudit.tables.sections import Section, Size

if TYPE_CHECKING:
    from segaudit.models.base import Model

Variant = dict[str, Any]
"""The settings of one task, in JSON's types. With the model and the object, they decide its rows."""
Rows = list[dict[str, Any]]
Pairs = dict[str, tuple[ArrayLike, ArrayLike]]
"""Stored values and fresh ones, by column."""
SectionT = TypeVar("SectionT", bound=Section)

UNCORRUPTED = "original", 0


def known_metrics(*names: str) -> tuple[Metric, ...]:
    return tuple(METRICS[name] for name in names)


@dataclass(frozen=True)
class ModelRecord:
    """A model as one study uses it."""

    name: str
    prompts: tuple[str, ...]
    differentiable: bool
    prompt: str
    """The strategy of its own prompt, such as "deepest" or "box"."""
    mask_choice: str
    """That of its own prompt."""
    mask_choices: dict[str, str]
    """That of each table."""
    preprocessing: str
    precision: str
    notes: list[str]
    source: str
    licence: str
    fingerprint: str
    is_checkpoint: bool
    renewals: int = 0
    """For a Python file, how often its answers have changed while its files did not."""
    hardened_from: str = ""
    """The fingerprint of its base, if it was hardened."""


@dataclass(frozen=True)
class Request(Generic[SectionT]):
    """What a study asks of a table, for one model."""

    model: ModelRecord
    settings: SectionT
    """The table's section of the study file."""
    mask_choice: str
    seed: int
    realism: Realism
    device: str | None
    has_checkpoints: bool
    """Whether any model of the study is a user's checkpoint."""


class Subject(NamedTuple):
    """An object, as far as it is known while a study is planned."""

    rank: int
    """Its place in the table's draw."""
    boxes: dict[str, list[Any]] | None
    """The boxes that came with the data, by column, for a table that `scores_given_boxes`."""
    slice: Slice | None = None


class Cost(NamedTuple):
    prompts: float
    """About how many prompts a task decodes."""
    encodings: int = 0
    """Its own, beyond the one that all tasks on an image share."""


class Table(ABC, Generic[SectionT]):
    """One kind of measurement: how it is planned, run, verified and read.

    A subclass needs `name`, `metrics`, `variants` and `run`. Import torch only inside `run` and `verify`, so
    that a finished study opens without it.
    """

    name: str
    version = 1
    """Raise it when a change to the code changes the values. The rows are then measured again."""
    section: type[Section] = Section
    """Its settings, which a study file gives under the table's name."""
    size: Size = 20
    """How many objects of each dataset it takes, unless the study says."""
    by_default = True
    """Whether a study that names no tables has it."""
    needs: tuple[str, ...] = ()
    """The prompts that a model must take. Other models have no rows here."""
    mask_choice = "best_score"
    """Unless the study, the model or its trial says."""
    scores_given_boxes = False
    """Whether it measures the objects that a dataset's `boxes` are on, where it has any."""
    whole_volumes = False
    """Whether its size counts volumes, of which it takes every object. It has no rows for plain images."""
    timed = False
    """Whether it must run alone, on this machine. Its values are of the moment, so they are not verified."""

    metrics: tuple[Metric, ...]
    """The columns that gates can name and summaries average."""
    headline_rows: Mapping[str, Any] = {}
    """The values that pick the rows which gates, summaries and the scorecard are about."""
    conditions: tuple[str, ...] = ()
    """Columns whose values are never averaged together."""
    filters: tuple[str, ...] = ()
    """The columns that a gate's `where` may name."""
    scorecard: Mapping[str, str] = {}
    """The titles of the metrics that stand on the scorecard."""
    chapter: str | None = None
    """The notebook that shows it."""
    unsteady: tuple[str, ...] = ()
    """Columns that one pixel can change by a whole step, which `verify` passes over."""

    # Planning

    def takes(self, model: ModelRecord) -> bool:
        return set(self.needs) <= set(model.prompts)

    def default_size(self, device: str | None) -> Size:
        return self.size

    def fits_realism(self, settings: SectionT) -> bool:
        """Whether its settings ask the study to fit the Gamma to the data's own boxes."""
        return False

    @abstractmethod
    def variants(self, request: Request[SectionT]) -> Iterable[Variant]:
        """A variant for each task that an object gets."""

    def for_object(self, variant: Variant, request: Request[SectionT], subject: Subject) -> Variant | None:
        """The variant as one object gets it, or None to leave it out."""
        return variant

    def version_of(self, variant: Variant) -> int:
        """For a table whose variants run different code, so that a change renews only the rows it touches."""
        return self.version

    def corruption(self, variant: Variant) -> tuple[str, int]:
        """The name and severity of what is done to the image before `run` sees it."""
        return UNCORRUPTED

    def cost(self, variant: Variant, pixels: int) -> Cost:
        return Cost(prompts=1)

    # Running

    @abstractmethod
    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        """Measure one object. A long task may keep its work in the file `progress`, to resume from."""

    def verify(self, model: "Model", sample: Sample, variant: Variant, stored: pd.DataFrame) -> Pairs:
        """Measure again what `stored` holds."""
        fresh = pd.DataFrame(self.run(model, sample, variant))
        if len(fresh) != len(stored):
            return {"rows": ([len(stored)], [len(fresh)])}
        numbers = fresh.select_dtypes("number").columns.intersection(stored.columns).difference(self.unsteady)
        pairs: Pairs = {column: (stored[column], fresh[column]) for column in numbers}
        if "prediction" in fresh:
            before = decode_mask(stored.prediction.iloc[0], sample.mask.shape)
            after = decode_mask(fresh.prediction.iloc[0], sample.mask.shape)
            pairs["prediction"] = [1], [iou(before, after) if (before | after).any() else 1]
        return pairs

    # Reading

    def failed_rows(self, variant: Variant) -> Rows:
        """The rows that stand for a task that raised an error, so that it counts against its model."""
        return [{**variant, **self.worst_values()}]

    def worst_values(self) -> dict[str, float]:
        return {metric.name: metric.worst for metric in self.metrics}

    def annotate(self, rows: pd.DataFrame, models: Sequence[ModelRecord]) -> pd.DataFrame:
        """Add the columns that depend on the study, and so are not stored."""
        return rows

    def selection(self, where: Mapping[str, Any]) -> dict[str, Any]:
        """The values that pick a gate's rows: its own `where`, and otherwise the headline's."""
        return {**self.headline_rows, **where}

    def check_selection(self, where: Mapping[str, Any], settings: SectionT) -> None:
        """Refuse, before any work, a gate's `selection` that these settings will never measure."""

    def select(self, rows: pd.DataFrame, where: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The headline rows, or those that `where` asks for in their place."""
        if rows.empty:
            return rows
        kept = pd.Series(True, rows.index)
        for column, value in self.selection(where or {}).items():
            kept &= matches(rows[column], value) if column in rows else False
        return rows[kept]

    def scorecard_rows(self, headline: pd.DataFrame) -> pd.DataFrame:
        """Those of the headline rows that the scorecard averages."""
        return headline


def matches(column: pd.Series, value: Any) -> pd.Series:
    """Where a column has a value from a study file, which may be the text of a number or of a truth."""
    if column.dtype.kind in "if":
        return column == pd.to_numeric(value, errors="coerce")
    wanted = str(value).lower()
    return column.isin([found for found in column.dropna().unique() if str(found).lower() == wanted])


class Difference(NamedTuple):
    column: str
    stored: float
    fresh: float
    difference: float


def largest_difference(pairs: Pairs) -> Difference:
    """Values above 1, such as distances, are compared in proportion."""
    differences = []
    for column, (stored_values, fresh_values) in pairs.items():
        for stored, fresh in zip(
            np.asarray(stored_values, float), np.asarray(fresh_values, float), strict=True
        ):
            same = stored == fresh or (np.isnan(stored) and np.isnan(fresh))
            gap = 0 if same else np.nan_to_num(abs(stored - fresh) / max(1, abs(stored)), nan=np.inf)
            differences.append(Difference(column, stored, fresh, float(gap)))
    return max(differences, key=lambda found: found.difference)
