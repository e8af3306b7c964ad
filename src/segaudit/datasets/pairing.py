"""Pair images with masks by their names. No file is opened."""

import os
import re
from collections.abc import Iterable

from segaudit.datasets.entries import Entry, Listing
from segaudit.datasets.files import Files, Folder, by_name, stem, words
from segaudit.datasets.filetypes.itk import DICOM_ENDINGS
from segaudit.datasets.legends import NO_LEGEND, Legend
from segaudit.datasets.pairs import Pair
from segaudit.errors import SegauditError

_MASK_NAME = re.compile(r"(.+)[-_. ](?:masks?|gt|seg|segmentation|labels?)(?:[-_ ]?(\d+))?", re.I)
_IMAGE_NAME = re.compile(r"(.+)_(?:img|image|0000)")
_MASK_WORD = re.compile(
    r"(?:mask|gt|label|lbl|seg|segmentation|annotation|ann|anno|target|truth|trimap|manual)s?"
    r"|groundtruths?|\w*annot|labels(?:tr|ts)"
)
_DERIVED_WORD = re.compile(r"pred\w*|vi[sz]|visual\w*|overlays?|previews?|outputs?|results?|thumb\w*|npy")
_NAME_PARTS = re.compile(r"[^-_. /]+"), re.compile(r"[^\W\d_]+|\d+")
_BARE_DICOM = re.compile(r"(?:.*/)?(?:[A-Z_-]*\d[\d._-]*|[0-9A-F]{8})", re.I)


def says_mask(name: str) -> bool:
    return any(map(_MASK_WORD.fullmatch, words(name))) and not is_derived(name)


def is_derived(name: str) -> bool:
    """Whether a name is that of a preview or of a model's output, which is never the truth."""
    return any(map(_DERIVED_WORD.fullmatch, words(name)))


def with_series(folder: Folder) -> Files:
    """A folder's pictures, with each folder of DICOM files as one volume. Its path ends in a slash."""
    pictures = [file for file in folder.pictures if not file[1].lower().endswith(DICOM_ENDINGS)]
    slices = [file for file in folder.pictures if file[1].lower().endswith(DICOM_ENDINGS)]
    slices += [file for file in folder.files if _BARE_DICOM.fullmatch(file[0])]  # as scanners name them
    series: dict[tuple[str, str], Files] = {}
    for name, path in slices:
        series.setdefault((name.rpartition("/")[0], os.path.dirname(path) + "/"), []).append((name, path))  # noqa: PTH120
    return sorted(pictures + [whole if len(files) > 1 else files[0] for whole, files in series.items()])


def pair_folders(images: Folder, masks: Folder, legend: Legend = NO_LEGEND) -> Listing:
    """DICOM files are a volume, unless each has a picture of its own for a mask."""
    image_files = [file for file in images.pictures if not file[1].startswith(f"{masks.path}{os.sep}")]
    listing = pair(image_files, masks.pictures, legend)
    if any(not entry.files[1].lower().endswith(DICOM_ENDINGS) for entry in listing[0]):
        return listing
    image_series, mask_series = _named_by_case(with_series(images)), _named_by_case(with_series(masks))
    if len(image_series) == len(mask_series) == 1 and not image_series[0][0]:
        image_series = [(mask_series[0][0] or images.name, image_series[0][1])]
        mask_series = [(image_series[0][0], mask_series[0][1])]
    volumes = pair(image_series, mask_series, legend)
    return volumes if volumes[0] else listing


def _named_by_case(files: Files) -> Files:
    """Archives nest a series as patient/study/series. Where a patient has one, the first name is enough."""
    short = [(name.partition("/")[0] if path.endswith("/") else name, path) for name, path in files]
    return short if len(dict(short)) == len(short) else files


def pair(images: Files, masks: Files, legend: Legend = NO_LEGEND, kind: type[Pair] = Pair) -> Listing:
    """By whole stems, or if none pair up so, by what is left without the words that mark each side."""
    listing = pair_stems(images, masks, legend, kind)
    if not listing[0] and (renamed := _named_as_images(images, masks)):
        return pair_stems(images, renamed, legend, kind)
    return listing


def pair_stems(images: Files, masks: Files, legend: Legend = NO_LEGEND, kind: type[Pair] = Pair) -> Listing:
    """A mask has its image's whole name, alone or with an ending such as `_mask` or `_mask_1`."""
    image_paths = by_name(images)
    owners = _owners(image_paths)
    owned: dict[str, dict[int, str]] = {}
    orphans = []
    for name, path in by_name(masks).items():
        if name in owners:
            owner, number = owners[name], -1
        elif (match := _MASK_NAME.fullmatch(name)) and match[1] in owners:
            owner, number = owners[match[1]], int(match[2] or -1)
        else:
            orphans.append((name, "mask with no image"))
            continue
        if (other := owned.setdefault(owner, {}).setdefault(number, path)) != path:
            raise SegauditError(f"Both {other} and {path} are the mask of {owner!r}. Remove or number one.")
    entries: list[Entry] = [
        kind(name, (path, *(mask for _, mask in sorted(owned[name].items()))), legend=legend)
        for name, path in image_paths.items()
        if name in owned
    ]
    return entries, [(name, "image with no mask") for name in image_paths if name not in owned] + orphans


def masks_beside(files: Files) -> tuple[Files, Files]:
    """Images and masks in one folder: `a_mask.png` beside `a.png`, or else `a.png` beside `a.jpg`."""
    owners = _owners(name for name, _ in files)
    masks = {file for file in files if (match := _MASK_NAME.fullmatch(file[0])) and match[1] in owners}
    if not masks:
        photographs = {name for name, path in files if path.lower().endswith((".jpg", ".jpeg"))}
        masks = {file for file in files if file[0] in photographs and file[1].lower().endswith(".png")}
    return [file for file in files if file not in masks], sorted(masks)


def masks_by_word(files: Files) -> tuple[Files, Files]:
    """Images and masks in one folder, where a word tells them apart: `volume-3` and `segmentation-3`."""
    files = [file for file in files if not is_derived(stem(file[0]))]
    masks = {file for file in files if says_mask(stem(file[0]))}
    return [file for file in files if file not in masks], sorted(masks)


def _owners(image_names: Iterable[str]) -> dict[str, str]:
    """The image that each name stands for: its own, and the one without an ending such as `_img`."""
    names = list(image_names)
    owners = {match[1]: name for name in names if (match := _IMAGE_NAME.fullmatch(name))}
    return owners | {name: name for name in names}


def _named_as_images(images: Files, masks: Files) -> Files | None:
    """`21_manual1` as `21_training`, and `label07` as `img07`.

    A side's marks are the words that all its names have and none of the other's. The masks' have to say
    that they are masks, unless only one side has any, so that `cat_1` never pairs with `dog_1`.
    """
    if not (images and masks):
        return None
    for pattern in _NAME_PARTS:
        image_parts, mask_parts = ([pattern.findall(name) for name, _ in side] for side in (images, masks))
        image_marks, mask_marks = _marks(image_parts, mask_parts), _marks(mask_parts, image_parts)
        if image_marks and mask_marks and not any(map(says_mask, mask_marks)):
            continue
        image_keys = [tuple(part for part in parts if part not in image_marks) for parts in image_parts]
        mask_keys = [tuple(part for part in parts if part not in mask_marks) for parts in mask_parts]
        names = {key: name for key, (name, _) in zip(image_keys, images, strict=True)}
        are_distinct = len(names) == len(images) and len(set(mask_keys)) == len(masks)
        if are_distinct and names.keys() & set(mask_keys):
            return [(names.get(key, name), path) for key, (name, path) in zip(mask_keys, masks, strict=True)]
    return None


def _marks(side: list[list[str]], other: list[list[str]]) -> set[str]:
    in_all = set(side[0]).intersection(*side)
    return {part for part in in_all.difference(*other) if not part.isdecimal()}
