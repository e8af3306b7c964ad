"""The record of a finished study: which keys make up its tables, and all else that its report says."""

import json
import logging
import os
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from segaudit.errors import SegauditError
from segaudit.realism import Realism
from segaudit.store import FORMAT, Store, require_format
from segaudit.study.settings import Settings, checked_settings
from segaudit.tables import FIRST_DEFAULTS, TABLES, TRIAL, ModelRecord

NAME = "manifest.parquet"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataRecord:
    name: str
    source: str
    credit: str
    objects: int
    """How many of its objects the study measures."""
    border: str
    detections: dict[str, int] = field(default_factory=dict)
    """With a detector's boxes: the objects `found` and `missed`, and the detections left `unmatched`."""
    grouping: str = ""
    intensities: str = ""
    """In words: what a group is, and how the files' values became 8-bit images. Empty if not recorded."""


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    store: Store
    models: list[ModelRecord]
    datasets: list[DataRecord]
    realism: Realism
    skipped: list[tuple[str, str, str]]
    failures: dict[str, str]
    """The reason that each failed key has no rows."""
    tasks: pd.DataFrame
    default_tables: list[str]
    """Those that a study got when this one began. It gains no later ones unasked."""

    def whole_plan(self) -> pd.DataFrame:
        return self.tasks

    def plan(self, table: str) -> pd.DataFrame:
        return self.tasks[self.tasks.table == table]

    def as_bytes(self, out: Path) -> bytes:
        """The file, for the folder `out`."""
        store = self.store.root
        header = {
            "format": FORMAT,
            "settings": self.settings.model_dump(mode="json", exclude={"out", "store"}),
            "store": Path(os.path.relpath(store, out) if store.anchor == out.anchor else store).as_posix(),
            "models": [asdict(model) for model in self.models],
            "datasets": [asdict(data) for data in self.datasets],
            "realism": astuple(self.realism),
            "skipped": self.skipped,
            "failures": self.failures,
            "default_tables": self.default_tables,
        }
        table = pa.Table.from_pandas(self.tasks, preserve_index=False)
        sink = pa.BufferOutputStream()
        table = table.replace_schema_metadata({"segaudit": json.dumps(header)})
        pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
        return sink.getvalue().to_pybytes()

    @classmethod
    def read(cls, out: Path) -> Self:
        if not (out / NAME).is_file():
            raise SegauditError(f"No finished study in {out}: it has no {NAME}. `segaudit run` writes one.")
        try:
            table = pq.ParquetFile(out / NAME, page_checksum_verification=True).read()
            header = json.loads(table.schema.metadata[b"segaudit"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SegauditError(
                f"{out / NAME} is damaged. Run the study again; its rows are kept."
            ) from error
        require_format(header["format"], out / NAME)
        return cls(
            checked_settings(_with_registered_tables(header["settings"])),
            Store((out / header["store"]).resolve()),
            TypeAdapter(list[ModelRecord]).validate_python(header["models"]),
            [DataRecord(**data) for data in header["datasets"]],
            Realism(*header["realism"]),
            header["skipped"],
            header["failures"],
            table.to_pandas(),
            header.get("default_tables", list(FIRST_DEFAULTS)),
        )


def _with_registered_tables(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the tables that another program registered, so that the rest of its study still opens."""
    for name in settings["tables"]:
        if name not in TABLES:
            log.warning("The table %r is left out, since it is not registered in this program.", name)

    def with_known_sizes(entry: dict[str, Any]) -> dict[str, Any]:
        sizes = {name: size for name, size in entry["objects"].items() if name in (*TABLES, TRIAL.name)}
        return entry | {"objects": sizes}

    kept = {key: value for key, value in settings.items() if key in Settings.model_fields or key in TABLES}
    return with_known_sizes(kept) | {
        "data": [with_known_sizes(entry) for entry in settings["data"]],
        "tables": [name for name in settings["tables"] if name in TABLES] or [next(iter(TABLES))],
    }
