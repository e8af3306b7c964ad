"""The public datasets. Each is a general layout with its authors' conventions, classes and credit.

Many people copy these folders' names for data of their own. So a dataset is taken for the public one only
if it was asked for by name, or if its files' own names, or a fact about one of them, show that it is.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from segaudit.datasets.entries import Entry, Listing, Target
from segaudit.datasets.files import Folder, peek, stem
from segaudit.datasets.filetypes import open_volume, pillow, read_mask
from segaudit.datasets.layouts import cases, coco, folders, trimaps, videos, voc
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import NO_LEGEND, Legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import masks_beside, pair_stems
from segaudit.datasets.pairs import Pair
from segaudit.datasets.pixels import Raster, Size, Unusable, reading

_VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
_COCO_CLASSES = (
    "person|bicycle|car|motorcycle|airplane|bus|train|truck|boat|traffic light|fire hydrant|stop sign|"
    "parking meter|bench|bird|cat|dog|horse|sheep|cow|elephant|bear|zebra|giraffe|backpack|umbrella|handbag|"
    "tie|suitcase|frisbee|skis|snowboard|sports ball|kite|baseball bat|baseball glove|skateboard|surfboard|"
    "tennis racket|bottle|wine glass|cup|fork|knife|spoon|bowl|banana|apple|sandwich|orange|broccoli|carrot|"
    "hot dog|pizza|donut|cake|chair|couch|potted plant|bed|dining table|toilet|tv|laptop|mouse|remote|"
    "keyboard|cell phone|microwave|oven|toaster|sink|refrigerator|book|clock|vase|scissors|teddy bear|"
    "hair drier|toothbrush"
)
_PET_BREEDS = (
    "Abyssinian|Bengal|Birman|Bombay|British_Shorthair|Egyptian_Mau|Maine_Coon|Persian|Ragdoll|Russian_Blue|"
    "Siamese|Sphynx|american_bulldog|american_pit_bull_terrier|basset_hound|beagle|boxer|chihuahua|"
    "english_cocker_spaniel|english_setter|german_shorthaired|great_pyrenees|havanese|japanese_chin|keeshond|"
    "leonberger|miniature_pinscher|newfoundland|pomeranian|pug|saint_bernard|samoyed|scottish_terrier|"
    "shiba_inu|staffordshire_bull_terrier|wheaten_terrier|yorkshire_terrier"
)
_GRABCUT_IMAGES = "106024|124080|153077|153093|181079|189080|208001|209070|elefant|fullmoon|memorial"
_DAVIS_VIDEOS = "blackswan|bmx-trees|bmx-bumps|car-roundabout|drift-chicane|kite-surf|bike-packing|dogs-jump"
_MEDSCRIBBLE_SOURCES = (
    "ACDC|BTCV|BUID|CAMUS|CHAOS|HipXRay|OASIS|OCTA500|PAXRay|PanDental|SCD|SpineWeb|STARE|WBC"
)
_BREPS_SOURCES = "ACDC|ADE|Berkeley|BUID|COCO|DAVIS|GrabCut|MedScribble|PASCAL|TETRIS|VOC"
_DAVIS_FIRST_OBJECT_PX, _BUID_FIRST_SIZE = 47_728, (562, 471)

_IMAGE = "", "an image"
_PATIENT = r"patient\d+", "a patient"
_UPRIGHT = {"exif": "upright"}
_ON_BLACK = _UPRIGHT | {"background": 0}
_HEART = {"classes": {1: "right ventricle", 2: "myocardium", 3: "left ventricle"}, "align": "voxels"}


class _AdePair(Pair):
    def objects(
        self, mask: Raster, options: DataOptions, path: str
    ) -> tuple[list[Target], np.ndarray | None]:
        """Blue tells instances apart. Red and green hold a class index, which the image's JSON file names."""
        labels, names = NO_LEGEND.labels(mask, options, path), {}
        if (about := Path(self.files[0]).with_suffix(".json")).exists():
            with reading(str(about), LookupError, TypeError):
                objects = json.loads(about.read_text("utf-8", errors="replace"))["annotation"]["object"]
                names = {item["name_ndx"]: item["name"].split(",")[0] for item in objects}
        indices = {value: (value >> 16) // 10 * 256 + (value >> 8 & 255) for value in labels.objects}
        legend = Legend({value: names[index] for value, index in indices.items() if index in names})
        return legend.targets(labels, options), labels.undecided()


def _pet(folder: Folder, options: DataOptions) -> Listing:
    """In the split's own order and with every name, present or not, since the draw shuffles that list."""
    root, entries = folder.path, dict[str, Entry]()
    for split in ["trainval", "test"] if options.split == "all" else [options.split or "test"]:
        for name, *columns in map(str.split, voc.split_lines(root / "annotations", split)):
            files = f"{root}/images/{name}.jpg", f"{root}/annotations/trimaps/{name}.png"
            species = {"1": "cat", "2": "dog"}.get(columns[1]) if len(columns) > 1 else None
            entries[name] = Pair(name, files, label=species)
    return list(entries.values()), []


def _beside(folder: Folder, options: DataOptions, keep: str = "", kind: type[Pair] = Pair) -> Listing:
    files = [file for file in folder.pictures if re.match(keep, stem(file[0]))]
    return pair_stems(*masks_beside(files), kind=kind)


def _masks_named(folder: Folder, pattern: str) -> bool:
    masks = folders.usual_masks(folder)
    return bool(masks and masks.all_named(pattern))


def _has_mask(folder: Folder, pattern: str) -> bool:
    masks = folders.usual_masks(folder)
    return bool(masks and masks.holds(f"(?:{pattern})"))


def _size(path: str | Path) -> Size | None:
    with suppress(Unusable):
        return pillow.read_header(str(path))[0]
    return None


def _is_voc(folder: Folder) -> bool:
    """Its photographs were scaled to 500 pixels, and it needs no file to name its classes."""
    masks = folder.child("SegmentationObject")
    if folder.has("labelmap.txt") or folder.has("class_names.txt"):
        return False
    is_named = masks.all_named(r"20(0[7-9]|1[0-2])_\d{6}")
    return is_named and any(max(_size(path) or (0,)) == 500 for _, path in masks.pictures[:5])


def _is_davis(folder: Folder) -> bool:
    if not _masks_named(folder, r"[0-3]\d\d"):
        return False
    if re.fullmatch(r"DAVIS[-_]?(345)?", folder.name):
        return True
    with suppress(Unusable):
        first = read_mask(str(folder.path / "gt/000.png"))
        return first.size == (854, 480) and np.count_nonzero(first.nonzero()) == _DAVIS_FIRST_OBJECT_PX
    return False


def _has_davis_videos(folder: Folder) -> bool:
    sides = videos.sides(folder)
    return bool(sides and any(re.fullmatch(_DAVIS_VIDEOS, video.name) for video in sides[1].children))


def _is_coco(folder: Folder) -> bool:
    address = r'"coco_url"\s*:\s*"https?:\\?/\\?/(images\.cocodataset|mscoco)\.org'
    return any(re.search(address, peek(path)) for path in coco.find_files(folder))


def _is_acdc(folder: Folder) -> bool:
    """Its folders and names, on a stack of a few slices that are the size of a chest."""
    masks = [path for name, path in folder.pictures if re.search(r"patient\d+_frame\d+_gt$", name)]
    if not all(
        re.search(r"(patient(0\d\d|1[0-5]\d))[/\\]\1_frame\d\d_gt\.nii(\.gz)?$", path) for path in masks
    ):
        return False
    with suppress(Unusable):
        *sides, slices = open_volume(masks[0], is_mask=True).shape
        return min(sides) >= 154 and 6 <= slices <= 21
    return False


def _is_buid(folder: Folder) -> bool:
    if any(
        re.fullmatch(r"(Dataset_)?BU(SI|ID)(_with_GT)?", path.name)
        for path in (folder.path, folder.path.parent)
    ):
        return True
    return any(
        _size(path) == _BUID_FIRST_SIZE for name, path in folder.pictures if stem(name) == "benign (1)"
    )


def _in_folders(name: str, **changes: Any) -> Layout:
    return replace(replace(folders.LAYOUT, name=name, group=_IMAGE, settings=_ON_BLACK), **changes)


BY_FOLDERS = (
    Layout(
        "oxford-iiit-pet",
        trimaps.has_trimaps,
        _pet,
        trimaps.LAYOUT.settings | {"exif": "stored"},
        takes=("split",),
        group=_IMAGE,
        is_original=lambda folder: trimaps.trimaps(folder).all_named(rf"({_PET_BREEDS})_\d+"),
    ),
    Layout(
        "pascal-voc",
        lambda folder: folder.has("JPEGImages", "SegmentationObject"),
        partial(voc.list_images, legend=Legend(dict(enumerate(_VOC_CLASSES.split())))),
        voc.LAYOUT.settings | {"exif": "stored"},
        takes=("split",),
        group=_IMAGE,
        is_original=_is_voc,
    ),
    replace(videos.LAYOUT, name="davis-videos", settings=_ON_BLACK, is_original=_has_davis_videos),
    _in_folders(
        "grabcut",
        recognise=lambda folder: folder.has("data_GT", "boundary_GT"),
        settings=_UPRIGHT | {"masks": "soft", "ignore": 128},
        is_original=partial(_has_mask, pattern=_GRABCUT_IMAGES),
    ),
    _in_folders(
        "davis",
        recognise=lambda folder: folder.has("img", "gt"),
        settings=_UPRIGHT | {"masks": "merged"},
        is_original=_is_davis,
    ),
    _in_folders(
        "coco-mval",
        recognise=partial(_masks_named, pattern=r"\D+\d\d_\d{12}"),
        group=(r"\d{12}", "a photograph"),
        label=r"^\D+",
        is_original=partial(_masks_named, pattern=rf"({_COCO_CLASSES})\d\d_000000\d{{6}}"),
    ),
    _in_folders(
        "berkeley", group=(r"^\d+", "a photograph"), is_original=partial(_has_mask, pattern="189011a")
    ),
    _in_folders(
        "tetris", settings=_UPRIGHT | {"masks": "labels"}, is_original=lambda folder: folder.name == "TETRIS"
    ),
    _in_folders(
        "breps-users",
        recognise=lambda folder: folder.has("user_masks") and folders.usual_masks(folder),
        is_original=partial(_masks_named, pattern=rf"(?i)({_BREPS_SOURCES}).*_.+"),
    ),
    _in_folders(
        "breps-acdc",
        recognise=partial(_masks_named, pattern=r"patient\d{3}_frame\d\d.*_gt"),
        settings=_UPRIGHT,
        group=_PATIENT,
        is_original=lambda folder: folder.child("masks").with_ending(".npy"),
    ),
    replace(
        coco.LAYOUT,
        name="coco",
        settings=_UPRIGHT | {"crowds": "skipped"},
        group=_IMAGE,
        is_original=_is_coco,
    ),
)
BY_FILES = (
    Layout(
        "ade20k",
        lambda folder: folder.holds(r"ADE_\w+_seg"),
        partial(_beside, keep=r"ADE_[a-z]+_\d+(_seg)?$", kind=_AdePair),
        {"masks": "labels", "exif": "stored"},
        group=_IMAGE,
        is_original=lambda folder: folder.holds(r"ADE_(train|val|frame)_\d{8}_seg"),
    ),
    Layout(
        "acdc",
        lambda folder: folder.holds(r"patient\d+_frame\d+_gt"),
        partial(_beside, keep=r"(?!patient\d+_4d)"),
        _HEART,
        group=_PATIENT,
        is_original=_is_acdc,
    ),
    Layout(
        "buid",
        lambda folder: folder.holds(r"(benign|malignant) \(\d+\)_mask"),
        _beside,
        _UPRIGHT,
        group=_IMAGE,
        label=r"(benign|malignant) \(\d+\)$",
        is_original=_is_buid,
    ),
    replace(
        cases.LAYOUT,
        name="medscribble",
        recognise=lambda folder: folder.holds(r".+_axis\d_\w+slice/seg"),
        settings={"masks": "soft"},
        group=(r"^(.+?)_axis\d", "a subject"),
        label=rf"(?:^|/)({_MEDSCRIBBLE_SOURCES})/",
        is_original=lambda folder: folder.holds(rf"({_MEDSCRIBBLE_SOURCES})/.+/.+_axis\d_\w+slice/seg"),
    ),
)
