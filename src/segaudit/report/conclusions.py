"""Each chapter's finding, in sentences made from the tables that the chapter shows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.report.sentences import (
    cautions,
    change,
    contrast,
    count,
    for_each,
    listing,
    phrase,
    sentence,
    where,
)
from segaudit.study import Study

MOST_MODELS = 4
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


def miscalibration(scores: pd.DataFrame) -> list[str]:
    if scores.empty or (calibrated := analysis.overall(scores).dropna(subset="calibration_error")).empty:
        return []
    errors = for_each(calibrated, "calibration_error")
    return [sentence(f"{where(scores)}, the gap between a model's predicted and actual IoU is {errors}")]


def calibration(objects: pd.DataFrame, scores: pd.DataFrame, detection: pd.DataFrame) -> list[str]:
    """`detection` is at one threshold."""
    if detection.empty:
        return []
    said = miscalibration(scores)
    detected = analysis.overall(detection)
    said.append(
        f"A failure is a mask with IoU under {detected.threshold.iloc[0]:g}. Agreement among nearby prompts "
        "may warn of one, and AUROC says how well: 0.5 is chance, and 1 is perfect."
    )
    if len(detected) <= MOST_MODELS:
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


def _each_prompt(result: pd.DataFrame, objects: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The overall rows of the models that got each prompt, with that prompt in words."""
    rows = analysis.overall(result)
    for prompt, models in objects.groupby("prompt", sort=False).model:
        yield analysis.PROMPTS[prompt], rows[rows.model.isin(models)]


def catastrophes(failures: pd.DataFrame, failure_iou: float) -> str:
    shares = for_each(analysis.overall(failures), "catastrophic")
    return sentence(f"{where(failures)}, the share of masks with IoU under {failure_iou:g} is {shares}")


def primary(
    study: Study,
    objects: pd.DataFrame,
    regions: pd.DataFrame,
    boundaries: pd.DataFrame,
    borders: pd.DataFrame,
    failures: pd.DataFrame,
    failure_iou: float,
) -> list[str]:
    if objects.empty:
        return []
    said = [
        sentence(f"{where(regions)}, mean IoU from the {prompt} is {for_each(rows, 'iou')}")
        for prompt, rows in _each_prompt(regions, objects)
    ]
    said.append(catastrophes(failures, failure_iou))
    said.append(f"Boundary F1 at 2 pixels is {for_each(analysis.overall(boundaries), 'boundary_f1')}.")
    if len(borders):
        strict = analysis.overall(borders).query("undecided_pixels == 'background'")
        said.append(
            "These figures ignore the pixels that the labels leave undecided. With those as background, "
            f"mean IoU {where(borders)} is {for_each(strict, 'iou')}, "
            f"and boundary F1 is {for_each(strict, 'boundary_f1')}."
        )
    notes = [f"{model.name}: {note}" for model in study.models for note in model.notes]
    return said + cautions(objects) + notes


def contrasts(changes: pd.DataFrame) -> list[str]:
    """Clauses on differences in one measure: one a model, or of many models one a verdict."""
    if len(changes) <= MOST_MODELS:
        return [contrast(row) for _, row in changes.iterrows()]
    relations = {
        "better": "is better than",
        "worse": "is worse than",
        "unclear": "cannot be told apart from",
        "same": "equals",
        "no verdict": "has too few images or patients for a verdict against",
    }
    return [
        f"the IoU of {listing(models)} {relations[verdict]} that of {baseline}"
        for (baseline, verdict), models in changes.groupby(["baseline", "verdict"], sort=False).model
    ]


def paired(objects: pd.DataFrame, changes: pd.DataFrame, by_choice: pd.DataFrame) -> list[str]:
    if objects.empty:
        return []
    if objects.model.nunique() == 1:
        return [f"This study has one model, {objects.model.iloc[0]}, so there is nothing to compare."]
    in_iou = analysis.overall(changes).query("measure == 'iou'")
    said = [sentence(f"{where(changes)}, {clause}") for clause in contrasts(in_iou)]
    for choice, rows in analysis.overall(by_choice).groupby("mask_choice", sort=False):
        said += [f"With the {choice} mask of both, {clause}." for clause in contrasts(rows)]
    for prompt, models in objects.groupby("prompt", sort=False).model:
        if models.nunique() == 1:
            said.append(
                f"Only {models.iloc[0]} got the {analysis.PROMPTS[prompt]}, so it is compared with none."
            )
    return said + cautions(objects)


def harm(changes: pd.DataFrame, kind: str) -> list[str]:
    """Each model's worst `kind` of condition, from its paired `changes`, and which others a test finds."""
    overall = analysis.overall(changes).dropna(subset="difference").assign(measure="iou")
    if overall.empty:
        return []
    worst = overall.sort_values("difference", kind="stable").drop_duplicates("model")
    if len(worst) > MOST_MODELS:
        worst = worst.iloc[[0, -1]]
    said = []
    for _, row in worst.sort_values("model").iterrows():
        conditions = overall[overall.model == row.model]
        if (conditions.verdict == "same").all():
            said.append(f"For {row.model}, no {kind} changes any object's IoU.")
            continue
        subject = f"the worst {kind}" if len(conditions) > 1 else f"the {kind}"
        scope = f", on {count(row.wins + row.losses + row.ties, 'object')}"
        scope += ", in the mean over datasets" if row.dataset == analysis.POOLED else ""
        words = f"For {row.model}, {subject} ({row.condition}) changes mean IoU by {change(row)}{scope}."
        clear = conditions[conditions.verdict.isin(["worse", "better"])].groupby("verdict").condition
        if len(clear):
            words += (
                f" IoU is clearly {', and '.join(f'{way} for {listing(names)}' for way, names in clear)}."
            )
        elif (conditions.verdict == "unclear").any():
            words += " That cannot be told from chance."
        said.append(words)
    return said


def stress(stressed: pd.DataFrame, corruptions: pd.DataFrame, prompts: pd.DataFrame) -> list[str]:
    said = harm(corruptions, "corruption") + harm(prompts, "other prompt")
    if stressed.model.nunique() > MOST_MODELS:
        said.append("Those are the models that lose most and least. The tables have the others.")
    return said + cautions(stressed)
