"""Images and their objects, from a name or a path."""

import re
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from segaudit.datasets import catalogue, embedded, volumes
from segaudit.datasets.dataset import Dataset
from segaudit.datasets.entries import Entry, Skipped
from segaudit.datasets.files import short_names
from segaudit.datasets.layouts import Layout, recognise
from segaudit.datasets.options import DataOptions, parse_options
from segaudit.datasets.pixels import Unusable
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known

__all__ = ["DataOptions", "Dataset", "Sample", "load_dataset"]


def load_dataset(
    spec: str | PathLike[str], *, limit: int | None = None, seed: int = 42, **options: Any
) -> Dataset:
    """Open `sample`, a catalogue name, a folder or a COCO JSON file, as a lazy sequence of objects.

    `limit` takes a seeded draw, spread over images. `options` are the fields of `DataOptions`.
    """
    settings = parse_options(options)
    try:
        data = _open(spec, settings)
    except OSError as error:
        raise SegauditError(f"The dataset {spec} cannot be read: {error}.") from None
    if limit is not None:
        return data.draw(limit, seed)
    data.require_objects()
    return data


def _open(spec: str | PathLike[str], options: DataOptions) -> Dataset:
    path, name = Path(spec).expanduser(), str(spec).lower().replace("_", "-")
    if name in catalogue.SOURCES and not _holds_a_dataset(path):
        if name == "sample":
            return Dataset(
                options.name or name, name, catalogue.credit(name), options, embedded.list_images(), []
            )
        path = catalogue.locate(name)
    elif not str(spec) or not path.exists():
        if re.fullmatch(r"[\w-]*", str(spec)):
            require_known("dataset or folder", str(spec), catalogue.SOURCES)
        raise SegauditError(f"There is no folder or file {path.absolute()}.")
    elif path.is_file() and path.suffix.lower() != ".json":
        raise SegauditError(f"{path} is one file. Give a folder of images and masks, or a COCO JSON file.")
    name = path.stem if path.is_file() else path.name if path.name not in ("", "..") else path.resolve().name
    path = path.parent.resolve() / path.name if path.name not in ("", "..") else path.resolve()
    layout, folder = recognise(path, options)
    if options.split and not layout.splits:
        raise SegauditError(f"The {layout.name} layout has no `split`. Give the path of the part to read.")
    if options.images and layout.name != "coco":
        raise SegauditError(f"`images` is a setting for COCO files, and {path} has the {layout.name} layout.")
    options = options.model_copy(
        update={k: v for k, v in layout.settings.items() if getattr(options, k) is None}
    )
    entries, skipped = layout.list(folder, options)
    _name(entries, layout, options)
    entries = _sliced(entries, skipped, options.axis, same_grid=layout.name == "acdc")
    return Dataset(
        options.name or name, layout.name, catalogue.credit(layout.name), options, entries, skipped
    )


def _holds_a_dataset(path: Path) -> bool:
    with suppress(SegauditError):
        return path.is_dir() and bool(recognise(path, DataOptions()))
    return False


def _name(entries: Sequence[Entry], layout: Layout, options: DataOptions) -> None:
    """Find each entry's group and class in its full name, and then shorten that."""

    def find(pattern: str | None, name: str) -> str | None:
        match = re.search(pattern, name) if pattern else None
        return match and match[1 if match.re.groups else 0]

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
        try:
            flat += (
                volumes.slices(entry, axis, same_grid)
                if any(map(volumes.is_volume, entry.files))
                else [entry]
            )
        except Unusable as reason:
            skipped.append((entry.name, str(reason)))
    return flat
