"""What a private study shows in place of its files' names."""

from collections.abc import Mapping

import pandas as pd

from segaudit.measurements.drawn import UNKNOWN

WITHHELD = "withheld"


def _aliases(names: pd.Series, word: str) -> dict[str, str]:
    """Numbers that sort as the names do, so that resampling gives the same intervals."""
    ordered = sorted(names.dropna().unique())
    digits = len(str(len(ordered)))
    return {name: f"{word}-{number:0{digits}}" for number, name in enumerate(ordered, 1)}


def without_names(rows: pd.DataFrame, plan: pd.DataFrame, dataset_names: Mapping[str, str]) -> pd.DataFrame:
    """`plan` is the whole study's, so that an object has one number in every table."""
    aliases = {
        "dataset": dataset_names,
        "id": _aliases(plan.id, "object"),
        "group": _aliases(plan.group, "group"),
    }
    aliases |= {column: _aliases(rows[column], column) for column in ("user", "volume") if column in rows}
    if "user" in rows:  # boxes that name no one are not one person's
        aliases["user"] = {**aliases["user"], UNKNOWN: UNKNOWN}
    numbered = {column: rows[column].map(aliases[column]) for column in aliases if column in rows}
    withheld = {column: WITHHELD for column in ("name", "reason") if column in rows}
    return rows.assign(**numbered, **withheld)
