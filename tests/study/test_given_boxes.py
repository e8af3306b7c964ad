"""Boxes that come with a dataset: what a study scores, and what it says it left out."""

import json

import pytest
from stand_in import StandIn
from studies import write_study

import segaudit as sa
from segaudit.measurements.drawn import UNKNOWN_ID
from segaudit.study import Study


def finished(folder, boxes, **settings):
    data = [{"source": "discs", "boxes": boxes}]
    file = write_study(folder, data=data, models=["near.py"], tables=["users"], objects={}, **settings)
    Study.open(file).run()
    return Study.open(out=folder / "out")


@pytest.mark.parametrize("private", [False, True])
def test_boxes_on_unknown_ids_are_among_the_skips(tmp_path, private):
    (tmp_path / "saved" / "monday").mkdir(parents=True)
    rows = "id,x1,y1,x2,y2\nsmith00,4,5,22,24\njones,1,2,3,4\njones,1,2,3,5"
    (tmp_path / "saved" / "monday" / "boxes.csv").write_text(rows)
    study = finished(tmp_path, "saved", private=private)
    assert study.table("users").x2.tolist() == [22]
    listed = ["withheld", "withheld"] if private else ["jones", UNKNOWN_ID]
    assert study.skipped()[["name", "reason"]].to_numpy().tolist() == [listed] * 2


def test_a_detector_s_boxes_are_a_source_of_their_own_and_are_never_fitted(tmp_path):
    results = [
        {"image_id": "smith02", "category_id": 1, "bbox": [27.5, 4, 10, 8], "score": 0.9},
        {"image_id": "smith02", "category_id": 1, "bbox": [28, 4, 9, 8], "score": 0.4},
        {"image_id": "jones", "category_id": 1, "bbox": [28, 4, 9, 8], "score": 0.9},
    ]
    (tmp_path / "detections.json").write_text(json.dumps(results))
    study = finished(tmp_path, "detections.json")
    [row] = study.table("users").to_dict("records")
    assert (row["source"], row["id"], row["x1"], row["x2"]) == ("detector", "smith02#2", 27.5, 36.5)
    sample = study.sample("discs", "smith02#2")
    assert row["iou"] == sa.score_boxes(StandIn(), sample, [[27.5, 4, 36.5, 11]], "single")[0]
    assert study.datasets[0].detections == {"found": 1, "missed": 4, "unmatched": 2}
    assert study.skipped().name.tolist() == ["jones"]
    with pytest.raises(sa.SegauditError, match="needs boxes that people drew"):
        finished(tmp_path, "detections.json", attack={"realism": "fitted"})
