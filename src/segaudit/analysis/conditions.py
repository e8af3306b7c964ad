"""The stress table, with each row's condition in words."""

import pandas as pd

from segaudit.analysis.reading import headline
from segaudit.study import Study

BASELINE = "baseline"
PROMPTS = {
    "deepest": "deepest point",
    "centroid": "centroid",
    "random": "random point",
    "near_boundary": "near-boundary point",
    "box": "tight box",
}


def stressed(study: Study) -> pd.DataFrame:
    """A row for each model, object and `condition`: `BASELINE`, another prompt or a corruption."""
    rows = headline(study, "stress")
    if rows.empty:
        return rows.assign(condition="", corruption="")
    corrupted = rows.corruption != "original"
    names = rows.corruption.str.replace("_", " ")
    if rows.severity[corrupted].nunique() > 1:
        names += ", severity " + rows.severity.astype(int).astype(str)
    names = names.where(corrupted, rows.prompt.map(PROMPTS)).mask(rows.baseline, BASELINE)
    return rows.assign(condition=names).drop(columns="prompt")
