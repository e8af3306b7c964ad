"""Boxes that people drew, from CSV files or from the BREPS user study's pictures."""

import csv
import glob
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from segaudit.datasets.dataset import Dataset
from segaudit.datasets.entries import Skipped
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.export import from_text
from segaudit.realism import ordered

logger = logging.getLogger(__name__)

CORNERS = ["x1", "y1", "x2", "y2"]
COLUMNS = ["id", "user", "device", *CORNERS]
UNKNOWN = "unknown"
"""The user or the device of a box whose file does not name one."""
UNKNOWN_ID = "box on an unknown id"
_PICTURES = "user_masks"

# Column names, in lower case and without punctuation. The first that a file has is used.
_NAMES = {
    "id": ("objectid", "sampleid", "imageid", "image", "imagename", "filename", "file", "id", "object"),
    "user": ("user", "userid", "username", "participant", "participantid", "annotator", "person"),
    "device": ("device", "devicetype"),
}
_CORNER_FORMS = (
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "left top right bottom",
)
_SIZE_FORMS = tuple(
    f"{corner} {size}"
    for corner in ("x y", "x1 y1", "xmin ymin", "left top")
    for size in ("width height", "w h")
)
_DEVICES = {"m": "mobile", "phone": "mobile", "p": "desktop", "pc": "desktop", "": UNKNOWN}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
_PICTURE = re.compile(
    r"(?P<image>.+)_(?P<instance>\d+)_(?P<user>[0-9a-f]+--[0-9a-f]+)_(?P<device>[pm])", re.I
)


class _Drawn(NamedTuple):
    place: str
    """The file and line, for messages."""
    id: str
    user: str
    device: str
    box: Sequence[float]
    size: tuple[int, ...] | None = None
    """The (H, W) that it was drawn on, where the file tells."""


def is_detections(path: str | Path) -> bool:
    """Whether a dataset's `boxes` are a detector's, and not people's."""
    return Path(path).suffix.lower() == ".json"


def read_boxes(path: str | Path, data: Sequence[Sample]) -> pd.DataFrame:
    """A row for each box: id, user, device, and the inclusive pixels x1, y1, x2, y2, ordered and clipped.

    `path` is a CSV file, a folder with such files at any depth, or the BREPS study's folder. What is left
    out, such as boxes on objects that are not in `data`, is counted in a warning.
    """
    boxes, skipped = read_boxes_and_skips(path, data)
    examples = {reason: name for name, reason in reversed(skipped)}
    for reason, count in Counter(reason for _, reason in skipped).items():
        logger.warning("Left out of %s: %s (%d, such as %r).", path, reason, count, examples[reason])
    return boxes


def read_boxes_and_skips(path: str | Path, data: Sequence[Sample]) -> tuple[pd.DataFrame, list[Skipped]]:
    """The boxes, and a name and a reason for each box or file that is left out.

    Names that differ only in case or spacing are one person's. A named person's box that was saved twice
    counts once.
    """
    if is_detections(path):
        raise SegauditError(f"{path} is JSON. A detector's boxes are read by `read_detections`.")
    everything, skipped = _read(Path(path).expanduser())
    if not everything:
        raise SegauditError(f"{path} holds no boxes.")
    objects = _find({drawn.id for drawn in everything}, data)
    if not objects:
        example = f"{everything[0].id!r} ({everything[0].place})"
        raise SegauditError(
            f"No box is on an object of this dataset: {example} is no id like {data[0].id!r}."
        )
    rows, spellings, seen = [], {"": UNKNOWN}, set()
    for drawn in everything:
        person = " ".join(unicodedata.normalize("NFKC", drawn.user).lower().split())
        user = spellings.setdefault(person, unicodedata.normalize("NFC", drawn.user))
        device = _DEVICES.get(drawn.device.lower(), drawn.device.lower())
        id, size = objects.get(drawn.id, (drawn.id, None))
        row = (id, user, device, *(_clipped(drawn, size) if size else drawn.box))
        if row in seen and user != UNKNOWN:
            continue
        seen.add(row)
        if size:
            rows.append(row)
        else:
            skipped.append((id, UNKNOWN_ID))
    return pd.DataFrame(rows, columns=COLUMNS), skipped


def _find(names: set[str], data: Sequence[Sample]) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The id and (H, W) of each object that is named. Only an inexact name costs a scan of all the data."""
    by_id = data.by_id if isinstance(data, Dataset) else {sample.id: sample for sample in data}.__getitem__
    found = {}
    for name in tqdm(sorted(names), "Finding objects", unit="object", delay=1):
        with suppress(KeyError, SegauditError):
            found[name] = name, by_id(name).mask.shape
    if missing := names - found.keys():
        alike: dict[str, list[str]] = {}
        for id in data.ids if isinstance(data, Dataset) else [sample.id for sample in data]:
            alike.setdefault(plain_id(id), []).append(id)
        for name in tqdm(sorted(missing), "Finding objects", unit="object", delay=1):
            if len(ids := alike.get(plain_id(name), [])) == 1:
                found[name] = ids[0], by_id(ids[0]).mask.shape
    return found


def _read(path: Path) -> tuple[list[_Drawn], list[Skipped]]:
    if not path.exists():
        raise SegauditError(f"No such file or folder of boxes: {path}")
    if (path / _PICTURES).is_dir():
        path /= _PICTURES
    files = [path]
    if path.is_dir():  # unlike Path's, this glob follows links to folders and passes over hidden files
        names = sorted(glob.glob("**", root_dir=path, recursive=True))  # noqa: PTH207
        files = [path / name for name in names if (path / name).is_file()]
    boxes: list[_Drawn] = []
    skipped = []
    for file in tqdm(files, desc="Reading boxes", unit="file", delay=1):
        name, kind = file.relative_to(path).as_posix(), file.suffix.lower()
        try:
            if kind == ".csv" or file == path:
                boxes += _read_csv(file)
            elif kind != ".png" or file.parent.name != _PICTURES:
                skipped.append((name, "file among the boxes that is not CSV"))
            elif drawn := _read_picture(file):
                boxes.append(drawn)
            else:
                skipped.append((name, "picture of a box in which nothing is drawn"))
        except UnicodeDecodeError as error:
            raise SegauditError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        except (OSError, csv.Error) as error:
            raise SegauditError(f"Cannot read {file}: {error}") from error
    return boxes, skipped


def _read_picture(file: Path) -> _Drawn | None:
    name = _PICTURE.fullmatch(file.stem)
    if not name:
        raise SegauditError(f"{file} is not named <image>_<instance>_<hex>--<hex>_<p or m>.png.")
    with Image.open(file) as picture:
        extent, size = picture.convert("RGB").getbbox(), (picture.height, picture.width)
    if extent is None:
        return None
    box = np.subtract(extent, (0, 0, 1, 1)).tolist()
    return _Drawn(str(file), name["image"], name["user"], name["device"], box, size)


def _read_csv(file: Path) -> Iterator[_Drawn]:
    delimiter, header, form, lines = _table(file)
    labels = [next((name for name in names if name in header), "") for names in _NAMES.values()]
    if not labels[0]:
        raise SegauditError(f"{file} has no column named id, to say which object each box is on.")
    if twice := [name for name in (*labels, *form.split()) if name and header.count(name) > 1]:
        raise SegauditError(f"{file} has two columns named {twice[0]}.")
    places, texts, numbers = [], [], []
    for line, cells in lines:
        places.append(place := f"{file}, line {line}")
        if any(cells[len(header) :]):
            raise SegauditError(f"{place} has more cells than the header. Quote any that hold {delimiter!r}.")
        row = dict(zip(header, cells, strict=False))
        texts.append([from_text(row.get(name, "")) if name else "" for name in labels])
        numbers.append([row.get(name, "") for name in form.split()])
        for name, cell in zip(form.split(), numbers[-1], strict=True):
            if not _NUMBER.fullmatch(cell):
                raise SegauditError(f"{place}: {name} must be a plain number of pixels, not {cell!r}.")
    for mark in "," if delimiter == "," else ",.":
        marked = [
            (place, c) for place, cells in zip(places, numbers, strict=True) for c in cells if mark in c
        ]
        if marked and all(re.fullmatch(r"-?[1-9]\d?[.,]\d{3}", cell) for _, cell in marked):
            place, cell = marked[0]
            raise SegauditError(
                f"{place}: {cell} may be a decimal or thousands. Save whole numbers, unbroken."
            )
    boxes = np.array([[float(cell.replace(",", ".")) for cell in cells] for cells in numbers]).reshape(-1, 4)
    if np.all(np.abs(boxes) < 1.5) and np.any(boxes % 1):
        raise SegauditError(f"{file} seems to hold shares of the image's size. Boxes must be in pixels.")
    if form in _SIZE_FORMS:
        corner, size = boxes[:, :2] + boxes[:, 2:].clip(max=0), np.abs(boxes[:, 2:]).clip(min=1)
        boxes = np.hstack([corner, corner + size - 1])
    for place, (id, user, device), box in zip(places, texts, boxes.tolist(), strict=True):
        yield _Drawn(place, id, user, device, box)


def _table(file: Path) -> tuple[str, list[str], str, list[tuple[int, list[str]]]]:
    """The delimiter, the header, its names for the coordinates, and the numbered rows below it.

    The header is the first row that names four coordinates. Files joined end to end may repeat it.
    """
    text = file.read_text(encoding="utf-8-sig")
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        for _, names in rows:
            header = [re.sub(r"\(px\)|[\W_]", "", name.lower()) for name in names]
            for form in (*_CORNER_FORMS, *_SIZE_FORMS):
                if set(form.split()) <= set(header):
                    below = [(line, row) for line, row in rows if any(row) and row[1:] != names[1:]]
                    return delimiter, header, form, below
    raise SegauditError(
        f"{file} has no header that says what its numbers are. "
        "Name the columns id, x1, y1, x2, y2 or id, x, y, width, height."
    )


def plain_id(id: str) -> str:
    """An id without what people add to it, or spreadsheets take from it: an extension, leading zeros."""
    name = re.sub(r"\.(jpe?g|png|bmp|tiff?)$", "", unicodedata.normalize("NFC", id.strip()), flags=re.I)
    return re.sub(r"^0+(?=\d+$)", "", name)


def _clipped(drawn: _Drawn, size: tuple[int, ...]) -> list[float]:
    image = f"its image of {size[1]} x {size[0]} pixels"
    if drawn.size and drawn.size != size:
        raise SegauditError(f"{drawn.place} is {drawn.size[1]} x {drawn.size[0]}, unlike {image}.")
    corners, last = ordered(drawn.box).reshape(2, 2), np.array(size[::-1]) - 1
    if (corners[1] < 0).any() or (corners[0] > last + 1).any():
        raise SegauditError(f"{drawn.place}: the box lies wholly outside {image}.")
    return corners.clip(0, last).astype(float).ravel().tolist()
