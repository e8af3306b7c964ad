"""Heatmaps: IoU for every box about the tight box's centre, and the cliffs between neighbours."""

from collections.abc import Callable, Iterator

import pandas as pd

from segaudit.measurements.boxgrid import Heatmap
from segaudit.pages.viewer import box_view, viewer_html
from segaudit.plots import heatmaps as draw
from segaudit.plots.style import panel
from segaudit.report import blocks, show, words
from segaudit.report.blocks import Block, Record
from segaudit.report.results import Results, split
from segaudit.report.words import cell, count


def _step(row: pd.Series) -> str:
    return "one pixel" if row.step == 1 else f"{row.step} pixels"


def finding(results: Results) -> show.Finding:
    def say(rows: pd.DataFrame) -> Iterator[str]:
        for model, part in split(rows, "model"):
            row, boxes = part.loc[part.steepest_drop.idxmax()], count(part.evaluations.sum(), "box", "boxes")
            if not row.cliffs:
                yield show.Lead(f"For {model}, no cliff was found among the {boxes} evaluated.")
                continue
            cliff = Heatmap.from_row(row).cliffs.iloc[0]
            yield show.Lead(
                f"For {model}, changing a box's width or height by {_step(row)} can take IoU from "
                f"{cliff.iou_high:.2f} to {cliff.iou_low:.2f}. The {boxes} evaluated hold "
                f"{count(part.cliffs.sum(), 'cliff')}."
            )

    return show.finding(results.table("heatmap"), say, show.box_notes(results, "heatmap"))


def overview(maps: pd.DataFrame) -> Block:
    def records(rows: pd.DataFrame) -> Iterator[Record]:
        for _, row in rows.iterrows():
            yield {
                "Model": row.model,
                "Object": row.id,
                "Boxes evaluated": blocks.Number(f"{row.evaluations:,}\nof {row.cells:,}"),
                "IoU-Tight": cell(row.iou_tight),
                "Cliffs": cell(row.cliffs, ",.0f"),
                "Steepest cliff": cell(row.steepest_drop) if row.cliffs else blocks.Number("none"),
            }

    return show.table(maps, records, "A row for each map.")


def _title(row: pd.Series) -> Block:
    return blocks.text(f"{row.model} on {row.id} ({row.dataset})", "strong")


def _one_map(results: Results, row: pd.Series) -> Block:
    heatmap, (image, truth) = Heatmap.from_row(row), results.pixels(row)
    figure, axes = panel()
    draw.draw_over_image(axes, heatmap, image)
    panels = [blocks.panel(figure, "IoU at each box's corners", "A map of IoU in the image's frame.", False)]
    figure, axes = panel()
    draw.draw_grid(axes, heatmap)
    panels.append(blocks.panel(figure, "IoU by size; the cross is the tight box", "A map of IoU.", False))
    for picture, title in draw.cliff_pictures(heatmap, image, truth):
        panels.append(blocks.panel(picture, title, "The mask on one side of the steepest cliff."))
    if row.evaluations < row.cells:
        figure, axes = panel()
        draw.draw_grid(axes, heatmap, evaluated=True)
        title = f"{row.evaluations:,} of {words.count(row.cells, 'box', 'boxes')} were evaluated"
        panels.append(blocks.panel(figure, title, "A map of the boxes evaluated.", False))
    caption = (
        f"The steepest cliff's two masks. {results.picture_note(row)}"
        if row.cliffs
        else "No cliff was found."
    )
    absent = " No photograph is shown." * (image is None and not row.cliffs)
    return _title(row) + blocks.grid(panels, f"The map, in steps of {_step(row)}. {caption}{absent}")


def _viewer(results: Results, row: pd.Series) -> Block:
    html = str(viewer_html([box_view(Heatmap.from_row(row), row.id, *results.pixels(row))]))
    return (_title(row) + Block(html)).inside("figure")


def _each(results: Results, one: Callable[[Results, pd.Series], Block]) -> Block:
    def draw(results: Results, rows: pd.DataFrame) -> Block:
        return blocks.join(one(results, row) for _, row in rows.iterrows())

    return show.photographs(results, lambda study: study.table("heatmap"), draw, worth_bare=one is _one_map)


def maps(results: Results) -> Block:
    return _each(results, _one_map)


def viewers(results: Results) -> Block:
    return _each(results, _viewer)
