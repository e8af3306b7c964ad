"""Time and peak memory from an image to its full-size mask."""

import ctypes
import gc
import platform
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
import torch

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.models import sharing
from segaudit.models.base import Model
from segaudit.models.devices import hardware
from segaudit.prompts import make_prompt

_POLL_SECONDS = 0.005
_warm: weakref.WeakSet[Model] = weakref.WeakSet()
"""The model that was timed last, for as long as it is loaded."""


def measure_latency(
    model: Model, sample: Sample, repeats: int = 1, mask_choice: str = "best_score"
) -> list[dict[str, Any]]:
    """A row for each run, which encodes the image anew and decodes one prompt. A model is warmed up once.

    The prompt is the deepest point, or the tight box for a model that takes no points. Memory is in MiB: on
    a GPU what torch has allocated, on a CPU what the process holds, so keep only this model loaded.
    """
    if repeats < 1:
        raise SegauditError(f"Timing needs at least one repeat, not {repeats}.")
    prompt = make_prompt(sample, "deepest" if "point" in model.prompts else "box")[None]

    def run() -> float:
        _synchronise(model.device)
        start = time.perf_counter()
        model.embed(sample.image, fresh=True)
        model.predict(sample.image, prompt, mask_choice)
        _synchronise(model.device)
        return time.perf_counter() - start

    if model not in _warm:
        _release_freed_memory()
        run()
        _warm.clear()
        _warm.add(model)
    setting = {
        "memory_kind": "process" if model.device.type == "cpu" else "gpu",
        "hardware": hardware(model.device),
        "implementation": model.implementation,
    }
    runs = [_with_peak_bytes(run, model.device) for _ in range(repeats)]
    return [
        {"repeat": repeat, "seconds": seconds, "peak_memory_mb": peak / 2**20, **setting}
        for repeat, (seconds, peak) in enumerate(runs)
    ]


def _synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _release_freed_memory() -> None:
    """glibc keeps what an earlier model freed, which would be counted against the next one."""
    sharing.forget_encodings()
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _with_peak_bytes(run: Callable[[], float], device: torch.device) -> tuple[float, int]:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return run(), torch.cuda.max_memory_allocated(device)
    # The system's own peak covers the process's whole life, so watch the current figure instead.
    process, done = psutil.Process(), threading.Event()
    in_use = torch.mps.current_allocated_memory if device.type == "mps" else lambda: process.memory_info().rss

    def watch() -> int:
        peak = in_use()
        while not done.wait(_POLL_SECONDS):
            peak = max(peak, in_use())
        return max(peak, in_use())

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            seconds = run()
        finally:
            done.set()
    return seconds, watcher.result()
