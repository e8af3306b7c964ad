"""The verdict on a hardened model, in words: what was gained, what was lost, and whether to use it."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from segaudit import analysis
from segaudit.analysis import repair
from segaudit.report.sentences import cautions, change, count, listing, where
from segaudit.statistics import MIN_GROUPS
from segaudit.study import Study
from segaudit.tables.repair import REMEDIES

TITLES = {
    "iou_tight": "Tight box",
    "iou_users": "Simulated users",
    "iou_min": "Worst box",
    "iou_at_1": "One click",
    "iou_at_5": "Five clicks",
    "score_error": "Error of the score",
}
_NO_PAIR = "This study has no hardened model beside its base. `segaudit harden` makes such a pair."
_ADVICE = {
    "use": "Use {model} on data like this: it forgives careless boxes, and the tight box and clicks hold.",
    "boxes only": "Use {model} for boxes on data like this, and keep {base} for clicks, which did not hold.",
    "unproven": "Keep {base} for now: {model} shows a gain, but it or its price is in doubt.",
    "harms": "Keep {base}: {model} does worse on some boxes.",
    "no help": "Keep {base}: hardening did not help here, as far as these objects can show.",
    "no verdict": (
        f"No verdict on {{model}}: that needs {MIN_GROUPS} held-out images or patients. "
        "Keep {base} until then."
    ),
}


def _listed(changed: pd.DataFrame) -> str:
    """Such as "worst box by +0.310 (+0.220 to +0.400) with the single mask"."""
    parts = []
    for measure, rows in changed.groupby("measure", sort=False):
        each = [f"{change(row)} with the {REMEDIES[row.remedy].lower()}" for _, row in rows.iterrows()]
        parts.append(f"{TITLES[str(measure)].lower()} by {listing(each)}")
    return "; ".join(parts) or "nothing"


class _Judged(NamedTuple):
    scope: str
    changed: pd.DataFrame
    decision: str
    advice: str

    def with_outcome(self, outcome: str) -> pd.DataFrame:
        return self.changed[self.changed.outcome == outcome]

    def price(self) -> list[str]:
        said = [f"Lost: {_listed(self.with_outcome('lost'))}."]
        if len(doubtful := self.with_outcome("in doubt")):
            said.append(f"Perhaps lost: {_listed(doubtful)}.")
        return said


def _each_model(rows: pd.DataFrame, changes: pd.DataFrame) -> Iterator[_Judged]:
    for model, every in changes.groupby("model", observed=True):
        changed, decision = analysis.overall(every), repair.decision(every)
        base, objects = changed.baseline.iloc[0], len(rows[rows.model == model].groupby(["dataset", "id"]))
        scope = f"{model} against {base}, {where(changed)} ({count(objects, 'object')})"
        yield _Judged(scope, changed, decision, _ADVICE[decision].format(model=model, base=base))


def verdicts(rows: pd.DataFrame, changes: pd.DataFrame) -> list[str]:
    """For a terminal. For each hardened model: all its gains, its losses and, last, the advice."""
    if changes.empty:
        return [_NO_PAIR]
    said = cautions(rows)
    for judged in _each_model(rows, changes):
        said.append(f"{judged.scope}.")
        if judged.decision == "no verdict":
            said.append(f"Changed: {_listed(judged.changed)}.")
        else:
            said += [f"Gained: {_listed(judged.with_outcome('gained'))}.", *judged.price()]
        said.append(judged.advice)
    return said


def in_brief(rows: pd.DataFrame, changes: pd.DataFrame) -> list[str]:
    """For a page, whose table has every change: the advice first, then the change aimed at, and the price."""
    if changes.empty:
        return [_NO_PAIR]
    said = []
    for judged in _each_model(rows, changes):
        aimed_at = judged.changed[judged.changed.measure == repair.aim(judged.changed)]
        price = [] if judged.decision == "no verdict" else judged.price()
        said += [
            judged.advice,
            " ".join([f"{judged.scope}: IoU changes for the {_listed(aimed_at)}.", *price]),
        ]
    return said + cautions(rows)


def findings(study: Study) -> list[str]:
    rows = repair.rows(study)
    return verdicts(rows, repair.changes(rows, repair.bases(study)))
