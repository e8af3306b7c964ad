"""The pictures of the heatmap, attack and users chapters."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.analysis import attacks, heatmaps, users
from segaudit.datasets.sample import Sample
from segaudit.measurements.boxgrid import Heatmap
from segaudit.measurements.drawn import CORNERS
from segaudit.pages.viewer import View, box_view, viewer_html
from segaudit.plots.heatmaps import draw_grid, draw_over_image
from segaudit.plots.pictures import overlays
from segaudit.plots.style import panel
from segaudit.report.photographs import sample_of
from segaudit.report.render import NOT_MEASURED, Picture, Shown, note, show
from segaudit.study import Study

_MOST_BOXES = 12
"""In one picture."""


def _title(row: pd.Series) -> str:
    return f"{row.model} on {row.id} ({row.dataset})"


def _views(study: Study, maps: pd.DataFrame, plausible: float) -> list[View]:
    views = []
    for _, row in heatmaps.most_telling_first(maps).iterrows():
        heatmap, sample = Heatmap.from_row(row), sample_of(study, row)
        if study.private:  # a mask has its object's shape
            heatmap.masks = {}
        image, truth = (sample.image, sample.mask) if sample else (None, None)
        views.append(box_view(heatmap, _title(row), image, truth, plausible))
    return views


def viewer(study: Study, maps: pd.DataFrame, plausible: float, example: Study | None = None) -> Shown:
    """All `maps` in one viewer, the most telling first. If none has a photograph, the `example`'s follow."""
    views = _views(study, maps, plausible)
    if not views:
        return note(NOT_MEASURED)
    caption = f"A plausible box has a CIoU loss of at most {plausible:.3f}. "
    if study.private:
        caption += "This book is private, so it shows no photograph and no mask."
    elif any(view.image is not None for view in views):
        caption += "The prediction is blue, and the true outline yellow."
    else:
        caption += "The prediction is blue. The photographs were absent when this page was built."
        if example:
            rows = heatmaps.maps(example)
            cliffs = heatmaps.cliffs(rows)
            rows = heatmaps.with_cliffs(rows, cliffs.assign(plausible=cliffs.ciou_loss <= plausible))
            examples = _views(example, rows, plausible)
            views += [replace(view, title=f"Example: {view.title}") for view in examples]
            caption += (
                " The menu's examples have theirs. They are of a smaller study, and enter no figure here."
            )
    return show(viewer_html(views), "viewer", caption)


def map_charts(study: Study, maps: pd.DataFrame) -> Iterator[Picture]:
    """For each map: IoU in the image's frame, IoU by size, and which boxes were evaluated, unless all."""
    for _, row in maps.iterrows():
        heatmap, sample = Heatmap.from_row(row), sample_of(study, row)
        figure, axes = panel()
        draw_over_image(axes, heatmap, sample.image if sample else None)
        yield Picture(figure, f"{_title(row)}: IoU at each box's corners.", inverts=False)
        figure, axes = panel()
        draw_grid(axes, heatmap)
        yield Picture(figure, "By size. The cross is the tight box, and cliffs are red.", inverts=False)
        if row.evaluations < row.cells:
            figure, axes = panel()
            draw_grid(axes, heatmap, evaluated=True)
            yield Picture(figure, f"{row.evaluations:,} of {row.cells:,} were evaluated.", inverts=False)


def _first_with_a_photograph(study: Study, ranked: pd.DataFrame) -> Iterator[tuple[pd.Series, Sample]]:
    """For each model, the first of the `ranked` rows whose dataset is at hand."""
    for _, rows in ranked.drop_duplicates(["model", "dataset"]).groupby("model", observed=True):
        for _, row in rows.iterrows():
            if sample := sample_of(study, row):
                yield row, sample
                break


def largest_drops(study: Study, budget: float | None = None) -> list[Picture]:
    """The tight, worst and best box of the object on which each model loses most, in the quoted search."""
    rows = attacks.quoted(attacks.searches(study), budget)
    ranked = rows.assign(lost=rows.iou_tight - rows.iou_min).sort_values(
        "lost", ascending=False, kind="stable"
    )
    pictures = []
    for row, sample in _first_with_a_photograph(study, ranked[~ranked.failed]):
        layers = [(analysis.stored_mask(row, f"prediction_{end}"), row[f"box_{end}"]) for end in attacks.ENDS]
        images = overlays(sample.image, sample.mask, layers)
        for (end, box), image in zip(attacks.ENDS.items(), images, strict=True):
            pictures.append(Picture(image, f"{row.model}, {box}: IoU {row[f'iou_{end}']:.2f}. {row.id}"))
    return pictures


def widest_spreads(study: Study) -> list[Picture]:
    """The boxes on the object whose IoU varies most, for each model. Of single boxes, the worst."""
    boxes = users.boxes(study)
    boxes = boxes[~boxes.failed].sort_values("iou", kind="stable")
    best = boxes.groupby(["dataset", "model", "id"], observed=True).iou.transform("max")
    ranked = boxes.assign(spread=best - boxes.iou).sort_values("spread", ascending=False, kind="stable")
    pictures = []
    for row, sample in _first_with_a_photograph(study, ranked):
        same = boxes[(boxes.dataset == row.dataset) & (boxes.model == row.model) & (boxes.id == row.id)]
        corners = same[CORNERS].to_numpy(float)
        shown = {f"worst box: IoU {same.iou.min():.2f}": corners[0]}
        if len(corners) > 1:
            some = corners[np.unique(np.linspace(0, len(corners) - 1, _MOST_BOXES).astype(int))]
            shown = {f"{len(some)} of {len(corners)} boxes": some} | shown
            shown[f"best box: IoU {same.iou.max():.2f}"] = corners[-1]
        no_mask = np.zeros_like(sample.mask)  # the table keeps none
        images = overlays(sample.image, sample.mask, [(no_mask, prompts) for prompts in shown.values()])
        for title, image in zip(shown, images, strict=True):
            pictures.append(Picture(image, f"{row.model}, {title}. {row.id}, {users.SOURCES[row.source]}"))
    return pictures


def grids(maps: pd.DataFrame) -> Iterator[Picture]:
    """IoU by size for each map, with the models' maps of one object next to each other."""
    for _, row in maps.sort_values(["dataset", "id", "model"]).iterrows():
        figure, axes = panel()
        draw_grid(axes, Heatmap.from_row(row))
        yield Picture(figure, _title(row), inverts=False)
