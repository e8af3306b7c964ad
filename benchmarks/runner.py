"""What the store and the runner cost: resuming 200,000 rows, and their share of a real study.

python benchmarks/runner.py resume
python benchmarks/runner.py overhead [--data DATA] [--limit N] [--out DIR]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from segaudit.store import Store
from segaudit.study import Study, jobs
from segaudit.tables import TABLES

STAND_IN = Path(__file__).parents[1] / "tests" / "support" / "stand_in.py"
IMAGES, MODELS = 500, 10


def resume(folder: Path) -> None:
    """The whole command, on a store with a key for each row: the worst case, as a key may cover many."""
    rng = np.random.default_rng(0)
    for part in ("images", "masks"):
        (folder / "data" / part).mkdir(parents=True)
    for n in range(IMAGES):
        mask = np.zeros((120, 160), np.uint8)
        mask[20:60, 20:70], mask[70:110, 90:150] = 1, 2
        Image.fromarray(rng.integers(256, size=(120, 160, 3), dtype=np.uint8)).save(
            folder / f"data/images/{n}.jpg"
        )
        Image.fromarray(mask).save(folder / f"data/masks/{n}.png")
    for n in range(MODELS):
        (folder / f"model{n}.py").write_text(f"{STAND_IN.read_text()}\n# {n}\n")
    settings = {
        "models": [f"model{n}.py" for n in range(MODELS)],
        "data": "data",
        "tables": ["primary", "stress"],
        "objects": {"stress": "all"},
        "stress": {
            "corruptions": ["blur", "bright", "dark", "low_resolution", "noise"],
            "severities": [1, 2, 3],
        },
        "out": "out",
    }
    (file := folder / "study.yml").write_text(yaml.safe_dump(settings))
    Study.open(file, models=folder / "model0.py", limit=1, out=folder / "pattern").run()
    planner, store, total = Study.open(file)._source, Store(folder / "out" / "results"), 0
    store.create()
    for table in settings["tables"]:  # real rows' columns, with random numbers
        pattern, plan = pd.read_parquet(folder / "pattern" / "results" / table), planner.plan(table)
        rows = pattern.sample(len(plan), replace=True).assign(key=plan.key.to_numpy())
        rows = rows.assign(**{name: rng.random(len(rows)) for name in rows.select_dtypes(float)})
        for start in range(0, len(rows), 10_000):
            store.write(table, rows[start : start + 10_000].to_dict("records"))
        total += len(rows)
    for _ in range(2):  # the first also merges the files
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "segaudit", "run", file, "--no-book"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        print(
            f"Resume {total:,} rows, from the command's start to its end: {time.perf_counter() - start:.1f} s"
        )


def overhead(out: Path, data: str, limit: int) -> None:
    """All of a study of SAM 2.1 tiny that is not loading the model or measuring, imports aside."""
    working = 0.0

    def timed(function):
        def call(*arguments):
            nonlocal working
            start = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                working += time.perf_counter() - start

        return call

    jobs.loaded = timed(jobs.loaded)
    for table in TABLES.values():
        table.run = timed(table.run)
    import segaudit.measurements.latency  # noqa: F401 (torch)

    start = time.perf_counter()
    Study.open(models="sam2.1-tiny", data=data, limit=limit, out=out).run()
    total = time.perf_counter() - start
    print(f"Runner overhead: {total - working:.2f} s of {total:.1f} s, {1 - working / total:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["resume", "overhead"])
    parser.add_argument("--data", default="sample")
    parser.add_argument("--limit", type=int, default=10)
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the study")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.what == "resume":
            resume(Path(scratch))
        else:
            overhead(args.out or Path(scratch), args.data, args.limit)
