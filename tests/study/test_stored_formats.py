"""Studies that earlier releases stored still open whole. tests/stored has one of each format, as written."""

import json
from pathlib import Path

import pandas as pd
import pytest

from segaudit.measurements.boxgrid import Heatmap
from segaudit.study import Study

FOLDERS = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_row_is_read_and_gives_the_means_that_were_stored(folder, tmp_path):
    study = Study.open(out=folder).copy_to(tmp_path)
    assert set(study.settings.tables) == {table.name for table in (folder / "results").glob("*/")}
    for name in study.settings.tables:
        assert len(study.table(name)) == len(pd.read_parquet(folder / "results" / name))
    for _, row in study.table("heatmap").iterrows():
        assert len(Heatmap.from_row(row).cliffs) == row.cliffs

    def means(summary):
        kept = [mean for mean in summary["means"] if mean["table"] != "stress"]  # now one for each condition
        return {(mean["table"], mean["model"], mean["metric"]): mean["value"] for mean in kept}

    assert means(study.summary()) == pytest.approx(means(json.loads((folder / "summary.json").read_bytes())))
