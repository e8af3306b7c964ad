"""What a study asks for: a task for each model, object and variant, under a key that covers all three."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from segaudit.tables.base import Variant


class Planned(NamedTuple):
    """A row of a plan, and of the manifest."""

    table: str
    key: str
    model: str
    dataset: str
    id: str
    group: str
    label: str | None
    weights: str
    """The model's fingerprint."""
    object: str
    """The object's fingerprint."""
    settings: str
    """The variant, as JSON."""
    rank: int


def as_plan(tasks: Sequence[Planned]) -> pd.DataFrame:
    schema = pa.schema({name: pa.int64() if name == "rank" else pa.string() for name in Planned._fields})
    columns = [[task[place] for task in tasks] for place in range(len(schema))]
    return pa.table(columns, schema=schema).to_pandas()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def key(table: str, version: int, weights: str, object: str, id: str, settings: str) -> str:
    """From the fingerprints of a model and an object. The id counts, since it seeds random prompts."""
    return digest(table, version, weights, object, id, settings)


def as_json(variant: Variant) -> str:
    return json.dumps(variant, sort_keys=True)
