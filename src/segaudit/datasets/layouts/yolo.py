"""Ultralytics' YOLO polygons: a text file for each image, and a YAML file with the classes and the splits."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from segaudit.datasets import splits
from segaudit.datasets.entries import Entry, Listing
from segaudit.datasets.files import (
    Files,
    Folder,
    as_posix,
    by_name,
    is_visible,
    locate,
    parsing,
    read_text,
    stem,
)
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import NO_MASK, Annotation, Outlined, Shape, fill_shares
from segaudit.datasets.pixels import Size, Unusable, reading
from segaudit.errors import SegauditError

_MOST_YAML_BYTES = 1 << 20
_ENDINGS = ".yaml", ".yml"


@dataclass(eq=False)
class YoloImage(Outlined):
    classes: dict[int, str] = field(default_factory=dict)

    def annotation(self, options: DataOptions) -> Annotation:
        with reading(self.source):
            lines = read_text(self.source).splitlines()
        shapes, classes = [], options.classes or self.classes
        rows = dict.fromkeys(filter(None, map(_fields, lines)))  # Ultralytics drops repeated rows too
        for number, (kind, *numbers) in enumerate(rows, 1):
            index = re.fullmatch(r"(\d{1,9})(\.0*)?", kind)
            label = classes.get(int(index[1]), index[1]) if index else None
            shapes.append(Shape(str(number), label, partial(_draw, numbers if index else None)))
        return Annotation(shapes)


def _fields(line: str) -> tuple[str, ...]:
    """Where spaces, tabs or semicolons part the numbers, a comma within one is a decimal mark."""
    fields = [field.strip('",') for field in re.split(r"[\s;]+", line.strip())]
    if len(fields) == 1:
        fields = fields[0].split(",")
    return tuple(field.replace(",", ".") for field in fields if field)


def _draw(numbers: list[str] | None, size: Size) -> np.ndarray:
    if numbers is None:
        raise ValueError("the row does not start with a class number")
    if len(numbers) in (4, 5):  # a box, perhaps with its confidence
        raise Unusable(NO_MASK)
    shares = np.array(numbers, float)
    if np.abs(shares - 0.5).max(initial=0) > 1:
        raise ValueError("coordinates that are not shares of the image's size")
    return fill_shares([shares], size)


def _descriptions(path: Path) -> list[Path]:
    """The path itself, or the YAML files in it that name classes and images."""
    if path.is_file():
        return [path] if path.suffix.lower() in _ENDINGS else []
    found = []
    for file in sorted(file for ending in _ENDINGS for file in path.glob(f"*{ending}")):
        with suppress(OSError, UnicodeError):
            text = read_text(file) if is_visible(file.name) and file.stat().st_size < _MOST_YAML_BYTES else ""
            if re.search(r"^\W*(names|nc)\W*:", text, re.M):
                found.append(file)
    return [file for file in found if file.stem == "data"] or found


def recognise(folder: Folder) -> bool:
    if folder.path.is_file():
        return bool(_descriptions(folder.path))
    if folder.has("images", "labels"):
        return bool(folder.child("labels").with_ending(".txt"))
    if not _descriptions(folder.path):
        return False
    images = {stem(name) for name, _ in folder.pictures}
    return any(stem(name) in images for name, _ in folder.with_ending(".txt"))


def _describe(path: Path) -> tuple[dict[int, str], dict[str, list[str]], str]:
    """The classes, each split's paths, and the root. All values are taken as text: `no` is a name."""
    with parsing(path, "a YOLO dataset's description"):
        if path.stat().st_size > _MOST_YAML_BYTES:
            raise ValueError("it is over 1 MB")
        try:
            about = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(error) from None
        if "kpt_shape" in about:
            raise ValueError("it describes keypoints, which are not masks")
        names = about.get("names") or []
        numbered = names.items() if isinstance(names, dict) else enumerate(_texts(names))
        classes = {int(index): _texts(name)[0] for index, name in numbered}
        paths = {key: _texts(value) for key, value in about.items() if splits.split_of(key) and value}
        return classes, paths, _texts(about.get("path", ""))[0]


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise ValueError("a name or a path is not plain text")
    return values


def _images_of(written: str, homes: list[Path]) -> Files:
    """What a split's folder holds, or its text file lists. The file's own folder goes before its `path`."""
    path = next(filter(None, (locate(as_posix(written), home, least=2) for home in homes)), None)
    if path is None or path.is_dir():
        return Folder(path).pictures if path else []
    with parsing(path, "a list of images"):
        listed = [as_posix(line.strip()) for line in read_text(path).splitlines() if line.strip()]
    found = [(locate(file, path.parent, least=2) or path.parent / file).as_posix() for file in listed]
    return sorted({(file.rpartition("/images/")[2].rpartition(".")[0].lstrip("/"), file) for file in found})


def _with_labels(images: Files, classes: dict[int, str]) -> Listing:
    """An image's labels have its path, with the last `images` changed to `labels`."""
    entries: list[Entry] = []
    skipped = []
    for name, path in by_name(images).items():
        labels = Path("/labels/".join(Path(path).as_posix().rsplit("/images/", 1))).with_suffix(".txt")
        if labels.is_file():
            entries.append(YoloImage(name, (path, str(labels)), source=str(labels), classes=classes))
        else:
            skipped.append((name, "image with no mask"))
    return entries, skipped


def list_images(folder: Folder, options: DataOptions) -> Listing:
    descriptions = _descriptions(folder.path)
    if len(descriptions) > 1:
        raise SegauditError(
            f"{folder.path} has {' and '.join(p.name for p in descriptions)}. Give one's path."
        )
    if not descriptions:
        listing = _with_labels(folder.child("images").pictures, _classes_nearby(folder.path))
        return splits.one_split(listing, options.split, folder.path)
    home = descriptions[0].parent
    classes, paths, root = _describe(descriptions[0])
    images: dict[str, Files] = {}
    for split, written in paths.items():
        found = [file for path in written for file in _images_of(path, [home, home / as_posix(root)])]
        if found and (found not in images.values() or options.split not in (None, splits.ALL)):
            images[split] = found
    if not images:
        return splits.one_split(_with_labels(Folder(home / "images").pictures, classes), options.split, home)
    chosen = splits.choose(images, options.split, descriptions[0])
    return splits.joined({split: _with_labels(images[split], classes) for split in chosen})


def _classes_nearby(folder: Path) -> dict[int, str]:
    """From Label Studio's `classes.txt`, or from the description of the dataset that this is a split of."""
    for path in (folder / "classes.txt", folder / "labels/classes.txt"):
        if path.is_file():
            with parsing(path, "a list of classes"):
                return dict(enumerate(line.strip() for line in read_text(path).strip().splitlines()))
    above = _descriptions(folder.parent) if splits.split_of(folder.name) else []
    return _describe(above[0])[0] if len(above) == 1 else {}


LAYOUT = Layout("yolo", recognise, list_images, {"exif": "upright"}, takes=("split",))
