"""MedSAM's `.npz` archives: `imgs` with `gts`, or each in a folder of its own under the same name."""

from contextlib import suppress

from segaudit.datasets import splits
from segaudit.datasets.entries import Entry, Listing
from segaudit.datasets.files import Files, Folder, stem
from segaudit.datasets.filetypes.arrays import find_key
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import is_derived, pair_stems
from segaudit.datasets.pairs import Pair
from segaudit.datasets.pixels import Unusable


def _archives(folder: Folder) -> Files:
    if folder.path.is_file():
        return [(folder.path.stem, str(folder.path))] if folder.path.suffix.lower() == ".npz" else []
    return [file for file in folder.with_ending(".npz") if not is_derived(file[0].rpartition("/")[0])]


def recognise(folder: Folder) -> bool:
    archives = _archives(folder)
    for _, path in archives[:2] + archives[-2:]:
        with suppress(Unusable):
            if find_key(path, is_mask=False):
                return True
    return False


def list_images(folder: Folder, options: DataOptions) -> Listing:
    entries: list[Entry] = []
    skipped, images, masks = [], Files(), Files()
    for name, path in _archives(folder):
        try:
            has_image, has_mask = find_key(path, is_mask=False), find_key(path, is_mask=True)
        except Unusable as reason:
            skipped.append((name, str(reason)))
            continue
        if has_image and has_mask:
            entries.append(Pair(name, (path, path)))
        elif has_image or has_mask:
            *above, _, _ = ["", "", *name.split("/")]
            (images if has_image else masks).append(("/".join([*filter(None, above), stem(name)]), path))
    paired, unpaired = pair_stems(images, masks)
    return splits.one_split((entries + paired, skipped + unpaired), options.split, folder.path)


LAYOUT = Layout("medsam", recognise, list_images, {"masks": "labels"}, takes=("split",))
