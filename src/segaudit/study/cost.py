"""How long jobs take: roughly, for the progress bar, and from a short timing, for a dry run."""

import json
import time
from functools import lru_cache
from itertools import groupby

from segaudit.errors import SegauditError
from segaudit.prompts import make_prompt
from segaudit.study.jobs import Job, loaded, read_samples

_ENCODE = 300
"""A typical encoding, in decoded prompts."""
_PAPER_ATTACK = 260
_ADAPTIVE_SHARE = 0.25
_TYPICAL_PIXELS = 500 * 375
_PROBES = 8


@lru_cache(maxsize=1024)
def _work(table: str, text: str, pixels: int) -> tuple[int, float]:
    """A task's own encodings, and about how many prompts it decodes."""
    settings = json.loads(text)
    match table:
        case "latency":
            return settings["repeats"], 1
        case "attack" if "budgets" in settings:
            return 0, len(settings["budgets"]) * settings["evaluations"]
        case "attack":
            return 0, _PAPER_ATTACK
        case "heatmap":
            cells = settings["window"] ** 2 if settings["window"] else pixels / settings["step"] ** 2
            return 0, cells * (_ADAPTIVE_SHARE if settings["method"] == "adaptive" else 1)
        case "users":
            return 0, len(settings["boxes"]["user"]) if "boxes" in settings else settings["users"]
    return 0, 6 if table == "primary" else 2


def weight(job: Job, encode: float = _ENCODE, decode: float = 1, pixels: int = _TYPICAL_PIXELS) -> float:
    work = [_work(task.table, task.settings, pixels) for task in job.tasks]
    shared = encode if job.tasks and not job.timed else 0
    return shared + sum(encodings * encode + prompts * decode for encodings, prompts in work)


def estimate_seconds(jobs: list[Job]) -> float:
    """For one process here. Each model is loaded, and timed on one image and a few prompts."""
    total = 0.0
    for _, group in groupby(jobs, lambda job: job.model.fingerprint):
        own = list(group)
        samples = next((read for job in own if not isinstance(read := read_samples(job), str)), None)
        if samples is None:
            raise SegauditError(f"No image that is left to measure can be read: {read_samples(own[0])}")
        sample, start = next(iter(samples.values())), time.perf_counter()
        model, _ = loaded(own[0].model, own[0].device)
        prompt = make_prompt(sample, "box" if "box" in model.prompts else "deepest")
        marks = [time.perf_counter()]
        for count in (1, _PROBES):
            model.predict(sample.image, [prompt] * count)
            marks.append(time.perf_counter())
        decode = (marks[2] - marks[1]) / _PROBES
        encode = max(0, marks[1] - marks[0] - decode)
        total += marks[0] - start + sum(weight(job, encode, decode, sample.mask.size) for job in own)
        del model
    return total
