"""The attack table, with its searches named."""

import pandas as pd

from segaudit.analysis.reading import table
from segaudit.study import Study
from segaudit.tables import TABLES

ENDS = {"tight": "tight box", "min": "worst box", "max": "best box"}
"""The three boxes of an attack, by the ending of their columns."""
SEARCH = ["search", "method", "budget", "enclosing"]
"""The columns that tell one search from another."""


def searches(study: Study) -> pd.DataFrame:
    """A row for each model, object and `search`: "paper", or such as "bounded 0.5" or "enclosing 0.5"."""
    columns = [*SEARCH[1:], "mask_choice", *(metric.name for metric in TABLES["attack"].metrics)]
    rows = table(study, "attack", columns).astype({"budget": float, "enclosing": bool})
    names = [
        "paper" if method == "paper" else f"{'enclosing' if enclosing else 'bounded'} {budget:g}"
        for method, budget, enclosing in zip(rows.method, rows.budget, rows.enclosing, strict=True)
    ]
    return rows.assign(search=pd.Series(names, rows.index, dtype=str))


def quoted(attacks: pd.DataFrame, budget: float | None = None) -> pd.DataFrame:
    """The rows of one search: the study's headline, or else the bounded search nearest to it or to `budget`.

    Without a bounded search, it is whichever was run.
    """
    attack = TABLES["attack"]
    if budget is None:
        if len(headline := attack.select(attacks)):
            return headline
        budget = attack.headline_rows["budget"]
    order = attacks.assign(gap=(attacks.budget - budget).abs()).sort_values(["method", "enclosing", "gap"])
    return attacks[attacks.search.isin(order.search[:1])]


def curve(means: pd.DataFrame) -> pd.DataFrame:
    """The robustness curve, from means by `SEARCH`: a row for each `budget` and `box`, with its `iou`.

    Budget 0 is the tight box, at which the lines of the worst and the best box both start.
    """
    bounded = means[(means.method == "bounded") & ~means.enclosing.astype(bool)]
    start = bounded.drop_duplicates(["dataset", "model"]).assign(budget=0.0)
    lines = []
    for end in ("min", "max"):
        for rows, column in ((start, "iou_tight"), (bounded, f"iou_{end}")):
            estimate = {f"iou{part}": rows.get(column + part) for part in ("", "_low", "_high")}
            lines.append(rows[["dataset", "model", "budget"]].assign(box=ENDS[end], **estimate))
    return pd.concat(lines, ignore_index=True)
