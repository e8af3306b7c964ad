"""Images and their objects, from a name or a path.

`filetypes` turns a file into pixels, and `layouts` a folder into entries. An entry is a `pairs.Pair`, an
`outlines.Outlined` or a `volumes.VolumeSlice`, and `Dataset` reads each when it is reached.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segaudit.datasets import catalogue, splits, volumes
from segaudit.datasets.dataset import Dataset, Description
from segaudit.datasets.entries import Entry, Listing
from segaudit.datasets.files import Folder, short_names
from segaudit.datasets.groups import find_groups
from segaudit.datasets.layouts import Found, beside, embedded, folders, recognise
from segaudit.datasets.layouts.base import LAYOUT_SETTINGS, Layout
from segaudit.datasets.options import DataOptions, parse_options
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.seeds import SEED

__all__ = ["DataOptions", "Dataset", "Sample", "load_dataset"]

_FILE_ENDINGS = ".json", ".yaml", ".yml", ".npz"


def load_dataset(
    spec: str | os.PathLike[str],
    *,
    limit: int | None = None,
    seed: int = SEED,
    download: bool = True,
    **options: Any,
) -> Dataset:
    """Open `sample`, a catalogue name, a folder, or a COCO or YOLO file, as a lazy sequence of objects.

    `limit` takes a seeded draw, spread over images. `options` are the fields of `DataOptions`.
    Without `download`, a named dataset that is absent is an error.
    """
    settings = parse_options(options)
    try:
        data = _open(spec, settings, download)
    except OSError as error:
        raise SegauditError(f"The dataset {spec} cannot be read: {error}.") from None
    if limit is not None:
        return data.draw(limit, seed)
    data.require_objects()
    return data


def _open(spec: str | os.PathLike[str], options: DataOptions, download: bool) -> Dataset:
    path, name = Path(spec).expanduser(), str(spec).lower().replace("_", "-")
    # A user's dataset goes before a catalogue name. A folder of results that is so named does not.
    is_named = name in catalogue.SOURCES and not (path.is_dir() and recognise(Folder(path), DataOptions()))
    if is_named and name == "sample":
        about = Description(options.name or name, name, catalogue.credit(name), options)
        return Dataset(about, embedded.list_images(), [])
    if is_named:
        path, options = catalogue.locate(name, download), options.with_defaults(name=name)
    elif not str(spec) or not path.exists():
        if re.fullmatch(r"[\w-]*", str(spec)):
            require_known("dataset or folder", str(spec), catalogue.SOURCES)
        raise SegauditError(f"There is no folder or file {path.absolute()}.")
    elif path.is_file() and path.suffix.lower() not in _FILE_ENDINGS:
        raise SegauditError(f"{path} is one file. Give a folder of images and masks, or a COCO or YOLO file.")
    root = Folder(Path(os.path.abspath(path)))  # noqa: PTH100 - a link keeps its own name
    fallback = Found(folders.LAYOUT if options.images else beside.LAYOUT, {"": root})
    return _read(root, recognise(root, options, name if is_named else None) or fallback, options)


def _read(root: Folder, found: Found, options: DataOptions) -> Dataset:
    layout = found.layout
    for setting in LAYOUT_SETTINGS:
        if getattr(options, setting) and setting not in layout.takes:
            raise SegauditError(f"`{setting}` does not apply to {root.path}, whose layout is {layout.name}.")
    options = options.with_defaults(**layout.settings)
    entries, skipped = _list(root, found, options)
    split_folders = splits.folders_of((entries, skipped))
    in_volumes = volumes.find_volumes(entries, options)
    grouping = _group(entries, layout, options, bool(in_volumes))
    _name(entries, layout)
    entries, unreadable = volumes.sliced(entries, in_volumes, options)
    name = options.name or (root.path.stem if root.path.is_file() else root.name)
    about = Description(name, layout.name, catalogue.credit(layout.name), options, grouping, split_folders)
    return Dataset(about, entries, skipped + unreadable)


def _list(root: Folder, found: Found, options: DataOptions) -> Listing:
    """The entries of every part, or of the parts that `split` names."""
    parts, split = found.parts, options.split
    in_splits = {path: next(filter(splits.is_split, path.split("/")), "") for path in parts}
    if all(in_splits.values()):
        chosen = splits.choose(sorted(set(in_splits.values())), split, root.path)
        parts, split = {path: folder for path, folder in parts.items() if in_splits[path] in chosen}, None
    listings = {}
    for path, folder in parts.items():
        listing = found.layout.listing(folder, options.model_copy(update={"split": split}))
        listings[path] = (
            listing if "split" in found.layout.takes else splits.within(listing, split, folder.path)
        )
    return splits.joined(listings)


def _find(pattern: str, name: str) -> str:
    match = re.search(pattern, name)
    return (match[1 if match.re.groups else 0] or "") if match else ""


def _group(entries: Sequence[Entry], layout: Layout, options: DataOptions, are_volumes: bool) -> str:
    """Give each entry its group, by its full name, and say what a group is."""
    alone = "a volume" if are_volumes else "an image"
    if options.groups:
        for entry in entries:
            entry.group = _find(options.groups, entry.name)
            if not entry.group:
                raise SegauditError(
                    f"The `groups` pattern '{options.groups}' finds nothing in {entry.name!r}."
                )
        return "the images in whose names the `groups` pattern finds the same text"
    if layout.group:
        pattern, what = layout.group
        for entry in entries:
            entry.group = _find(pattern, entry.name) if pattern else ""
        return what
    groups, kinds = find_groups([entry.name for entry in entries], are_volumes)
    for entry in entries:
        entry.group = groups.get(entry.name, "")
    return ", or ".join(kinds + ([alone] if len(groups) < len(entries) else []))


def _name(entries: Sequence[Entry], layout: Layout) -> None:
    """Find each entry's class in its full name, and then shorten that."""
    names = [entry.name for entry in entries]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise SegauditError(f"Two images are called {twice[0]!r}. Rename one.")
    for entry, name in zip(entries, names if layout.full_names else short_names(names), strict=True):
        entry.label = (layout.label and _find(layout.label, entry.name)) or entry.label
        entry.name = name
