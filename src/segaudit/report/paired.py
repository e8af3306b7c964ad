"""Paired comparison: each model against the first, on the same objects and prompts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from segaudit import statistics
from segaudit.plots import charts
from segaudit.report import blocks, show, words
from segaudit.report.blocks import Block, Record
from segaudit.report.results import Results, split
from segaudit.statistics import Comparison

ALONE = "No two models here were given the same prompts, so there is nothing to compare."


def against_first(rows: pd.DataFrame, column: str) -> list[tuple[str, Comparison]]:
    """(baseline, comparison) within one dataset. Models that got different prompts are not compared."""
    found = []
    for _, part in split(rows, "prompt") if "prompt" in rows else [("", rows)]:
        baseline = next(split(part, "model"))[0]
        found += [(baseline, one) for one in statistics.compare(part.sort_values("model"), column, baseline)]
    return found


def clause(baseline: str, comparison: Comparison, measure: str = "IoU") -> str:
    return words.contrast(comparison, f"the {measure} of {comparison.name}", f"that of {baseline}")


def finding(results: Results) -> show.Finding:
    models, both = results.study.models, results.objects(both_choices=True)
    if len(models) == 1:
        return show.Finding(
            {}, [f"This study has one model, {models[0].name}, so there is nothing to compare."]
        )

    def say(rows: pd.DataFrame) -> Iterator[str]:
        pairs, choices = against_first(rows, "iou"), both[both.dataset == rows.dataset.iloc[0]]
        for baseline, one in pairs:
            tally = (
                f"It wins on {words.count(one.wins, 'object')}, loses on {one.losses} and ties on {one.ties}."
            )
            yield show.Lead(f"{words.sentence(clause(baseline, one))} {tally}")
        if not pairs:
            yield show.Lead(ALONE)
        for choice, part in () if choices.chosen.all() else split(choices, "mask_choice"):
            for baseline, one in against_first(part, "iou"):
                yield show.Lead(f"With the {choice} mask of both, {clause(baseline, one)}.")

    prompts = [model.prompt for model in models]
    apart = [model for model in models if prompts.count(model.prompt) == 1]
    notes = [f"Only {one.name} was prompted with the {words.PROMPTS[one.prompt]}." for one in apart]
    return show.finding(results.objects(), say, notes)


def differences(objects: pd.DataFrame, columns: list[str]) -> Block:
    def records(rows: pd.DataFrame) -> Iterator[Record]:
        for column in columns:
            for baseline, one in against_first(rows, column):
                pair = f"{one.name}\nagainst {baseline}"
                yield {"Measure": words.MEASURES[column].title, "Model": pair, **show.test(one, "Difference")}

    caption = "The model less its baseline. Holm's correction is among the models, for each measure."
    return show.table(objects, records, caption, ALONE)


def mask_choices(results: Results) -> Block:
    def records(rows: pd.DataFrame) -> Iterator[Record]:
        for choice, part in () if rows.chosen.all() else split(rows, "mask_choice"):
            for baseline, one in against_first(part, "iou"):
                pair = f"{one.name}\nagainst {baseline}"
                yield {"Mask choice": choice, "Model": pair, **show.test(one, "Difference in IoU")}

    empty = "No two models were measured under both mask choices."
    return show.table(results.objects(both_choices=True), records, "Like with like, by mask choice.", empty)


def object_by_object(objects: pd.DataFrame) -> Block:
    def panels(rows: pd.DataFrame) -> Iterator[Block]:
        for _, part in split(rows, "prompt"):
            baseline, base = next(split(part, "model"))
            others = part[part.model != baseline].merge(base[["id", "iou"]], on="id", suffixes=("", "_base"))
            if len(others):
                labels = {"xlabel": "IoU of the baseline", "ylabel": "IoU of the model"}
                chart = charts.scatter(
                    others, "iou_base", "iou", True, xlim=charts.UNIT, ylim=charts.UNIT, **labels
                )
                title = f"{show.heading(rows)}, against {baseline}"
                yield blocks.panel(chart, title, "Each model's IoU against the baseline's, a dot an object.")

    return show.figure(objects, panels, "A dot above the diagonal is an object that the model wins.", ALONE)


def frontier(results: Results) -> Block:
    """Mean IoU against median time, among models that share a prompt and were timed on one machine."""
    timings = results.table("latency")

    def panels(rows: pd.DataFrame) -> Iterator[Block]:
        for hardware, timed in split(timings[timings.dataset == rows.dataset.iloc[0]], "hardware"):
            seconds = timed.groupby("model", observed=True).seconds.median()
            for _, part in split(rows[rows.model.isin(seconds.index)], "prompt"):
                if part.model.nunique() < 2:
                    continue
                points = show.points(part, "iou", "prompt")
                points["x"] = 1000 * np.array([seconds[model] for model in points.model])
                points["unbeaten"] = statistics.frontier(points.value, points.x)
                named = {"x": "seconds", "value": "iou", "low": "iou_low", "high": "iou_high"}
                chart = charts.frontier(
                    points.rename(columns=named), xlabel="Median time an image (ms)", ylabel="Mean IoU"
                )
                best = words.listing(points.model[points.unbeaten])
                title = f"{show.heading(rows)}; {hardware}. On the frontier of these values: {best}."
                yield blocks.panel(chart, title, "Mean IoU against median time, a dot a model.")

    caption = (
        "Quality against speed. Any bars are 95% intervals; the frontier is drawn through the means alone."
    )
    return show.figure(
        results.objects(), panels, caption, "No two comparable models were timed on one machine."
    )
