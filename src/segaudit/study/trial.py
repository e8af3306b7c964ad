"""What a checkpoint's file cannot tell: its preprocessing, and which of its mask outputs was trained."""

import numpy as np
import pandas as pd

CLEAR_GAIN = 0.02
LARGE_GAIN = 0.1
TUNED_ON_BOXES = ("medsam",)
"""Preprocessings that mark weights which have never seen a point."""


def clearly_better(gains: np.ndarray) -> bool:
    """Whether IoU gains, one an object, are large on average, or fair and twice their standard error."""
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.inf
    return bool(gains.mean() > min(LARGE_GAIN, max(CLEAR_GAIN, 2 * error)))


def _choose(ious: pd.DataFrame, what: str, basis: str) -> tuple[str | None, str]:
    """The column that is clearly better than all others, if there is one, and a sentence that says so."""
    means = ious.mean()
    best = str(means.idxmax())
    clear = all(clearly_better((ious[best] - ious[other]).to_numpy()) for other in ious if other != best)
    figures = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
    evidence = f"mean IoU {basis} on {len(ious)} object{'s' * (len(ious) != 1)}: {figures}"
    if clear:
        return best, f"The {what} is {best}, which was clearly better in a trial ({evidence})."
    return None, f"No {what} was clearly better in a trial ({evidence}), so the default stands."


def decide(rows: pd.DataFrame, preprocessings: tuple[str, ...]) -> tuple[str, str | None, list[str]]:
    """The preprocessing, the mask choice if one is clearly better, and notes, from one model's trial.

    `rows` have dataset, id, preprocessing, prompt, mask_choice and iou. Preprocessings meet on boxes, each
    with its better mask choice, since boxes are the prompt that all of them were tuned on.
    """
    ious = rows.pivot(
        index=["dataset", "id"], columns=["preprocessing", "prompt", "mask_choice"], values="iou"
    )
    preprocessing, choice, notes = preprocessings[0], None, []
    prompt = "box" if (rows.prompt == "box").any() else rows.prompt.iloc[0]
    basis = "from the tight box" if prompt == "box" else "from a point"
    ious = ious.xs(prompt, axis=1, level="prompt")
    if len(preprocessings) > 1:
        better = {name: ious[name][ious[name].mean().idxmax()] for name in preprocessings}
        found, note = _choose(pd.DataFrame(better), "preprocessing", basis)
        preprocessing, notes = found or preprocessing, [note]
    if rows.mask_choice.nunique() > 1:
        both = rows[rows.preprocessing == preprocessing]
        both = both[both.prompt == prompt] if preprocessing in TUNED_ON_BOXES else both
        basis = "from a box and from a point" if both.prompt.nunique() > 1 else basis
        choice, note = _choose(
            both.groupby(["dataset", "id", "mask_choice"]).iou.mean().unstack(), "mask choice", basis
        )
        notes.append(note)
    return preprocessing, choice, notes
