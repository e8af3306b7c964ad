"""A folder for each case, with its image and its mask: as in KiTS, BraTS, and LabelMe's export of a file."""

import re
from pathlib import Path

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Files, Folder, stem
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import find_legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import masks_by_word, pair_stems, with_series
from segaudit.datasets.pairs import Pair
from segaudit.errors import SegauditError

_MOST_IMAGES = 8


def has_img_and_seg(folder: Folder) -> bool:
    return folder.holds("img") and folder.holds("seg")


def has_cases(folder: Folder) -> bool:
    sides = _cases(folder).values()
    return any(len(masks) == 1 and 0 < len(images) <= _MOST_IMAGES for images, masks in sides)


def _cases(folder: Folder) -> dict[str, tuple[Files, Files]]:
    """Each case's images and masks."""
    files = with_series(folder)
    if has_img_and_seg(folder):
        files = [file for file in files if stem(file[0]) in ("img", "seg")]
    cases: dict[str, tuple[Files, Files]] = {}
    for side, found in enumerate(masks_by_word(files)):
        for name, path in found:
            cases.setdefault(name.rpartition("/")[0], ([], []))[side].append((name, path))
    for case, (images, masks) in cases.items():
        if masks and not images:  # a DICOM series that shares its folder with its mask has the case's name
            images += [file for file in files if file[0] == case and file[1].endswith("/")]
    taken = {path for images, masks in cases.values() if masks for _, path in images}
    return {case: sides for case, sides in cases.items() if sides[1] or sides[0][0][1] not in taken}


def _image(images: Files, channel: str | None) -> str:
    """A case's only image, or the one whose name ends in `channel`."""
    chosen = [
        path for name, path in images if re.search(f"(^|[-_/ .]){re.escape(channel or '/')}$", name, re.I)
    ]
    if len(images) > 1 and len(chosen) != 1:
        names = ", ".join(stem(name) for name, _ in images[:_MOST_IMAGES])
        raise SegauditError(
            f"{Path(images[0][1]).parent} has several images for one mask ({names}). Set `channel` to the "
            "last word of the one to show."
        )
    return chosen[0] if chosen else images[0][1]


def list_images(folder: Folder, options: DataOptions) -> Listing:
    images, masks = Files(), Files()
    for case, (case_images, case_masks) in _cases(folder).items():
        name = case or folder.name
        if len(case_masks) > 1 and case_images:
            names = " and ".join(stem(mask) for mask, _ in case_masks[:2])
            raise SegauditError(f"{folder.path / case} has both {names}. Keep one mask in a case's folder.")
        masks += [(name, path) for _, path in case_masks[:1]]
        if case_images:
            images.append((name, _image(case_images, options.channel) if case_masks else case_images[0][1]))
    entries, skipped = pair_stems(sorted(images), sorted(masks))
    for entry in entries:
        if isinstance(entry, Pair):
            entry.legend = find_legend(Path(entry.files[1]).parent)
    return entries, skipped


LAYOUT = Layout("cases", has_img_and_seg, list_images, full_names=True)
