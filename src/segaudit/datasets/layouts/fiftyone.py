"""FiftyOne's own export, `samples.json`. Its other exports are COCO, YOLO, or `data` and `labels` folders."""

import base64
import io
import json
import zlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from segaudit.datasets import splits
from segaudit.datasets.entries import Entry, Listing, pasted
from segaudit.datasets.files import Folder, as_posix, locate, parsing, peek
from segaudit.datasets.filetypes import read_mask
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import Legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import NO_MASK, Annotation, Outlined, Shape, fill_shares, whole_pixels
from segaudit.datasets.pairs import Pair
from segaudit.datasets.pixels import MAX_PIXELS, Raster, Size, Unusable, reading
from segaudit.errors import SegauditError, require_known


@dataclass(eq=False)
class Instances(Outlined):
    items: list[dict[str, Any]] = field(default_factory=list)
    """Detections or polylines."""

    def annotation(self, options: DataOptions) -> Annotation:
        numbered = enumerate(self.items, 1)
        return Annotation(
            [Shape(str(n), item.get("label"), partial(self._draw, item)) for n, item in numbered]
        )

    def _draw(self, item: dict[str, Any], size: Size) -> np.ndarray:
        if item.get("filled") or item.get("closed"):
            return fill_shares(item["points"], size)
        if item.get("mask_path"):
            part = read_mask(_path(item["mask_path"], Path(self.source).parent)).nonzero()
        elif item.get("mask"):
            part = _array(item["mask"], self.source) > 0
        else:
            raise Unusable(NO_MASK)
        # A detection's mask fills its box, whatever its own size.
        x, y, width, height = item["bounding_box"]
        (left, top), (right, bottom) = whole_pixels([x, y, x + width, y + height], size).tolist()
        if right <= left or bottom <= top or not part.size:
            raise Unusable("degenerate shape")
        return pasted(cv2.resize(part.astype(np.uint8), (right - left, bottom - top)), left, top, size)


@dataclass(eq=False)
class Segmentation(Pair):
    """One whose mask is in `samples.json` itself."""

    packed: Any = None

    def masks(self) -> list[Raster]:
        return [Raster(_array(self.packed, self.files[1]))]


def _array(packed: Any, source: str) -> np.ndarray:
    """A compressed `.npy` file, in either form of MongoDB's JSON for bytes."""
    with reading(source, LookupError, TypeError):
        text = packed["$binary"]["base64"] if isinstance(packed["$binary"], dict) else packed["$binary"]
        content = zlib.decompressobj().decompress(base64.b64decode(text), 8 * MAX_PIXELS)
        return np.load(io.BytesIO(content), allow_pickle=False)


def _path(written: str, home: Path) -> str:
    return str(locate(as_posix(written), home, least=2) or home / written)


def _items(label: dict[str, Any]) -> list[dict[str, Any]]:
    return label.get("detections") or label.get("polylines") or []


def _has_masks(label: Any) -> bool:
    keys = "mask", "mask_path", "filled", "closed"
    return isinstance(label, dict) and any(item.get(key) for item in [label, *_items(label)] for key in keys)


def _choose_field(samples: list[dict[str, Any]], chosen: str | None, path: Path) -> str:
    fields = sorted({name for sample in samples for name, label in sample.items() if _has_masks(label)})
    if chosen:
        require_known("field with masks", chosen, fields)
        return chosen
    if len(fields) == 1 or "ground_truth" in fields:
        return fields[0] if len(fields) == 1 else "ground_truth"
    if not fields:
        raise SegauditError(f"No field of {path} has masks.")
    raise SegauditError(f"{path} has masks in {' and '.join(fields)}. Set `field` to the true ones.")


def _legend(home: Path, name: str) -> Legend:
    """The dataset's mask targets, which name values or colours."""
    if not (path := home / "metadata.json").is_file():
        return Legend()
    with parsing(path, "a FiftyOne dataset's metadata"):
        about = json.loads(path.read_bytes())
        targets = (about.get("mask_targets") or {}).get(name) or about.get("default_mask_targets") or {}
        return Legend({int(k[1:], 16) if k.startswith("#") else int(k): str(v) for k, v in targets.items()})


def _listing(samples: list[dict[str, Any]], name: str, path: Path) -> Listing:
    entries: list[Entry] = []
    skipped, legend = [], _legend(path.parent, name)
    for sample in samples:
        image, label = _path(sample["filepath"], path.parent), sample.get(name) or {}
        title = str(as_posix(sample["filepath"]).with_suffix("")).removeprefix("data/").lstrip("/")
        if _items(label):
            entries.append(Instances(title, (image, str(path)), source=str(path), items=_items(label)))
        elif label.get("mask_path"):
            entries.append(Pair(title, (image, _path(label["mask_path"], path.parent)), legend=legend))
        elif label.get("mask"):
            entries.append(Segmentation(title, (image, str(path)), legend=legend, packed=label["mask"]))
        else:
            skipped.append((title, "image with no mask"))
    return sorted(entries, key=lambda entry: entry.name), skipped


def _samples_file(folder: Folder) -> Path:
    return folder.path if folder.path.is_file() else folder.path / "samples.json"


def recognise(folder: Folder) -> bool:
    path = _samples_file(folder)
    return path.name == "samples.json" and path.is_file() and '"filepath"' in peek(path)


def list_images(folder: Folder, options: DataOptions) -> Listing:
    """A split is a tag."""
    path = _samples_file(folder)
    with parsing(path, "a FiftyOne dataset's samples"):
        samples = json.loads(path.read_bytes())["samples"]
        tags = sorted({tag for sample in samples for tag in sample.get("tags") or ()})
        named = tags if options.split else [tag for tag in tags if splits.split_of(tag)]
        if options.split != splits.ALL and (options.split or len(named) > 1):
            chosen = set(splits.choose(named, options.split, path))
            samples = [sample for sample in samples if chosen.intersection(sample.get("tags") or ())]
        return _listing(samples, _choose_field(samples, options.field, path), path)


LAYOUT = Layout("fiftyone", recognise, list_images, takes=("field", "split"))
