"""Time the book of a large study: twelve stand-in models on ten datasets of twenty drawn images.

    python benchmarks/book.py FOLDER

The study is measured on the first run, and reused after that. Only the book is timed.
"""

import os
import sys
import time
from pathlib import Path

from segaudit import Study, report

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from studies import write_data, write_model, write_study

MODELS, DATASETS, IMAGES = 12, 10, 20


def large_study(folder: Path) -> Study:
    if (folder / "out" / "summary.json").exists():
        return Study.open(out=folder / "out")
    folder.mkdir(parents=True, exist_ok=True)
    models = [write_model(folder, f"model-{n}", 0.1 + 0.015 * n).name for n in range(MODELS)]
    write_data(folder / "images", IMAGES)
    data = [
        {"source": "images", "name": f"dataset-{n}", "classes": {1: "disc", 2: "square"}}
        for n in range(DATASETS)
    ]
    file = write_study(
        folder,
        models=models,
        data=data,
        objects={"primary": 20, "stress": 12, "latency": 1, "attack": 12, "heatmap": 1, "users": 12},
        stress={},
        attack={"methods": ["bounded"], "evaluations": 4},
        users={"simulated": 25},
    )
    return Study.open(file).run()


def main(folder: Path) -> None:
    study = large_study(folder)
    start, before = time.perf_counter(), sum(os.times()[:4])
    html = report.build(study).parent
    wall, cpu = time.perf_counter() - start, sum(os.times()[:4]) - before
    largest = max(html.glob("*.html"), key=lambda page: page.stat().st_size)
    print(f"{wall:.0f} s, and {cpu:.0f} s of CPU on {os.cpu_count()} cores")
    print(f"Largest page: {largest.name}, {largest.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
