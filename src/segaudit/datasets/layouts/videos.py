"""A folder of frames for each video, as in DAVIS, YouTube-VOS, MOSE and SA-V."""

from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Folder
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import pair_stems
from segaudit.datasets.splits import split_of
from segaudit.errors import SegauditError

_SIZES = "480p", "1080p", "Full-Resolution"


def sides(folder: Folder) -> tuple[Folder, Folder] | None:
    """The folders that hold the videos' frames and their masks."""
    frames, masks = (
        next((child for child in folder.children if child.name.partition("_")[0] == name), None)
        for name in ("JPEGImages", "Annotations")
    )
    if not (frames and masks):
        return None
    size = next((size for size in _SIZES if frames.has(size) and masks.has(size)), None)
    return (frames.child(size), masks.child(size)) if size else (frames, masks)


def recognise(folder: Folder) -> bool:
    found = sides(folder)
    if not (found and found[1].all_named(".+/.+")):
        return False
    return not all(split_of(video.name) for video in found[1].children)


def list_images(folder: Folder, options: DataOptions) -> Listing:
    if not (found := sides(folder)):
        raise SegauditError(f"{folder.path} needs a folder for each video in `JPEGImages` and `Annotations`.")
    frames, masks = found[0].pictures, []
    known = dict(frames)
    for name, path in found[1].pictures:
        *video, number, frame = ["", *name.split("/")]
        if name not in known and len(video) > 1 and number.isdecimal():  # SA-V has a folder for each object
            name = f"{'/'.join(video[1:])}/{frame}_mask_{int(number)}"
        masks.append((name, path))
    return pair_stems(frames, masks)


LAYOUT = Layout("videos", recognise, list_images, group=("^(.+)/", "a video"), full_names=True)
