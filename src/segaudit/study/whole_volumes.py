"""The objects of the tables that take a volume whole or not at all."""

import logging
from collections.abc import Collection, Iterator
from itertools import islice

from segaudit.datasets import Dataset
from segaudit.errors import SegauditError
from segaudit.study.settings import Settings
from segaudit.tables import TABLES
from segaudit.tables.sections import Size

log = logging.getLogger(__name__)


def without_their_tables(settings: Settings) -> Settings:
    """The settings of a study whose data has no volumes."""
    tables = [name for name in settings.tables if not TABLES[name].whole_volumes]
    if not tables:
        raise SegauditError(f"The table {settings.tables[0]!r} is for 3D data, and this study has none.")
    return settings.model_copy(update={"tables": tables})


def take(dataset: Dataset, size: Size, most: int | None, unscored: Collection[str], seed: int) -> list[str]:
    """Every object of `size` volumes, or of as many as have at `most` that many objects between them.

    A list names volumes, or an object of each. Otherwise those of the `unscored` groups are passed over.
    """
    if not dataset.has_volumes:
        return []
    drawn = _drawn(dataset, seed)
    if isinstance(size, list):
        homes = {id: ids for name, _, ids in drawn for id in (name, *ids)}
        if unknown := [name for name in size if name not in homes]:
            raise SegauditError(f"The dataset {dataset.name!r} has no volume {unknown[0]!r}.")
        volumes = iter({homes[name][0]: homes[name] for name in size}.values())
    else:
        scored = (ids for _, group, ids in drawn if group not in unscored)
        volumes = islice(scored, None if size == "all" else size)
    taken: list[str] = []
    for ids in volumes:
        if most is not None and len(taken) + len(ids) > most:
            if not taken:
                log.warning(f"{dataset.name} gets no 3D figures: a whole volume has over {most} objects.")
            break
        taken += ids
    return taken


def _drawn(dataset: Dataset, seed: int) -> Iterator[tuple[str, str, list[str]]]:
    """Each volume's name, group and ids, in the order of the draw. Few are read before they are wanted."""
    given, wanted = 0, 1
    while True:
        drawn = dataset.draw_volumes(wanted, seed)
        volumes: dict[str, tuple[str, str, list[str]]] = {}
        for id, group, place in zip(drawn.ids, drawn.groups, drawn.slices, strict=True):
            assert place is not None
            volumes.setdefault(place.volume, (place.volume, group, []))[2].append(id)
        yield from list(volumes.values())[given:]
        if len(volumes) < wanted:
            return
        given, wanted = wanted, 2 * wanted
