"""What LabelMe and SA-1B share: a JSON file for each image, beside it or in another folder."""

import re
from pathlib import Path

from segaudit.datasets import splits
from segaudit.datasets.entries import Entry, Listing
from segaudit.datasets.files import Folder, peek, stem
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import Outlined
from segaudit.datasets.pairing import is_derived, says_mask

_FILES_TRIED = 8


def holds(folder: Folder, pattern: str) -> bool:
    """Whether one of a few of the JSON files has `pattern` near its start or its end."""
    files = folder.with_ending(".json")
    return any(re.search(pattern, peek(path)) for _, path in files[:: len(files) // _FILES_TRIED + 1])


def list_images(folder: Folder, options: DataOptions, kind: type[Outlined]) -> Listing:
    """A JSON file with no namesake stands in for its image, which it may hold or point to."""
    pictures = folder.named("images", options.images or ".").pictures
    beside, by_stem = dict(pictures), dict[str, list[tuple[str, str]]]()
    for name, path in pictures:
        subfolder = name.rpartition("/")[0]
        if not (says_mask(subfolder) or is_derived(subfolder)):
            by_stem.setdefault(stem(name), []).append((name, path))
    entries: list[Entry] = []
    for name, path in folder.with_ending(".json"):
        namesakes = [file for other, file in by_stem.get(stem(name), []) if _same_place(name, other)]
        image = beside.get(name) or (namesakes[0] if len(namesakes) == 1 else path)
        entries.append(kind(name, (image, path), source=path))
    used = {entry.files[0] for entry in entries}
    homes = {Path(path).parent for path in used}
    unused = [name for name, path in pictures if path not in used and Path(path).parent in homes]
    return splits.one_split(
        (entries, [(name, "image with no mask") for name in unused]), options.split, folder.path
    )


def _same_place(name: str, other: str) -> bool:
    """Whether two paths differ in one folder at most, as `train/json/a` and `train/images/a` do."""
    different = set(name.split("/")[:-1]), set(other.split("/")[:-1])
    only_here, only_there = different[0] - different[1], different[1] - different[0]
    is_other_split = any(map(splits.split_of, only_here)) and any(map(splits.split_of, only_there))
    return len(only_here) <= 1 and len(only_there) <= 1 and not is_other_split
