import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.detections import read_detections
from segaudit.measurements.users import score_drawn

DATA = [ellipse(id="000007"), ellipse(id="pair#1"), ellipse(centre=(70, 50), radii=(5, 5), id="pair#2")]
PERFECT = {"image_id": 7, "category_id": 1, "bbox": [18, 14, 41, 29], "score": 0.9}


def read(folder, results, data=DATA, encoding="utf-8", **options):
    text = results if isinstance(results, str) else json.dumps(results)
    (folder / "detections.json").write_text(text, encoding=encoding)
    return read_detections(folder / "detections.json", data, **options)


def crowded_coco(folder, rng):
    """Overlapping objects. An image's id is the name of another image, and the last image has no object."""
    images, annotations, results = [], [], []
    for number in range(8):
        Image.new("RGB", (80, 60)).save(folder / f"{7 - number}.png")
        images.append({"id": number, "file_name": f"{7 - number}.png", "width": 80, "height": 60})
        results.append({"image_id": number, "category_id": 1, "bbox": [0, 0, 30, 30], "score": 0.5})
        for _ in range(6 if number < 7 else 0):
            mask = ellipse(centre=rng.integers(25, 45, 2), radii=rng.integers(8, 16, 2)).mask
            coded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
            box = coco_mask.toBbox(coded)
            common = {"image_id": number, "category_id": int(rng.integers(1, 3))}
            shape = {"segmentation": coded | {"counts": coded["counts"].decode()}, "bbox": box.tolist()}
            annotations.append({"id": len(annotations) + 1, "iscrowd": 0, "area": 99, **common, **shape})
            for _ in range(rng.integers(3)):
                near = (box + rng.normal(0, 2.5, 4)).tolist()
                results.append(common | {"bbox": near, "score": round(rng.random(), 1)})
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    coco = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(coco))
    # COCOeval breaks ties of score by category, and then by place in the file.
    return sorted(results, key=lambda result: result["category_id"])


@pytest.mark.parametrize("min_overlap", [0.5, 0.75])
def test_the_matches_are_those_of_cocoeval(tmp_path, min_overlap):
    results = crowded_coco(tmp_path, np.random.default_rng(0))
    found = read(tmp_path, results, sa.load_dataset(tmp_path / "instances.json"), min_overlap=min_overlap)

    truth = COCO(tmp_path / "instances.json")
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "detections.json")), "bbox")
    evaluation.params.useCats, evaluation.params.iouThrs = 0, [min_overlap]
    evaluation.params.areaRng = [[0, 1e10]]
    evaluation.evaluate()
    theirs = {
        annotation: int(match)
        for image in evaluation.evalImgs
        for annotation, match in zip(image["gtIds"], image["gtMatches"][0], strict=True)
    }
    ours = {int(box.id.partition("#")[2]): [box.x1, box.y1] for box in found.boxes.itertuples()}
    assert ours == {
        annotation: results[match - 1]["bbox"][:2] for annotation, match in theirs.items() if match
    }
    false = sorted(set(range(len(results))) - {match - 1 for match in theirs.values()})
    assert found.unmatched.index.tolist() == false
    assert found.counts == {"found": len(ours), "missed": 42 - len(ours), "unmatched": len(false)}
    assert min(found.counts.values()) > 5 and [name for name, _ in found.skipped] == ["7"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_perfect_detection_is_the_tight_box_and_is_scored_as_a_detector_s(tmp_path, encoding):
    past_the_edge = {"image_id": "pair.jpg", "bbox": [65, 45, 11, 16], "score": 0.2}
    found = read(tmp_path, [PERFECT, past_the_edge], encoding=encoding)
    boxes = found.boxes.set_index("id")
    assert boxes[["x1", "y1", "x2", "y2"]].to_numpy().tolist() == [[18, 14, 58, 42], [65, 45, 75, 59]]
    assert boxes.overlap.tolist() == [1, 11 / 16] and found.missed == ["pair#1"]
    [scored] = score_drawn(StandIn(), DATA[0], boxes.loc[["000007"]]).to_dict("records")
    assert (scored["source"], scored["ciou_loss"], scored["iou"]) == ("detector", 0, 1)
    assert read(tmp_path, [PERFECT, past_the_edge], min_score=0.5).counts["found"] == 1


def test_a_file_name_comes_before_an_id(tmp_path):
    assert read(tmp_path, [PERFECT | {"file_name": "pair.png"}]).boxes.id.tolist() == ["pair#1"]


CORNERS = [PERFECT | {"image_id": name, "bbox": [18, 14, 59, 43]} for name in (7, "pair")]
REFUSED = {
    "cut short": ('[{"image_id": 7', "is not JSON"),
    "nested without end": ("[" * 100_000, "is not JSON"),
    "annotations": ({"images": [], "annotations": []}, "is not COCO results"),
    "empty": ([], "holds no detections"),
    "no score": ([PERFECT, {"image_id": 7, "bbox": [1, 2, 3, 4]}], "detection 2, score: Field required"),
    "not a number": ([PERFECT | {"bbox": [1, 2, float("nan"), 4]}], "detection 1, bbox"),
    "a negative size": ([PERFECT | {"bbox": [1, 2, -3, 4]}], "detection 1, bbox"),
    "another dataset": ([PERFECT | {"image_id": 8}], "image_id '8' is no id or name like '000007'"),
    "shares of the image": ([PERFECT | {"bbox": [0.2, 0.2, 0.5, 0.5]}], "in pixels"),
    "two corners": (CORNERS, "seems to hold two corners"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_what_is_not_a_detector_s_results_is_named(tmp_path, form):
    results, message = REFUSED[form]
    with pytest.raises(sa.SegauditError, match=message):
        read(tmp_path, results)
