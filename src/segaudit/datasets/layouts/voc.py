"""PASCAL VOC's folders, which CVAT and LabelMe export too: instances in one mask, classes in another."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from segaudit.datasets.entries import Listing, Target
from segaudit.datasets.files import Folder, by_name, is_visible, parsing, read_text
from segaudit.datasets.filetypes import read_mask
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.legends import NO_LEGEND, VOID, Legend, find_legend
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairing import pair_stems
from segaudit.datasets.pairs import Pair
from segaudit.datasets.pixels import Raster
from segaudit.datasets.splits import ALL
from segaudit.errors import SegauditError, require_known


@dataclass(eq=False)
class Instances(Pair):
    """The legend is that of the class mask."""

    class_mask: str | None = None

    def objects(
        self, mask: Raster, options: DataOptions, path: str
    ) -> tuple[list[Target], np.ndarray | None]:
        labels = NO_LEGEND.labels(mask, options, path)
        targets, undecided = NO_LEGEND.targets(labels, DataOptions()), labels.undecided()
        classes = self._classes(mask) if options.masks != "merged" else None
        if classes is None:
            return targets, undecided
        named, kept = options.classes or self.legend.classes, []
        for target in targets:
            values, counts = np.unique(classes[target.mask()], return_counts=True)
            # LabelMe numbers the shapes that cut holes in others as instances, of the class background.
            if value := int(values[counts.argmax()]):
                kept.append(replace(target, label=named.get(value)))
        unlabelled = np.isin(classes, (VOID, -1)) & (labels.codes == 0)
        return kept, unlabelled if undecided is None else undecided | unlabelled

    def _classes(self, mask: Raster) -> np.ndarray | None:
        if not self.class_mask or (raster := read_mask(self.class_mask)).size != mask.size:
            return None
        return self.legend.labels(raster, DataOptions(masks="labels"), self.class_mask).codes


def recognise(folder: Folder) -> bool:
    if folder.has("SegmentationObject"):
        return True
    return folder.has("SegmentationClass") and (folder.has("labelmap.txt") or folder.has("class_names.txt"))


def split_lines(folder: Path, split: str) -> list[str]:
    require_known("split", split, [p.stem for p in sorted(folder.glob("*.txt")) if is_visible(p.name)])
    with parsing(folder / f"{split}.txt", "a list of names"):
        lines = [line.strip() for line in read_text(folder / f"{split}.txt").splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def list_images(folder: Folder, options: DataOptions, legend: Legend | None = None) -> Listing:
    """Most VOC images were never segmented, so the masks, or a split's list, say which ones count."""
    if not (options.images or folder.has("JPEGImages")):
        raise SegauditError(f"{folder.path} was exported without its images. Set `images` to their folder.")
    images = folder.named("images", options.images or "JPEGImages").pictures
    classes, instances = (folder.child(f"Segmentation{kind}").pictures for kind in ("Class", "Object"))
    masks = instances or classes
    names = set(by_name(masks))
    if options.split and options.split != ALL:
        lines = split_lines(folder.path / "ImageSets/Segmentation", options.split)
        names = {line.strip('"') if line.strip('"') in names else line.split()[0] for line in lines}
    absent = sorted(names - {name for name, _ in images + masks})
    entries, skipped = pair_stems(
        [file for file in images if file[0] in names],
        [file for file in masks if file[0] in names],
        legend or find_legend(folder.path),
        Instances if instances else Pair,
    )
    class_masks = dict(classes)
    for entry in entries:
        if isinstance(entry, Instances):
            entry.class_mask = class_masks.get(entry.name)
    return entries, skipped + [(name, "listed in the split but absent") for name in absent]


LAYOUT = Layout("voc", recognise, list_images, {"masks": "labels", "ignore": VOID}, takes=("images", "split"))
