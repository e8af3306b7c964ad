"""Folders that pair up, splits, groups, doubts, and exports that only look like a public dataset."""

import json

import nibabel
import numpy as np
import pytest
from pictures import (
    BAND,
    BAR,
    COLUMNS,
    DISC,
    PHOTO,
    ROWS,
    WHITE_DISC,
    folder,
    indexed,
    paint,
    same_masks,
    write,
)
from PIL import Image

import segaudit as sa
from segaudit.datasets.groups import find_groups
from segaudit.errors import SegauditError


def pairs(root, image, mask, names="12", masks=WHITE_DISC):
    for name in names:
        write(root / image.format(name), PHOTO, format="PNG")
        write(root / mask.format(name), masks)
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("ISIC_Task1_Training_Input/I_{}.jpg", "ISIC_Task1_Training_GroundTruth/I_{}_segmentation.png"),
        ("data/{}.jpg", "labels/{}.png"),
        ("x/Original/{}.png", "x/Ground Truth/{}.png"),
        ("CXR_png/c{}.png", "ManualMask/c{}.png"),
        ("fundus/{}.png", "vessels/{}.png"),
        ("images/{}_training.png", "1st_manual/{}_manual1.png"),
        ("img/img000{}.png", "label/label000{}.png"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("{}.jpg", "masks/{}.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("{}_json/img.png", "{}_json/label.png"),
        ("eye{}/images/a.png", "eye{}/masks/a.png"),
        ("JPEGImages_24fps/v{}/00000.jpg", "Annotations_6fps/v{}/000/00000.png"),
    ],
)
def test_two_folders_that_pair_up_are_recognised(tmp_path, image, mask):
    data = sa.load_dataset(pairs(tmp_path, image, mask))
    assert same_masks(data, DISC, DISC) and np.array_equal(data[0].image, PHOTO) and not data.skipped


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/{}.png", "predictions/{}.png"), ("images/cat_{}.png", "masks/dog_{}.png")],
)
def test_predictions_and_other_names_are_not_taken_for_the_masks(tmp_path, image, mask):
    with pytest.raises(SegauditError, match=r"No masks were found|image with no mask"):
        sa.load_dataset(pairs(tmp_path, image, mask))


def test_both_folders_can_be_named(tmp_path):
    pairs(tmp_path, "a/left/{}.png", "b/c/predicted/{}.png")
    assert same_masks(
        sa.load_dataset(tmp_path, images="a/left", mask_folder=tmp_path / "b/c/predicted"), DISC, DISC
    )
    with pytest.raises(SegauditError, match="`mask_folder`"):
        sa.load_dataset(tmp_path, masks="b/c/predicted")


@pytest.mark.parametrize("rival", ["1st_manual/{}_manual1.gif", "manual1/{}_x.png", "vessels/{}_x.png"])
def test_two_folders_that_could_hold_the_masks_are_asked_about(tmp_path, rival):
    pairs(tmp_path / "training", "images/{}_x.png", "mask/{}_x_mask.gif", masks=paint((DISC | BAND, 255)))
    pairs(tmp_path / "training", "images/{}_x.png", rival)
    pairs(tmp_path / "training", "images/{}_x.png", "overlays/{}_x.png")
    with pytest.raises(SegauditError, match=r"pictures in both.*Set `mask_folder`"):
        sa.load_dataset(tmp_path)
    assert same_masks(sa.load_dataset(tmp_path, mask_folder=rival.split("/")[0]), DISC, DISC)


@pytest.mark.parametrize(
    ("image", "mask"), [("{}/images/a.png", "{}/masks/a.png"), ("{}_images/a.png", "{}_masks/a.png")]
)
def test_a_split_of_a_tree_has_to_be_chosen(tmp_path, image, mask):
    for split, shape in (("train", DISC), ("valid", BAND), ("test", BAR)):
        pairs(tmp_path, image, mask, [split], shape)
    with pytest.raises(SegauditError, match=r"splits test, train, val.*Set `split`"):
        sa.load_dataset(tmp_path)
    assert same_masks(sa.load_dataset(tmp_path, split="val"), BAND)
    assert same_masks(sa.load_dataset(tmp_path, split="all"), BAR, DISC, BAND)


@pytest.mark.parametrize(
    "pattern",
    [
        "patient00{group}_slice{item}",
        "slice{item}_Patient-{group}",
        "sub-0{group}_ses-{item}_T1w",
        "P0{group}_{item}x",
        "{word}/0000{item}",
        "train/TCGA_CS_494{group}_1996/TCGA_CS_494{group}_1996_{item}",
        "{word}_frame_{item}",
        "video{group}-{item}-left",
        "CT_Abd_000{group}-00{item}",
        "liver_{group}_{item}",
        "A{group}7_{group}{item}",
        "{word}/000{group}{item}",
        "{word}_jpg.rf.ab{item}f",
        "{word}_mp4-{item}_jpg.rf.ab{item}f",
        "la_{group}_{item}_0000",
    ],
)
def test_groups_that_the_names_show(pattern):
    words = ["ash", "elm", "oak"]
    truth = {pattern.format(group=n, word=w, item=item): w for n, w in enumerate(words) for item in range(4)}
    groups, kinds = find_groups(list(truth), are_volumes=False)
    assert len({(truth[name], groups[name]) for name in truth}) == len(set(groups.values())) == 3 and kinds


@pytest.mark.parametrize(
    "pattern",
    [
        "IMG_{group}{item}",
        "{word}_{item}",
        "{word}/{word}_{item}",
        "{split}/{item}",
        "batch{group}/{item}",
        "class{group}_{item}",
        "200{group}_00000{item}",
        "patient{group}{item}",
        "case_{group}{item}_0000",
        "IMG_2024010{group}_12000{item}",
        "{group}{item}_jpg.rf.ab{item}f",
    ],
)
def test_names_that_show_no_groups(pattern):
    words = zip(["cat", "dog", "owl"], ["train", "val", "test"], strict=True)
    names = [
        pattern.format(group=n, word=w, split=s, item=i) for n, (w, s) in enumerate(words) for i in range(4)
    ]
    assert find_groups(names, are_volumes=False) == ({}, [])


def test_groups_are_stated_and_can_be_overruled(tmp_path):
    data = sa.load_dataset(folder(tmp_path, ["patient1_a", "patient1_b", "other"]))
    assert data.groups == ["other", "patient1", "patient1"]
    assert data.grouping == "a patient or subject named in the path, or an image"
    assert sa.load_dataset(tmp_path, groups=".+").groups == data.ids


def test_folders_that_could_be_datasets_or_patients_are_asked_about(tmp_path):
    for name in ("ash", "elm"):
        folder(tmp_path / name, "ab")
    with pytest.raises(SegauditError, match=r"2 datasets \(ash, elm\).*`groups: '\(\.\+\)/'`"):
        sa.load_dataset(tmp_path)
    assert sa.load_dataset(tmp_path, groups="(.+)/").groups == ["ash", "ash", "elm", "elm"]


TWO = indexed(paint((DISC, 1), (BAR, 2)), range(9))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("JPEGImages/{}.jpg", "SegmentationObject/{}.png"),
        ("JPEGImages/2007_00000{}.jpg", "SegmentationObject/2007_00000{}.png"),
        ("JPEGImages/480p/mine/{}.jpg", "Annotations/480p/mine/{}.png"),
        ("img/Smith01_00000000000{}.png", "gt/Smith01_00000000000{}.png"),
        ("Davis/img/00{}.png", "Davis/gt/00{}.png"),
        ("tetris_games/images/{}.png", "tetris_games/masks/{}.png"),
        ("data_GT/{}.png", "boundary_GT/{}.png"),
        ("images/patient001_frame0{}.png", "masks/patient001_frame0{}_gt.png"),
        ("benign/benign ({}).png", "benign/benign ({})_mask.png"),
        ("Smith/x/{}_axis0_midslice/img.png", "Smith/x/{}_axis0_midslice/seg.png"),
        ("ADE_mine_{}.png", "ADE_mine_{}_seg.png"),
    ],
)
def test_ones_own_export_gets_no_public_datasets_classes_or_credit(tmp_path, image, mask):
    for path in {mask, mask.replace("Object", "Class")}:
        pairs(tmp_path, image, path, "1", TWO)
    data = sa.load_dataset(tmp_path)
    assert same_masks(data, DISC, BAR) and data.labels == [None, None] and not data.credit


def test_ones_own_trimaps_coco_file_and_volumes_get_none_either(tmp_path):
    pairs(tmp_path / "pet", "images/{}.jpg", "annotations/trimaps/{}.png", "a", paint((DISC, 1), ground=2))
    write(tmp_path / "pet/annotations/test.txt", b"a 1 1 1")
    write(tmp_path / "coco/val2017/a.png", PHOTO)
    shape = {"image_id": 1, "segmentation": [[2, 2, 12, 2, 12, 12]]}
    content = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [shape]}
    write(tmp_path / "coco/annotations/instances_val2017.json", json.dumps(content).encode())
    (tmp_path / "acdc/patient001").mkdir(parents=True)
    for ending in ("", "_gt"):
        volume = nibabel.Nifti1Image(paint((DISC, 1))[..., None], np.eye(4))
        nibabel.save(volume, tmp_path / f"acdc/patient001/patient001_frame01{ending}.nii.gz")
    for name, label in (("pet", None), ("coco", None), ("acdc", "1")):
        data = sa.load_dataset(tmp_path / name)
        assert data.labels == [label] and not data.credit


AT_THE_EDGE = (ROWS - 2) ** 2 + (COLUMNS - 30) ** 2 <= 150


def test_an_inverted_mask_whose_object_touches_the_edge_is_asked_about(tmp_path):
    folder(tmp_path, "ab", mask=~AT_THE_EDGE)
    with pytest.raises(SegauditError, match=r"most of its edge.*Set `background`"):
        sa.load_dataset(tmp_path)
    assert same_masks(sa.load_dataset(tmp_path, background=255), AT_THE_EDGE, AT_THE_EDGE)


def test_one_close_up_among_plain_masks_is_not(tmp_path):
    folder(folder(tmp_path, "a", mask=~AT_THE_EDGE), "bc")
    assert same_masks(sa.load_dataset(tmp_path), ~AT_THE_EDGE, DISC, DISC)


def turned(root, name, orientation, mask, image=PHOTO):
    exif = Image.Exif()
    exif[0x0112] = orientation
    write(root / f"images/{name}.png", image, exif=exif)
    write(root / f"masks/{name}.png", mask)
    return root


@pytest.mark.parametrize(("witness", "shown"), [(DISC, PHOTO), (DISC.T, PHOTO[::-1, ::-1])])
def test_a_half_turn_takes_the_frame_that_a_quarter_turn_proves(tmp_path, witness, shown):
    data = sa.load_dataset(turned(turned(tmp_path, "a", 3, DISC), "z", 6, witness))
    assert np.array_equal(next(data.by_image())[0].image, shown)


@pytest.mark.parametrize("orientation", [2, 3, 4])
def test_with_no_such_proof_it_is_asked_about(tmp_path, orientation):
    image = paint((DISC, (200, 200, 200)), ground=30)
    with pytest.raises(SegauditError, match=r"`exif: upright`.*`exif: stored`"):
        sa.load_dataset(turned(tmp_path, "a", orientation, DISC, image))
    assert np.array_equal(sa.load_dataset(tmp_path, exif="stored")[0].image, image)


@pytest.mark.parametrize("colour", ["0x0000ff", "#0000FF"])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_colour_can_be_given_as_text(tmp_path, colour, mode):
    mask = Image.fromarray(paint((DISC, (255, 255, 255)), ground=(0, 0, 255))).convert(mode)
    assert same_masks(sa.load_dataset(folder(tmp_path, "a", mask=mask), background=colour), DISC)


@pytest.mark.parametrize("fault", [AttributeError, TypeError, ImportError])
def test_a_fault_of_the_code_is_not_blamed_on_the_file(tmp_path, monkeypatch, fault):
    folder(tmp_path, "a")

    def broken(self):
        raise fault("a fault")

    monkeypatch.setattr(Image.Image, "getexif", broken)
    with pytest.raises(fault):
        sa.load_dataset(tmp_path)
