"""Recognising a path, pairing its files, and getting a dataset by name."""

import json
import random
import unicodedata
from urllib.error import URLError

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import (
    BAND,
    BAR,
    DISC,
    HEIGHT,
    PHOTO,
    WHITE_DISC,
    WIDTH,
    folder,
    indexed,
    paint,
    same_masks,
    write,
)
from PIL import Image
from pycocotools import mask as rle

import segaudit as sa
from segaudit.datasets.layouts import coco
from segaudit.errors import SegauditError

NAMES = [
    "a",
    "a.b",
    "a.b.c",
    "a b (1)",
    "[x]",
    "café",
    "изображение",
    "猫",
    "face_mask",
    "=1+1",
    "$x$ {glue} `y`",
]
COLOURS = paint((DISC, (0, 0, 200)), (BAR, (200, 0, 0)))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("Images/{}.PNG", "GT/{}_mask.bmp"),
        ("img/{}.png", "gt/{}.png"),
        ("release/v1/images/x/{}.png", "release/v1/labels/x/{}.png"),
        ("{}.png", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
    ],
)
def test_files_are_paired_by_their_whole_stem(tmp_path, image, mask):
    for number, name in enumerate(NAMES):
        write(tmp_path / image.format(name), np.full_like(PHOTO, number), format="PNG")
        write(tmp_path / mask.format(unicodedata.normalize("NFD", name)), np.roll(WHITE_DISC, number, axis=1))
    for junk in ("._a.png", ".DS_Store", "Thumbs.db", "a.mat", ".ipynb_checkpoints/a.png", "__MACOSX/a.png"):
        for side in (image, mask):
            write((tmp_path / side).parent / junk, b"junk")
    data = sa.load_dataset(tmp_path)
    assert sorted(data.ids) == sorted(NAMES) and data.skipped == []
    for number, name in enumerate(NAMES):
        sample = data.by_id(name)
        assert sample.image.max() == number and np.array_equal(sample.mask, np.roll(DISC, number, axis=1))


def test_what_cannot_be_measured_is_listed_with_its_reason(tmp_path):
    folder(tmp_path, ["good", "empty", "garbled", "cut"])
    write(tmp_path / "masks/empty.png", 0 * WHITE_DISC)
    write(tmp_path / "masks/garbled.png", b"<html>")
    write(tmp_path / "images/cut.png", (tmp_path / "images/good.png").read_bytes()[:3000])
    write(tmp_path / "images/alone.png", PHOTO)
    write(tmp_path / "masks/orphan.png", WHITE_DISC)
    data = sa.load_dataset(tmp_path)
    assert data.ids == ["good"] and str(tmp_path) not in str(data.skipped)
    assert {name: reason.split(",")[0] for name, reason in data.skipped} == {
        "alone": "image with no mask",
        "orphan": "mask with no image",
        "empty": "empty mask",
        "garbled": "unreadable file: masks/garbled.png",
        "cut": "unreadable file: images/cut.png",
    }
    assert sorted(data.draw(9).skipped) == sorted(data.skipped)


@pytest.mark.parametrize("limit", [None, 3])
def test_nothing_left_is_an_error(tmp_path, limit):
    with pytest.raises(SegauditError, match=r"Nothing to measure.*2 skipped.*a: empty mask"):
        sa.load_dataset(folder(tmp_path, "ab", mask=0 * WHITE_DISC), limit=limit)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["images/a.png", "images/a.jpg", "masks/a.png"], "differ only in their extension"),
        (["images/a.png", "masks/a.png", "masks/a_mask.png"], "Both .* are the mask of 'a'"),
        (["images/a.png", "masks/a.png", "labels/a.png"], "both labels and masks"),
        (["images/a.png", "masks/b.png"], "a: image with no mask"),
        (["a.png", "b.png"], "No masks were found for the 2 pictures"),
        ([f"{part}/{side}/a.png" for part in ("train", "val") for side in ("images", "masks")], "train, val"),
    ],
)
def test_a_folder_that_cannot_be_paired_says_why(tmp_path, files, message):
    for file in files:
        write(tmp_path / file, WHITE_DISC)
    with pytest.raises(SegauditError, match=message):
        sa.load_dataset(tmp_path)


def test_subfolders_give_names_groups_and_splits(tmp_path):
    folder(tmp_path, ["train/p1/a", "train/p1/b", "val/p2/a"])
    (tmp_path / "images/train/loop").symlink_to(tmp_path / "images")
    data = sa.load_dataset(tmp_path, groups=r"/(p\d)/")
    assert data.ids == ["train/p1/a", "train/p1/b", "val/p2/a"] and data.groups == ["p1", "p1", "p2"]
    assert sa.load_dataset(tmp_path, split="train").ids == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "x"}, "Did you mean 'groups'"),
        ({"groups": "("}, "not a regular expression"),
        ({"groups": r"patient\d"}, "finds nothing in 'a'"),
        ({"window": (400, 40)}, "not a width and a level"),
        ({"border": "none"}, "'ignored', 'background' or 'object'"),
        ({"layout": "grabcat"}, "Did you mean 'grabcut'"),
        ({"layout": "oxford-iiit-pet"}, "Unknown split"),
        ({"layout": "davis-videos"}, "needs a folder for each video"),
        ({"split": "val"}, "subfolder 'val'"),
        ({"images": "x"}, "no folder .*x. `images`"),
        ({"crowds": "objects"}, "does not apply"),
        ({"limit": 0}, "at least 1"),
    ],
)
def test_a_wrong_setting_gets_one_line(tmp_path, options, message):
    with pytest.raises(SegauditError, match=message) as caught:
        sa.load_dataset(folder(tmp_path, "a"), **options)
    assert "\n" not in str(caught.value)


def test_a_file_named_like_an_object_of_another_is_refused(tmp_path):
    with pytest.raises(SegauditError, match="'a#1' names both"):
        sa.load_dataset(folder(tmp_path, ["a", "a#1"], mask=paint((DISC, 1), (BAR, 2))))


@pytest.mark.parametrize(
    ("image", "mask", "labels", "layout", "group"),
    [
        ("TETRIS/images/a 1.2.jpg", "TETRIS/masks/a 1.2.png", COLOURS, "tetris", "a 1.2"),
        ("PASCAL/images/2007_1.jpg", "PASCAL/masks/2007_1.png", COLOURS, "folders", "2007_1"),
        (
            "x/images/patient007_frame01_3.npy",
            "x/masks/patient007_frame01_3_gt.npy",
            None,
            "breps-acdc",
            "patient007",
        ),
        ("BUID/images/benign (3).npy", "BUID/masks/benign (3)_mask.npy", None, "folders", "benign (3)"),
        ("MedScribble/images/wbc_img.npy", "MedScribble/masks/wbc_mask.npy", None, "folders", "wbc_img"),
        ("FOR_TEST/images/DAVIS_7.png", "FOR_TEST/masks/DAVIS_7.png", COLOURS, "breps-users", "DAVIS_7"),
        ("x/case7/img.npy", "x/case7/seg.npy", None, "cases", "case7"),
    ],
)
def test_the_breps_exports(tmp_path, image, mask, labels, layout, group):
    write(tmp_path / image, *[PHOTO.astype(np.float32) if image.endswith("npy") else PHOTO], format="PNG")
    write(tmp_path / mask, paint((DISC, 1), (BAR, 3), dtype=np.int64) if labels is None else labels)
    write(tmp_path / "FOR_TEST/user_masks/DAVIS_7_0_a--b_p.png", WHITE_DISC)
    data = sa.load_dataset(tmp_path / image.split("/")[0])
    assert same_masks(data, DISC, BAR) and np.array_equal(data[0].image, PHOTO)
    assert (data.layout, data[0].group) == (layout, group)


def test_only_davis_has_its_objects_merged(tmp_path):
    for name in ("mine", "DAVIS"):
        write(tmp_path / name / "img/001.png", PHOTO)
        write(tmp_path / name / "gt/001.png", indexed(paint((DISC, 1), (BAR, 2)), range(9)))
    assert same_masks(sa.load_dataset(tmp_path / "mine"), DISC, BAR)
    assert same_masks(sa.load_dataset(tmp_path / "DAVIS"), DISC | BAR)


def pets(root, names):
    exif = Image.Exif()
    exif[0x0112] = 3
    for name in names:
        write(root / f"images/{name}.jpg", PHOTO, format="PNG", exif=exif)
        write(root / f"annotations/trimaps/{name}.png", paint((DISC, 1), (BAND, 3), ground=2))
    for split, chosen in (("test", names[1:]), ("trainval", names[:1])):
        write(root / f"annotations/{split}.txt", "".join(f"{name} 5 2 1\r\n" for name in chosen).encode())
    return root


def test_pet_is_drawn_by_shuffling_the_splits_list(tmp_path):
    names = [f"pug_{number}" for number in range(30, 0, -1)]
    (pets(tmp_path, names) / "images/pug_9.jpg").unlink()
    expected = names[1:]
    random.Random(42).shuffle(expected)
    data = sa.load_dataset(tmp_path, limit=500)
    assert data.ids == [name for name in expected if name != "pug_9"] and data.skipped[0][0] == "pug_9"
    assert np.array_equal(data[0].image, PHOTO), "trimaps were drawn on the stored frame"
    assert (
        np.array_equal(data[0].mask, DISC) and np.array_equal(data[0].ignore, BAND) and data[0].label == "dog"
    )
    assert sa.load_dataset(tmp_path, split="trainval").ids == ["pug_30"]


def test_a_download_that_fails_is_retried_and_one_that_ends_is_kept(tmp_path, monkeypatch):
    from torchvision.datasets import oxford_iiit_pet

    monkeypatch.setenv("SEGAUDIT_DATA", str(tmp_path))
    fetched = []

    def fetch(url, download_root, md5):
        fetched.append(url)
        pets(type(tmp_path)(download_root), ["a", "b"][: len(fetched)])
        if len(fetched) == 1:
            raise URLError("no route")

    monkeypatch.setattr(oxford_iiit_pet, "download_and_extract_archive", fetch)
    with pytest.raises(SegauditError, match="not on this machine"):
        sa.load_dataset("oxford-iiit-pet", download=False)
    with pytest.raises(SegauditError, match=r"could not be downloaded.*no route.*robots.ox.ac.uk"):
        sa.load_dataset("oxford-iiit-pet")
    for _ in range(2):
        data = sa.load_dataset("oxford-iiit-pet")
        assert (data.name, data.ids, len(fetched)) == (
            "oxford-iiit-pet",
            ["b"],
            3,
        ) and "Parkhi" in data.credit


def test_voc_is_downloaded_and_its_unsegmented_images_are_not_counted(tmp_path, monkeypatch):
    from torchvision.datasets import voc

    def fetch(url, root, **how):
        root = type(tmp_path)(root) / "VOCdevkit/VOC2012"
        for name in "abc":
            write(root / f"JPEGImages/{name}.jpg", PHOTO)
        for name, split in (("a", "train"), ("b", "val")):
            write(root / f"SegmentationObject/{name}.png", paint((DISC, 1), (BAND, 255)))
            write(root / f"SegmentationClass/{name}.png", paint((DISC, 12), (BAND, 255)))
            write(root / f"ImageSets/Segmentation/{split}.txt", name.encode())

    monkeypatch.setenv("SEGAUDIT_DATA", str(tmp_path))
    monkeypatch.setattr(voc, "download_and_extract_archive", fetch)
    data = sa.load_dataset("pascal-voc")
    assert (data.ids, data.labels, data.skipped) == (["a", "b"], ["dog", "dog"], [])
    assert sa.load_dataset("pascal-voc", split="val").ids == ["b"]


def test_a_name_says_where_to_get_and_put_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGAUDIT_DATA", str(tmp_path))
    with pytest.raises(SegauditError, match=r"Get it from https://.* unpack it in .*tetris"):
        sa.load_dataset("TETRIS")
    folder(tmp_path / "tetris/TETRIS", "a")
    assert sa.load_dataset("TETRIS").ids == ["a"]
    folder(tmp_path / "COCO_MVal", "b")
    found = sa.load_dataset("coco-mval")
    assert (found.name, found.ids) == ("coco-mval", ["b"])
    for spec, message in (("berkley", "Did you mean 'berkeley'"), ("no/such", "no folder"), ("", "Unknown")):
        with pytest.raises(SegauditError, match=message):
            sa.load_dataset(spec)


def test_a_folder_goes_before_a_name_only_if_it_holds_a_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "sample/html/plot.png", PHOTO)
    assert sa.load_dataset("sample").layout == "sample"
    folder(tmp_path / "sample", "a")
    assert sa.load_dataset("sample").ids == ["a"]


COMPRESSED = {"size": [HEIGHT, WIDTH], "counts": rle.encode(np.asfortranarray(DISC))["counts"].decode()}
RUNS = {"size": [HEIGHT, WIDTH], "counts": [HEIGHT, 2 * HEIGHT, (WIDTH - 3) * HEIGHT]}


def coco_file(path, shapes, file="a.png", size=(WIDTH, HEIGHT)):
    annotations = [{"id": n, "image_id": 7, "category_id": 3, **shape} for n, shape in enumerate(shapes)]
    images = [
        {"id": 7, "file_name": file, "width": size[0], "height": size[1]},
        {"id": 8, "file_name": "b.png"},
    ]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 3, "name": "cell"}]}
    return write(path, json.dumps(content).encode("utf-8-sig"))


def test_coco_shapes(tmp_path):
    square, other, line = [2, 2, 12, 2, 12, 12, 2, 12], [20, 20, 25, 20, 25, 24, 20, 24], [1, 1, 30, 30]
    kept = [[square, other], COMPRESSED, RUNS, [line, square]]
    dropped = [[line], [[1, 1, 5, 5, 9, 9]], [], RUNS | {"counts": [5, 5]}, COMPRESSED | {"counts": "5"}]
    shapes = [{"segmentation": shape} for shape in [*kept, *dropped, [[0, 0, 1e12, 0, 5, 5]]]]
    coco_file(tmp_path / "annotations/instances_val.json", [*shapes, {"segmentation": RUNS, "iscrowd": 1}])
    write(tmp_path / "val/a.png", PHOTO)
    data = sa.load_dataset(tmp_path)
    assert [sample.mask.sum() for sample in data] == [120, 317, 80, 100] and set(data.labels) == {"cell"}
    assert np.array_equal(data.by_id("a#1").mask, DISC) and data.by_id("a#2").mask[:, 1:3].all()
    assert {name: reason.split(":")[0] for name, reason in data.skipped} == {
        **dict.fromkeys(["a#4", "a#5"], "degenerate shape"),
        **dict.fromkeys(["a#7", "a#8", "a#9"], "malformed shape"),
        "a#6": "annotation with no mask",
        "a#10": "crowd",
        "b": "image with no mask",
    }


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=12).filter(any))
def test_compressed_runs_are_read_as_pycocotools_writes_them(runs):
    text = rle.frPyObjects({"size": [1, sum(runs)], "counts": runs}, 1, sum(runs))["counts"].decode()
    assert coco._runs(text) == runs


@given(st.integers(1, 6), st.integers(1, 6), st.floats(0, 1), st.integers(0, 99))
def test_any_mask_that_pycocotools_encodes_is_decoded(height, width, density, seed):
    mask = np.random.default_rng(seed).random((height, width)) < density
    runs = coco._runs(rle.encode(np.asfortranarray(mask))["counts"].decode())
    assert np.array_equal(coco._decode(runs, (width, height)), mask)


@pytest.mark.parametrize(
    ("place", "named", "options"),
    [
        ("set/a.png", "a.png", {}),
        ("set/images/a.png", "C:\\Users\\me\\a.png", {}),
        ("images/x/a.png", "x/a.png", {}),
        ("elsewhere/a.png", "a.png", {"images": "../elsewhere"}),
    ],
)
def test_coco_images_are_found(tmp_path, place, named, options):
    write(tmp_path / place, PHOTO)
    path = coco_file(tmp_path / "set/export.json", [{"segmentation": COMPRESSED}], named)
    data = sa.load_dataset(path, **options)
    assert (data.name, data.ids) == ("export", ["a"]) and same_masks(data, DISC)
    assert data.images == [("a", "7")]


def test_coco_mistakes(tmp_path):
    shapes = [{"segmentation": COMPRESSED}]
    with pytest.raises(SegauditError, match=r"such as a\.png.*Set `images`"):
        sa.load_dataset(coco_file(tmp_path / "val.json", shapes))
    write(tmp_path / "a.png", PHOTO)
    with pytest.raises(SegauditError, match=r"a\.png is 56 x 40.*train\.json is 28 x 20"):
        sa.load_dataset(coco_file(tmp_path / "train.json", shapes, size=(28, 20)))
    with pytest.raises(SegauditError, match=r"Name one COCO file.*train\.json, val\.json"):
        sa.load_dataset(tmp_path)
    assert sa.load_dataset(tmp_path, split="val").ids == ["a"]
    for content, message in (
        (b'{"images": [', "line 1"),
        (b"{}", "lacks the key 'images'"),
        (b"[]", "not a COCO"),
    ):
        with pytest.raises(SegauditError, match=message):
            sa.load_dataset(write(tmp_path / "bad.json", content))
