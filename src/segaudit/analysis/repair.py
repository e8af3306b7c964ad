"""What hardening changed, object by object, and whether that is worth having."""

from collections.abc import Sequence

import pandas as pd

from segaudit.analysis.estimates import differences, overall
from segaudit.analysis.reading import table
from segaudit.models import MASK_CHOICES
from segaudit.study import Study

BOXES = ["iou_tight", "iou_users", "iou_min"]
CLICKS = ["iou_at_1", "iou_at_5"]
MEASURES = [*BOXES, *CLICKS, "score_error"]
TOLERANCE = 0.01
"""A mean that worsens by no more than this holds."""


def rows(study: Study) -> pd.DataFrame:
    """A row for each model, remedy and object."""
    return table(study, "repair", ["remedy", *MEASURES])


def bases(study: Study) -> dict[str, str]:
    """Each hardened model's name, with that of its base, where the study has both."""
    names = {model.fingerprint: model.name for model in study.models}
    return {model.name: names[model.hardened_from] for model in study.models if model.hardened_from in names}


def against_bases(
    measured: pd.DataFrame, base_of: dict[str, str], measures: Sequence[str], by: Sequence[str] = ()
) -> pd.DataFrame:
    """As `differences`, but each hardened model less its own base, on the objects that have the measure."""
    found = []
    for hardened, base in base_of.items():
        pair = measured[measured.model.isin([base, hardened])]
        found += [differences(pair.dropna(subset=name), [name], by, baseline=base) for name in measures]
    found = [part for part in found if len(part)]
    if not found:
        return differences(measured.iloc[:0], measures, by)
    result = pd.concat(found)
    by_dataset = pd.factorize(result.dataset)[0].argsort(kind="stable")
    return result.iloc[by_dataset].reset_index(drop=True)


def changes(measured: pd.DataFrame, base_of: dict[str, str], tolerance: float = TOLERANCE) -> pd.DataFrame:
    """Each hardened model less its base, under the same mask choice, as `differences` gives it.

    `outcome` is "gained" or "lost" where the interval leaves out zero, "in doubt" where only the mean is
    worse, and else "held". A mean that is worse by `tolerance` or less has held.
    """
    under_choices = measured[measured.remedy.isin(MASK_CHOICES)]
    result = against_bases(under_choices, base_of, MEASURES, ["remedy"])
    gain = result.difference.where(result.measure != "score_error", -result.difference)
    result["outcome"] = "held"
    result.loc[result.verdict == "better", "outcome"] = "gained"
    result.loc[gain < -tolerance, "outcome"] = "in doubt"
    result.loc[(gain < -tolerance) & (result.verdict == "worse"), "outcome"] = "lost"
    result.loc[result.verdict == "no verdict", "outcome"] = "no verdict"
    return result


def aim(changed: pd.DataFrame) -> str:
    """The measure that hardening is to raise: the worst box, or without a search, users' boxes."""
    return "iou_min" if (changed.measure == "iou_min").any() else "iou_users"


def decision(changed: pd.DataFrame) -> str:
    """From one model's `changes`: "use", "boxes only", "unproven", "harms", "no help" or "no verdict".

    The `aim` must gain under every mask choice for which it was measured.
    """
    changed = overall(changed)
    if changed.difference_low.isna().all():
        return "no verdict"
    on_boxes, on_clicks = (set(changed.outcome[changed.measure.isin(names)]) for names in (BOXES, CLICKS))
    gains = changed.outcome[changed.measure == aim(changed)] == "gained"
    if "lost" in on_boxes:
        return "harms"
    if not gains.any():
        return "no help"
    if "in doubt" in on_boxes or not gains.all():
        return "unproven"
    return "boxes only" if on_clicks & {"lost", "in doubt"} else "use"
