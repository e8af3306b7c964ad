"""Copies of the public datasets, each against a reading that shares no code with the loader."""

import random

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO

import segaudit as sa
from segaudit.bundle import ROOT


def pixels(path, mode=None):
    with Image.open(path) as picture:
        return np.array(picture.convert(mode) if mode else picture)


def pet(root):
    for path in root.glob("annotations/trimaps/[!.]*.png"):
        yield path.stem, (trimap := pixels(path)) == 1, trimap == 3


def grabcut(root):
    for path in root.glob("boundary_GT/*"):
        yield path.stem, (grey := pixels(path)) == 255, grey == 128


def first_channel(pattern):
    return lambda root: ((path.stem, pixels(path, "RGB")[..., 0] > 0, False) for path in root.glob(pattern))


def davis(root):
    for path in root.glob("gt/*"):
        yield path.stem, ((indices := pixels(path)) > 0) & (indices < 255), indices == 255


def davis_videos(root):
    for path in root.glob("Annotations/480p/*/*"):
        yield f"{path.parent.name}/{path.stem}", pixels(path) > 0, False


def voc(root):
    for path in root.glob("SegmentationObject/*"):
        indices = pixels(path)
        yield from (
            (path.stem, indices == value, indices == 255) for value in set(np.unique(indices)) - {0, 255}
        )


def ade20k(root):
    for path in root.rglob("*_seg.png"):
        blue = pixels(path)[..., 2].copy()
        yield from ((path.stem.removesuffix("_seg"), blue == value, False) for value in np.unique(blue)[1:])


def acdc(root):
    for path in root.rglob("*_gt.nii.gz"):
        for index, labels in enumerate(nibabel.load(path).get_fdata().T):
            name = f"{path.name.removesuffix('_gt.nii.gz')}/{index:03d}"
            yield from ((name, labels == value, False) for value in (1, 2, 3))


def buid(root):
    return ((path.stem.split("_")[0], pixels(path, "L") > 0, False) for path in root.rglob("*_mask*"))


def medscribble(root):
    return ((p.parent.relative_to(root).as_posix(), np.load(p) > 0.5, False) for p in root.rglob("seg.npy"))


def coco(root):
    index = COCO(root / "annotations/instances_val2017.json")
    for annotation in index.loadAnns(index.getAnnIds(iscrowd=False)):
        yield f"{annotation['image_id']:012d}", index.annToMask(annotation) > 0, False


def outline(name, mask, ignore):
    """Enough to tell a flipped or shifted mask from the right one."""
    return name, np.count_nonzero(mask), np.count_nonzero(ignore), hash(np.packbits(mask).tobytes())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("folder", "reading", "layout", "objects", "groups", "skipped", "a_class"),
    [
        ("oxford-iiit-pet", pet, "oxford-iiit-pet", 499, 499, 1, ("cat", 169)),
        ("GrabCut", grabcut, "grabcut", 50, 50, 0, (None, 50)),
        ("Berkeley", first_channel("masks/*"), "berkeley", 100, 96, 0, (None, 100)),
        ("DAVIS", davis, "davis", 40, 40, 0, (None, 40)),
        ("DAVIS2016", davis_videos, "davis-videos", 6, 3, 0, (None, 6)),
        ("COCO_MVal", first_channel("gt/*"), "coco-mval", 40, 40, 0, ("baseball bat", 1)),
        ("COCO", coco, "coco", 377, 48, 7, (None, 0)),
        ("VOC2012", voc, "pascal-voc", 13, 6, 0, ("aeroplane", 2)),
        ("ADE20K", ade20k, "ade20k", 109, 3, 0, ("car", 20)),
        ("ACDC", acdc, "acdc", 250, 5, 7, (None, 0)),
        ("BUSI", buid, "buid", 52, 46, 4, ("malignant", 19)),
        ("MedScribble", medscribble, "medscribble", 24, 24, 0, ("STARE", 2)),
    ],
)
def test_every_mask_equals_an_independent_reading(
    fixtures, tmp_path, folder, reading, layout, objects, groups, skipped, a_class
):
    (tmp_path / "renamed").symlink_to(fixtures / "data" / folder)
    data = sa.load_dataset(tmp_path / "renamed")
    found = [outline(sample.id.split("#")[0], sample.mask, sample.ignore) for sample in data]
    expected = [outline(*item) for item in reading(fixtures / "data" / folder) if item[1].any()]
    assert sorted(found) == sorted(expected)
    assert (data.layout, len(set(data.ids)), len(set(data.groups))) == (layout, objects, groups)
    assert len(data.skipped) == skipped and data.labels.count(a_class[0]) == a_class[1] and data.credit
    if reading is pet:
        names = (fixtures / "data" / folder / "annotations/test.txt").read_text().split()[::4]
        random.Random(42).shuffle(names)
        assert data.draw(500).ids == [name for name in names if name != "japanese_chin_199"]
        assert data.skipped == [("japanese_chin_199", "empty mask")]


@pytest.mark.parametrize(
    "name",
    [
        *["oxford-iiit-pet", "grabcut", "berkeley", "davis", "coco-mval"],
        *["pascal-voc", "ade20k", "acdc", "buid", "medscribble"],
    ],
)
def test_the_stored_report_keeps_its_draws_groups_and_fingerprints(fixtures, monkeypatch, name):
    monkeypatch.setenv("SEGAUDIT_DATA", str(fixtures / "data"))
    tasks = pd.read_parquet(ROOT / "data/report/main/manifest.parquet").query("dataset == @name")
    stored = tasks[tasks.table.isin(["primary", "attack"])].sort_values("rank").drop_duplicates("id")[:20]
    data = sa.load_dataset(name, limit=20)
    assert (data.ids, data.groups) == (list(stored.id), list(stored.group))
    assert data.fingerprints() == list(stored.object)


def test_the_whole_davis_benchmark_is_read_as_its_part_is(fixtures):
    whole, part = (sa.load_dataset(fixtures / "data" / name) for name in ("DAVIS345", "DAVIS"))
    assert (
        whole.layout == "davis"
        and whole.select(["195"]).fingerprints() == part.select(["195"]).fingerprints()
    )


def test_acdc_has_its_headers_spacing_and_its_classes(fixtures):
    sample = sa.load_dataset(fixtures / "data/ACDC").by_id("patient001_frame01/004#3")
    assert (sample.group, sample.label, sample.spacing) == ("patient001", "left ventricle", (1.5625, 1.5625))
    assert sample.image[sample.mask].mean() > 1.5 * sample.image.mean(), "blood is bright in cine MRI"
