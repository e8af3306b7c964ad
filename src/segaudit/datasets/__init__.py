"""Images and their objects, from a name or a path."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segaudit.datasets import catalogue, embedded, volumes
from segaudit.datasets.dataset import Dataset
from segaudit.datasets.entries import Entry, Skipped
from segaudit.datasets.files import pair_beside, short_names
from segaudit.datasets.layouts import Layout, recognise
from segaudit.datasets.options import DataOptions, parse_options
from segaudit.datasets.pixels import Unusable
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.seeds import SEED

__all__ = ["DataOptions", "Dataset", "Sample", "load_dataset"]


def load_dataset(
    spec: str | os.PathLike[str],
    *,
    limit: int | None = None,
    seed: int = SEED,
    download: bool = True,
    **options: Any,
) -> Dataset:
    """Open `sample`, a catalogue name, a folder or a COCO JSON file, as a lazy sequence of objects.

    `limit` takes a seeded draw, spread over images. `options` are the fields of `DataOptions`.
    Without `download`, a named dataset that is absent is an error.
    """
    settings = parse_options(options)
    try:
        data = _open(spec, settings, download)
    except OSError as error:
        raise SegauditError(f"The dataset {spec} cannot be read: {error}.") from None
    if limit is not None:
        return data.draw(limit, seed)
    data.require_objects()
    return data


def _open(spec: str | os.PathLike[str], options: DataOptions, download: bool) -> Dataset:
    path, name = Path(spec).expanduser(), str(spec).lower().replace("_", "-")
    if name in catalogue.SOURCES and not _holds_a_dataset(path):
        if name == "sample":
            return Dataset(
                options.name or name, name, catalogue.credit(name), options, embedded.list_images(), []
            )
        path = catalogue.locate(name, download)
        options = options.model_copy(update={"name": options.name or name})
    elif not str(spec) or not path.exists():
        if re.fullmatch(r"[\w-]*", str(spec)):
            require_known("dataset or folder", str(spec), catalogue.SOURCES)
        raise SegauditError(f"There is no folder or file {path.absolute()}.")
    elif path.is_file() and path.suffix.lower() != ".json":
        raise SegauditError(f"{path} is one file. Give a folder of images and masks, or a COCO JSON file.")
    path = Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps its own name
    layout, folder = recognise(path, options)
    if options.images and not layout.name.startswith("coco"):
        raise SegauditError(f"`images` is a setting for COCO files, and {path} has the {layout.name} layout.")
    options = options.model_copy(
        update={k: v for k, v in layout.settings.items() if getattr(options, k) is None}
    )
    entries, skipped = layout.listing(folder, options)
    if options.split and not layout.splits:
        entries = [entry for entry in entries if options.split in entry.name.split("/")[:-1]]
        skipped = [item for item in skipped if options.split in item[0].split("/")[:-1]]
        if not entries:
            raise SegauditError(
                f"No image of {folder.path} is in a subfolder {options.split!r}, as `split` asks."
            )
    _name(entries, layout, options)
    entries = _sliced(entries, skipped, options.axis, same_grid=layout.name == "acdc")
    name = options.name or (path.stem if path.is_file() else path.name)
    return Dataset(name, layout.name, catalogue.credit(layout.name), options, entries, skipped)


def _holds_a_dataset(path: Path) -> bool:
    """A user's dataset goes before a catalogue name. A folder of results that is so named does not."""
    if not path.is_dir():
        return False
    layout, folder = recognise(path, DataOptions())
    return layout.name != "beside" or bool(pair_beside(folder.files)[0])


def _name(entries: Sequence[Entry], layout: Layout, options: DataOptions) -> None:
    """Find each entry's group and class in its full name, and then shorten that."""

    def find(pattern: str | None, name: str) -> str | None:
        match = re.search(pattern, name) if pattern else None
        return match[1 if match.re.groups else 0] if match else None

    for entry in entries:
        entry.group = find(options.groups or layout.group, entry.name) or ""
        entry.label = find(layout.label, entry.name) or entry.label
        if options.groups and not entry.group:
            raise SegauditError(f"The `groups` pattern '{options.groups}' finds nothing in {entry.name!r}.")
    if not layout.full_names:
        for entry, name in zip(entries, short_names(entry.name for entry in entries), strict=True):
            entry.name = name


def _sliced(entries: Sequence[Entry], skipped: list[Skipped], axis: int, same_grid: bool) -> list[Entry]:
    flat: list[Entry] = []
    for entry in entries:
        if not any(map(volumes.is_volume, entry.files)):
            flat.append(entry)
            continue
        try:
            flat += volumes.slices(entry, axis, same_grid)
        except Unusable as reason:
            skipped.append((entry.name, str(reason)))
    return flat
