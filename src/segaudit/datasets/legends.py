"""What a dataset's own files say of its mask values: their classes, their colours, and which to ignore."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
from pathlib import Path

import numpy as np

from segaudit.datasets.entries import Target
from segaudit.datasets.files import parsing, read_text, words
from segaudit.datasets.intensities import Window, choose_window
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

    def window(self, image: Raster, options: DataOptions, channel: int | None = None) -> Window:
        """`channel` is the one that the image was taken from, if the legend names several."""
        name = self.channels[channel or 0] if len(self.channels) == 1 or channel is not None else ""
        window = choose_window(image.shown_values, options.window, image.is_ct or name.upper() == "CT")
        is_news = name and name.upper() != "CT"
        return window._replace(rule=f"the channel {name}, {window.rule}") if is_news else window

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
    rows = [line.strip('"').split(":") for line in lines if line and not line.strip('"').startswith("#")]
    if odd := [row[0] for row in rows if len(row) < 2]:
        raise ValueError(f"the line {odd[0]!r} is not name:R,G,B::")
    colours = {name.strip(): _colour(re.findall(r"\d+", written)) for name, written, *_ in rows}
    if not any(colours.values()):  # they are then VOC's
        from imgviz import label_colormap

        colours = dict(zip(colours, map(_colour, label_colormap()), strict=False))
    black = next((name for name, colour in colours.items() if colour == 0), None)
    background = "background" if "background" in colours else black
    values = {name: VOID for name, colour in colours.items() if (name, colour) == ("ignored", VOC_VOID)}
    classes = dict(enumerate((name for name in colours if name != background and name not in values), 1))
    values |= {name: value for value, name in classes.items()}
    by_colour = {colour: values.get(name, 0) for name, colour in colours.items() if colour is not None}
    if len(by_colour) < sum(colour is not None for colour in colours.values()):
        raise ValueError("two classes have one colour")
    return Legend(classes, {0: 0} | by_colour)


def _colour(channels: Iterable[str | int]) -> int | None:
    rgb = bytes(map(int, channels))
    return int.from_bytes(rgb) if len(rgb) == 3 else None


def _labelme(lines: Iterable[str]) -> Legend:
    """A name a line, from the background on."""
    names = [line for line in lines if line and line != "__ignore__"]
    if names and names[0].strip("_").lower() != "background":
        return NO_LEGEND  # some other tool's list, which may count from 0 or from 1
    return Legend(dict(enumerate(names)))


def _roboflow(lines: Iterable[str]) -> Legend:
    """`Pixel Value, Class`, and then a row for each. Its classification export has other columns."""
    table = list(dropwhile(lambda line: "pixel" not in line.lower(), lines))
    if not table:
        return NO_LEGEND
    header, *rows = csv.reader(table, delimiter=max(",;\t", key=table[0].count), skipinitialspace=True)
    titles = [" ".join(words(title)) for title in header]
    value, name = titles.index("pixel value"), titles.index("class")
    named = [row for row in rows if len(row) > max(value, name) and row[value].strip()[:1].isdecimal()]
    return Legend({int(float(row[value])): row[name].strip() for row in named})


_FILES = {
    "labelmap.txt": _cvat,
    "class_names.txt": _labelme,
    "label_names.txt": _labelme,
    "_classes.csv": _roboflow,
}
