"""Dask workers, started on this machine or reached through a scheduler."""

import logging
import os
import time
from concurrent.futures import Future
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

from segaudit.errors import SegauditError
from segaudit.study.jobs import Job, Outcome, run_on_worker

_CONNECT_SECONDS = 10
_JOBS_A_WORKER = 2
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}

log = logging.getLogger(__name__)


def worker_environments(workers: int, gpus: int, threads: int) -> list[dict[str, str]]:
    """Each worker's variables: its share of the threads, and one of the visible GPUs, in turn."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    share = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, threads // workers)))
    return [share | ({"CUDA_VISIBLE_DEVICES": visible[n % gpus]} if gpus else {}) for n in range(workers)]


class Cluster:
    """Opens when it is first given a job, so a study that is all stored starts and calls no one."""

    def __init__(self, workers: int | None, scheduler: str | None, device: str | None) -> None:
        if workers and scheduler:
            raise SegauditError("Give --workers or --scheduler, not both.")
        if workers and device and ":" in device:
            raise SegauditError("With --workers, choose GPUs with CUDA_VISIBLE_DEVICES, not with --device.")
        if not find_spec("distributed"):
            raise SegauditError("Workers need Dask: pip install distributed")
        self.workers, self.scheduler = workers, scheduler
        self._opened = ExitStack()
        self._client: Any = None
        self._asked, self._capacity = -1.0, 1

    def submit(self, jobs: list[Job]) -> Future:
        if self._client is None:
            self._open()
        return self._executor.submit(run_on_worker, jobs)

    def capacity(self) -> int:
        """How many jobs to keep in flight. Workers may come and go, so it is asked again each second."""
        if self._client is None:
            return 1
        if time.monotonic() - self._asked > 1:
            if self._client.status != "running":
                raise self._lost()
            threads = self._client.nthreads().values()
            if not threads and self._capacity:
                log.warning("Waiting for workers to join the scheduler.")
            self._asked, self._capacity = time.monotonic(), sum(min(n, _JOBS_A_WORKER) for n in threads)
        return max(1, self._capacity)

    def outcomes(self, future: Future) -> list[list[Outcome]] | None:
        """Dask gives a dead worker's jobs to others. None if it gave up, since those died too."""
        from distributed import KilledWorker

        if future.cancelled():
            raise self._lost()
        try:
            return future.result()
        except KilledWorker:
            return None

    def close(self) -> None:
        self._client = None
        self._opened.close()

    def _lost(self) -> SegauditError:
        return SegauditError("The scheduler was lost. What is stored is safe; the same command resumes.")

    def _open(self) -> None:
        from distributed import Client

        address = self.scheduler or self._start(self.workers or 1)
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SegauditError(f"No Dask scheduler answers at {address}.") from error
        self._client = self._opened.enter_context(client)
        self._executor, self._asked = client.get_executor(pure=False), -1.0

    def _start(self, workers: int) -> str:
        import torch
        from distributed import Nanny, Scheduler, SpecCluster

        options = {**_LOOPBACK, "nthreads": _JOBS_A_WORKER, "memory_limit": 0, "silence_logs": logging.ERROR}
        environments = worker_environments(workers, torch.cuda.device_count(), torch.get_num_threads())
        before = dict(os.environ)

        @self._opened.callback
        def restore() -> None:  # a nanny sets its worker's variables in this process too
            os.environ.clear()
            os.environ.update(before)

        cluster = SpecCluster(
            {n: {"cls": Nanny, "options": {**options, "env": env}} for n, env in enumerate(environments)},
            scheduler={"cls": Scheduler, "options": {**_LOOPBACK, "port": 0, "allowed_failures": 1}},
            silence_logs=logging.ERROR,
        )
        return self._opened.enter_context(cluster).scheduler_address
