"""Heatmaps as tables: a row for each cliff, and a row for each map."""

import pandas as pd

from segaudit.analysis.reading import table
from segaudit.errors import SegauditError
from segaudit.measurements.adaptive import CLIFF
from segaudit.measurements.boxgrid import Heatmap
from segaudit.study import Study

MAP = ["dataset", "model", "id"]
"""The columns that tell one map from another."""
_STORED = ["step", "mask_choice", "cells", "evaluations", "iou_tight"]
_CLIFF = {"drop": float, "iou_high": float, "iou_low": float, "ciou_loss": float}


def maps(study: Study) -> pd.DataFrame:
    """The heatmap table. `Heatmap.from_row` unpacks a row's map."""
    return table(study, "heatmap", _STORED)


def cliffs(maps: pd.DataFrame, drop: float = CLIFF) -> pd.DataFrame:
    """A row for each cliff of over `drop`, steepest first: its map, `step`, and those of `Heatmap.cliffs`."""
    if drop < CLIFF:
        raise SegauditError(f"The search follows changes of over {CLIFF}, so cliffs of {drop} are not known.")
    found = {place: Heatmap.from_row(row).cliffs for place, row in maps.iterrows()}
    rows = pd.concat(found).droplevel(1) if found else pd.DataFrame(columns=list(_CLIFF))
    rows = maps[[*MAP, "step"]].join(rows.astype(_CLIFF), how="inner")
    return rows[rows["drop"] > drop].sort_values("drop", ascending=False, kind="stable", ignore_index=True)


def with_cliffs(maps: pd.DataFrame, cliffs: pd.DataFrame) -> pd.DataFrame:
    """`maps` with the count and the steepest of their `cliffs`, and of those that are marked `plausible`."""
    marked = cliffs.assign(plausible_drop=cliffs["drop"].where(cliffs.plausible))
    counted = marked.groupby(MAP, observed=True).agg(
        cliffs=("drop", "size"),
        steepest_drop=("drop", "max"),
        plausible_cliffs=("plausible", "sum"),
        plausible_drop=("plausible_drop", "max"),
    )
    rows = maps.drop(columns=["cliffs", "steepest_drop"], errors="ignore").join(counted, on=MAP)
    rows = rows.astype({"model": maps.model.dtype})
    counts = ["cliffs", "plausible_cliffs"]
    return rows.assign(**{name: rows[name].astype(float).fillna(0).astype(int) for name in counts})


def most_telling_first(maps: pd.DataFrame) -> pd.DataFrame:
    """The rows of `with_cliffs`, by their steepest cliff between plausible boxes, and then by any other."""
    return maps.sort_values(["plausible_drop", "steepest_drop"], ascending=False, kind="stable")
