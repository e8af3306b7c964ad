"""A table as the file that a command such as `evaluate` writes."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from segaudit.analysis.clicks import by_round
from segaudit.datasets.sample import Sample
from segaudit.measurements.boxgrid import Heatmap
from segaudit.measurements.clickgrid import ClickMap
from segaudit.metrics import decode_mask
from segaudit.plots.clicks import attack_pictures, plot_click_map, round_pictures, sheet
from segaudit.plots.pictures import overlays
from segaudit.study import Study
from segaudit.writing import writing

_ROUNDS = (1, 2, 3, 5, 10, 20)
"""Those of an interaction that its picture shows."""


def _cells(row: pd.Series) -> pd.DataFrame:
    found = Heatmap.from_row(row)
    cells = pd.DataFrame(found.boxes.reshape(-1, 4), columns=["x1", "y1", "x2", "y2"])
    names = row[["model", "dataset", "id", "mask_choice"]]
    return pd.DataFrame({**names, **cells, "iou": found.iou.ravel(), "evaluated": found.evaluated.ravel()})


def _clicks(row: pd.Series) -> pd.DataFrame:
    names = row[["model", "dataset", "id", "mask_choice"]]
    return pd.DataFrame({**names, **ClickMap.from_row(row).cells()})


def flat(table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each object, attack, round of clicks or cell of a map, without the stored masks."""
    if table == "heatmap":
        return pd.concat(_cells(row) for _, row in rows.iterrows())
    if table == "click_map":
        return pd.concat(_clicks(row) for _, row in rows.iterrows())
    if table == "clicks":
        rows = by_round(rows)
    if table == "click_attack":  # Parquet gives arrays of arrays, which would be written as Python's repr
        paths = rows.filter(like="clicks_").map(lambda path: np.stack(path).tolist(), na_action="ignore")
        rows = rows.assign(**paths)
    if table == "primary":
        rows = rows[rows.chosen & (rows.border == "ignored")].drop(columns=["chosen", "border"])
    return rows.drop(columns=["rank", *(name for name in rows if name.startswith("prediction"))])


def _attack_figure(row: pd.Series, sample: Sample) -> Figure:
    ends = {"min": "Worst box", "tight": "Tight box", "max": "Best box"}
    layers = [
        (decode_mask(row[f"prediction_{end}"], sample.mask.shape), np.array(row[f"box_{end}"]))
        for end in ends
    ]
    figure = Figure((10, 3.8), dpi=150, layout="constrained")
    for axes, picture, end in zip(
        figure.subplots(1, 3), overlays(sample.image, sample.mask, layers), ends, strict=True
    ):
        axes.imshow(picture)
        axes.set_title(f"{ends[end]}: IoU {row[f'iou_{end}']:.3f}")
        axes.set_axis_off()
    return figure


def write_pictures(study: Study, table: str, rows: pd.DataFrame, out: Path) -> list[Path]:
    """A picture for each row. Several are numbered, and each says what it shows."""
    if table == "click_attack":
        rows = rows[rows.click == rows.click.max()]
    paths = [out.with_stem(f"{out.stem}-{n + 1}") for n in range(len(rows))] if len(rows) > 1 else [out]
    for path, (_, row) in zip(paths, rows.iterrows(), strict=True):
        sample = study.sample(row.dataset, row.id)
        assert sample is not None
        title = f"{row.model} on {row.id}"
        if table == "heatmap":
            found = Heatmap.from_row(row)
            found.image = sample.image
            figure = found.plot()
        elif table == "click_map":
            figure = plot_click_map(ClickMap.from_row(row), sample.image)
        elif table == "clicks":
            figure = sheet(round_pictures(row, sample, _ROUNDS))
        elif table == "click_attack":
            figure = sheet(attack_pictures(row, sample))
        else:
            figure = _attack_figure(row, sample)
            title += ", the paper's attack" if row.method == "paper" else f", budget {row.budget:g}"
        figure.suptitle(title, parse_math=False)
        with writing(path):
            figure.savefig(path)
    return paths
