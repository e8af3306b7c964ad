"""Training, validation and test parts, under the names that people give them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import words
from segaudit.errors import SegauditError

ALL = "all"
_SPELLINGS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def split_of(name: str) -> str | None:
    """train, val or test, if a folder's name says so."""
    return next((_SPELLINGS[word] for word in words(name) if word in _SPELLINGS), None)


def is_split(name: str) -> bool:
    """Whether a name says little else: `valid` and `TestDataset` do, and `blood test` does not."""
    return bool(split_of(name)) and set(words(name)) <= {*_SPELLINGS, "set", "data", "dataset", "split"}


def matching(names: Collection[str], split: str) -> list[str]:
    """The name that is `split`, or else those that spell it another way."""
    if split in names:
        return [split]
    return [name for name in names if split_of(name) and split_of(name) == _SPELLINGS.get(split.lower())]


def choose(names: Collection[str], split: str | None, where: Path) -> list[str]:
    """The parts to read. Images that a model was trained on are never mixed in unasked."""
    if split == ALL or (split is None and len(names) == 1):
        return list(names)
    if split and (chosen := matching(names, split)):
        return chosen
    raise SegauditError(f"{where} has the splits {', '.join(names)}. Set `split` to one of them, or to all.")


def joined(parts: Mapping[str, Listing]) -> Listing:
    """One listing, in which the names of several parts start with their part's."""
    entries, skipped = [], []
    for part, (part_entries, part_skipped) in parts.items():
        prefix = f"{part}/" if len(parts) > 1 else ""
        entries += [replace(entry, name=prefix + entry.name) for entry in part_entries]
        skipped += [(prefix + name, reason) for name, reason in part_skipped]
    return entries, skipped


def folders_of(listing: Listing) -> list[str]:
    """The subfolders of a listing that are named as splits."""
    return [folder for folder in _subfolders(listing) if split_of(folder)]


def within(listing: Listing, split: str | None, where: Path) -> Listing:
    """What lies in the subfolder that `split` names."""
    if split in (None, ALL):
        return listing
    chosen = set(matching(_subfolders(listing), str(split)))
    if not chosen:
        raise SegauditError(f"No image of {where} is in a subfolder {split!r}, as `split` asks.")
    entries, skipped = listing
    return (
        [entry for entry in entries if chosen.intersection(entry.name.split("/")[:-1])],
        [item for item in skipped if chosen.intersection(item[0].split("/")[:-1])],
    )


def one_split(listing: Listing, split: str | None, where: Path) -> Listing:
    """As `within`, but where there are several splits, one has to be chosen."""
    if split is None and len({split_of(folder) for folder in folders_of(listing)}) > 1:
        choose(folders_of(listing), None, where)
    return within(listing, split, where)


def _subfolders(listing: Listing) -> list[str]:
    paths = {entry.name.rpartition("/")[0] for entry in listing[0]}
    return sorted({folder for path in paths for folder in path.split("/") if folder})
