"""A lazy sequence of samples, and seeded draws from it."""

import hashlib
import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar, overload

import numpy as np
from tqdm import tqdm

from segaudit.datasets.entries import Doubt, Entry, Scene, Skipped, Survey, Target, split_components
from segaudit.datasets.files import stamp
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Unusable
from segaudit.datasets.sample import Sample, Slice
from segaudit.errors import SegauditError
from segaudit.seeds import SEED

T = TypeVar("T")


@dataclass(frozen=True)
class Description:
    """What a dataset and all its draws have in common."""

    name: str
    layout: str
    credit: str
    options: DataOptions
    grouping: str = "an image"
    """What a group is."""
    splits: Sequence[str] = ()
    """The folders, named as splits, from which it takes images."""


@dataclass
class _Contents:
    """What reading an entry showed, kept so that it need not be read again."""

    labels: dict[str, str | None]
    """By id."""
    skipped: list[Skipped] = field(default_factory=list)
    intensities: str = ""
    digests: dict[str, tuple[object, str]] = field(default_factory=dict)
    """By id: the state of the files, and the fingerprint that they then had."""


@dataclass(eq=False, repr=False)
class Dataset(Sequence[Sample]):
    """One `Sample` an object. Files are read when they are reached, and one image is held at a time.

    `len`, `ids` and `skipped` have to read every file once. Draw first where that is too many.
    """

    about: Description
    _entries: list[Entry]
    _left_out: list[Skipped]
    """What was skipped before these entries were read."""
    _objects: list[tuple[Entry, str]] = field(default_factory=list)
    _scanned: int = 0
    """How many of the entries have their objects in `_objects`."""
    _contents: dict[Entry, _Contents] = field(default_factory=dict)
    _seed: int | None = None
    """Set where this is itself a draw."""
    _is_part: bool = False
    """Whether objects were chosen from it one by one, so that its volumes may lack some."""
    _held: tuple[object, Scene, dict[str, Target]] | None = None
    _surveys: dict[Survey, str | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {len(self._entries)} images, {self.layout} layout>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_held": None}

    def __bool__(self) -> bool:
        return bool(self._scan(1))

    def __len__(self) -> int:
        return len(self._scan())

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...
    def __getitem__(self, index: int | slice) -> "Sample | Dataset":
        if not isinstance(index, slice):
            return self._sample(*self._scan(index + 1 if index >= 0 else None)[index])
        from_the_front = min(index.start or 0, index.stop or 0, index.step or 0) >= 0
        return self._subset(self._scan(index.stop if from_the_front else None)[index], self._met())

    @property
    def name(self) -> str:
        return self.about.name

    @property
    def layout(self) -> str:
        return self.about.layout

    @property
    def credit(self) -> str:
        return self.about.credit

    @property
    def options(self) -> DataOptions:
        return self.about.options

    @property
    def grouping(self) -> str:
        """What a group is, in words."""
        return self.about.grouping

    @property
    def intensities(self) -> str:
        """How the files' values became the 8-bit images of these objects, in words."""
        return "; ".join(sorted({self._look(entry).intensities for entry, _ in self._scan()}))

    @property
    def ids(self) -> list[str]:
        return [id for _, id in self._scan()]

    @property
    def groups(self) -> list[str]:
        return [entry.group or entry.name for entry, _ in self._scan()]

    @property
    def labels(self) -> list[str | None]:
        return [self._look(entry).labels[id] for entry, id in self._scan()]

    @property
    def images(self) -> list[tuple[str, str | None]]:
        """Each object's image: its name, and its id if a COCO file gives one."""
        return [(entry.name, entry.image_id) for entry, _ in self._scan()]

    @property
    def slices(self) -> list[Slice | None]:
        """Where each object lies in its volume, or None for one in a plain image."""
        return [entry.slice for entry, _ in self._scan()]

    @property
    def has_volumes(self) -> bool:
        return any(entry.slice for entry in self._entries)

    @property
    def skipped(self) -> list[Skipped]:
        """Each file or object that was left out, and why. A draw lists those that it met."""
        self._scan()
        return self._met()

    def by_id(self, id: str) -> Sample:
        return self._sample(self._home(id), id)

    def select(self, ids: Iterable[str]) -> "Dataset":
        """These objects, in this order. No other image is read."""
        return self._subset([(self._home(id), id) for id in dict.fromkeys(ids)], [])

    def by_image(self) -> Iterator["Dataset"]:
        """A small dataset for each image. The slices of a volume come together, so it is unpacked once."""
        files: dict[tuple[str, ...], dict[Entry, list[tuple[Entry, str]]]] = {}
        for entry, id in self._scan():
            files.setdefault(entry.files, {}).setdefault(entry, []).append((entry, id))
        for images in files.values():
            for objects in images.values():
                yield self._subset(objects, [])

    def draw(self, n: int | None, seed: int = SEED) -> "Dataset":
        """`n` objects, or all there are: from every group in turn, and from every image before any repeats.

        A smaller draw is a prefix of a larger one, also when it is drawn from that one with the same seed.
        """
        _require_count(n)
        if (seed := int(seed)) == self._seed:
            return replace(self[:n], _seed=seed)
        met = list(self._left_out)

        def objects_of(entries: list[Entry]) -> Iterator[list[tuple[Entry, str]]]:
            for entry in entries:
                met.extend(self._look(entry).skipped)
                if ids := list(self._look(entry).labels):
                    order = random.Random(f"{seed} {entry.name}").sample(ids, len(ids))
                    yield [(entry, id) for id in order]

        shuffled = list(self._entries)
        random.Random(seed).shuffle(shuffled)
        groups: dict[str, list[Entry]] = {}
        for entry in shuffled:
            groups.setdefault(entry.group or entry.name, []).append(entry)
        taken = islice(_in_turn(_in_turn(map(objects_of, groups.values()))), n)
        objects = list(_progress(taken, f"Drawing from {self.name}", n))
        if not objects:
            raise self._nothing_left(met)
        return replace(self._subset(objects, met), _seed=seed)

    def draw_volumes(self, n: int | None, seed: int = SEED) -> "Dataset":
        """Every object of `n` volumes, or of all: from every group in turn, each in the order of its slices.

        A smaller draw is a prefix of a larger one. A volume with no object does not count.
        """
        _require_count(n)
        volumes: dict[str, list[Entry]] = {}
        for entry in self._entries:
            if entry.slice:
                volumes.setdefault(entry.slice.volume, []).append(entry)
        if not volumes:
            raise SegauditError(f"The dataset {self.name!r} has no volumes.")
        if self._is_part:
            raise SegauditError(
                f"Whole volumes cannot be drawn from a part of {self.name!r}. Load it with no limit."
            )
        shuffled = [volumes[name] for name in sorted(volumes)]
        random.Random(int(seed)).shuffle(shuffled)
        groups: dict[str, list[list[Entry]]] = {}
        for entries in shuffled:
            groups.setdefault(entries[0].group, []).append(entries)
        met = list(self._left_out)

        def objects_of(entries: list[Entry]) -> list[tuple[Entry, str]]:
            met.extend(item for entry in entries for item in self._look(entry).skipped)
            in_order = sorted(entries, key=lambda entry: entry.slice.index if entry.slice else 0)
            return [(entry, id) for entry in in_order for id in self._look(entry).labels]

        taken = islice(_in_turn(filter(None, map(objects_of, group)) for group in groups.values()), n)
        objects = [item for volume in _progress(taken, f"Drawing from {self.name}", n) for item in volume]
        if not objects:
            raise self._nothing_left(met)
        return replace(self._subset(objects, met), _is_part=False)

    def fingerprints(self) -> list[str]:
        """A digest of each object's image, mask, ignored pixels and spacing, as the files now have them."""
        digests = {}
        in_file_order = sorted(self._scan(), key=lambda item: (item[0].files, item[0].name))
        for entry, id in _progress(in_file_order, f"Checking {self.name}", len(in_file_order)):
            digests[id] = self._digest(entry, id)
        return [digests[id] for id in self.ids]

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self._entries}

    def _home(self, id: str) -> Entry:
        for name in (id, id.rpartition("#")[0]):
            if (entry := self._by_name.get(name)) and id in self._look(entry).labels:
                return entry
        raise SegauditError(f"The dataset {self.name!r} has no object {id!r}.")

    def _met(self) -> list[Skipped]:
        scanned = self._entries[: self._scanned]
        return self._left_out + [item for entry in scanned for item in self._look(entry).skipped]

    def _subset(self, objects: list[tuple[Entry, str]], skipped: list[Skipped]) -> "Dataset":
        contents: dict[Entry, _Contents] = {}
        for entry, id in objects:
            known = self._contents[entry]
            contents.setdefault(entry, replace(known, labels={}, skipped=[])).labels[id] = known.labels[id]
        return Dataset(self.about, list(contents), skipped, objects, len(contents), contents, _is_part=True)

    def _scan(self, count: int | None = None) -> list[tuple[Entry, str]]:
        """Read on until `count` objects are known, or to the end."""
        pending: Iterable[int] = range(self._scanned, len(self._entries))
        if count is None and pending:
            pending = _progress(pending, f"Reading {self.name}", len(self._entries) - self._scanned)
        for position in pending:
            if count is not None and len(self._objects) >= count:
                return self._objects
            entry = self._entries[position]
            self._objects += [(entry, id) for id in self._look(entry).labels]
            self._scanned += 1
        return self._objects

    def _nothing_left(self, skipped: list[Skipped]) -> SegauditError:
        examples = "; ".join(f"{name}: {reason}" for name, reason in skipped[:3])
        return SegauditError(f"Nothing to measure in {self.name!r}: {len(skipped)} skipped ({examples}).")

    def require_objects(self) -> None:
        if not self:
            raise self._nothing_left(self.skipped)

    def _look(self, entry: Entry) -> _Contents:
        if entry not in self._contents:
            try:
                scene, targets = self._open(entry)
            except Unusable as reason:
                return self._contents.setdefault(entry, _Contents({}, [(entry.name, str(reason))]))
            if taken := [id for id in targets if id != entry.name and id in self._by_name]:
                raise SegauditError(f"{taken[0]!r} names both a file and an object of another. Rename it.")
            labels = {id: target.label or entry.label for id, target in targets.items()}
            self._contents[entry] = _Contents(labels, scene.skipped, scene.intensities)
            if len(targets) == 1:  # far cheaper now than decoding again for it
                self._digest(entry, entry.name)
        return self._contents[entry]

    def _digest(self, entry: Entry, id: str) -> str:
        digests, state = self._contents[entry].digests, [stamp(path) for path in entry.files]
        if id not in digests or digests[id][0] != state:
            sample = self._sample(entry, id)
            digest = hashlib.sha256(self._open(entry)[0].digest + repr(sample.spacing).encode())
            digest.update(np.packbits(sample.mask).tobytes() + np.packbits(sample.ignore).tobytes())
            digests[id] = state, digest.hexdigest()[:32]
        return digests[id][1]

    def _open(self, entry: Entry) -> tuple[Scene, dict[str, Target]]:
        state = entry, [stamp(path) for path in entry.files]
        if (held := self._held) and held[0] == state:
            return held[1:]
        self._held = held = None
        scene = self._read(entry)
        targets = scene.targets
        if self.options.components:
            targets = [part for target in targets for part in split_components(target)]
        by_id = {entry.name if len(targets) == 1 else f"{entry.name}#{t.key}": t for t in targets}
        self._held = state, scene, by_id
        return scene, by_id

    def _read(self, entry: Entry) -> Scene:
        """Where one image's files leave doubt, the others are asked before the user is."""
        while True:
            try:
                return entry.read(self.options)
            except Doubt as doubt:
                if doubt.survey not in self._surveys:
                    self._surveys[doubt.survey] = doubt.survey(self._entries, self.options)
                if not (answer := self._surveys[doubt.survey] or doubt.likely):
                    raise SegauditError(str(doubt)) from None
                entry.answers[doubt.survey] = answer

    def _sample(self, entry: Entry, id: str) -> Sample:
        scene, targets = self._open(entry)
        if id not in targets:
            raise SegauditError(f"The mask of {id!r} changed while the dataset was open. Load it again.")
        mask = targets[id].mask()
        ignore = np.zeros(mask.shape, bool)  # which takes no memory until it is written
        if scene.ignore is not None and self.options.border == "ignored":
            ignore = scene.ignore & ~mask
        elif scene.ignore is not None and self.options.border == "object":
            if len(targets) > 1 and scene.ignore.any():
                raise SegauditError(f"`border: object` needs one object an image; {entry.name!r} has more.")
            mask = mask | scene.ignore
        label, spacing = targets[id].label or entry.label, self.options.spacing or scene.spacing
        return Sample(id, scene.image, mask, ignore, entry.group or entry.name, label, spacing, entry.slice)


def _require_count(n: object) -> None:
    if n is not None and (isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1):
        raise SegauditError(f"The limit must be a whole number of at least 1, not {n!r}.")


def _in_turn(sources: Iterable[Iterable[T]]) -> Iterator[T]:
    """The first of each source, then the second of each, and so on. A source is opened when reached."""
    waiting: deque[Iterator[T]] = deque()
    fresh = map(iter, sources)
    while (source := next(fresh, None) or (waiting.popleft() if waiting else None)) is not None:
        for item in islice(source, 1):
            yield item
            waiting.append(source)


def _progress(items: Iterable[T], task: str, total: int | None) -> Iterable[T]:
    return tqdm(items, task, total, leave=False, delay=2, disable=None)
