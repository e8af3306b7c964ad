"""Studies that are killed, run out of disk, run side by side, and run on a real Dask cluster."""

import errno
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack

import pytest
from studies import assert_same_tables, calls, write_study

from segaudit import store
from segaudit.errors import SegauditError
from segaudit.study import Study, cluster, jobs, runner

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these tests fork, and send signals")
IMAGES = 16
SIZES = {"primary": "all", "stress": "all", "latency": 1, "attack": 2, "heatmap": 1, "users": 2}
JOBS = 2 * (2 * IMAGES + 1)


@pytest.fixture(scope="module")
def start():
    """Starts processes from one that has imported torch, but has never computed with it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "segaudit.study", "segaudit.measurements.attack"])
    started = []

    def start(*arguments, **options):
        started.append(context.Process(target=run, args=arguments, kwargs=options))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    Study.open(write_study(folder, IMAGES, objects=SIZES)).run()
    return folder / "out"


@pytest.fixture
def study(tmp_path):
    jobs.unload()
    return write_study(tmp_path, IMAGES, objects=SIZES)


def run(study, most=None, together=0, file_limit=None):
    """A run that logs when each job starts and ends, and after `most` of them waits to be killed."""
    import resource

    log, run_job, done = study.parent / "calls.log", runner.run_job, []
    store.MERGE_AT_FILES = 3

    def say(what):
        with log.open("a") as file:
            print("timed" if done[-1].timed else "untimed", os.getpid(), what, file=file)

    def logged(job, objects):
        until(lambda: len(done) != most)
        done.append(job)
        say(f"job-{job.model.name}-{job.data.ids[0]}-{job.corruption[0]}")
        if together and not job.timed:
            until(lambda: len({pid for _, pid, _ in calls(study.parent, "job")}) == together)
        yield from run_job(job, objects)
        say("over")

    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        (study.parent / "calls.log").unlink(missing_ok=True)
    runner.run_job = logged
    try:
        Study.open(study).run()
    except SegauditError as error:
        (study.parent / "error.txt").write_text(str(error))
        sys.exit(1)


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.003)


def finished(process):
    process.join(300)
    return process.exitcode


def test_twenty_kills_lose_only_the_jobs_in_flight(start, study, undisturbed, tmp_path):
    rng = random.Random(0)
    for _ in range(20):
        process, moment = start(study, most=3), len(calls(tmp_path, "job")) + rng.randrange(4)
        until(lambda moment=moment: len(calls(tmp_path, "job")) >= moment)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        assert finished(process) == -signal.SIGKILL
    assert len(set(calls(tmp_path, "over"))) > 5
    assert finished(start(study)) == 0
    assert_same_tables(tmp_path / "out", undisturbed)
    log = calls(tmp_path, "job")
    in_flight = Counter({pid: (kind, job) for kind, pid, job in log}.values())
    starts = Counter((kind, job) for kind, _, job in log)
    assert len(starts) == JOBS and all(count <= 1 + in_flight[job] for job, count in starts.items())
    files = {
        table.name: len(list(table.iterdir())) for table in (tmp_path / "out" / "results").glob("[a-z]*/")
    }
    assert files == {table.name: 1 for table in (undisturbed / "results").glob("[a-z]*/")} and len(files) >= 6


def test_a_full_disk_stops_with_one_line_and_the_run_resumes(
    start, study, undisturbed, tmp_path, monkeypatch
):
    # The system itself cuts these writes short: first a job's own file, and then a merge.
    for limit in (3000, 13000):
        assert finished(start(study, file_limit=limit)) == 1
        assert "Cannot write to" in (tmp_path / "error.txt").read_text()
    Study.open(study).run()
    assert_same_tables(tmp_path / "out", undisturbed)
    # Then, from the start, the disk fills at random moments.
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "calls.log").unlink()
    room, fsync, rng = [0], os.fsync, random.Random(0)

    def filling(descriptor):
        room[0] -= 1
        if room[0] < 0:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        patch.setattr(store, "MERGE_AT_FILES", 3)
        for _ in range(5):
            room[0] = rng.randrange(JOBS // 5)
            with pytest.raises(SegauditError, match=r"No space left on device\. .* the same command resumes"):
                Study.open(study).run()
            assert not list((tmp_path / "out").rglob("*.partial"))
    Study.open(study).run()
    assert_same_tables(tmp_path / "out", undisturbed)
    assert len(calls(tmp_path)) <= JOBS + 5 * 2  # a timed job encodes twice
    assert not (tmp_path / "out" / "results" / "damaged").exists()


def test_two_runs_share_out_the_jobs_and_never_time_beside_each_other(start, study, undisturbed, tmp_path):
    both = [start(study, together=2) for _ in range(2)]
    assert [finished(process) for process in both] == [0, 0]
    assert_same_tables(tmp_path / "out", undisturbed)
    started = calls(tmp_path, "job")
    assert len(started) == JOBS and len({pid for _, pid, _ in started}) == 2
    running = {}
    for kind, pid, event in calls(tmp_path, ("job", "over")):
        running = (
            {**running, pid: kind} if event != "over" else {p: k for p, k in running.items() if p != pid}
        )
        assert len(running) < 2 or "timed" not in running.values()


@pytest.fixture
def dask(tmp_path):
    """A scheduler's address, and its two worker processes."""
    pytest.importorskip("distributed")
    file = tmp_path / "scheduler.json"
    shared = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    worker = ["worker", "--no-nanny", "--nthreads", "2", "--memory-limit", "0", "--preload", "segaudit.study"]
    with ExitStack() as stack:
        processes = []
        for command in (["scheduler", "--port", "0"], worker, worker):
            arguments = [sys.executable, "-m", "dask", *command, *shared]
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            processes.append(stack.enter_context(subprocess.Popen(arguments, env=environment)))
            stack.callback(processes[-1].kill)
        from distributed import Client

        with Client(scheduler_file=str(file), timeout=300) as client:
            client.wait_for_workers(2)
        yield json.loads(file.read_text())["address"], *processes


def test_dask_gives_the_same_tables_also_when_a_worker_is_killed(dask, study, undisturbed, tmp_path):
    address, scheduler, *workers = dask
    Study.open(study, scheduler=address).run()
    assert_same_tables(tmp_path / "out", undisturbed)
    here, there = str(os.getpid()), [str(worker.pid) for worker in workers]
    loads = Counter((model, pid) for model, pid, _ in calls(tmp_path, "first"))
    assert loads == {(model, pid): 1 for model in ("near", "tight") for pid in (here, *there)}
    # This process encoded only for each model's warm-up and timing.
    assert Counter(pid == here for _, pid, _ in calls(tmp_path)) == {True: 4, False: JOBS - 2}

    (tmp_path / "calls.log").unlink()
    midway = f"os.getpid() == {there[0]} and (HERE / 'calls.log').read_text().count(' {there[0]} ') > 4"
    (tmp_path / "fault.txt").write_text(f"if {midway}: os.kill(os.getpid(), 9)")
    Study.open(study, scheduler=address, out=tmp_path / "second").run()
    assert workers[0].wait(60) == -signal.SIGKILL
    assert_same_tables(tmp_path / "second", undisturbed)
    assert len(calls(tmp_path)) <= JOBS + 2 + 2

    (tmp_path / "fault.txt").write_text(f"os.kill({scheduler.pid}, 9)")
    with pytest.raises(SegauditError, match="The scheduler was lost"):
        Study.open(study, scheduler=address, out=tmp_path / "third").run()


LISTENING = """
import psutil
for process in (psutil.Process(), psutil.Process().parent()):
    for connection in process.net_connections():
        if connection.status == "LISTEN":
            say(f"listens-{connection.laddr.ip}")
"""


def test_local_workers_listen_on_loopback_only_and_leave_the_timing_here(tmp_path):
    pytest.importorskip("distributed")
    study, before = write_study(tmp_path, models="near.py", tables=["primary", "latency"]), dict(os.environ)
    (tmp_path / "fault.txt").write_text(f"if os.getpid() != {os.getpid()}: exec({LISTENING!r})")
    jobs.unload()
    assert Study.open(study, workers=2).run().failures().empty
    assert {event for _, _, event in calls(tmp_path, "listens")} == {"listens-127.0.0.1"}
    assert [pid == str(os.getpid()) for _, pid, _ in calls(tmp_path)] == [False] * 4 + [True] * 2
    assert dict(os.environ) == before
    (tmp_path / "fault.txt").unlink()
    Study.open(study, out=tmp_path / "alone").run()
    assert_same_tables(tmp_path / "out", tmp_path / "alone")


def test_only_the_job_that_kills_its_worker_is_a_failure(tmp_path, monkeypatch):
    class Fragile(cluster.Cluster):
        """Image 1 takes down whichever job runs beside it, as it would on a worker with two threads."""

        def submit(self, bundle):
            seen.append(bundle[0].data.ids[0])
            future = Future()
            if seen[-1] == "smith01" or (seen[-1] == "smith03" and seen.count("smith03") == 1):
                future.set_exception(distributed.KilledWorker("job", None, 1))
            else:
                future.set_result(jobs.run_on_worker(bundle))
            return future

    distributed, seen = pytest.importorskip("distributed"), []
    monkeypatch.setattr("segaudit.study.study.Cluster", Fragile)
    found = Study.open(write_study(tmp_path, models="near.py", tables=["primary"]), workers=1).run()
    assert list(found.failures().id) == ["smith01"] and "smith03" in set(found.table("primary").id)


def test_each_worker_gets_a_visible_gpu_and_its_share_of_threads(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    given = cluster.worker_environments(3, gpus=2, threads=16)
    assert [(one["CUDA_VISIBLE_DEVICES"], one["OMP_NUM_THREADS"]) for one in given] == [
        ("4", "5"),
        ("6", "5"),
        ("4", "5"),
    ]
    assert "CUDA_VISIBLE_DEVICES" not in cluster.worker_environments(2, gpus=0, threads=1)[0]
