"""The verdict on a hardened model, in words: what was gained, what was lost, and whether to use it."""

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


def verdicts(rows: pd.DataFrame, changes: pd.DataFrame) -> list[str]:
    """For each hardened model: its gains, its losses and, last, the advice."""
    if changes.empty:
        return ["This study has no hardened model beside its base. `segaudit harden` makes such a pair."]
    said = cautions(rows)
    for model, every in changes.groupby("model", observed=True):
        changed, decision = analysis.overall(every), repair.decision(every)
        base, objects = changed.baseline.iloc[0], len(rows[rows.model == model].groupby(["dataset", "id"]))
        said.append(f"{model} against {base}, {where(changed)} ({count(objects, 'object')}).")
        if decision == "no verdict":
            said.append(f"Changed: {_listed(changed)}.")
        else:
            said.append(f"Gained: {_listed(changed[changed.outcome == 'gained'])}.")
            said.append(f"Lost: {_listed(changed[changed.outcome == 'lost'])}.")
            if len(doubtful := changed[changed.outcome == "in doubt"]):
                said.append(f"Perhaps lost: {_listed(doubtful)}.")
        said.append(_ADVICE[decision].format(model=model, base=base))
    return said


def findings(study: Study) -> list[str]:
    rows = repair.rows(study)
    return verdicts(rows, repair.changes(rows, repair.bases(study)))
