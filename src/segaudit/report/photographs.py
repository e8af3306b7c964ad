"""Stored masks and prompts, drawn on their objects' photographs. Without a photograph there is no picture."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from segaudit import analysis
from segaudit.datasets.sample import Sample
from segaudit.plots.pictures import overlays
from segaudit.report.render import Picture, Shown, note, show
from segaudit.study import Study

COLOURS = "The prediction is blue, the true outline yellow, and the prompt white."
_STAND_IN = (
    "These pictures are of a smaller study of the same models, and enter no figure here. They stand in for "
    "photographs that were absent when this page was built."
)


def sample_of(study: Study, row: pd.Series) -> Sample | None:
    """A row's object, unless the study is private or its data is absent or changed."""
    return study.sample(row.get("of_dataset", row.dataset), row.id)


def gallery(
    study: Study,
    draw: Callable[[Study], list[Picture]],
    name: str,
    caption: str,
    *,
    example: Study | None = None,
    columns: int = 3,
) -> Shown:
    """Show the pictures that `draw` makes of a study, or else of its `example`, or say why there are none."""
    if study.private:
        return note("This book is private, so it shows no photograph.")
    if pictures := draw(study):
        return show(pictures, name, caption, columns=columns)
    if example and (pictures := draw(example)):
        return note(_STAND_IN) + show(pictures, name, caption, columns=columns)
    return note(
        "There is no picture: this was not measured, or the data was absent when this page was built."
    )


def masks(study: Study, rows: pd.DataFrame, kind: str = "kind") -> list[Picture]:
    """A picture for each of some primary results, titled with its model and its column `kind`."""
    pictures = []
    for _, row in rows.iterrows():
        if (sample := sample_of(study, row)) is None:
            continue
        (image,) = overlays(sample.image, sample.mask, [(analysis.stored_mask(row), row.coordinates)])
        score = "" if np.isnan(row.score) else f", score {row.score:.2f}"
        name = f"{row.dataset}, {row.id}" if len(study.datasets) > 1 else row.id
        pictures.append(Picture(image, f"{row.model}, {row[kind]}: IoU {row.iou:.2f}{score}. {name}"))
    return pictures
