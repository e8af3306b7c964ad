"""Whether a photograph was annotated upright, or as it is stored, with no regard to its EXIF rotation.

After a quarter turn, the sizes tell. After a half turn or a flip, or if it is square, they do not.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from segaudit.datasets.entries import Doubt, Entry
from segaudit.datasets.filetypes import pillow
from segaudit.datasets.intensities import show
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import TURNS, Raster, Unusable

WITNESSES = 20
CLEARLY_SHARPER = 1.4
NUDGE_PX = 3


def is_stored(entry: Entry, image: Raster, options: DataOptions, codes: Callable[[], np.ndarray]) -> bool:
    """Whether to prefer the stored frame. `codes` gives the annotation, should its outline be needed."""
    if options.exif or image.orientation not in TURNS or _changes_size(image.size, image.orientation):
        return options.exif == "stored"
    if _frame_of_others in entry.answers:
        return entry.answers[_frame_of_others] == "stored"
    drawn = codes()
    if drawn.shape != image.values.shape[:2] or drawn.min() == drawn.max():
        return False
    upright, stored = (show(frame, options.window)[0] for frame in (image.upright(), image))
    raise Doubt(
        f"{entry.files[0]} has an EXIF rotation, and its mask fits it both turned and unturned. Set "
        "`exif: upright` if it was annotated as a viewer shows it, or else `exif: stored`.",
        _frame_of_others,
        likely="upright" if follows_edges(drawn, upright, stored) else None,
    )


def follows_edges(codes: np.ndarray, image: np.ndarray, other: np.ndarray) -> bool:
    """Whether the outlines are clearly sharper on `image` than on `other`, and than a little way off."""
    moved = [
        np.roll(image, (down, across), (0, 1))
        for down in (-NUDGE_PX, NUDGE_PX)
        for across in (-NUDGE_PX, NUDGE_PX)
    ]
    return _contrast(image, codes) > CLEARLY_SHARPER * max(
        _contrast(rival, codes) for rival in (other, *moved)
    )


def _contrast(image: np.ndarray, codes: np.ndarray) -> float:
    """The median step across the annotation's outlines, in the channel where that is greatest."""
    steps = []
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        crossing = codes[before] != codes[after]
        steps.append(np.abs(image[before][crossing].astype(int) - image[after][crossing]))
    return float(np.median(np.concatenate(steps), axis=0).max())


def _changes_size(size: tuple[int, int], orientation: int) -> bool:
    return orientation in TURNS and bool(TURNS[orientation][0]) and size[0] != size[1]


def _frame_of_others(entries: Sequence[Entry], options: DataOptions) -> str | None:
    """The frame of the photographs that have a quarter turn, if they agree. One tool made all the masks."""
    frames = set(islice(_frames_shown(entries), WITNESSES))
    return frames.pop() if len(frames) == 1 else None


def _frames_shown(entries: Sequence[Entry]) -> Iterator[str]:
    for entry in entries:
        with suppress(Unusable):
            size, orientation = pillow.read_header(entry.files[0])
            if _changes_size(size, orientation) and (drawn := entry.mask_size()) in (size, size[::-1]):
                yield "stored" if drawn == size else "upright"
