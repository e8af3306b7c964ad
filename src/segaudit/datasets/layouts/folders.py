"""A folder of images and a folder of masks."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from segaudit.datasets import splits
from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Folder, words
from segaudit.datasets.filetypes import is_volume, open_volume, read_mask
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import find_legend
from segaudit.datasets.masks import distinct, pack
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import is_derived, pair_folders, says_mask
from segaudit.errors import SegauditError

IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages", "imagestr", "data_gt")
MASK_FOLDERS = (
    *("masks", "mask", "gt", "gts", "ground_truth", "groundtruth", "ground truth", "segmentations"),
    *("labels", "label", "labelstr", "annotations", "segmentationclass", "boundary_gt"),
)
_IMAGE_WORD = re.compile(r"(?:image|img|im|original|raw|input|frame|photo|picture|scan|volume)s?|data|rgb")
_MOST_SIBLINGS = 12
_MOST_MASK_VALUES = 16

Sides = tuple[Folder, Folder]


def usual(folder: Folder, names: Sequence[str]) -> list[Folder]:
    """The subfolders that have one of the usual `names`, and hold something to read."""
    named = [child for child in folder.children if child.name.lower() in names]
    return [child for child in named if child.pictures or (names is IMAGE_FOLDERS and child.files)]


def usual_masks(folder: Folder) -> Folder | None:
    """The mask folder, where both folders have their usual names."""
    names = {child.name.lower() for child in folder.children}
    if not (names.intersection(IMAGE_FOLDERS) and names.intersection(MASK_FOLDERS)):
        return None
    return next(iter(usual(folder, MASK_FOLDERS)), None) if usual(folder, IMAGE_FOLDERS) else None


def has_named_masks(folder: Folder) -> bool:
    """Whether a folder whose name speaks of masks pairs up with another."""
    return any(says_mask(child.name) for child in folder.children) and has_any_masks(folder)


def has_any_masks(folder: Folder) -> bool:
    return len(folder.children) <= _MOST_SIBLINGS and bool(_all_sides(folder, DataOptions()))


def _all_sides(folder: Folder, options: DataOptions) -> list[Sides]:
    """Every image folder with every mask folder that could be meant for it."""
    others = [child for child in folder.children if not is_derived(child.name)]
    if options.mask_folder:
        sure_masks = masks = [folder.named("mask_folder", options.mask_folder)]
    else:
        sure_masks = usual(folder, MASK_FOLDERS)
        masks = sure_masks + [child for child in others if child not in sure_masks]
    sure_images = [folder.named("images", options.images)] if options.images else usual(folder, IMAGE_FOLDERS)
    unmarked = [child for child in others if not says_mask(child.name)]
    named = [child for child in unmarked if any(map(_IMAGE_WORD.fullmatch, words(child.name)))]
    for images in (sure_images, named, unmarked, [folder]):
        found = [
            (image_folder, mask_folder)
            for image_folder in images
            for mask_folder in masks
            if image_folder is not mask_folder
            and (
                (image_folder in sure_images and mask_folder in sure_masks)
                or _could_be(image_folder, mask_folder, mask_folder in sure_masks, image_folder is folder)
            )
        ]
        if found or options.images:
            return found
    return []


def _could_be(images: Folder, masks: Folder, is_sure: bool, is_inside: bool) -> bool:
    """The files have to pair up, and the masks' folder has to be named as such, or to look it."""
    is_named = is_sure or says_mask(masks.name)
    image_split, mask_split = splits.split_of(images.name), splits.split_of(masks.name)
    if (mask_split and image_split != mask_split and not is_sure) or (is_inside and not is_named):
        return False
    with suppress(SegauditError):
        if entries := masks.files and pair_folders(images, masks)[0]:
            image, mask, *_ = entries[0].files
            return is_named or (_looks_drawn(mask) and not _looks_drawn(image))
    return False


def _looks_drawn(path: str) -> bool:
    """Whether a file has as few values as a mask has."""
    if is_volume(path):
        return len(distinct(open_volume(path, is_mask=True).voxels())) <= _MOST_MASK_VALUES
    values = read_mask(path).values
    return bool(np.isfinite(values).all()) and len(distinct(pack(values)[0])) <= _MOST_MASK_VALUES


def _one_of(folder: Folder, rivals: list[Sides]) -> Sides:
    for side, setting in enumerate(("images", "mask_folder")):
        names = sorted({sides[side].name for sides in rivals})
        if len(names) > 1:
            raise SegauditError(
                f"{folder.path} has pictures in both {' and '.join(names)}. Set `{setting}` to the folder "
                f"that holds the {'true masks' if side else 'images'}."
            )
    return rivals[0]


def list_images(folder: Folder, options: DataOptions) -> Listing:
    by_split: dict[str, list[Sides]] = {}
    for images, masks in _all_sides(folder, options):
        by_split.setdefault((images is not folder and splits.split_of(images.name)) or "", []).append(
            (images, masks)
        )
    if not by_split:
        raise SegauditError(
            f"No two folders of {folder.path} pair up as images and masks. Set `images` and `mask_folder`."
        )
    if "" in by_split:
        return splits.within(_paired(folder, by_split[""], options), options.split, folder.path)
    chosen = splits.choose(by_split, options.split, folder.path)
    return splits.joined({split: _paired(folder, by_split[split], options) for split in chosen})


def _paired(folder: Folder, rivals: list[Sides], options: DataOptions) -> Listing:
    images, masks = _one_of(folder, rivals)
    if not options.mask_folder and masks.name == "mask" and masks.all_named(r"\d\d_(training|test)_mask"):
        raise SegauditError(
            f"In DRIVE, {masks.path} is the camera's field of view. Set `mask_folder` to the true masks."
        )
    return pair_folders(images, masks, find_legend(folder.path))


LAYOUT = Layout("folders", usual_masks, list_images, takes=("images", "mask_folder", "split"))
