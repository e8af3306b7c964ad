"""One module for each layout, each meeting the contract in `base`, and the order in which they are tried."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from segaudit.datasets import catalogue, splits
from segaudit.datasets.files import Folder
from segaudit.datasets.layouts import (
    beside,
    cases,
    coco,
    fiftyone,
    folders,
    labelme,
    medsam,
    nnunet,
    public,
    sa1b,
    trimaps,
    videos,
    voc,
    yolo,
)
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.errors import SegauditError, require_known

MAX_DEPTH = 3
MAX_FOLDERS_SEARCHED = 100

BY_FOLDERS = (
    *public.BY_FOLDERS,
    nnunet.LAYOUT,
    voc.LAYOUT,
    trimaps.LAYOUT,
    videos.LAYOUT,
    folders.LAYOUT,
    yolo.LAYOUT,
    fiftyone.LAYOUT,
    coco.LAYOUT,
)
"""Told by what a folder holds directly. An archive may have put that folder further down."""
BY_FILES = (*public.BY_FILES, medsam.LAYOUT, cases.LAYOUT, beside.LAYOUT, labelme.LAYOUT, sa1b.LAYOUT)
"""Told by their files, at any depth."""
_NAMED_FOLDERS = replace(folders.LAYOUT, recognise=folders.has_named_masks)
_LESS_PLAIN = (
    replace(cases.LAYOUT, recognise=cases.has_cases),
    replace(beside.LAYOUT, recognise=lambda folder: beside.find_pairs(folder)[0]),
)
_ANY_FOLDERS = replace(folders.LAYOUT, recognise=folders.has_any_masks)
LAYOUTS = {layout.name: layout for layout in BY_FOLDERS + BY_FILES}


class Found(NamedTuple):
    layout: Layout
    parts: dict[str, Folder]
    """One folder, or those of a tree's splits or patients, by their paths from the one that was given."""


def recognise(root: Folder, options: DataOptions, expected: str | None = None) -> Found | None:
    """`expected` is the public dataset that was asked for by name."""
    search = partial(_search, root, expected=expected, has_groups=bool(options.groups))
    if not (options.layout or options.mask_folder):
        return (
            search(BY_FOLDERS)
            or search(BY_FILES, depth=1)
            or search([_NAMED_FOLDERS])
            or search(_LESS_PLAIN, depth=1)
            or search([_ANY_FOLDERS])
        )
    require_known("layout", options.layout or "folders", LAYOUTS)
    layout = LAYOUTS[options.layout or "folders"]
    depth = MAX_DEPTH if layout in BY_FOLDERS else 1
    if mask_folder := options.mask_folder:
        layout = replace(layout, recognise=lambda folder: folder.has(mask_folder))
    return search([replace(layout, is_original=None)], depth=depth) or Found(layout, {"": root})


def _first_that_fits(layouts: Iterable[Layout], folder: Folder, expected: str | None) -> Layout | None:
    for layout in layouts:
        is_original = layout.is_original if catalogue.source_of(layout.name) != expected else None
        if layout.recognise(folder) and (is_original is None or is_original(folder)):
            return layout
    return None


def _search(
    root: Folder, layouts: Sequence[Layout], expected: str | None, has_groups: bool, depth: int = MAX_DEPTH
) -> Found | None:
    """The folders nearest to `root` that have one of the layouts."""
    level = [root]
    for _ in range(depth):
        if len(level) > MAX_FOLDERS_SEARCHED and not _first_that_fits(layouts, level[0], expected):
            break
        fitting = {folder: _first_that_fits(layouts, folder, expected) for folder in level}
        if found := {folder: layout for folder, layout in fitting.items() if layout}:
            return _as_one_dataset(root, found, has_groups)
        level = [child for folder in level for child in folder.children]
    return None


def _as_one_dataset(root: Folder, found: dict[Folder, Layout], has_groups: bool) -> Found:
    """Folders are parts of one if they differ only as splits do, or in a number, or if the user says so."""
    parts = {folder.path.relative_to(root.path).as_posix(): folder for folder in found}
    plain_paths = {
        tuple("" if splits.is_split(name) else re.sub(r"\d+", "", name) for name in path.split("/"))
        for path in parts
    }
    are_alike = len({layout.name for layout in found.values()}) == 1
    if are_alike and (has_groups or len(plain_paths) == 1):
        return Found(next(iter(found.values())), parts)
    joining = " If each is a patient or a video, set `groups: '(.+)/'`." if are_alike else ""
    names = ", ".join(list(parts)[:6])
    raise SegauditError(f"{root.path} holds {len(parts)} datasets ({names}). Give the path of one.{joining}")
