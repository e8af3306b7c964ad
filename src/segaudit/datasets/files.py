"""Find the pictures under a folder, and pair images with masks by name. No file is opened."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from segaudit.datasets.entries import Pair, Skipped
from segaudit.errors import SegauditError

# The last five cannot be read. They are listed so that they show up as skipped, and do not vanish.
_PICTURE = re.compile(
    r"(.+)\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|avif|jp2|p[bgp]m|npy|nii|nii\.gz|dcm|heic|nrrd|mha|mhd)", re.I
)
_MASK_NAME = re.compile(r"(.+)[-_. ](?:masks?|gt|seg|segmentation|labels?)(?:[-_ ]?(\d+))?", re.I)
_IMAGE_NAME = re.compile(r"(.+)_(?:img|image|0000)")

Files = list[tuple[str, str]]
"""Names and paths. A name is the path from the folder, with forward slashes and no extension."""
Listing = tuple[list[Pair], list[Skipped]]


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def find_pictures(folder: str | os.PathLike[str], prefix: str = "", above: tuple[str, ...] = ()) -> Files:
    found: Files = []
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that holds this one
        return found
    with os.scandir(folder) as items:
        for item in items:
            # macOS stores accents apart from their letters, and other systems do not.
            name = unicodedata.normalize("NFC", item.name)
            if not is_visible(name):
                continue
            if item.is_dir():
                found += find_pictures(item.path, f"{prefix}{name}/", (*above, real))
            elif match := _PICTURE.fullmatch(name):
                found.append((prefix + match[1], item.path))
    return sorted(found)


def by_name(files: Files) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name, path in files:
        if paths.setdefault(name, path) != path:
            raise SegauditError(f"{paths[name]} and {path} differ only in their extension. Remove one.")
    return paths


def pair(images: Files, masks: Files, kind: type[Pair] = Pair) -> Listing:
    """A mask has its image's whole name, alone or with an ending such as `_mask` or `_mask_1`."""
    image_paths = by_name(images)
    owners = {match[1]: name for name in image_paths if (match := _IMAGE_NAME.fullmatch(name))}
    owners.update({name: name for name in image_paths})
    owned: dict[str, dict[int, str]] = {}
    orphans = []
    for name, path in by_name(masks).items():
        if name in owners:
            owner, number = owners[name], -1
        elif (match := _MASK_NAME.fullmatch(name)) and match[1] in owners:
            owner, number = owners[match[1]], int(match[2] or -1)
        else:
            orphans.append((name, "mask with no image"))
            continue
        if (other := owned.setdefault(owner, {}).setdefault(number, path)) != path:
            raise SegauditError(f"Both {other} and {path} are the mask of {owner!r}. Remove or number one.")
    entries = [
        kind(name, (path, *(mask for _, mask in sorted(owned[name].items()))))
        for name, path in image_paths.items()
        if name in owned
    ]
    return entries, [(name, "image with no mask") for name in image_paths if name not in owned] + orphans


def pair_beside(files: Files, kind: type[Pair] = Pair) -> Listing:
    """Masks in the images' own folder: `a_mask.png` beside `a.png`, or else `a.png` beside `a.jpg`."""
    names = {name for name, _ in files}
    names |= {match[1] for name in names if (match := _IMAGE_NAME.fullmatch(name))}
    masks = {file for file in files if (match := _MASK_NAME.fullmatch(file[0])) and match[1] in names}
    if not masks:
        photographs = {name for name, path in files if path.lower().endswith((".jpg", ".jpeg"))}
        masks = {file for file in files if file[0] in photographs and file[1].lower().endswith(".png")}
    return pair([file for file in files if file not in masks], sorted(masks), kind)


def short_names(names: Iterable[str]) -> list[str]:
    """The stems alone, unless two folders hold the same one."""
    names = list(names)
    stems = [name.rpartition("/")[2] for name in names]
    return stems if max(Counter(stems).values(), default=1) == 1 else names
