"""What a dataset's own files say of its mask values: their classes, their colours, and which to ignore."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from segaudit.datasets.entries import Target
from segaudit.datasets.files import parsing, read_text
from segaudit.datasets.masks import VOC_VOID, Labels, distinct, pack, read_labels
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster
from segaudit.errors import SegauditError

VOID = 255


@dataclass(frozen=True, eq=False)
class Legend:
    classes: dict[int, str] = field(default_factory=dict)
    colours: dict[int, int] = field(default_factory=dict)
    """The value that each colour, 0xRRGGBB, stands for."""
    regions: dict[str, list[int]] = field(default_factory=dict)
    """Objects that are each made of several values, and may overlap."""
    ignore: int | None = None
    channels: tuple[str, ...] = ()

    def labels(self, mask: Raster, options: DataOptions, path: str) -> Labels:
        """The values of a mask, with this legend's word wherever the user gave none."""
        if self.colours and (indexed := self._by_colour(mask, path)):
            mask = indexed
            options = options.with_defaults(masks="labels", ignore=VOID)
        return read_labels(mask, options.with_defaults(ignore=self.ignore), path)

    def _by_colour(self, mask: Raster, path: str) -> Raster | None:
        """None where the file holds the values themselves."""
        codes, coloured = pack(mask.values if mask.palette is None else mask.palette[mask.values])
        if mask.values.ndim == 2 and mask.palette is None:
            return None
        found, values = distinct(codes), {VOC_VOID: VOID} | self.colours
        colours = [int(code) * (1 if coloured else 0x010101) for code in found]
        unknown = [colour for colour in colours if colour not in values]
        if unknown and (mask.palette is not None or not coloured):
            return None
        if unknown:
            raise SegauditError(
                f"The mask {path} has the colour #{unknown[0]:06x}, which labelmap.txt lacks."
            )
        return Raster(np.array([values[colour] for colour in colours], np.uint16)[found.searchsorted(codes)])

    def targets(self, labels: Labels, options: DataOptions) -> list[Target]:
        if self.regions and not options.classes and options.masks != "merged":
            return [
                Target("+".join(map(str, values)), partial(np.isin, labels.codes, values), name)
                for name, values in self.regions.items()
                if set(values) & set(labels.objects)
            ]
        classes = {} if options.masks == "merged" else options.classes or self.classes
        return [
            Target(labels.key(value), partial(np.equal, labels.codes, value), classes.get(value))
            for value in labels.objects
        ]


NO_LEGEND = Legend()


def find_legend(folder: Path) -> Legend:
    for name, parse in _FILES.items():
        if (path := folder / name).is_file():
            with parsing(path, "a list of classes"):
                return parse([line.strip() for line in read_text(path).splitlines()])
    return NO_LEGEND


def _cvat(lines: Iterable[str]) -> Legend:
    """`name:R,G,B:parts:actions`. The background is 0, and the others count on in the order of the lines."""
    legend = Legend()
    for line in filter(None, lines):
        name, _, rest = line.strip('"').partition(":")
        if name.startswith("#"):
            continue
        name, channels = name.strip(), re.findall(r"\d+", rest.partition(":")[0])
        colour = int.from_bytes(bytes(map(int, channels))) if len(channels) == 3 else None
        if name == "background":
            value = 0
        elif name == "ignored" and colour == VOC_VOID:
            value = VOID
        else:
            value = len(legend.classes) + 1
            legend.classes[value] = name
        if colour is not None and legend.colours.setdefault(colour, value) != value:
            raise ValueError(f"{name!r} has the colour of another class")
    return replace(legend, colours={0: 0} | legend.colours)


def _labelme(lines: Iterable[str]) -> Legend:
    """A name a line, from the background on."""
    names = [line for line in lines if line and line != "__ignore__"]
    if names and names[0].strip("_").lower() != "background":
        return NO_LEGEND  # some other tool's list, which may count from 0 or from 1
    return Legend(dict(enumerate(names)))


def _roboflow(lines: Iterable[str]) -> Legend:
    """`Pixel Value, Class`, and then a row for each."""
    rows = (re.match(r'"?(\d+)"?\s*[,;\t]\s*"?(.*?)"?[,;\t]*$', line) for line in lines)
    return Legend({int(row[1]): row[2].strip() for row in rows if row})


_FILES = {
    "labelmap.txt": _cvat,
    "class_names.txt": _labelme,
    "label_names.txt": _labelme,
    "_classes.csv": _roboflow,
}
