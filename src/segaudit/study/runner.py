"""Run jobs, here or on workers, and store each as it ends. Runs that share a store share out its jobs."""

import logging
import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout
from tqdm import tqdm

from segaudit.store import Store
from segaudit.study import cost
from segaudit.study.cluster import Cluster
from segaudit.study.jobs import Job, Outcome, Task, read_objects, run_job, unload
from segaudit.study.tasks import digest
from segaudit.tables.base import Rows
from segaudit.writing import writing

_PAUSE_SECONDS = 0.05
_SAVE_SECONDS = 30
_FAILURES_SHOWN = 10
_KILLED = "Its worker died each time that it was tried."
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, about {remaining} left"

log = logging.getLogger(__name__)


class _Claim(NamedTuple):
    job: Job
    """With only the tasks that are still missing."""
    lock: BaseFileLock


def _bundles(claims: Iterator[_Claim | None]) -> Iterator[list[_Claim]]:
    """Neighbours that share an encoding, for one worker. An empty bundle means: wait, and ask again."""
    bundle: list[_Claim] = []
    for claim in claims:
        if bundle and not (claim and claim.job.shares_encoding_with(bundle[0].job)):
            yield bundle
            bundle = []
        if claim:
            bundle.append(claim)
        else:
            yield []
    if bundle:
        yield bundle


class Runner:
    """Claims are file locks, which the system frees when a run dies. No run ever blocks while holding one."""

    def __init__(self, store: Store, failures: dict[str, str]) -> None:
        self.store, self.failures = store, failures
        self._held: set[BaseFileLock] = set()
        self._told: set[str] = set()

    def run(self, jobs: list[Job], cluster: Cluster | None = None) -> None:
        """Store every job's rows, and put the reason for each task that fails in `failures`, by key.

        Timed jobs never go to workers, which may share a device: they run here, once the workers are done.
        """
        if not jobs:
            return
        self.store.create()
        self._bar = tqdm(total=sum(map(cost.weight, jobs)), bar_format=_BAR, smoothing=0, delay=0.5)
        try:
            with writing(self.store.root):
                if cluster and (untimed := [job for job in jobs if not job.timed]):
                    with closing(cluster):
                        self._on_workers(untimed, cluster)
                self._here(self._claims([job for job in jobs if job.timed or not cluster]))
        finally:
            self._bar.close()
            for lock in list(self._held):
                self._release(lock)

    def _here(self, claims: Iterator[_Claim | None]) -> None:
        """Compute on this thread, where Ctrl-C reaches it, while another reads the next job's image."""
        with ThreadPoolExecutor(1) as reader:
            ready = None
            for claim in chain(claims, [None]):
                following = (claim, reader.submit(read_objects, claim.job)) if claim else None
                if ready:
                    current, objects = ready
                    self._finish(current, run_job(current.job, objects.result()))
                elif not claim:
                    time.sleep(_PAUSE_SECONDS)
                ready = following

    def _on_workers(self, jobs: list[Job], cluster: Cluster) -> None:
        """A job whose workers died may only have run beside the one at fault, so it runs again alone."""
        unload()
        suspects: list[Job] = []
        flying: dict[Future, list[_Claim]] = {}

        def collect(timeout: float | None) -> None:
            for future in wait(flying, timeout, FIRST_COMPLETED).done:
                bundle, outcomes = flying.pop(future), cluster.outcomes(future)
                for place, claim in enumerate(bundle):
                    if outcomes is not None:
                        self._finish(claim, outcomes[place])
                    elif len(jobs) > 1:
                        suspects.append(claim.job)
                        self._release(claim.lock)
                    else:
                        self._finish(claim, [(task, _KILLED) for task in claim.job.tasks])

        for bundle in _bundles(self._claims(jobs)):
            if bundle:
                flying[cluster.submit([claim.job for claim in bundle])] = bundle
            else:
                time.sleep(_PAUSE_SECONDS)
            collect(0)
            while len(flying) >= cluster.capacity():
                collect(1)
        while flying:
            collect(None)
        for job in suspects:
            self._on_workers([job], cluster)

    def _finish(self, claim: _Claim, outcomes: Iterable[Outcome]) -> None:
        """Store a job's rows at its end, now and then during a long one, and when it is interrupted."""
        unsaved: dict[str, Rows] = defaultdict(list)
        finished: list[Task] = []
        saved_at, share = time.monotonic(), cost.weight(claim.job) / len(claim.job.tasks)
        self._bar.set_description_str(claim.job.model.name, refresh=False)

        def save() -> None:
            while unsaved:
                self.store.write(*unsaved.popitem())
            while finished:
                claim.job.progress_file(finished.pop()).unlink(missing_ok=True)

        try:
            for task, outcome in outcomes:
                if isinstance(outcome, str):
                    self.failures[task.key] = outcome
                    self._tell(
                        f"{claim.job.model.name} failed on {task.id!r} of {claim.job.dataset}. {outcome}"
                    )
                else:
                    unsaved[task.table.name] += outcome
                    finished.append(task)
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    save()
                    saved_at = time.monotonic()
                self._bar.update(min(share, self._bar.total - self._bar.n))
        finally:
            save()
        self._release(claim.lock)

    def _tell(self, failure: str) -> None:
        """Show the first few failures at once, so that a run in which all will fail can be stopped."""
        if failure not in self._told and len(self._told) < _FAILURES_SHOWN:
            self._told.add(failure)
            self._bar.clear()
            log.warning(failure)

    def _claims(self, jobs: list[Job]) -> Iterator[_Claim | None]:
        """Each job that still has work, once it is ours. None means: finish what you have, and ask again."""
        while jobs:
            taken = []
            for job in jobs:
                lock = yield from self._claim(job)
                if lock is None:
                    taken.append(job)
                    continue
                left = self._left(job)
                self._bar.total -= cost.weight(job) - cost.weight(left)
                if left.tasks:
                    yield _Claim(left, lock)
                else:
                    self._release(lock)
            if jobs := taken:
                yield None

    def _left(self, job: Job) -> Job:
        keys = defaultdict(list)
        for task in job.tasks:
            keys[task.table.name].append(task.key)
        missing = set().union(*(self.store.missing(table, keys[table]) for table in keys))
        return replace(job, tasks=tuple(task for task in job.tasks if task.key in missing))

    def _claim(self, job: Job) -> Generator[None, None, BaseFileLock | None]:
        """A job's lock, unless another run has it. All claims pass one gate.

        A timed job keeps the gate, and waits until no job of any run is in flight.
        """
        while not (gate := self._try(self.store.scratch / "gate.lock")):
            yield None
        if job.timed:
            for other in list(self.store.scratch.glob("*.job")) if self._left(job).tasks else ():
                while not (lock := self._try(other)):
                    yield None
                self._release(lock)
            return gate
        name = digest(job.model.fingerprint, job.dataset, job.data.ids[0], *job.corruption)
        lock = self._try(self.store.scratch / f"{name}.job")
        self._release(gate)
        return lock

    def _try(self, path: Path) -> BaseFileLock | None:
        lock = FileLock(path)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        self._held.add(lock)
        return lock

    def _release(self, lock: BaseFileLock) -> None:
        if lock.lock_file.endswith(".job"):
            with suppress(OSError):  # Windows will not delete an open file
                Path(lock.lock_file).unlink()
        lock.release()
        self._held.discard(lock)
