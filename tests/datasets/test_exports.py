"""What annotation tools export: CVAT, LabelMe, Ultralytics, Roboflow, FiftyOne and SA-1B."""

import base64
import io
import json
import zlib

import cv2
import numpy as np
import pytest
from pictures import BAND, BAR, DISC, HEIGHT, PHOTO, WIDTH, indexed, paint, same_masks, write
from pycocotools import mask as rle

import segaudit as sa
from segaudit.errors import SegauditError

BAR_CORNERS = [[34, 22], [51, 22], [51, 33], [34, 33]]
SAVED_AS = pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: (text + "\n\n").replace("\n", " \r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["plain", "windows", "utf-16"],
)


def write_json(path, content):
    return write(path, json.dumps(content).encode())


def runs(mask):
    return {"size": [HEIGHT, WIDTH], "counts": rle.encode(np.asfortranarray(mask))["counts"].decode()}


def as_png(array, tmp_path):
    path = write(tmp_path / ".embedded.png", array)
    return base64.b64encode(path.read_bytes()).decode()


def coco(path, annotations, files=("a.png",), **more):
    images = [{"id": n, "file_name": file, "width": WIDTH, "height": HEIGHT} for n, file in enumerate(files)]
    annotations = [{"id": n, "image_id": 0, **item} for n, item in enumerate(annotations)]
    return write_json(path, {"images": images, "annotations": annotations, "categories": [], **more})


POLYGON, BRUSH = (
    {"segmentation": [[34, 22, 52, 22, 52, 34, 34, 34]]},
    {"segmentation": runs(DISC), "iscrowd": 1},
)


@pytest.mark.parametrize(
    ("annotations", "more", "options", "masks"),
    [
        ([BRUSH], {}, {}, [DISC]),
        ([POLYGON, BRUSH | {"attributes": {"occluded": False}}], {}, {}, [BAR, DISC]),
        ([POLYGON, BRUSH], {"licenses": [{"name": "", "id": 0, "url": ""}]}, {}, [BAR, DISC]),
        ([POLYGON, BRUSH], {}, {}, [BAR]),
        ([POLYGON, BRUSH], {}, {"crowds": "objects"}, [BAR, DISC]),
    ],
)
def test_cvats_crowds_are_objects_and_others_are_not(tmp_path, annotations, more, options, masks):
    write(tmp_path / "images/Test/a.png", PHOTO)
    coco(tmp_path / "annotations/instances_Test.json", annotations, **more)
    assert same_masks(sa.load_dataset(tmp_path, **options), *masks)


def test_a_stale_folder_is_dropped_unless_that_leads_to_another_image(tmp_path):
    for name in "ab":
        write(tmp_path / f"images/{name}.png", PHOTO)
    files = ["a.png", "..\\label\\b.png", "gone/a.png"]
    coco(tmp_path / "c.json", [POLYGON | {"image_id": n} for n in range(3)], files)
    data = sa.load_dataset(tmp_path)
    assert len(data) == 2 and [name for name, _ in data.skipped] == ["gone/a"]


@SAVED_AS
@pytest.mark.parametrize("with_instances", [True, False])
def test_cvats_label_map_gives_classes_and_the_background(tmp_path, saved, with_instances):
    text = "# label:color_rgb:parts:actions\nröd spot:0,0,200::\nbackground:10,128,0::\nscar:255,255,255::"
    write(tmp_path / "labelmap.txt", saved(text))
    write(tmp_path / "JPEGImages/a b.png", PHOTO)
    write(tmp_path / "ImageSets/Segmentation/default.txt", saved("a b"))
    write(
        tmp_path / "SegmentationClass/a b.png",
        paint((DISC, (0, 0, 200)), (BAR, [255] * 3), ground=(10, 128, 0)),
    )
    if with_instances:
        write(tmp_path / "SegmentationObject/a b.png", paint((DISC, (0, 128, 0)), (BAR, (128, 0, 0))))
    data = sa.load_dataset(tmp_path, split="default")
    assert same_masks(data, DISC, BAR) and data.labels == ["röd spot", "scar"] and not data.credit


def test_a_label_map_with_no_colours_means_vocs(tmp_path):
    write(tmp_path / "labelmap.txt", b"background:::\npolyp:::\nulcer:::\n")
    write(tmp_path / "photos/a.png", PHOTO)
    write(tmp_path / "SegmentationClass/a.png", paint((DISC, (0, 128, 0))))
    with pytest.raises(SegauditError, match="without its images"):
        sa.load_dataset(tmp_path)
    assert sa.load_dataset(tmp_path, images="photos").labels == ["ulcer"]


@SAVED_AS
def test_labelmes_voc_export_has_its_own_classes_holes_and_ignored_pixels(tmp_path, saved):
    write(tmp_path / "class_names.txt", saved("_background_\npolyp\nulcer"))
    write(tmp_path / "JPEGImages/2011_000003.png", PHOTO)
    write(tmp_path / "SegmentationObject/2011_000003.png", indexed(paint((DISC, 1), (BAR, 2)), range(9)))
    write(tmp_path / "SegmentationClass/2011_000003.png", indexed(paint((DISC, 2), (BAND, 255)), [9] * 768))
    (sample,) = sa.load_dataset(tmp_path)
    assert (
        sample.label == "ulcer" and np.array_equal(sample.mask, DISC) and np.array_equal(sample.ignore, BAND)
    )


@pytest.mark.parametrize(
    "text", ["Pixel Value, Class\n0, background\n1, crack", 'Pixel Value;Class\r\n1;"crack";']
)
def test_roboflows_masks_have_classes_and_its_copies_are_one_group(tmp_path, text):
    for name in ("a_jpg.rf.0a1b", "a_jpg.rf.2c3d", "b_jpg.rf.4e5f"):
        write(tmp_path / f"train/{name}.jpg", PHOTO)
        write(tmp_path / f"train/{name}_mask.png", paint((DISC, 1)))
    write(tmp_path / "train/_classes.csv", text.encode())
    data = sa.load_dataset(tmp_path)
    assert data.labels == ["crack"] * 3 and data.groups == ["a", "a", "b_jpg.rf.4e5f"]


def shape(label, points, kind="polygon", group=None, **more):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group, **more}


def test_labelmes_shapes(tmp_path):
    shapes = [
        shape("cell", [[5, 6], [25, 26]], "mask", mask=as_png(DISC[6:27, 5:26], tmp_path)),
        shape("rod", [[51, 33], [43, 22]], "rectangle", 0),
        shape("rod", [[34, 22], [42, 22], [42, 33], [34, 33]], group=0),
        shape("cell", [[45, 8], [45, 11]], "circle"),
        shape("tip", [[3, 3]], "point"),
        shape("_background_", [[14, 15], [16, 17]], "rectangle"),
        shape("__ignore__", [[0, 38], [55, 39]], "rectangle"),
    ]
    write(tmp_path / "a.png", PHOTO)
    write(tmp_path / "b.png", PHOTO)
    write_json(tmp_path / "a.json", {"shapes": shapes, "imagePath": "renamed.png"})
    data = sa.load_dataset(tmp_path)
    ring, rod, circle = data
    assert data.labels == ["cell", "rod", "cell"] and np.array_equal(rod.mask, BAR)
    assert (ring.mask <= DISC).all() and ring.mask.sum() == 317 - 9 and ring.ignore.sum() == 2 * WIDTH
    assert circle.tight_box.tolist() == [42, 5, 48, 11]
    assert data.skipped == [("b", "image with no mask"), ("a#4", "annotation with no mask")]


@pytest.mark.parametrize("label", [None, ""])
def test_a_labelme_shape_with_no_label_has_no_class(tmp_path, label):
    write(tmp_path / "a.png", PHOTO)
    write_json(tmp_path / "a.json", {"shapes": [shape(label, BAR_CORNERS)], "imagePath": "a.png"})
    data = sa.load_dataset(tmp_path)
    assert same_masks(data, BAR) and data.labels == [None]


@pytest.mark.parametrize("place", ["embedded", "images/a.png", "../elsewhere/x.png"])
def test_labelmes_image_is_found(tmp_path, place):
    content = {"shapes": [shape("rod", BAR_CORNERS)], "imagePath": "..\\" + place.replace("/", "\\")}
    if place == "embedded":
        content["imageData"] = as_png(PHOTO, tmp_path)
    write_json(tmp_path / "set/labels/a.json", content)
    if place != "embedded":
        write(tmp_path / "set" / place, PHOTO)
    data = sa.load_dataset(tmp_path / "set")
    assert same_masks(data, BAR) and np.array_equal(data[0].image, PHOTO)


def test_sa1b(tmp_path):
    about = {"width": WIDTH, "height": HEIGHT}
    for number, masks in enumerate([[DISC, BAR], [BAND]]):
        write(tmp_path / f"images/sa_{number}.png", PHOTO)
        annotations = [{"id": 70 + n, "segmentation": runs(mask)} for n, mask in enumerate(masks)]
        write_json(tmp_path / f"annotations/sa_{number}.json", {"image": about, "annotations": annotations})
    data = sa.load_dataset(tmp_path)
    assert data.ids == ["sa_0#70", "sa_0#71", "sa_1"] and same_masks(data, DISC, BAR, BAND)


def yolo_row(index, mask):
    """As Ultralytics converts a mask: its contour, in shares of the image, to six decimals."""
    contour = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    return " ".join([str(index), *(f"{share:.6f}" for share in (contour / (WIDTH, HEIGHT)).ravel())])


@SAVED_AS
@pytest.mark.parametrize(
    "spelt", [str, lambda row: row.replace(" ", ","), lambda row: row.replace(" ", ";").replace(".", ",")]
)
def test_yolo_polygons_give_back_their_masks(tmp_path, saved, spelt):
    rows = [yolo_row(1, DISC), yolo_row(0, BAR), yolo_row(0, BAR), "0 0.5 0.5 0.1 0.1", "0 9 9 20 9 20 20"]
    write(tmp_path / "images/val/a.1.png", PHOTO)
    write(tmp_path / "labels/val/a.1.txt", saved("\n".join(map(spelt, rows))))
    write(
        tmp_path / "data.yaml",
        saved("path: C:\\old\ntrain: images/train\nval: images\\val\nnames: [no, 007]"),
    )
    data = sa.load_dataset(tmp_path)
    assert same_masks(data, DISC, BAR) and data.labels == ["007", "no"]
    assert [reason.split(":")[0] for _, reason in data.skipped] == [
        "annotation with no mask",
        "malformed shape",
    ]


def test_yolos_splits_as_roboflow_and_cvat_write_them(tmp_path):
    for split, mask in (("train", DISC), ("valid", BAR)):
        write(tmp_path / split / "images/a.png", PHOTO)
        write(tmp_path / split / "labels/a.txt", yolo_row(0, mask).encode())
    write(tmp_path / "val.txt", b"data/valid/images/a.png\n")
    for val in ("../valid/images", "val.txt"):
        path = write(tmp_path / "data.yaml", f"train: ../train/images\nval: {val}\nnames:\n  0: rod".encode())
        with pytest.raises(SegauditError, match=r"splits train, val\. Set `split`"):
            sa.load_dataset(tmp_path)
        assert same_masks(sa.load_dataset(path, split="valid"), BAR)
    assert sa.load_dataset(tmp_path, split="all").ids == ["train/a", "val/a"]
    assert sa.load_dataset(tmp_path / "valid").labels == ["rod"]


@pytest.mark.parametrize("text", ["names: [a]\nkpt_shape: [17, 3]", "names: " + "[" * 3000, "names: [[a]]"])
def test_a_yolo_description_of_something_else_gets_one_line(tmp_path, text):
    with pytest.raises(SegauditError, match="not a YOLO dataset's description"):
        sa.load_dataset(write(tmp_path / "data.yaml", text.encode()))


def packed(array):
    np.save(file := io.BytesIO(), array)
    return {"$binary": {"base64": base64.b64encode(zlib.compress(file.getvalue())).decode(), "subType": "00"}}


def test_fiftyones_own_export(tmp_path):
    box = (np.array([5, 6, 21, 21]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]).tolist()
    outline = (np.array(BAR_CORNERS) / (WIDTH, HEIGHT)).tolist()
    sample = {
        "filepath": "data/a.png",
        "tags": ["validation"],
        "found": {"detections": [{"label": "cell", "bounding_box": box, "mask": packed(DISC[6:27, 5:26])}]},
        "drawn": {"polylines": [{"label": "rod", "points": [outline], "filled": True}]},
        "inline": {"mask": packed(paint((BAND, 3)))},
        "on_disk": {"mask_path": "fields/on_disk/a.png"},
    }
    write(tmp_path / "data/a.png", PHOTO)
    write(tmp_path / "fields/on_disk/a.png", paint((BAR, 3)))
    write_json(tmp_path / "samples.json", {"samples": [sample]})
    write_json(tmp_path / "metadata.json", {"default_mask_targets": {"3": "rim"}})
    with pytest.raises(SegauditError, match="Set `field`"):
        sa.load_dataset(tmp_path)
    expected = {
        "found": (DISC, "cell"),
        "drawn": (BAR, "rod"),
        "inline": (BAND, "rim"),
        "on_disk": (BAR, "rim"),
    }
    for field, (mask, label) in expected.items():
        data = sa.load_dataset(tmp_path, field=field, split="val")
        assert same_masks(data, mask) and (data.ids, data.labels) == (["a"], [label])
