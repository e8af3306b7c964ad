"""How long jobs take: roughly, for the progress bar, and from a short timing, for a dry run."""

import json
import time
from collections import defaultdict
from functools import lru_cache

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.prompts import make_prompt
from segaudit.study.jobs import Job, loaded, read_objects
from segaudit.tables import Cost, Table

_ENCODE = 300
"""A typical encoding, in decoded prompts."""
_TYPICAL_PIXELS = 500 * 375
_PROBES = 8


@lru_cache(maxsize=1024)
def _cost(table: Table, settings: str, pixels: int) -> Cost:
    return table.cost(json.loads(settings), pixels)


def weight(job: Job, encode: float = _ENCODE, decode: float = 1, pixels: int = _TYPICAL_PIXELS) -> float:
    costs = [_cost(task.table, task.settings, pixels) for task in job.tasks]
    shared = encode if job.tasks and job.encodes else 0
    return shared + sum(cost.encodings * encode + cost.prompts * decode for cost in costs)


def _first_readable(jobs: list[Job]) -> Sample:
    for job in jobs:
        objects = read_objects(job)
        if not isinstance(objects, str):
            return objects.current
    raise SegauditError(f"No image that is left to measure can be read: {objects}")


def estimate_seconds(jobs: list[Job]) -> float:
    """For one process, with no kept encoding. Each model is timed on one image and a few prompts."""
    total = 0.0
    by_model, encode_seconds = defaultdict(list), dict[str, float]()
    for job in jobs:
        by_model[job.model.fingerprint].append(job)
    for of_model in by_model.values():
        sample = _first_readable(of_model)
        start = time.perf_counter()
        model, _, encoder = loaded(of_model[0].model, of_model[0].device)
        ready = time.perf_counter()
        prompt = make_prompt(sample, "box" if "box" in model.prompts else "deepest")
        model.predict(sample.image, [prompt])
        encoded = time.perf_counter()
        model.predict(sample.image, [prompt] * _PROBES)
        decode = (time.perf_counter() - encoded) / _PROBES
        encode = encode_seconds.setdefault(encoder, max(0, encoded - ready - decode))
        total += ready - start + sum(weight(job, encode, decode, sample.mask.size) for job in of_model)
        del model
    return total
