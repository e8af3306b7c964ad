"""What a checkpoint's file cannot tell: its preprocessing, and which of its mask outputs was trained.

An object that helped to choose a setting would flatter that setting, so the trial has objects of its own.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from segaudit.statistics import MIN_GROUPS

CLEAR_GAIN = 0.02
LARGE_GAIN = 0.1
TUNED_ON_BOXES = ("medsam",)
"""Preprocessings that mark weights which have never seen a point."""
MOST_HELD_OUT = 0.2
"""The share of a dataset's groups that a trial may keep from being scored."""


class TrialObjects(NamedTuple):
    ids: list[str]
    held_out: set[str]
    """The groups that would have been scored, and now are not."""


def choose_objects(
    groups: Mapping[str, str], scored: Collection[str], named: Collection[str], size: int
) -> TrialObjects:
    """Up to `size` objects, and at least half as many, from groups that are not scored.

    `groups` has each drawn object's, in the order of the draw. `scored` are the groups that tables take, and
    `named` those that the user asked for by id. Where the data is too small to spare any, the trial shares
    its objects, and `decide` sees to it that no group chooses its own setting.
    """
    spare = [id for id, group in groups.items() if group not in scored]
    if len(spare) >= size / 2:
        return TrialObjects(spare[:size], set())
    in_order = list(dict.fromkeys(groups.values()))
    count = min(size, int(MOST_HELD_OUT * len(in_order)), len(in_order) - MIN_GROUPS)
    last = [group for group in reversed(in_order) if group not in named][: max(count, 0)]
    reserved = [id for id, group in groups.items() if group in last]
    if len(reserved) >= size / 2:
        return TrialObjects(reserved[:size], set(last) & set(scored))
    return TrialObjects([id for id, group in groups.items() if group in scored][:size], set())


def clearly_better(gains: np.ndarray) -> bool:
    """Whether IoU gains, one an object, are large on average, or fair and twice their standard error."""
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf
    return bool(gains.mean() > min(LARGE_GAIN, max(CLEAR_GAIN, 2 * error)))


def _clear_winner(ious: pd.DataFrame) -> str | None:
    best = str(ious.mean().idxmax())
    gains = [(ious[best] - ious[other]).to_numpy() for other in ious if other != best]
    return best if all(map(clearly_better, gains)) else None


def _choose(ious: pd.DataFrame, what: str, basis: str) -> tuple[str | None, str]:
    """The column that is clearly best, also without any one group, and a sentence that says so."""
    groups = ious.index.droplevel("id")
    if groups.nunique() == 1:  # one image or patient: its objects must do in place of groups
        groups = ious.index
    without_each = [ious[~groups.isin([group])] for group in groups.unique()] if len(ious) > 1 else []
    winners = {_clear_winner(part) for part in (ious, *without_each)}
    figures = ", ".join(f"{name} {mean:.3f}" for name, mean in ious.mean().items())
    objects = "1 object" if len(ious) == 1 else f"{len(ious)} objects"
    evidence = f"mean IoU {basis} on {objects}: {figures}"
    if len(winners) == 1 and (best := winners.pop()):
        return best, f"The {what} is {best}, which was clearly better in a trial ({evidence})."
    return None, f"No {what} was clearly better in a trial ({evidence}), so the default stands."


def decide(rows: pd.DataFrame, preprocessings: tuple[str, ...]) -> tuple[str, str | None, list[str]]:
    """The preprocessing, the mask choice if one is clearly better, and notes, from one model's trial.

    `rows` have dataset, group, id, preprocessing, prompt, mask_choice and iou. Preprocessings meet on boxes,
    each with its better mask choice, since boxes are the prompt that all of them were tuned on.
    """
    objects = ["dataset", "group", "id"]
    preprocessing, choice, notes = preprocessings[0], None, []
    prompt = "box" if (rows.prompt == "box").any() else rows.prompt.iloc[0]
    basis = "from the tight box" if prompt == "box" else "from a point"

    if len(preprocessings) > 1:
        from_prompt = rows[rows.prompt == prompt]
        ious = from_prompt.pivot(index=objects, columns=["preprocessing", "mask_choice"], values="iou")
        at_their_best = {name: ious[name][ious[name].mean().idxmax()] for name in preprocessings}
        winner, note = _choose(pd.DataFrame(at_their_best), "preprocessing", basis)
        preprocessing = winner or preprocessing
        notes.append(note)

    if rows.mask_choice.nunique() > 1:
        rows = rows[rows.preprocessing == preprocessing]
        if preprocessing in TUNED_ON_BOXES:
            rows = rows[rows.prompt == prompt]
        if rows.prompt.nunique() > 1:
            basis = "from a box and from a point"
        ious = rows.groupby([*objects, "mask_choice"]).iou.mean().unstack()
        choice, note = _choose(ious, "mask choice", basis)
        notes.append(note)
    return preprocessing, choice, notes
