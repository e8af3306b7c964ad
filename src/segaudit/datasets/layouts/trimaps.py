"""The folders of Oxford-IIIT Pet, with its values: 1 is the object, 2 the background and 3 the border."""

from contextlib import suppress

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Folder
from segaudit.datasets.filetypes import read_mask
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.layouts.voc import split_lines
from segaudit.datasets.masks import distinct
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import pair_folders
from segaudit.datasets.splits import ALL
from segaudit.errors import SegauditError


def has_trimaps(folder: Folder) -> bool:
    return folder.has("images", "annotations/trimaps")


def trimaps(folder: Folder) -> Folder:
    return folder.child("annotations").child("trimaps")


def recognise(folder: Folder) -> bool:
    """With other values, these are two folders like any others."""
    for _, path in trimaps(folder).pictures[:3] if has_trimaps(folder) else ():
        with suppress(SegauditError):
            return {2} <= set(distinct(read_mask(path).values).tolist()) <= {1, 2, 3}
    return False


def list_images(folder: Folder, options: DataOptions) -> Listing:
    entries, skipped = pair_folders(folder.child("images"), trimaps(folder))
    if options.split in (None, ALL):
        return entries, skipped
    names = {line.split()[0] for line in split_lines(folder.path / "annotations", str(options.split))}
    return [entry for entry in entries if entry.name in names], [item for item in skipped if item[0] in names]


LAYOUT = Layout(
    "trimaps", recognise, list_images, {"masks": "labels", "background": 2, "ignore": 3}, ("split",)
)
