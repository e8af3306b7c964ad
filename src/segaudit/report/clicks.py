"""The chapter on corrective clicks: its finding, its viewer and its pictures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.measurements.click_metrics import ROUNDS
from segaudit.measurements.clickgrid import ClickMap
from segaudit.metrics import extent
from segaudit.pages.viewer import View, click_view, viewer_html
from segaudit.plots.clicks import attack_pictures, round_pictures
from segaudit.report.conclusions import MOST_MODELS
from segaudit.report.photographs import sample_of
from segaudit.report.render import Picture, Shown, note, show
from segaudit.report.sentences import cautions, change, contrast, count, for_each, listing, sentence, where
from segaudit.study import Study


def _views(study: Study, suffix: str = "") -> Iterator[View]:
    maps = study.table("click_map")
    for _, row in (maps.sort_values("steepest_drop", ascending=False) if len(maps) else maps).iterrows():
        found, sample = ClickMap.from_row(row), sample_of(study, row)
        photograph = {"image": sample.image, "truth": sample.mask} if sample else {}
        title = f"{row.model} on {row.id}{suffix}"
        rows, columns = extent(~np.isnan(found.iou))
        grid = found.xs[columns], found.ys[rows], found.iou[rows, columns], found.evaluated[rows, columns]
        yield click_view(*grid, found.size, found.standard, title, found.masks, **photograph)


def viewer(study: Study, name: str, caption: str, example: Study | None = None) -> Shown:
    """Every click map, the steepest cliff first. If none has its photograph, those of `example` lead."""
    if study.private:
        return note("This book is private, and a click map would show its object.")
    views = list(_views(study))
    if example and all(view.image is None for view in views):
        views = [*_views(example, ", from a smaller study"), *views]
    return show(viewer_html(views), name, caption) if views else note("No click map was measured.")


def _one_for_each_model(rows: pd.DataFrame) -> Iterator[pd.Series]:
    firsts = rows.drop_duplicates("model").sort_values("model").head(MOST_MODELS)
    return (row for _, row in firsts.iterrows())


def interactions(study: Study, rounds: tuple[int, ...]) -> list[Picture]:
    """For each model, those rounds on whichever object that keeps its masks gained the most by clicks."""
    rows = analysis.headline(study, "clicks")
    if "predictions" not in rows:
        return []
    rows = rows.assign(gain=rows.iou_at_20 - rows.iou_at_1).dropna(subset="predictions")
    rows = rows.sort_values("gain", ascending=False, kind="stable")
    return [
        Picture(image, f"{row.model} on {row.id}. {title}")
        for row in _one_for_each_model(rows)
        if (sample := sample_of(study, row))
        for image, title in round_pictures(row, sample, rounds)
    ]


def widest_gaps(study: Study) -> list[Picture]:
    """For each model, the object and round in which the worst and the best clicks lie farthest apart."""
    rows = analysis.table(study, "click_attack")
    if rows.empty:
        return []
    rows = rows[~rows.failed].sort_values("iou_delta", ascending=False, kind="stable")
    return [
        Picture(image, f"{row.model} on {row.id}. {title}")
        for row in _one_for_each_model(rows)
        if (sample := sample_of(study, row))
        for image, title in attack_pictures(row, sample)
    ]


def _counted(needed: pd.DataFrame, compared: pd.DataFrame, harmed: pd.DataFrame, setback: float) -> list[str]:
    if needed.empty:
        return []
    overall = analysis.overall(needed)
    said = [
        f"{where(needed)}, the mean number of clicks to an IoU of 0.9 is {for_each(overall, 'noc_90')}",
        f"the share of objects that need all {ROUNDS}, or more, is {for_each(overall, 'nof_90')}",
    ]
    pairs = analysis.overall(compared[compared.measure == "noc_90"])
    if len(pairs) < MOST_MODELS:
        said += [contrast(row) for _, row in pairs.iterrows()]
    worse, setbacks = (
        for_each(analysis.overall(harmed), name, ".1%") for name in ("worse_clicks", "setbacks")
    )
    said.append(f"the share of corrective clicks that lower IoU at all is {worse}")
    said.append(f"the share that lower it by over {setback:g} is {setbacks}")
    return list(map(sentence, said))


def _placed(gaps: pd.DataFrame) -> list[str]:
    if gaps.empty:
        return []
    gaps = analysis.overall(gaps)
    last = gaps.click.max()
    first, final = (for_each(gaps[gaps.click == click], "iou_delta") for click in (1, last))
    objects = count(gaps.objects.max(), "attacked object")
    said = [f"On {objects}, the best and the worst valid first click differ in IoU by {first}."]
    return [*said, f"After {last} clicks, the gap is {final}."] if last > 1 else said


def _boxed(costs: pd.DataFrame) -> list[str]:
    sloppy = analysis.overall(costs[(costs.start == "user") & (costs.measure == "noc_90")])
    if sloppy.empty or len(sloppy) > MOST_MODELS:
        return []
    each = listing(f"{change(row)} for {row.model}" for _, row in sloppy.iterrows())
    objects = count((sloppy.wins + sloppy.losses + sloppy.ties).max(), "object")
    return [f"On {objects}, a simulated user's box in place of the tight one changes NoC@90 by {each}."]


def finding(
    study: Study,
    needed: pd.DataFrame,
    compared: pd.DataFrame,
    harmed: pd.DataFrame,
    gaps: pd.DataFrame,
    costs: pd.DataFrame,
    setback: float,
) -> list[str]:
    """From the chapter's results of those names."""
    said = [*_counted(needed, compared, harmed, setback), *_placed(gaps), *_boxed(costs)]
    for name in ("clicks", "click_attack"):
        said += cautions(analysis.table(study, name))
    if unable := [model.name for model in study.models if "clicks" not in model.prompts]:
        said.append(f"No clicks are counted or attacked for {listing(unable)}, which cannot take several.")
    return list(dict.fromkeys(said))
