"""Decoding on a CPU, with a batch for each core.

A batch is hundreds of small operations. Cores that share each one spend much of their time waiting for each
other, and far more when another program is running. Cores that take whole batches never wait.
"""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from functools import cache

import torch

_NAME = "segaudit-stream"


@cache
def _pool(streams: int) -> ThreadPoolExecutor:
    """Kept, since a new thread spends a quarter of a gradient step on fetching memory from the system."""
    return ThreadPoolExecutor(streams, _NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_a_stream() -> bool:
    return threading.current_thread().name.startswith(_NAME)


def in_streams(run: Callable[[int, int], None], count: int, size: int, streams: int) -> None:
    """Call `run(start, stop)` over `range(count)` in batches of up to `size`, sharing out the threads."""
    batches = min(count, streams * math.ceil(count / (streams * size)))
    threads, stopped = torch.get_num_threads(), threading.Event()
    waiting = iter(range(batches))  # taken as they come, so that a stream on a busy core holds up no other

    def stream() -> None:
        torch.get_num_threads()  # starts this thread's pool now, or its start would undo the next line
        torch.set_num_threads(threads // streams)
        for batch in waiting:
            if stopped.is_set():
                return
            run(batch * count // batches, (batch + 1) * count // batches)

    running = [_pool(streams).submit(stream) for _ in range(streams)]
    try:
        for finished in as_completed(running):
            finished.result()
    finally:
        stopped.set()
        wait(running)
        torch.set_num_threads(threads)  # the setting is also the default for threads yet to start
