"""Volumes, slice by slice."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from segaudit.datasets.alignment import Placement, place
from segaudit.datasets.entries import Entry, Listing, Scene, Target
from segaudit.datasets.files import stamp
from segaudit.datasets.filetypes import is_volume, open_volume, tiff
from segaudit.datasets.intensities import Window, channel_index, to_rgb
from segaudit.datasets.legends import Legend
from segaudit.datasets.masks import Labels, distinct
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pairs import Pair
from segaudit.datasets.pixels import Raster, Unusable, Volume, require_within_limit
from segaudit.datasets.sample import Slice
from segaudit.errors import SegauditError

TIFFS_TRIED = 20


@dataclass(frozen=True)
class _Source:
    """All that the voxels of a volume depend on. The last volume read is kept under it."""

    paths: tuple[str, ...]
    stamps: tuple[object, ...]
    placement: Placement
    options: DataOptions = field(compare=False)
    legend: Legend = field(compare=False)
    settings: str
    """Those two as text, in which form they can be hashed, and equal their copies on a worker."""


@dataclass(frozen=True)
class _Voxels:
    image: Raster
    """Its values are (slice, row, column), with colours last if it has them."""
    window: Window
    layers: list[tuple[Labels, Legend]]


@dataclass(eq=False)
class VolumeSlice(Pair):
    placement: Placement = field(default_factory=Placement)
    spacing: tuple[float, float] | None = None

    def read(self, options: DataOptions) -> Scene:
        assert self.slice
        stamps, settings = tuple(map(stamp, self.files)), repr((options, self.legend))
        voxels = _read(_Source(self.files, stamps, self.placement, options, self.legend, settings))
        image = replace(voxels.image, values=voxels.image.values[self.slice.index])
        targets: list[Target] = []
        ignore = None
        for number, (labels, legend) in enumerate(voxels.layers, 1):
            codes = labels.codes.reshape(self.slice.count, *image.values.shape[:2])[self.slice.index].copy()
            present = sorted(set(distinct(codes).tolist()) & set(labels.objects))
            labels = replace(labels, codes=codes, objects=present)
            for target in legend.targets(labels, options):
                key = f"{number}-{target.key}" if len(voxels.layers) > 1 else target.key
                label = target.label or (None if options.masks == "merged" else key)
                targets.append(Target(key, target.mask, label))
            ignore = labels.undecided() if ignore is None else ignore
        if not targets:
            raise Unusable("empty mask")
        return Scene(to_rgb(image, voxels.window), voxels.window.rule, targets, ignore, self.spacing)


def find_volumes(entries: Sequence[Entry], options: DataOptions) -> set[Entry]:
    """The entries whose mask is a volume. Every TIFF is opened only if one of a few is a stack."""
    pairs = [entry for entry in entries if isinstance(entry, Pair)]
    tiffs = [entry for entry in pairs if entry.files[1].lower().endswith(tiff.ENDINGS)]

    def holds(test: Callable[[str], bool], entry: Entry) -> bool:
        with suppress(Unusable):  # which is listed when the entry is read
            return test(entry.files[1])
        return False

    volumes: set[Entry] = {entry for entry in pairs if holds(is_volume, entry)}
    if options.stacks is not None:
        return volumes.union(tiffs if options.stacks else ())
    if any(holds(tiff.is_stack, entry) for entry in tiffs[:: len(tiffs) // TIFFS_TRIED + 1]):
        volumes.update(entry for entry in tiffs if holds(tiff.is_stack, entry))
    return volumes


def sliced(entries: Sequence[Entry], volumes: set[Entry], options: DataOptions) -> Listing:
    """The entries, with one for each slice in place of a volume's. Only headers are read."""
    _read.cache_clear()  # a detached header's data file has no stamp
    flat: list[Entry] = []
    skipped = []
    for entry in entries:
        try:
            flat += _slices(entry, options) if entry in volumes and isinstance(entry, Pair) else [entry]
        except Unusable as reason:
            skipped.append((entry.name, str(reason)))
    return flat, skipped


def _slices(volume: Pair, options: DataOptions) -> list[Entry]:
    image_path, mask_path, *others = volume.files
    if others:
        raise SegauditError(f"A volume needs one mask, but these pair up: {', '.join(volume.files)}.")
    image, mask = open_volume(image_path, is_mask=False), open_volume(mask_path, is_mask=True)
    columns, rows = (axis for axis in range(3) if axis != options.axis)
    count = image.shape[options.axis]
    require_within_limit(image_path, image.shape[columns], image.shape[rows], count * image.channels)
    require_within_limit(mask_path, mask.shape[0], mask.shape[1], mask.shape[2] * mask.channels)
    placement = place(image, mask, (image_path, mask_path), options.align)
    if image.unknown_unit and not options.spacing:
        raise SegauditError(
            f"The header of {image_path} has the unit code {image.unknown_unit}, which NIfTI does not "
            "define. Correct it, or set `spacing`."
        )
    known = image.spacing if image.spacing and all(0 < side < np.inf for side in image.spacing) else None
    spacing = options.spacing or ((known[rows], known[columns]) if known else None)
    between = options.slice_spacing or (known[options.axis] if known else None)
    voxel = (between, *spacing) if between and spacing else None
    return [
        VolumeSlice(
            f"{volume.name}/{index:03d}",
            volume.files,
            volume.group or volume.name,
            volume.label,
            Slice(volume.name, index, count, voxel),
            legend=volume.legend,
            placement=placement,
            spacing=spacing,
        )
        for index in range(count)
    ]


@lru_cache(maxsize=1)
def _read(source: _Source) -> _Voxels:
    (image_path, mask_path), options, legend = source.paths, source.options, source.legend
    image, mask = open_volume(image_path, is_mask=False), open_volume(mask_path, is_mask=True)
    layers = _layers(source, mask, image.shape)
    values, named_channel = image.voxels(), None
    if image.is_colour and not (options.channel or "").isdecimal():
        values = values[..., :3]
    elif image.channels == 1:
        values = values[..., 0]
    else:
        wanted = options.channel or ("0" if legend.channels else None)
        channel = channel_index(image_path, image.channels, wanted, legend.channels)
        values, named_channel = values[..., channel], channel if channel < len(legend.channels) else None
    raster = Raster(_by_slice(values, options.axis), min_is_white=image.min_is_white, is_ct=image.is_ct)
    return _Voxels(raster, legend.window(raster, options, named_channel), layers)


def _layers(source: _Source, mask: Volume, shape: tuple[int, ...]) -> list[tuple[Labels, Legend]]:
    """The slices are stacked into one tall picture, so that a value means the same in all of them."""
    path, options = source.paths[1], source.options
    if mask.channels > 1 and not mask.segments:
        raise SegauditError(f"The mask {path} has {mask.channels} channels. Save one channel.")
    if mask.segments:
        options = options.with_defaults(masks="labels")
    background = options.background if isinstance(options.background, int) else 0
    layers = []
    for layer, voxels in enumerate(np.moveaxis(mask.voxels(), 3, 0)):
        placed = _by_slice(source.placement.apply(voxels, shape, background), options.axis)
        legend = Legend(mask.segments.get(layer, {})) if mask.segments else source.legend
        layers.append((legend.labels(Raster(placed.reshape(-1, placed.shape[2])), options, path), legend))
    return layers


def _by_slice(voxels: np.ndarray, axis: int) -> np.ndarray:
    """(slice, row, column), the file's first remaining axis running across as in a viewer."""
    return np.ascontiguousarray(np.moveaxis(voxels, axis, 2).swapaxes(0, 2))
