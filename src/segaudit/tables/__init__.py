"""The kinds of measurement that a study can hold. Each is one `Table`, in one file, listed once here."""

import re

from segaudit.errors import SegauditError, require_known
from segaudit.tables.attack import Attack
from segaudit.tables.base import Cost, ModelRecord, Request, Table
from segaudit.tables.click_attack import ClickAttack
from segaudit.tables.click_map import ClickMaps
from segaudit.tables.clicks import Clicks
from segaudit.tables.heatmap import Heatmaps
from segaudit.tables.latency import Latency
from segaudit.tables.primary import Primary
from segaudit.tables.repair import Repair
from segaudit.tables.sections import Section
from segaudit.tables.stress import Stress
from segaudit.tables.trial import Trial
from segaudit.tables.users import Users
from segaudit.tables.volumes import Volumes

__all__ = [
    "TABLES",
    "TRIAL",
    "Cost",
    "ModelRecord",
    "Request",
    "Section",
    "Table",
    "register",
    "table_called",
]

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        Primary(),
        Volumes(),
        Stress(),
        Latency(),
        Attack(),
        Heatmaps(),
        Users(),
        Clicks(),
        ClickAttack(),
        ClickMaps(),
        Repair(),
    )
}
"""In the order of a report. The first measures each model's own prompt."""
TRIAL = Trial()

FIRST_DEFAULTS = ("primary", "stress", "latency", "attack", "heatmap", "users")
"""The default tables of a stored study that does not record its own."""


def register(table: Table) -> None:
    """Add a table of your own, for studies that are opened from now on in this process."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", table.name):
        raise SegauditError(f"A table's name is in small letters, digits and _, which {table.name!r} is not.")
    if table.name in (*TABLES, TRIAL.name):
        raise SegauditError(f"There is a table called {table.name!r} already.")
    TABLES[table.name] = table


def table_called(name: str) -> Table:
    if name == TRIAL.name:
        return TRIAL
    require_known("table", name, TABLES)
    return TABLES[name]
