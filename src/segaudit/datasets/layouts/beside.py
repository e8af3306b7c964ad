"""Masks in their images' own folder, as Roboflow's mask export has them too."""

from functools import cache

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Files, Folder
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import find_legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import masks_beside, masks_by_word, pair, with_series
from segaudit.datasets.pairs import Pair
from segaudit.errors import SegauditError


def has_mask_endings(folder: Folder) -> bool:
    return bool(masks_beside(folder.pictures)[1])


def find_pairs(folder: Folder) -> Listing:
    files: Files = folder.pictures if has_mask_endings(folder) else with_series(folder)
    images, masks = masks_beside(files)
    return pair(images, masks) if masks else pair(*masks_by_word(files))


def list_images(folder: Folder, options: DataOptions) -> Listing:
    entries, skipped = find_pairs(folder)
    if not entries:
        raise SegauditError(
            f"No masks were found for the {len(folder.pictures)} pictures in {folder.path}. Expected "
            "`images` and `masks` folders, `a_mask.png` beside `a.png`, or an annotation tool's export. To "
            "name two folders, set `images` and `mask_folder`."
        )
    legend_in = cache(lambda subfolder: find_legend(folder.path / subfolder))
    for entry in entries:
        if isinstance(entry, Pair):
            entry.legend = legend_in(entry.name.rpartition("/")[0])
    return entries, skipped


LAYOUT = Layout("beside", has_mask_endings, list_images)
