"""What the loader sees, in words and as a contact sheet, before hours are spent measuring it."""

import io
import re
import warnings
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from segaudit.datasets.dataset import Dataset
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.writing import write_whole, writing

SHEET_OBJECTS, SHEET_COLUMNS, TILE_PX = 24, 6, 320
NAMES_SHOWN = 20
OBJECT_COLOUR, IGNORED_COLOUR = (230, 159, 0), (86, 180, 233)
_COUNTED = r"(.+)[-_ ]\d+$"
_MARK = "A contact sheet of segaudit check"
_MARKED: dict[str, dict[str, Any]] = {
    **{kind: {"metadata": {"Creator": _MARK}} for kind in ("png", "pdf", "svg")},
    **{kind: {"pil_kwargs": {"comment": _MARK}} for kind in ("jpg", "jpeg")},
    **{kind: {"pil_kwargs": {"description": _MARK}} for kind in ("tif", "tiff")},
}
"""How each type of file is saved with the mark by which a later check knows that it may replace it."""


def check(data: Dataset, out: str | PathLike[str]) -> str:
    """Read every object, write a contact sheet to `out` (a file or a folder), and return a summary."""
    path = Path(out) if Path(out).suffix and not Path(out).is_dir() else Path(out) / "contact-sheet.png"
    if path.exists() and not _is_a_sheet(path):
        raise SegauditError(f"{path} exists, and is not a contact sheet. Give another `--out`, or remove it.")
    contact_sheet(data.draw(SHEET_OBJECTS), path)
    areas, shares, sizes, groups, labels = [], [], [], set(), Counter[str]()
    with_ignored = with_spacing = 0
    with tqdm(desc="Measuring objects", total=len(data), leave=False, delay=2, disable=None) as bar:
        for part in data.by_image():
            for sample in part:
                areas.append(np.count_nonzero(sample.mask))
                shares.append(areas[-1] / sample.mask.size)
                groups.add(sample.group)
                labels.update([sample.label] if sample.label else [])
                with_ignored += bool(sample.ignore.any())
                with_spacing += sample.spacing is not None
                bar.update()
            sizes.append(sample.mask.shape[::-1])
    smallest, largest = (" x ".join(map(str, pick(sizes, key=np.prod))) for pick in (min, max))
    lines = [
        f"{data.name}: {_count(len(areas), 'object')} in {_count(len(sizes), 'image')} and "
        f"{_count(len(groups), 'group')}; {len(data.skipped):,} skipped",
        f"Layout: {data.layout}",
        *([f"Credit: {data.credit}"] if data.credit else []),
        f"A group is {data.grouping}. To say otherwise, set `groups`.",
        *_shared_beginnings(data),
        *([f"Splits, read together: {', '.join(data.about.splits)}"] if len(data.about.splits) > 1 else []),
        f"Intensities: {data.intensities}",
        f"Image size: {smallest}" + (f" to {largest}" if largest != smallest else ""),
        f"Object area: {min(areas):,} to {max(areas):,} pixels; median {np.median(shares):.1%} of the image",
        f"Objects with ignored pixels: {with_ignored:,}. With a pixel spacing: {with_spacing:,}",
    ]
    if labels:
        common = ", ".join(f"{label} ({count:,})" for label, count in labels.most_common(10))
        lines.append(f"Classes: {common}" + (f" and {len(labels) - 10} more" if len(labels) > 10 else ""))
    if len(groups) < 10:
        lines.append("With under ten groups, the report gives no intervals or tests.")
    reasons: dict[str, list[str]] = {}
    for name, reason in data.skipped:
        kind, _, detail = reason.partition(": ")
        reasons.setdefault(kind, []).append(f"{name} ({detail})" if detail else name)
    for reason, names in reasons.items():
        lines.append(f"Skipped, {reason}: {len(names):,}")
        lines += [f"  {name}" for name in names[:NAMES_SHOWN]]
        lines += [f"  and {len(names) - NAMES_SHOWN:,} more"] if len(names) > NAMES_SHOWN else []
    return "\n".join([*lines, f"Contact sheet: {path}"])


def _shared_beginnings(data: Dataset) -> list[str]:
    """`smith_01` may be a patient's first image, and `cat_01` a class's. Only the user can tell."""
    alone = {name for (name, _), group in zip(data.images, data.groups, strict=True) if name == group}
    beginnings = Counter(match[1] for name in alone if (match := re.fullmatch(_COUNTED, name)))
    shared = sorted(beginning for beginning, count in beginnings.items() if count > 1)
    if len(shared) < 2 or data.credit or data.options.groups:
        return []
    examples = ", ".join(shared[:3])
    return [f"If names such as {examples} are patients or videos, add --groups '{_COUNTED}'"]


def _is_a_sheet(path: Path) -> bool:
    with writing(path):
        return path.is_file() and _MARK.encode() in path.read_bytes()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def contact_sheet(data: Dataset, path: Path) -> None:
    from matplotlib.figure import Figure

    kind = path.suffix.lower().removeprefix(".")
    require_known("type of contact sheet", kind, _MARKED)
    columns = min(SHEET_COLUMNS, len(data))
    rows = -(-len(data) // columns)
    figure = Figure(figsize=(max(6, 2.6 * columns), 2.6 * rows + 0.4), layout="constrained")
    figure.suptitle(f"{data.name}: objects in orange, ignored pixels in blue", parse_math=False)
    for position, sample in enumerate(data, 1):
        axes = figure.add_subplot(rows, columns, position)
        axes.imshow(_tile(sample))
        name = sample.id if len(sample.id) <= 36 else f"…{sample.id[-35:]}"
        axes.set_title(f"{name}\n{sample.label}" if sample.label else name, fontsize=8, parse_math=False)
        axes.set_axis_off()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(sheet := io.BytesIO(), format=kind, dpi=110, **_MARKED[kind])
    write_whole(path, sheet.getvalue())


def _tile(sample: Sample) -> np.ndarray:
    """The image at thumbnail size, with its object tinted and outlined. A small object is shown close up."""
    x1, y1, x2, y2 = sample.tight_box
    margin = max(4 * max(x2 - x1, y2 - y1), 64)
    view = np.s_[max(y1 - margin, 0) : y2 + margin, max(x1 - margin, 0) : x2 + margin]
    height, width = sample.mask[view].shape
    size = [max(1, round(side * TILE_PX / max(height, width))) for side in (width, height)]

    def shrink(array: np.ndarray) -> np.ndarray:
        levels = array[view] * np.uint8(255 if array.dtype == bool else 1)
        return cv2.resize(levels, size, interpolation=cv2.INTER_AREA)

    tile, mask = shrink(sample.image), shrink(sample.mask) > 0
    for region, colour in ((shrink(sample.ignore) > 127, IGNORED_COLOUR), (mask, OBJECT_COLOUR)):
        tile[region] = 0.55 * tile[region] + 0.45 * np.array(colour)
    # A black line around a white one shows on any photograph, an orange one included.
    for width_px, shade in ((5, 0), (3, 255)):
        tile[cv2.dilate(mask.astype(np.uint8), np.ones((width_px, width_px), np.uint8)) > mask] = shade
    return tile
