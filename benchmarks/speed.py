"""Time segaudit beside its baselines. The two sides alternate; run it on an idle machine.

python benchmarks/speed.py [--rows boxes attack] [--models sam2.1-tiny] [--images 20]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

# Segaudit makes OpenMP's threads sleep when idle, which would slow the stock side's many small operations.
# So this process keeps OpenMP's own default. The commands that it starts get the user's environment.
USERS_ENVIRONMENT = dict(os.environ)
os.environ.setdefault("GOMP_SPINCOUNT", "300000")

import numpy as np  # noqa: E402
import racing  # noqa: E402
import torch  # noqa: E402
from PIL import Image  # noqa: E402
from racing import race, seconds, show, size_of  # noqa: E402
from stock import stock_of  # noqa: E402

import segaudit as sa  # noqa: E402
from segaudit import metrics  # noqa: E402
from segaudit.models.catalogue import resolve_model  # noqa: E402

ENGINE_ROWS = ["encode", "boxes", "attack", "clicks", "heatmap"]
ROWS = [*ENGINE_ROWS, "busy", "checkpoints", "metrics", "help"]
BUSY = """
import segaudit as sa, numpy as np, racing, torch
model, sample = sa.load_model("sam2.1-tiny", device="cpu"), racing.photographs()[0]
threads = torch.get_num_threads()
def work(count):
    torch.set_num_threads(count)
    model.embed(sample.image, fresh=True)
    sa.score_boxes(model, sample, sample.tight_box + np.arange(24)[:, None])
print(*racing.race(lambda: work(1), lambda: work(threads), rounds=3))
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    options = {"env": USERS_ENVIRONMENT, "cwd": Path(__file__).parent, "capture_output": True, "text": True}
    finished = subprocess.run(command, check=False, **options)
    if finished.returncode:
        sys.exit(finished.stderr)
    return finished.stdout


def transformers_encoder(model, stock):
    if model.name != "sam-vit-b":
        return stock.set_image
    from transformers import SamImageProcessor, SamModel

    network = SamModel.from_pretrained("facebook/sam-vit-base").to(model.device)
    processor = SamImageProcessor()
    return lambda image: network.get_image_embeddings(
        processor(image, return_tensors="pt").pixel_values.to(model.device)
    )


@torch.no_grad()
def time_encoding(model, stock, image):
    sides = partial(transformers_encoder(model, stock), image), partial(model.embed, image, fresh=True)
    rounds = 2 if model.device.type == "cpu" else 5
    target = 1.3 if model.name == "sam-vit-b" else None
    show(f"encode an image, {model.name}, against transformers", *race(*sides, rounds=rounds), target)


def time_heatmap(model, stock, sample):
    """The stock side's time is that of a box, before and after, times the boxes of the map."""
    found, before = [], racing.per_box(model, stock, sample, "single")[0]
    ours = seconds(lambda: found.append(sa.heatmap(model, sample)))
    after, (heatmap,) = racing.per_box(model, stock, sample, "single")[0], found
    work = f"a whole heatmap, {model.name}, {size_of(sample)}, {heatmap.evaluated.mean():.1%} evaluated"
    show(work, (before + after) / 2 * heatmap.iou.size, ours, 60)


def time_engine(name, device, rows):
    model, (small, large) = resolve_model(name).load(device), racing.photographs()
    stock, is_sam = stock_of(model), name.startswith("sam-vit")
    for sample in (large, small) if "boxes" in rows else (small,):
        stock.borrow_image(model, sample.image)
        model.embed(sample.image)
        if "boxes" in rows:
            times = racing.per_box(model, stock, sample)
            show(f"box to IoU, {name}, {size_of(sample)}", *times, 6 if is_sam else 4)
    if "attack" in rows:
        show(f"the paper's attack, {name}, {size_of(small)}", *racing.per_attack(model, stock, small), 3)
    if "clicks" in rows:
        show(f"a corrective click, {name}, {size_of(small)}", *racing.per_click(model, stock, small), 2)
    if "heatmap" in rows and is_sam:
        time_heatmap(model, stock, small)
    if "encode" in rows:
        time_encoding(model, stock, small.image)


def time_busy():
    """One thread, and the default threads, while another program keeps a core busy."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            one, default = map(float, python("-c", BUSY).split())
        finally:
            other.kill()
    show("an image and 24 boxes with a core busy, sam2.1-tiny, against one thread", one, default, 1)


def write_images(folder, count):
    """One photograph, rolled sideways so that no two images are equal."""
    sample = racing.photographs()[0]
    for kind, array in (("images", sample.image), ("masks", sample.mask * np.uint8(255))):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(np.roll(array, number, axis=1)).save(folder / kind / f"{number}.png")


def write_decoders(folder, name, count):
    """Each differs from the published decoder, as a fine-tune would."""
    decoder = sa.load_model(name, device="cpu").network.mask_decoder.state_dict()
    paths = [folder / f"tuned-{number}.pth" for number in range(1, count + 1)]
    for number, path in enumerate(paths, 1):
        torch.save({key: tensor * (1 + number / 1000) for key, tensor in decoder.items()}, path)
    return paths


def time_checkpoints(name, device, images):
    """Whole commands, from Python's start. Settings are given, so the checkpoints have no trial."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_images(folder / "data", images)
        decoders = write_decoders(folder, name, 5)
        settings = ["--data", folder / "data", "--table", "primary", "--table", "stress", "--no-book"]
        settings += ["--base", name, "--preprocessing", resolve_model(name).preprocessing]
        settings += ["--mask-choice", "best_score", *(["--device", device] if device else [])]

        def run(out, *models):
            named = [word for model in (name, *models) for word in ("--model", model)]
            return seconds(partial(python, "-m", "segaudit", "run", *named, *settings, "--out", folder / out))

        base, six, later = run("base"), run("six", *decoders), run("base", decoders[0])
    what = f"{name}, {images} image{'s' * (images > 1)}, against the base alone"
    show(f"a base and five decoder-only checkpoints, {what}", base, six, 1 / 1.5)
    show(f"one more such checkpoint, later, {what}", base, later, 5)


def time_metrics():
    objects = [racing.resized(sample, 500, 375) for sample in sa.load_dataset("sample")]
    metrics.all_metrics(objects[0].mask, objects[0].mask)
    slowest = max(
        seconds(
            partial(metrics.all_metrics, np.roll(sample.mask, (5, 9), (0, 1)), sample.mask, sample.ignore)
        )
        for sample in objects
    )
    print(f"| all metrics, 500 x 375, slowest of {len(objects)} masks | | {racing.spelt(slowest)} | | |")


def time_help():
    taken = statistics.median(seconds(partial(python, "-m", "segaudit", "--help")) for _ in range(5))
    print(f"| `segaudit --help` | | {racing.spelt(taken)} | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--models", nargs="+", default=["sam2.1-tiny", "sam-vit-b"])
    parser.add_argument(
        "--images", type=int, default=1, help="of the checkpoints' studies, on the last model"
    )
    parser.add_argument("--device")
    args = parser.parse_args()

    racing.heading(args.device)
    if set(args.rows) & set(ENGINE_ROWS):
        for name in args.models:
            time_engine(name, args.device, args.rows)
    if "busy" in args.rows:
        time_busy()
    if "checkpoints" in args.rows:
        time_checkpoints(args.models[-1], args.device, args.images)
    if "metrics" in args.rows:
        time_metrics()
    if "help" in args.rows:
        time_help()


if __name__ == "__main__":
    main()
