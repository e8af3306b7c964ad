"""Each chapter's finding, in sentences made from the tables that the chapter shows."""

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.report.sentences import cautions, count, for_each, listing, phrase, sentence, where

_MOST_MODELS = 4
"""With more, a finding sums them up, and leaves each one's figures to the tables."""


def _detection(row: pd.Series) -> str:
    if np.isnan(row.agreement):
        share = "Every" if row.failures else "No"
        return f"{share} mask of {row.model} is a failure, so detection cannot be tested."
    agreement, score = (phrase(analysis.estimate(row, signal), ".2f") for signal in ("agreement", "score"))
    said = f"For {row.model}, agreement detects its {count(row.failures, 'failure')} with AUROC {agreement}"
    if np.isnan(row.score):
        return f"{said}."
    ending = {
        "better": " Agreement is the better detector.",
        "worse": " The score is the better detector.",
        "unclear": " The two cannot be told apart.",
    }
    return f"{said}, and its own score with {score}.{ending.get(row.verdict, '')}"


def calibration(objects: pd.DataFrame, scores: pd.DataFrame, detection: pd.DataFrame) -> list[str]:
    """`detection` is at one threshold."""
    if detection.empty:
        return []
    said = []
    if len(scores) and len(calibrated := analysis.overall(scores).dropna(subset="calibration_error")):
        errors = for_each(calibrated, "calibration_error")
        said.append(sentence(f"{where(scores)}, the gap between predicted and actual IoU is {errors}"))
    detected = analysis.overall(detection)
    said.append(f"A failure is a mask with IoU under {detected.threshold.iloc[0]:g}.")
    if len(detected) <= _MOST_MODELS:
        said += [_detection(row) for _, row in detected.iterrows()]
    elif len(tested := detected.dropna(subset="agreement")):
        said.append(f"Agreement detects failures with AUROC {for_each(tested, 'agreement', '.2f')}.")
        for verdict, models in tested[tested.verdict.isin(["better", "worse"])].groupby("verdict").model:
            said.append(f"It is {verdict} than the model's own score for {listing(models)}.")
    for model, rows in objects[~objects.failed].groupby("model", observed=True):
        if rows.score.isna().all():
            said.append(f"{model} gives no score to calibrate.")
        elif rows.predicted_iou.isna().all():
            said.append(
                f"The scores of {model}, from {rows.score.min():.3g} to {rows.score.max():.3g}, are not all "
                "predicted IoUs, so they only rank its masks."
            )
    return said + cautions(objects)
