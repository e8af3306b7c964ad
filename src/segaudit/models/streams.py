"""Decoding on a CPU, with a batch for each core.

A batch is hundreds of small operations. Cores that share each one spend much of their time waiting for each
other, and far more when another program is running. Cores that take whole batches never wait.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

import torch


def in_streams(run: Callable[[int, int], None], count: int, size: int, streams: int) -> None:
    """Call `run(start, stop)` over `range(count)` in batches of up to `size`, sharing out the threads."""
    batches = min(count, streams * math.ceil(count / (streams * size)))
    threads, stopped = torch.get_num_threads(), Event()

    def stream(first: int) -> None:
        torch.get_num_threads()  # starts this thread's pool now, or its start would undo the next line
        torch.set_num_threads(threads // streams)
        for batch in range(first, batches, streams):
            if not stopped.is_set():
                run(batch * count // batches, (batch + 1) * count // batches)

    try:
        with ThreadPoolExecutor(streams) as pool:
            try:
                for finished in as_completed([pool.submit(stream, first) for first in range(streams)]):
                    finished.result()
            finally:
                stopped.set()
    finally:
        torch.set_num_threads(threads)  # the setting is also the default for threads yet to start
