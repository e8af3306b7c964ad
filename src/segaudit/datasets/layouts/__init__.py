"""One module for each layout, each meeting the contract in `base`, and the order in which they are tried."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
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
    if options.layout:
        require_known("layout", options.layout, LAYOUTS)
    if options.mask_folder:
        named = replace(LAYOUTS.get(options.layout or "", folders.LAYOUT), is_original=None)
        named = replace(named, recognise=lambda folder: folder.has(str(options.mask_folder)))
        return _search(root, [named], None) or Found(named, {"": root})
    if options.layout:
        layout = LAYOUTS[options.layout]
        below = layout in BY_FOLDERS and _search(root, [replace(layout, is_original=None)], None)
        return below or Found(layout, {"": root})
    return (
        _search(root, BY_FOLDERS, expected)
        or _search(root, BY_FILES, expected, depth=1)
        or _search(root, [_NAMED_FOLDERS], None)
        or _search(root, _LESS_PLAIN, None, depth=1)
        or _search(root, [_ANY_FOLDERS], None)
    )


def _first_that_fits(layouts: Iterable[Layout], folder: Folder, expected: str | None) -> Layout | None:
    for layout in layouts:
        is_trusted = not layout.is_original or catalogue.source_of(layout.name) == expected
        if layout.recognise(folder) and (is_trusted or (layout.is_original and layout.is_original(folder))):
            return layout
    return None


def _search(
    root: Folder, layouts: Sequence[Layout], expected: str | None, depth: int = MAX_DEPTH
) -> Found | None:
    level = [root]
    for _ in range(depth):
        if len(level) > MAX_FOLDERS_SEARCHED and not _first_that_fits(layouts, level[0], expected):
            break
        fitting = {folder: _first_that_fits(layouts, folder, expected) for folder in level}
        if found := {folder: layout for folder, layout in fitting.items() if layout}:
            parts = {folder.path.relative_to(root.path).as_posix(): folder for folder in found}
            if len({layout.name for layout in found.values()}) > 1 or not _are_one_dataset(list(parts)):
                names = ", ".join(list(parts)[:6])
                raise SegauditError(
                    f"{root.path} holds {len(parts)} datasets ({names}). Give the path of one."
                )
            return Found(next(iter(found.values())), parts)
        level = [child for folder in level for child in folder.children]
    return None


def _are_one_dataset(paths: list[str]) -> bool:
    """Whether they differ only as splits do, or only in a number, as patients and videos do."""
    plain = {
        tuple("" if splits.is_split(part) else re.sub(r"\d+", "", part) for part in path.split("/"))
        for path in paths
    }
    return len(plain) == 1
