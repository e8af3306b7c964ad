"""Numbers and verdicts, put into words. Each figure is printed as the tables print it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.report.tabular import MISSING, form_of, signed, title_of
from segaudit.statistics import MIN_GROUPS, Estimate

_MOST_LISTED = 4


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def listing(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def phrase(estimate: Estimate, form: str = "z.3f") -> str:
    """Such as "0.826 (0.805 to 0.845)"."""
    if np.isnan(estimate.value):
        return MISSING
    ends = f" ({estimate.low:{form}} to {estimate.high:{form}})" if estimate.has_interval else ""
    return f"{estimate.value:{form}}{ends}"


def for_each(result: pd.DataFrame, column: str, form: str | None = None) -> str:
    """Each model's figure, from a result with a row a model. Of many models, the lowest and the highest."""
    form = form or form_of(column) or "z.3f"
    many = len(result) > _MOST_LISTED
    rows = result.sort_values(column).iloc[[0, -1]] if many else result
    said = [f"{phrase(analysis.estimate(row, column), form)} for {row.model}" for _, row in rows.iterrows()]
    return f"between {listing(said)}" if many else listing(said)


def where(result: pd.DataFrame) -> str:
    """What `analysis.overall(result)` is about, such as "on grabcut"."""
    dataset = result.dataset.iloc[0]
    pooled = {analysis.POOLED: "in the mean over datasets", analysis.TOGETHER: "on all datasets together"}
    return pooled.get(dataset, f"on {dataset}")


def change(row: pd.Series) -> str:
    """The difference in a row of `analysis.differences`, with its interval."""
    return phrase(analysis.estimate(row, "difference"), signed(form_of(row.measure) or "z.3f"))


def contrast(row: pd.Series, between: str = "model") -> str:
    """A row of `analysis.differences` as a clause, such as "the IoU of A is better than that of B: ..."."""
    subject, baseline = f"the {title_of(row.measure)} of {row[between]}", f"that of {row.baseline}"
    clauses = {
        "same": f"{subject} equals {baseline} on every object",
        "no verdict": f"{subject} differs from {baseline} by {change(row)} on average",
        "unclear": f"{subject} cannot be told apart from {baseline}: {change(row)}",
    }
    return clauses.get(row.verdict, f"{subject} is {row.verdict} than {baseline}: {change(row)}")


def cautions(rows: pd.DataFrame) -> list[str]:
    """What a reader of figures on these objects must know: too few groups, or a model that raised errors."""
    if rows.empty:
        return []
    said = []
    groups = rows.groupby("dataset", sort=False).group.nunique()
    if len(small := groups[groups < MIN_GROUPS]):
        said.append(
            f"With fewer than {MIN_GROUPS} images or patients, {listing(small.index)} "
            f"{'has' if len(small) == 1 else 'have'} no interval, correlation, test or verdict."
        )
    if "failed" in rows:
        failed = rows[rows.failed].drop_duplicates(["model", "dataset", "id"]).groupby("model", observed=True)
        said += [
            f"{model} raised an error on {count(objects, 'object')}, which count against it."
            for model, objects in failed.size().items()
        ]
    return said
