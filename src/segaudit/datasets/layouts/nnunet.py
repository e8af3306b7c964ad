"""nnU-Net's raw datasets and the Medical Segmentation Decathlon's, whose `dataset.json` names the labels."""

import json
import re
from dataclasses import replace
from typing import Any

from segaudit.datasets import splits
from segaudit.datasets.entries import Listing
from segaudit.datasets.files import Folder, parsing, peek
from segaudit.datasets.intensities import channel_index
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import Legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import pair_stems
from segaudit.errors import SegauditError

_ENDINGS = {"train": "Tr", "val": "Val", "test": "Ts"}
_CHANNEL_FILE = re.compile(r".+_(\d{4})")


def recognise(folder: Folder) -> bool:
    return (
        folder.has("dataset.json")
        and bool(_splits(folder))
        and '"labels"' in peek(folder.path / "dataset.json")
    )


def _splits(folder: Folder) -> list[str]:
    return [split for split, end in _ENDINGS.items() if folder.has(f"images{end}", f"labels{end}")]


def _legend(about: dict[str, Any]) -> Legend:
    """Version 2 maps a name to a value, or to the values of a region. Version 1 maps a value to a name."""
    labels = about["labels"]
    if all(key.isdecimal() for key in labels) and all(isinstance(name, str) for name in labels.values()):
        labels = {name: value for value, name in labels.items()}
    values = {name: list(map(int, v if isinstance(v, list) else [v])) for name, v in labels.items()}
    ignore = values.pop("ignore", [None])[0]
    values = {name: region for name, region in values.items() if any(region)}
    has_regions = any(len(region) > 1 for region in values.values())
    channels = about.get("channel_names") or about.get("modality") or {}
    return Legend(
        {region[0]: name for name, region in values.items() if len(region) == 1},
        regions=values if has_regions else {},
        ignore=ignore,
        channels=tuple(str(channels[key]) for key in sorted(channels, key=int)),
    )


def _one_split(folder: Folder, ending: str, legend: Legend, channel: str) -> Listing:
    images, masks = (folder.child(side + ending).pictures for side in ("images", "labels"))
    cases = dict(masks)
    numbers = {
        name: match[1] for name, _ in images if name not in cases and (match := _CHANNEL_FILE.fullmatch(name))
    }
    if not numbers or (set(numbers.values()) == {"0000"} and len(legend.channels) > 1):
        return pair_stems(images, masks, legend)  # the channels are in one file
    count = int(max(numbers.values())) + 1
    index = channel_index(str(folder.path), count, channel, legend.channels)
    shown = [file for file in images if numbers.get(file[0]) == f"{index:04d}"]
    renamed = [(f"{name}_{index:04d}", path) for name, path in masks]
    return pair_stems(shown, renamed, replace(legend, channels=legend.channels[index : index + 1]))


def list_images(folder: Folder, options: DataOptions) -> Listing:
    path = folder.path / "dataset.json"
    with parsing(path, "nnU-Net's description of a dataset"):
        legend = _legend(json.loads(path.read_bytes()))
    if not _splits(folder):
        raise SegauditError(f"{folder.path} needs the folders `imagesTr` and `labelsTr`.")
    chosen = splits.choose(_splits(folder), options.split or _splits(folder)[0], folder.path)
    return splits.joined({s: _one_split(folder, _ENDINGS[s], legend, options.channel or "0") for s in chosen})


LAYOUT = Layout("nnunet", recognise, list_images, {"masks": "labels"}, takes=("split",))
