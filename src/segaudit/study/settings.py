"""A study's settings, and the checks on each. Every table adds its own section."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from segaudit.datasets.options import DataOptions
from segaudit.errors import SegauditError, require_known
from segaudit.models import PRECISIONS, encodings
from segaudit.seeds import SEED
from segaudit.tables import TABLES, TRIAL, Table, table_called
from segaudit.tables.sections import Count, Distinct, Listed, MaskChoice, Prompt, Section, Size, Whole, one_of

MODEL_SETTINGS = ("preprocessing", "base", "precision", "mask_choice")


def _table_name(name: str) -> str:
    require_known("table", name, TABLES)
    return name


def _sizes_by_table(sizes: Any) -> Any:
    if not isinstance(sizes, dict):
        raise SegauditError(f"Needs `key: value` lines under it, not {sizes!r}.")
    for name in sizes:
        require_known("key", name, [*TABLES, TRIAL.name])
    return {name: size for name, size in sizes.items() if size is not None}


def default_tables() -> list[str]:
    return [table.name for table in TABLES.values() if table.by_default]


TableName = Annotated[str, AfterValidator(_table_name)]
Sizes = Annotated[dict[str, Size], BeforeValidator(_sizes_by_table)]
"""A dataset's sizes overrule the study's, which overrule each table's own."""


class ModelSettings(Section):
    preprocessing: str | None = None
    base: str | None = None
    precision: Annotated[str, one_of("precision", *PRECISIONS)] | None = None
    mask_choice: MaskChoice | None = None


class ModelEntry(ModelSettings):
    source: str
    name: str | None = None


class DataEntry(Section, DataOptions):
    source: str
    boxes: str | None = None
    objects: Sizes = Field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(include=set(DataOptions.model_fields), exclude_defaults=True)


class Gate(Section):
    """A condition on the mean of one metric, for each model and dataset."""

    metric: str
    table: str | None = None
    model: str | None = None
    dataset: str | None = None
    where: dict[str, str | float | bool] = Field(default_factory=dict)
    at_least: float | None = None
    at_most: float | None = None
    no_worse_than: str | None = None
    margin: Annotated[float, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _one_condition(self) -> "Gate":
        if sum(value is not None for value in (self.at_least, self.at_most, self.no_worse_than)) != 1:
            raise SegauditError("A gate needs one of at_least, at_most and no_worse_than.")
        if self.margin and self.no_worse_than is None:
            raise SegauditError("A margin goes with no_worse_than.")
        return self


class Settings(ModelSettings):
    """Made by `checked_settings`, which adds an attribute for each table's section."""

    title: str | None = None
    models: Annotated[list[ModelEntry], Listed, Field(min_length=1)]
    data: Annotated[list[DataEntry], Listed, Field(min_length=1)]
    tables: Annotated[list[TableName], Listed, Distinct] = Field(default_factory=default_tables, min_length=1)
    objects: Sizes = Field(default_factory=dict)
    limit: Count | None = None
    seed: Whole = SEED
    prompt: Prompt | None = None
    gates: Annotated[list[Gate], Listed] = Field(default_factory=list)
    published: Annotated[str, one_of("published study", "stt-b", "breps")] | None = None
    private: bool = False
    score_trained: bool = False
    """Whether a hardened model is scored on the images or patients that trained it."""
    device: str | None = None
    encodings_gb: Annotated[float, Field(ge=0, le=1e6)] = encodings.CAP / 1e9
    out: str | None = None
    store: str | None = None

    if TYPE_CHECKING:

        def __getattr__(self, table: str) -> Any: ...

    def section(self, table: Table) -> Any:
        return getattr(self, table.name, Section())

    def measured_tables(self) -> list[Table]:
        """In the order of the registry."""
        return [table_called(name) for name in TABLES if name in self.tables]

    def mentions(self, table: str) -> bool:
        """Whether the table was given a section, a size or a gate."""
        sized = any(table in sizes for sizes in (self.objects, *(entry.objects for entry in self.data)))
        gated = any(gate.table == table for gate in self.gates)
        return table in self.model_fields_set or sized or gated


@lru_cache(maxsize=4)
def _with_sections(sections: tuple[tuple[str, type[Section]], ...]) -> type[Settings]:
    fields: dict[str, Any] = {name: (section, section()) for name, section in sections}
    return create_model("Settings", __base__=Settings, **fields)


def checked_settings(given: dict[str, Any]) -> Settings:
    """Raises pydantic's `ValidationError`."""
    if taken := TABLES.keys() & Settings.model_fields.keys():
        raise SegauditError(f"A table cannot be called {taken.pop()!r}, which is a key of the study file.")
    sections = tuple((name, table.section) for name, table in TABLES.items() if table.section is not Section)
    return _with_sections(sections).model_validate(given)
