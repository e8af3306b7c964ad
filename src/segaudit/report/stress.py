"""Stress tests: each other click, and each corruption, as a paired change from the baseline."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.plots import charts
from segaudit.report import blocks, show, words
from segaudit.report.blocks import Block, Record
from segaudit.report.results import Results, split
from segaudit.statistics import Comparison

_CLICKS = set(words.PROMPTS.values())


def conditions(results: Results) -> pd.DataFrame:
    """The stress table, with each row's `condition` in words."""
    rows = results.table("stress")
    if rows.empty:
        return rows
    rows = rows[rows.border == "ignored"]
    corrupted = rows.corruption != "original"
    names = rows.corruption.str.replace("_", " ")
    if rows.severity[corrupted].nunique() > 1:
        names += ", severity " + rows.severity.astype(int).astype(str)
    names = names.where(corrupted, rows.prompt.map(words.PROMPTS)).mask(rows.baseline, "baseline")
    return rows.assign(condition=names).drop(columns="prompt")


def _changes(rows: pd.DataFrame, clicks: bool) -> Iterator[tuple[str, list[Comparison]]]:
    """Each model's changes under the other `clicks`, or else the corruptions; corrected among both."""
    for model, part in split(rows, "model"):
        found = statistics.compare(part, "iou", "baseline", by="condition")
        if found := [one for one in found if (one.name in _CLICKS) == clicks]:
            yield model, found


def _describe(model: str, changes: list[Comparison], kind: str) -> str:
    """The range of the changes, and which of them a test tells from none."""
    ranked = sorted(changes, key=lambda one: one.difference.value)
    low, high = (
        f"{words.phrase(one.difference, words.CHANGE)} for {one.name}" for one in (ranked[0], ranked[-1])
    )
    span = f"runs from {low} to {high}" if len(changes) > 1 else f"is {low}"
    said = f"For {model}, the change in mean IoU by {kind} {span}."
    if np.isnan(ranked[0].p):
        return said
    named = {
        word: [one.name for one in changes if words.verdict(one) == word] for word in ("lower", "higher")
    }
    clear = [f"{word} for {words.listing(names)}" for word, names in named.items() if names]
    return (
        f"{said} IoU is significantly {', and '.join(clear)}."
        if clear
        else f"{said} No change is significant."
    )


def finding(results: Results) -> show.Finding:
    def say(rows: pd.DataFrame) -> Iterator[str]:
        for clicks, kind in ((False, "corruption"), (True, "prompt")):
            yield from (show.Lead(_describe(model, found, kind)) for model, found in _changes(rows, clicks))

    return show.finding(conditions(results), say)


def changes(stressed: pd.DataFrame, clicks: bool) -> Block:
    """The chart and the table, for the other `clicks` or else the corruptions."""
    kind = "Prompt" if clicks else "Corruption"

    def panels(rows: pd.DataFrame) -> Iterator[Block]:
        found = [(model, one) for model, some in _changes(rows, clicks) for one in some]
        if found:
            points = pd.DataFrame(
                {"model": model, "x": one.name, **asdict(one.difference)} for model, one in found
            )
            points = points.astype({"model": rows.model.dtype})
            chart = charts.intervals(points, zero=True, xlabel="Change in mean IoU")
            yield blocks.panel(chart, show.heading(rows), f"The change in mean IoU for each {kind.lower()}.")

    def records(rows: pd.DataFrame) -> Iterator[Record]:
        for model, found in _changes(rows, clicks):
            yield from ({"Model": model, kind: one.name, **show.test(one)} for one in found)

    chart = show.figure(stressed, panels, "Left of the line is a loss. Bars are 95% intervals.", empty="")
    caption = "Against the baseline. Holm's correction is among all of a model's prompts and corruptions."
    return chart + show.table(stressed, records, caption)
