"""COCO JSON files, as COCO, CVAT, Roboflow and most annotation tools write them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pycocotools import mask as rle

from segaudit.datasets import splits
from segaudit.datasets.entries import Entry, Listing, pasted, size_mismatch
from segaudit.datasets.files import Folder, as_posix, is_visible, locate, parsing, peek, short_names
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import NO_MASK, Annotation, Outlined, Shape, points_of
from segaudit.datasets.pixels import Size, Unusable
from segaudit.errors import SegauditError

_MOST_FILES = 20
_DATUMARO_LICENCES = [{"name": "", "id": 0, "url": ""}]


@dataclass(eq=False)
class CocoImage(Outlined):
    size: Size | None = None
    segmentations: list[tuple[str, str | None, Any]] = field(default_factory=list)
    """Each with its key and its class."""

    def annotation(self, options: DataOptions) -> Annotation:
        return annotation_of(self, self.segmentations, self.size)


def annotation_of(
    entry: Outlined, segmentations: Sequence[tuple[str, str | None, Any]], size: Size | None
) -> Annotation:
    return Annotation(
        [Shape(key, label, partial(_draw, entry, shape)) for key, label, shape in segmentations], size
    )


def _draw(entry: Outlined, segmentation: Any, size: Size) -> np.ndarray:
    """As pycocotools rasterises it."""
    if not segmentation:
        raise Unusable(NO_MASK)
    if isinstance(segmentation, dict) and (drawn := tuple(segmentation.get("size", ()))[::-1]) != size:
        raise size_mismatch(entry.files[0], size, entry.source, drawn)
    runs = _runs_of(segmentation, size)
    if sum(runs) != size[0] * size[1] or min(runs) < 0:
        raise ValueError("runs that do not add up to the image")
    return _decode(runs, size)


def _runs_of(segmentation: Any, size: Size) -> list[int]:
    """Lengths down the columns, of background and object in turn."""
    if not isinstance(segmentation, dict):
        parts = segmentation if np.ndim(segmentation[0]) else [segmentation]
        # pycocotools would take two points for a box.
        polygons = [points_of(part, size).ravel().tolist() for part in parts if np.size(part) >= 6]
        if not polygons:
            raise Unusable("degenerate shape")
        return _runs(rle.merge(rle.frPyObjects(polygons, size[1], size[0]))["counts"].decode())
    counts = segmentation["counts"]
    return list(map(int, counts)) if isinstance(counts, list) else _runs(counts)


def _decode(runs: list[int], size: Size) -> np.ndarray:
    """Only the object's columns are unpacked. In a large image the others would take most of the time."""
    height, lengths = size[1], np.array(runs if len(runs) % 2 else [*runs, 0])
    left = int(lengths[0] // height)
    lengths[0] %= height
    lengths[-1] %= height
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)
    return pasted(columns.T, left, 0, size)


def _runs(text: str) -> list[int]:
    """Signed numbers at five bits a character. From the fourth on, each is a change from two runs back."""
    runs: list[int] = []
    for number in re.findall("[P-o]*[0-O]", text):
        value = sum(((ord(character) - 48) & 31) << 5 * place for place, character in enumerate(number))
        value -= (value >> (5 * len(number) - 1)) << 5 * len(number)
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def find_files(folder: Folder) -> list[Path]:
    """The path itself, or the JSON files in it or in its `annotations` that have COCO's keys."""
    if folder.path.is_file():
        return [folder.path] if folder.path.suffix.lower() == ".json" else []
    found = []
    for path in sorted([*folder.path.glob("*.json"), *folder.path.glob("annotations/*.json")]):
        if is_visible(path.name) and not path.name.startswith(("captions_", "person_keypoints_")):
            ends = peek(path)
            is_one_image = re.search(r'"image"\s*:\s*\{|"imagePath"', ends)
            if re.search(r'"(categories|category_id|segmentation)"\s*:', ends) and not is_one_image:
                found.append(path)
        if len(found) > _MOST_FILES:  # a JSON file for each image is some other format
            return []
    return found


def list_images(folder: Folder, options: DataOptions) -> Listing:
    files = {path.stem: path for path in find_files(folder)}
    chosen = list(files)
    if folder.path.is_dir() and options.split != splits.ALL:
        split = options.split or ""
        chosen = [name for name in files if split in name] or splits.matching(files, split)
    if not chosen or (len(chosen) > 1 and options.split != splits.ALL):
        names = ", ".join(path.name for path in files.values()) or "none"
        raise SegauditError(
            f"Name one COCO file in {folder.path}, by its path or with `split`. Found: {names}."
        )
    parts = {}
    for name in chosen:
        with parsing(files[name], "a COCO file of instances"):
            parts[name] = _parse(json.loads(files[name].read_bytes()), files[name], options)
    return splits.joined(parts)


def _parse(coco: Any, path: Path, options: DataOptions) -> Listing:
    # Ids are compared as text, since some tools write 7 in one table and "7" in another.
    classes = {str(category["id"]): str(category["name"]) for category in coco.get("categories", [])}
    files = [as_posix(image["file_name"]) for image in coco["images"]]
    ids = [str(image["id"]) for image in coco["images"]]
    names = [str(file.with_suffix("")) for file in files]
    for what, values in (("id", ids), ("name", names)):
        if twice := [value for value, count in Counter(values).items() if count > 1]:
            raise SegauditError(f"{path} gives two images the {what} {twice[0]!r}.")
    entries = {}
    for id, name, file, image in zip(ids, names, _locate(files, path, options), coco["images"], strict=True):
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        entries[id] = CocoImage(name, (file,), image_id=id, source=str(path), size=size)
    short = dict(zip(ids, short_names(names), strict=True))
    keys = keys_of(coco["annotations"])
    crowds_are_objects = options.crowds == "objects" if options.crowds else _marks_masks_as_crowds(coco, path)
    skipped = []
    for key, annotation in zip(keys, coco["annotations"], strict=True):
        if (id := str(annotation["image_id"])) not in entries:
            skipped.append((f"annotation {key}", "mask with no image"))
        elif _is_crowd(annotation) and not crowds_are_objects:
            skipped.append((f"{short[id]}#{key}", "crowd"))
        elif not annotation.get("segmentation"):
            skipped.append((f"{short[id]}#{key}", NO_MASK))
        else:
            label = classes.get(str(annotation.get("category_id")))
            entries[id].segmentations.append((key, label, annotation["segmentation"]))
    skipped += [(short[id], "image with no mask") for id, entry in entries.items() if not entry.segmentations]
    annotated: list[Entry] = [
        entries[id] for id in sorted(ids, key=short.__getitem__) if entries[id].segmentations
    ]
    return annotated, skipped


def keys_of(annotations: list[dict[str, Any]]) -> list[str]:
    """Their ids, or their positions if those repeat."""
    ids = [str(annotation.get("id")).replace("#", "") for annotation in annotations]
    return ids if len(set(ids)) == len(ids) else [str(position) for position in range(len(ids))]


def _is_crowd(annotation: dict[str, Any]) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _marks_masks_as_crowds(coco: Any, path: Path) -> bool:
    """CVAT writes through Datumaro, which sets `iscrowd` on every mask that is not a polygon."""
    if any("cocodataset.org" in str(image.get("coco_url")) for image in coco["images"][:1]):
        return False
    annotations = coco["annotations"]
    return (
        coco.get("licenses") == _DATUMARO_LICENCES
        or path.stem == "instances_default"
        or any("occluded" in (annotation.get("attributes") or ()) for annotation in annotations)
        or all(_is_crowd(annotation) for annotation in annotations if annotation.get("segmentation"))
    )


def _locate(files: list[PurePosixPath], path: Path, options: DataOptions) -> list[str]:
    """The images' paths, in the first of the usual folders that holds any of them."""
    split = path.stem.rpartition("_")[2]
    usual = [
        f"{up}/{down}" for up in (".", "..") for down in (split, f"images/{split}", "images", "data", ".")
    ]
    # A folder in a name may be stale. It is dropped only where that cannot lead to another image's file.
    namesakes = Counter(file.name for file in files)
    for folder in [Path(options.images).expanduser()] if options.images else usual:
        if (home := (path.parent / folder).resolve()).is_dir():
            found = [
                locate(file, home, 1 if namesakes[file.name] == 1 else len(file.parts)) for file in files
            ]
            if any(found):
                return [str(place or home / file) for place, file in zip(found, files, strict=True)]
    example = f", such as {files[0]}," if files else ""
    raise SegauditError(f"The images of {path}{example} were not found. Set `images` to their folder.")


LAYOUT = Layout("coco-json", find_files, list_images, takes=("images", "crowds", "split"))
