"""How each kind of folder is recognised, and which settings it gives the shared readers."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from segaudit.datasets import coco
from segaudit.datasets.entries import Entry, Pair, Skipped
from segaudit.datasets.files import Files, Listing, by_name, find_pictures, is_visible, pair, pair_beside
from segaudit.datasets.masks import Labels
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Unusable, read_raster, reading
from segaudit.errors import SegauditError, require_known

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "imagestr", "data_gt")
MASK_FOLDERS = (
    *("masks", "mask", "gt", "gts", "ground_truth", "groundtruth", "ground truth", "segmentations"),
    *("labels", "label", "labelstr", "annotations", "segmentationclass", "boundary_gt"),
)
VOC_CLASSES = (  # noqa: SIM905
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
).split()
MAX_FOLDERS_SEARCHED = 100


@dataclass
class Folder:
    """A path, with what is found under it kept, so that recognising and listing walk it once."""

    path: Path

    def has(self, *parts: str) -> bool:
        return all((self.path / part).exists() for part in parts)

    def called(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.path.name, re.I))

    @cached_property
    def children(self) -> list[Path]:
        if not self.path.is_dir():
            return []
        with os.scandir(self.path) as items:
            return sorted(Path(item) for item in items if item.is_dir() and is_visible(item.name))

    @cached_property
    def files(self) -> Files:
        return find_pictures(self.path)

    @cached_property
    def sides(self) -> tuple[Files, Files] | None:
        """The files of the image folder and of the mask folder, where there are both."""
        images, masks = (
            [c for c in self.children if c.name.lower() in n] for n in (IMAGE_FOLDERS, MASK_FOLDERS)
        )
        if not (images and masks):
            return None
        sides = [{c.name: files for c in side if (files := find_pictures(c))} for side in (images, masks)]
        for side in sides:
            if len(side) > 1:
                raise SegauditError(f"{self.path} has pictures in both {' and '.join(side)}. Rename one.")
        return (sides[0].popitem()[1], sides[1].popitem()[1]) if all(sides) else None

    def masks_named(self, pattern: str) -> bool:
        return bool(self.sides and all(re.fullmatch(pattern, name) for name, _ in self.sides[1]))

    @cached_property
    def _names(self) -> str:
        return "".join(f"/{name}\n" for name, _ in self.files)

    def holds(self, pattern: str) -> bool:
        """Whether some file's name, at any depth, fits. One search of them all keeps a large folder quick."""
        return bool(re.search(f"/{pattern}\n", self._names))


@dataclass(frozen=True)
class Layout:
    name: str
    recognise: Callable[[Folder], object]
    listing: Callable[[Folder, DataOptions], tuple[Sequence[Entry], list[Skipped]]]
    settings: dict[str, Any] = field(default_factory=dict)
    group: str | None = None
    """Patterns that find the group and the class in a name."""
    label: str | None = None
    full_names: bool = False
    splits: bool = False
    """Whether the listing takes `split`. Elsewhere a split is a subfolder of that name."""


class StoredPair(Pair):
    stored_frame = True


class VocPair(StoredPair):
    def classes(self, labels: Labels) -> dict[int, str]:
        mask = Path(self.files[1])
        path = mask.parents[1] / "SegmentationClass" / mask.name
        if not path.exists() or (classes := read_raster(str(path)).values).shape != labels.codes.shape:
            return {}
        votes = {value: int(np.bincount(classes[labels.codes == value]).argmax()) for value in labels.objects}
        return {value: VOC_CLASSES[vote] for value, vote in votes.items() if vote < len(VOC_CLASSES)}


class AdePair(StoredPair):
    def classes(self, labels: Labels) -> dict[int, str]:
        """Blue tells instances apart. Red and green hold a class index, which the image's JSON file names."""
        path = Path(self.files[0]).with_suffix(".json")
        if not path.exists():
            return {}
        with reading(str(path)):
            objects = json.loads(path.read_text("utf-8", errors="replace"))["annotation"]["object"]
            names = {item["name_ndx"]: item["name"].split(",")[0] for item in objects}
        indices = {value: (value >> 16) // 10 * 256 + (value >> 8 & 255) for value in labels.objects}
        return {value: names[index] for value, index in indices.items() if index in names}


def _split_rows(folder: Path, split: str) -> list[list[str]]:
    require_known("split", split, [p.stem for p in sorted(folder.glob("*.txt")) if is_visible(p.name)])
    lines = (folder / f"{split}.txt").read_text("utf-8-sig").splitlines()
    rows = {row[0]: row for line in lines if (row := line.split()) and not line.startswith("#")}
    return list(rows.values())


def _pet(folder: Folder, options: DataOptions) -> Listing:
    """In the split's own order and with every name, present or not, since the draw shuffles that list."""
    root, entries = folder.path, list[Pair]()
    for name, *columns in _split_rows(root / "annotations", options.split or "test"):
        files = f"{root}/images/{name}.jpg", f"{root}/annotations/trimaps/{name}.png"
        species = {"1": "cat", "2": "dog"}.get(columns[1]) if len(columns) > 1 else None
        entries.append(StoredPair(name, files, label=species))
    return entries, []


def _voc(folder: Folder, options: DataOptions) -> Listing:
    """Most VOC images were never segmented, so the masks, or a split's list, say which ones count."""
    images, masks = (find_pictures(folder.path / side) for side in ("JPEGImages", "SegmentationObject"))
    names = set(by_name(masks))
    if options.split:
        names = {row[0] for row in _split_rows(folder.path / "ImageSets/Segmentation", options.split)}
    absent = sorted(names - {name for name, _ in images + masks})
    entries, skipped = pair(
        [f for f in images if f[0] in names], [f for f in masks if f[0] in names], VocPair
    )
    return entries, skipped + [(name, "listed in the split but absent") for name in absent]


def _davis_videos(folder: Folder, options: DataOptions) -> Listing:
    size = next((size for size in _DAVIS_SIZES if folder.has(f"Annotations/{size}")), "480p")
    return pair(
        find_pictures(folder.path / "JPEGImages" / size), find_pictures(folder.path / "Annotations" / size)
    )


def _is_davis_benchmark(folder: Folder) -> bool:
    """Any folder may hold `img` and `gt`, so it takes the name, or the benchmark's numbering and frames."""
    if not (folder.has("img", "gt") and folder.sides):
        return False
    if folder.called("davis") or not folder.masks_named(r"[0-3]\d\d"):
        return folder.called("davis")
    try:
        first = read_raster(folder.sides[1][0][1])
    except Unusable:
        return False
    return first.palette is not None and first.size == (854, 480)


def _sides(folder: Folder, options: DataOptions) -> Listing:
    if not folder.sides:
        raise SegauditError(f"{folder.path} needs pictures in an `images` folder and in a `masks` folder.")
    return pair(*folder.sides)


def _beside(folder: Folder, options: DataOptions, keep: str = "", kind: type[Pair] = Pair) -> Listing:
    wanted = re.compile(keep).match
    entries, skipped = pair_beside([f for f in folder.files if wanted(f[0].rpartition("/")[2])], kind)
    if not entries:
        raise SegauditError(
            f"No masks were found for the {len(folder.files)} pictures in {folder.path}. Expected `images` "
            "and `masks` folders, `a_mask.png` beside `a.png`, a COCO JSON file, or a known dataset's layout."
        )
    return entries, skipped


def _coco(folder: Folder, options: DataOptions) -> tuple[Sequence[Entry], list[Skipped]]:
    return coco.list_images(folder.path, options)


def _cases(folder: Folder, options: DataOptions) -> Listing:
    """A folder for each case, holding `img` and `seg`."""
    sides: dict[str, Files] = {"img": [], "seg": []}
    for name, path in folder.files:
        case, _, stem = name.rpartition("/")
        sides.get(stem, []).append((case or folder.path.name, path))
    return pair(sides["img"], sides["seg"])


_LABELS, _ON_BLACK = {"masks": "labels"}, {"background": 0}
_PET = {"masks": "labels", "background": 2, "ignore": 3}
_HEART = {"classes": {1: "right ventricle", 2: "myocardium", 3: "left ventricle"}}
_DAVIS_SIZES = "480p", "1080p", "Full-Resolution"

# Told by their subfolders. The first that fits is used.
MARKED = (
    Layout("oxford-iiit-pet", lambda f: f.has("images", "annotations/trimaps"), _pet, _PET, splits=True),
    Layout(
        "pascal-voc",
        lambda f: f.has("JPEGImages", "SegmentationObject"),
        _voc,
        _LABELS | {"ignore": 255},
        splits=True,
    ),
    Layout(
        "davis-videos",
        lambda f: any(f.has(f"JPEGImages/{size}", f"Annotations/{size}") for size in _DAVIS_SIZES),
        _davis_videos,
        _ON_BLACK,
        group="^(.+)/",
        full_names=True,
    ),
    Layout("grabcut", lambda f: f.has("data_GT", "boundary_GT"), _sides, {"masks": "soft", "ignore": 128}),
    Layout("davis", _is_davis_benchmark, _sides, {"masks": "merged"}),
    Layout("coco-mval", lambda f: f.masks_named(r"\D+\d\d_\d{12}"), _sides, _ON_BLACK, r"\d{12}", r"^\D+"),
    Layout("berkeley", lambda f: f.sides and "189011a" in dict(f.sides[1]), _sides, _ON_BLACK, r"^\d+"),
    Layout("tetris", lambda f: f.called("^tetris") and f.sides, _sides, _LABELS),
    Layout("breps-users", lambda f: f.has("user_masks") and f.sides, _sides, _ON_BLACK),
    Layout("breps-acdc", lambda f: f.masks_named(r"patient\d+_frame.*_gt"), _sides, group=r"patient\d+"),
    Layout("folders", lambda f: f.sides, _sides),
    Layout(
        "coco",
        lambda f: (
            f.called(r"^instances_(train|val)201[47]\.json") or f.has("annotations/instances_val2017.json")
        ),
        _coco,
        splits=True,
    ),
    Layout("coco-json", lambda f: f.path.is_file() or coco.find_annotations(f.path), _coco, splits=True),
)
# Told by their files' names, at any depth.
LOOSE = (
    Layout(
        "ade20k",
        lambda f: f.holds(r"ADE_\w+_seg"),
        partial(_beside, keep=r"ADE_[a-z]+_\d+(_seg)?$", kind=AdePair),
        _LABELS,
    ),
    Layout(
        "acdc",
        lambda f: f.holds(r"patient\d+_frame\d+_gt"),
        partial(_beside, keep=r"(?!patient\d+_4d)"),
        _HEART,
        r"patient\d+",
    ),
    Layout(
        "buid",
        lambda f: f.holds(r"(benign|malignant) \(\d+\)_mask"),
        _beside,
        label=r"(benign|malignant) \(\d+\)$",
    ),
    Layout(
        "medscribble",
        lambda f: f.holds(r".+_axis\d_\w+slice/seg"),
        _cases,
        {"masks": "soft"},
        group=r"^(.+?)_axis\d",
        label=r"^([^/]+)/",
        full_names=True,
    ),
    Layout("cases", lambda f: f.holds("img") and f.holds("seg"), _cases, full_names=True),
    Layout("beside", lambda f: True, _beside),
)
LAYOUTS = {layout.name: layout for layout in MARKED + LOOSE}


def recognise(path: Path, options: DataOptions) -> tuple[Layout, Folder]:
    """The layout of a path, and the folder where it starts, which an archive may have put further down."""
    folder = Folder(path)
    if options.layout:
        require_known("layout", options.layout, LAYOUTS)
        return LAYOUTS[options.layout], folder
    level = [folder]
    for _ in range(3):
        fitting = ((next((layout for layout in MARKED if layout.recognise(f)), None), f) for f in level)
        found = [(layout, f) for layout, f in fitting if layout]
        if len(found) > 1:
            names = ", ".join(str(f.path.relative_to(path)) for _, f in found[:6])
            raise SegauditError(f"{path} holds {len(found)} datasets ({names}). Give the path of one.")
        if found:
            return found[0]
        level = [Folder(child) for f in level for child in f.children]
        if len(level) > MAX_FOLDERS_SEARCHED:
            break
    return next(layout for layout in LOOSE if layout.recognise(folder)), folder
