"""Numbers and verdicts, put into words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.report.blocks import Number
from segaudit.report.results import split
from segaudit.statistics import MIN_GROUPS, Comparison, Estimate


class Measure(NamedTuple):
    title: str
    form: str = "z.3f"


CHANGE = "+z.3f"
MEASURES = {
    "iou": Measure("IoU"),
    "dice": Measure("Dice"),
    "precision": Measure("Precision"),
    "recall": Measure("Recall"),
    "boundary_f1": Measure("F1 at 2 px"),
    "boundary_f1_relative": Measure("F1 at 0.8% of diagonal"),
    "boundary_iou": Measure("Boundary IoU"),
    "hd95": Measure("HD95", ".1f"),
    "area_ratio": Measure("Area over true area", ".2f"),
    "centroid_error": Measure("Centroid error (px)", ".1f"),
    "components": Measure("Components", ".1f"),
    "area_share": Measure("Share of the image"),
    "aspect": Measure("Width over height"),
    "solidity": Measure("Solidity"),
    "catastrophic": Measure("Catastrophic", ".1%"),
    "confident_failure": Measure("Confident failures", ".1%"),
    "iou_sd": Measure("Deviation of IoU"),
    "iou_range": Measure("Best less worst IoU"),
    "ciou_loss": Measure("CIoU loss"),
    **{f"iou_{end}": Measure(f"IoU-{end.title()}") for end in ("tight", "min", "max", "delta")},
    **{f"boundary_iou_{end}": Measure(f"Boundary IoU, {end}") for end in ("tight", "min", "max")},
}
PROMPTS = {
    "deepest": "deepest point",
    "centroid": "centroid",
    "random": "random point",
    "near_boundary": "near-boundary point",
    "box": "tight box",
}
_MOST_LISTED = 4


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def listing(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def size(rows: pd.DataFrame) -> str:
    """One dataset's sample size."""
    objects, groups = rows.id.nunique(), rows.group.nunique()
    return count(objects, "object") + f" in {count(groups, 'group')}" * (groups < objects)


def mask_choice(rows: pd.DataFrame) -> str:
    named = {choice: listing(part.model.unique()) for choice, part in split(rows, "mask_choice")}
    return listing(named if len(named) == 1 else (f"{choice} for {names}" for choice, names in named.items()))


def cell(estimate: Estimate | float, form: str = "z.3f") -> Number:
    estimate = estimate if isinstance(estimate, Estimate) else Estimate(estimate)
    ends = f"\n{estimate.low:{form}} to {estimate.high:{form}}" if estimate.has_interval else ""
    return Number("n/a" if np.isnan(estimate.value) else f"{estimate.value:{form}}{ends}")


def phrase(estimate: Estimate, form: str = "z.3f") -> str:
    value, _, ends = cell(estimate, form).partition("\n")
    return f"{value} ({ends})" if ends else value


def for_each(estimates: Mapping[str, Estimate], form: str = "z.3f") -> str:
    """Each model's figure; of many models, the lowest and the highest."""
    said = {name: f"{phrase(estimate, form)} for {name}" for name, estimate in estimates.items()}
    if len(said) <= _MOST_LISTED:
        return listing(said.values())
    lowest, *_, highest = sorted(estimates, key=lambda name: estimates[name].value)
    return f"between {said[lowest]} and {said[highest]}"


def mean_for_each(rows: pd.DataFrame, column: str) -> str:
    means = {name: statistics.mean(part[column], part.group) for name, part in split(rows, "model")}
    return for_each(means, MEASURES[column].form)


def p_value(p: float) -> Number:
    return Number("< 0.001") if p < 0.001 else cell(p)


def verdict(comparison: Comparison) -> str:
    """What a paired test shows. "Same" is a fact of the sample, so it needs no test."""
    if not comparison.wins + comparison.losses:
        return "same"
    if np.isnan(comparison.p):
        return "no verdict"
    return (
        "unclear" if not comparison.significant else "higher" if comparison.difference.value > 0 else "lower"
    )


def contrast(comparison: Comparison, subject: str, baseline: str) -> str:
    """A clause such as "the IoU of A is higher than that of B: +0.020 (+0.010 to +0.030), p = 0.003"."""
    change, p = phrase(comparison.difference, CHANGE), p_value(comparison.p)
    evidence = f"{change}, p {p if comparison.p < 0.001 else f'= {p}'}"
    return {
        "same": f"{subject} equals {baseline} on every object",
        "no verdict": f"{subject} differs from {baseline} by {change} on average",
        "unclear": f"{subject} cannot be told apart from {baseline}: {evidence}",
    }.get(found := verdict(comparison), f"{subject} is {found} than {baseline}: {evidence}")


def cautions(rows: pd.DataFrame) -> list[str]:
    """Why one dataset's rows give no interval, if they do not."""
    if (groups := rows.group.nunique()) < MIN_GROUPS:
        return [
            f"With {count(groups, 'image or patient', 'images or patients')}, fewer than {MIN_GROUPS}, no "
            "interval, correlation, test or verdict can be given. The values describe these objects alone."
        ]
    column = "iou" if "iou" in rows else "iou_tight"
    equal = [name for name, part in split(rows, "model") if np.ptp(part[column]) < 1e-9]
    reason = f"Every IoU is equal for {listing(equal)}" if equal else ""
    return [f"{reason}, so no interval or correlation can be given."] if equal else []
