"""Segaudit's engine beside the stock models: the timings that `speed.py` and `gpu.py` share."""

import dataclasses
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import segaudit as sa
from segaudit.measurements.users import simulate_boxes
from segaudit.models.devices import hardware

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from stock import stock_attack, stock_iou
from stock_clicks import plain_loop


def seconds(work):
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def race(*sides, rounds):
    """Each side's median time."""
    return np.median([[seconds(side) for side in sides] for _ in range(rounds)], axis=0)


def heading(device):
    print(f"{hardware(device)}, torch {torch.__version__}\n")
    print("| work | baseline | segaudit | ratio | target |\n|---|---|---|---|---|", flush=True)


def spelt(value):
    return f"{value * 1e3:.1f} ms" if value < 1 else f"{value:,.1f} s"


def show(work, baseline, ours, target=None):
    """`target` is the least that the baseline's time over ours should be."""
    verdict = "" if target is None else f"{target:.2f}, {'met' if baseline / ours >= target else 'MISSED'}"
    print(f"| {work} | {spelt(baseline)} | {spelt(ours)} | {baseline / ours:.2f} | {verdict} |", flush=True)


def resized(sample, width, height):
    def resize(array):
        return np.array(Image.fromarray(array).resize((width, height)))

    return dataclasses.replace(sample, **{k: resize(getattr(sample, k)) for k in ("image", "mask", "ignore")})


def photographs():
    """The largest object in each of the embedded sample's images: one small and wide, one large and tall."""
    by_area = sorted(sa.load_dataset("sample"), key=lambda sample: sample.mask.sum())
    largest = {sample.group: sample for sample in by_area}
    first, second = (largest[group] for group in sorted(largest))
    return resized(second, 481, 321), resized(first, 1200, 1600)


def size_of(sample):
    return f"{sample.mask.shape[1]} x {sample.mask.shape[0]}"


@torch.no_grad()
def _stock_scores(stock, sample, boxes, choice, batch):
    return torch.cat([stock_iou(stock.decode(part, choice)[0], sample) for part in boxes.split(batch)]).cpu()


def per_box(model, stock, sample, choice="best_score"):
    """Seconds from a box to its IoU, stock and ours. The stock side gets its best batch size."""
    sizes = [1, 2, 4, 8] if model.device.type == "cpu" else [8, 16, 32, 64]
    boxes = model.as_prompts(simulate_boxes(sample, 8 * sizes[-1]))
    few = boxes[: sizes[-1]]
    baseline = partial(_stock_scores, stock, sample, few, choice)
    ours = partial(sa.score_boxes, model, sample, boxes.cpu().numpy(), choice)
    np.testing.assert_allclose(ours()[: len(few)], baseline(sizes[0]), atol=0.002)
    batch = sizes[race(*(partial(baseline, size) for size in sizes), rounds=1).argmin()]
    return race(partial(baseline, batch), ours, rounds=3) / [len(few), len(boxes)]


def per_attack(model, stock, sample):
    """Seconds for the paper's attack, down and up. Ours also scores its answers again."""
    down, up = (partial(stock_attack, stock, sample, sign, 49, model.device) for sign in (-1, 1))
    low, ours, high = race(down, partial(sa.attack, model, sample, "paper"), up, rounds=1)
    return low + high, ours


def per_click(model, stock, sample):
    """Seconds for a corrective click, with its choice and its IoU: the mean of 20 rounds."""
    return race(partial(plain_loop, stock, sample), partial(sa.interact, model, sample), rounds=3) / 20
