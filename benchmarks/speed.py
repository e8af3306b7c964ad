"""Time segaudit beside the stock models. The two sides alternate; run it on an idle machine.

python benchmarks/speed.py [--rows encode boxes attack heatmap metrics help] [--device cuda]
"""

import argparse
import dataclasses
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import segaudit as sa
from segaudit import metrics
from segaudit.measurements.users import simulate_boxes
from segaudit.models.devices import hardware

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from stock import stock_attack, stock_iou, stock_of

ROWS = ["encode", "boxes", "attack", "heatmap", "metrics", "help"]


def seconds(work):
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(*sides, rounds):
    """Each side's median time."""
    return np.median([[seconds(side) for side in sides] for _ in range(rounds)], axis=0)


def show(work, baseline, ours):
    def spelt(value):
        return f"{value * 1e3:.1f} ms" if value < 1 else f"{value:,.1f} s"

    print(f"| {work} | {spelt(baseline)} | {spelt(ours)} | {baseline / ours:.2f}x |", flush=True)


def resized(sample, width, height):
    def resize(array):
        return np.array(Image.fromarray(array).resize((width, height)))

    return dataclasses.replace(sample, **{k: resize(getattr(sample, k)) for k in ("image", "mask", "ignore")})


@torch.no_grad()
def stock_scores(stock, sample, boxes, choice, batch):
    return torch.cat([stock_iou(stock.decode(part, choice)[0], sample) for part in boxes.split(batch)]).cpu()


def per_box(model, stock, sample, choice):
    """Seconds from a box to its IoU, stock and ours. The stock side gets its best batch size."""
    sizes = [1, 2, 4, 8] if model.device.type == "cpu" else [8, 32, 128]
    boxes = model.as_prompts(simulate_boxes(sample, 8 * sizes[-1]))
    few = boxes[: sizes[-1]]
    baseline = partial(stock_scores, stock, sample, few, choice)
    batch = sizes[race(*(partial(baseline, size) for size in sizes), rounds=1).argmin()]
    ours = partial(sa.score_boxes, model, sample, boxes.cpu().numpy(), choice)
    np.testing.assert_allclose(ours()[: len(few)], baseline(batch), atol=0.002)
    return race(partial(baseline, batch), ours, rounds=3) / [len(few), len(boxes)]


def transformers_encoder(device):
    from transformers import SamImageProcessor, SamModel

    network, processor = SamModel.from_pretrained("facebook/sam-vit-base").to(device), SamImageProcessor()
    return lambda image: network.get_image_embeddings(
        processor(image, return_tensors="pt").pixel_values.to(device)
    )


def time_model(name, device, samples, rows):
    model = sa.load_model(name, device=device)
    stock = stock_of(model)
    encoders = {"segment-anything" if name == "sam-vit-b" else "transformers": stock.set_image}
    if name == "sam-vit-b" and "encode" in rows:
        encoders["transformers"] = transformers_encoder(model.device)
    sides, encodes = [*encoders.values(), partial(model.embed, fresh=True)], []
    if "encode" in rows and (model.device.type != "cpu" or name != "sam-vit-b"):  # where a cold start shows
        race(*(partial(side, samples[0].image) for side in sides), rounds=1)
    for sample in samples:
        encodes.append(race(*(partial(side, sample.image) for side in sides), rounds=1))
        size = f"{name}, {sample.mask.shape[1]} x {sample.mask.shape[0]}"
        if "boxes" in rows:
            show(f"box to IoU, {size}", *per_box(model, stock, sample, "best_score"))
        if sample is not samples[0]:
            continue
        if "attack" in rows:
            runs = [partial(stock_attack, stock, sample, sign, 49, model.device) for sign in (-1, 1)]
            low, ours, high = race(runs[0], partial(sa.attack, model, sample, "paper"), runs[1], rounds=1)
            show(f"the paper's attack, {size}", low + high, ours)
        if "heatmap" in rows and name == "sam-vit-b":
            before, start = per_box(model, stock, sample, "single")[0], time.perf_counter()
            found = sa.heatmap(model, sample)
            ours, after = time.perf_counter() - start, per_box(model, stock, sample, "single")[0]
            work = (
                f"a whole heatmap, {size}, {found.evaluated.mean():.1%} evaluated, {len(found.cliffs)} cliffs"
            )
            show(work, (before + after) / 2 * found.iou.size, ours)
    if "encode" in rows:
        *baselines, ours = np.mean(encodes, axis=0)
        for library, baseline in zip(encoders, baselines, strict=True):
            show(f"encode an image, {name}, against {library}", baseline, ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--models", nargs="+", default=["sam2.1-tiny", "sam-vit-b"])
    parser.add_argument("--device")
    args = parser.parse_args()
    data = sa.load_dataset("sample")
    largest = {sample.group: sample for sample in sorted(data, key=lambda sample: sample.mask.sum())}
    first, second = (largest[group] for group in sorted(largest))
    samples = [resized(second, 481, 321), resized(first, 1200, 1600)]

    print(
        f"{hardware(args.device)}, torch {torch.__version__}\n\n"
        "| work | stock | segaudit | ratio |\n|---|---|---|---|"
    )
    if set(args.rows) & set(ROWS[:4]):
        for name in args.models:
            time_model(name, args.device, samples, args.rows)
    if "metrics" in args.rows:
        objects = [resized(sample, 500, 375) for sample in data]
        metrics.all_metrics(objects[0].mask, objects[0].mask)
        times = [
            seconds(partial(metrics.all_metrics, np.roll(s.mask, (5, 9), (0, 1)), s.mask, s.ignore))
            for s in objects
        ]
        print(f"| all metrics, 500 x 375, slowest of {len(times)} masks | | {max(times) * 1e3:.1f} ms | |")
    if "help" in args.rows:
        command = partial(
            subprocess.run, [sys.executable, "-m", "segaudit", "--help"], capture_output=True, check=True
        )
        print(f"| `segaudit --help` | | {statistics.median(seconds(command) for _ in range(5)):.2f} s | |")


if __name__ == "__main__":
    main()
