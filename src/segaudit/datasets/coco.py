"""COCO JSON files, with masks rasterised by pycocotools."""

import json
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pycocotools import mask as rle

from segaudit.datasets.entries import Entry, Scene, Skipped, Target, size_mismatch
from segaudit.datasets.files import is_visible, short_names
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Unusable, read_raster, to_rgb
from segaudit.errors import SegauditError


@dataclass(eq=False)
class CocoImage(Entry):
    source: str = ""
    size: tuple[int, int] | None = None
    shapes: list[tuple[str, str | None, Any]] = field(default_factory=list)
    """Key, class and segmentation."""

    def read(self, options: DataOptions) -> Scene:
        stored = read_raster(self.files[0])
        image = stored.upright()
        if self.size and image.size != self.size:
            if stored.size != self.size:
                raise size_mismatch(self.files[0], image.size, self.source, self.size)
            image = stored
        targets, skipped = [], []
        for key, label, shape in self.shapes:
            if isinstance(shape, dict) and (size := tuple(shape.get("size", ()))[::-1]) != image.size:
                raise size_mismatch(self.files[0], image.size, self.source, size)
            try:
                targets.append(Target(key, partial(_decode, _encode(shape, *image.size)), label))
            except Unusable as reason:
                skipped.append((f"{self.name}#{key}", str(reason)))
        return Scene(to_rgb(image, options.window), targets, skipped=skipped)


def _encode(shape: Any, width: int, height: int) -> Any:
    try:
        if not isinstance(shape, dict):
            parts = [np.asarray(part, float).ravel() for part in (shape if np.ndim(shape[0]) else [shape])]
            # pycocotools would take two points for a box, and allocates in proportion to an outline's length.
            polygons = [part.tolist() for part in parts if len(part) >= 6]
            if any(len(p) % 2 or not np.abs(p).max() < 10 * max(width, height) for p in polygons):
                raise ValueError("coordinates that are unpaired or far outside the image")
            encoded = rle.merge(rle.frPyObjects(polygons, height, width)) if polygons else None
        else:
            runs = shape["counts"] if isinstance(shape["counts"], list) else _runs(shape["counts"])
            if sum(runs) != width * height or min(runs) < 0:  # pycocotools would read or write past the mask
                raise ValueError("runs that do not add up to the image")
            encoded = rle.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise Unusable(f"malformed shape: {error}") from None
    if encoded is None or not rle.area(encoded):
        raise Unusable("degenerate shape")
    return encoded


def _runs(text: str) -> list[int]:
    """Signed numbers at five bits a character. From the fourth on, each is a change from two runs back."""
    runs: list[int] = []
    for number in re.findall("[P-o]*[0-O]", text):
        value = sum(((ord(character) - 48) & 31) << 5 * place for place, character in enumerate(number))
        value -= (value >> (5 * len(number) - 1)) << 5 * len(number)
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def _decode(encoded: Any) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # pycocotools' own use of NumPy 1's array protocol
        return np.ascontiguousarray(rle.decode(encoded), bool)


def find_annotations(folder: Path) -> list[Path]:
    """The JSON files in a folder, or in its `annotations`, whose start or end has COCO's keys."""
    found = []
    for path in sorted([*folder.glob("*.json"), *folder.glob("annotations/*.json")]):
        if is_visible(path.name) and not path.name.startswith(("captions_", "person_keypoints_")):
            with path.open("rb") as file:
                ends = file.read(1 << 16)
                file.seek(max(0, path.stat().st_size - (1 << 16)))
                ends += file.read()
            if re.search(rb'"(categories|category_id|segmentation)"\s*:', ends):
                found.append(path)
        if len(found) > 20:  # a JSON file for each image is some other format
            return []
    return found


def list_images(path: Path, options: DataOptions) -> tuple[list[CocoImage], list[Skipped]]:
    if path.is_dir():
        every = find_annotations(path)
        chosen = [file for file in every if (options.split or "") in file.stem]
        if len(chosen) != 1:
            names = ", ".join(file.name for file in every) or "none"
            raise SegauditError(f"Name one COCO file in {path}, by its path or with `split`. Found: {names}.")
        path = chosen[0]
    try:
        return _parse(json.loads(path.read_bytes()), path, options)
    except SegauditError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise SegauditError(f"{path} is not a COCO file of instances: {cause}.") from None


def _parse(coco: Any, path: Path, options: DataOptions) -> tuple[list[CocoImage], list[Skipped]]:
    # Ids are compared as text, since some tools write 7 in one table and "7" in another.
    classes = {str(category["id"]): str(category["name"]) for category in coco.get("categories", [])}
    files = [PurePosixPath(image["file_name"].replace("\\", "/")) for image in coco["images"]]
    ids = [str(image["id"]) for image in coco["images"]]
    names = short_names(str(file.with_suffix("")) for file in files)
    for what, values in (("id", ids), ("name", names)):
        if twice := [value for value, count in Counter(values).items() if count > 1]:
            raise SegauditError(f"{path} gives two images the {what} {twice[0]!r}.")
    entries = {}
    for id, name, file, image in zip(ids, names, _locate(files, path, options), coco["images"], strict=True):
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        entries[id] = CocoImage(name, (file,), image_id=id, source=str(path), size=size)
    keys = [str(annotation.get("id")).replace("#", "") for annotation in coco["annotations"]]
    if len(set(keys)) < len(keys):
        keys = [str(position) for position in range(len(keys))]
    skipped = []
    for key, annotation in zip(keys, coco["annotations"], strict=True):
        if (entry := entries.get(str(annotation["image_id"]))) is None:
            skipped.append((f"annotation {key}", "mask with no image"))
        elif int(annotation.get("iscrowd") or 0):
            skipped.append((f"{entry.name}#{key}", "crowd"))
        elif not annotation.get("segmentation"):
            skipped.append((f"{entry.name}#{key}", "annotation with no mask"))
        else:
            entry.shapes.append(
                (key, classes.get(str(annotation.get("category_id"))), annotation["segmentation"])
            )
    skipped += [(entry.name, "image with no mask") for entry in entries.values() if not entry.shapes]
    return sorted((entry for entry in entries.values() if entry.shapes), key=lambda e: e.name), skipped


def _locate(files: list[PurePosixPath], path: Path, options: DataOptions) -> list[str]:
    """The images' paths, in the first of the usual folders that holds any of them."""
    split = path.stem.rpartition("_")[2]
    usual = [
        f"{up}/{down}" for up in (".", "..") for down in (split, f"images/{split}", "images", "data", ".")
    ]
    for folder in [Path(options.images).expanduser()] if options.images else usual:
        home = (path.parent / folder).resolve()
        for tails in (files, [PurePosixPath(file.name) for file in files]):
            if home.is_dir() and len(set(tails)) == len(tails) and any((home / t).is_file() for t in tails):
                return [str(home / tail) for tail in tails]
    example = f", such as {files[0]}," if files else ""
    raise SegauditError(f"The images of {path}{example} were not found. Set `images` to their folder.")
