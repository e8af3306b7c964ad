"""The `clicks` table, reshaped: round by round, start against start, and beside the published figures."""

import pandas as pd

from segaudit.analysis.estimates import means, spread
from segaudit.analysis.published import PUBLISHED_BY, load, theirs

_LISTS = {"xs": "x", "ys": "y", "positives": "positive", "ious": "iou"}


def by_round(rows: pd.DataFrame) -> pd.DataFrame:
    """Each row's lists become rows, with `click` counting from 1, and x, y, positive, iou and `change`.

    `change` is what a corrective click did to IoU. It is NaN in the first round, and in one without a click.
    """
    rows = rows.drop(columns="predictions", errors="ignore").reset_index(drop=True)
    rounds = rows.reindex(columns=list(dict.fromkeys([*rows, *_LISTS]))).explode(list(_LISTS))
    rounds = rounds.rename(columns=_LISTS).astype(dict.fromkeys(_LISTS.values(), float))
    each_object = rounds.groupby(level=0)
    rounds.insert(list(rounds).index("x"), "click", each_object.cumcount() + 1)
    rounds = rounds.assign(change=each_object.iou.diff().where(rounds.x.notna()))
    return rounds.astype({"x": "Int64", "y": "Int64", "positive": "boolean"}).reset_index(drop=True)


def with_every_start(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of those objects that their model started in each of its ways, if it has several."""
    if rows.empty:
        return rows
    of_object = rows.groupby(["model", "dataset", "id"], observed=True).start.transform("size")
    of_model = rows.groupby("model", observed=True).start.transform("nunique")
    return rows[(of_object == of_model) & (of_model > 1)]


def beside_segnext(rows: pd.DataFrame) -> pd.DataFrame:
    """SegNext's figures over ours. Empty unless `rows` have all of their dataset, clicked in their way."""
    if rows.empty:
        return pd.DataFrame()
    source = load("segnext")
    same_way = (rows.mask_choice == source["mask_choice"]) & (rows.feedback == source["feedback"])
    same_data = rows.dataset.astype(str).str.lower().str.startswith(source["dataset"])
    rows = rows[same_way & same_data & (rows.start == "click")]
    ours = means(rows, list(source["figures"]), pooled=False)
    if (ours := ours[ours.objects == source["images"]]).empty:
        return pd.DataFrame()
    figures = {name: theirs(figure, source["images"]) for name, figure in source["figures"].items()}
    published = {"dataset": f"{PUBLISHED_BY} {source['source']}", "model": source["model"]}
    published |= {"objects": source["images"], **spread(figures)}
    return pd.DataFrame([published, *ours.to_dict("records")])[ours.columns]
