"""Check the engine's answers on a GPU and time it there, with seeded weights. It needs no network.

python benchmarks/gpu.py [--device cuda:1]
python benchmarks/gpu.py --device cpu --small      tries the command itself

Seeded weights show parity and speed, never accuracy. It exits with 1 if an answer differs.
"""

import argparse
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import racing
import shrunken
import torch
from racing import race, show, size_of
from segment_anything import sam_model_registry
from stock import TOLERANCES, differences, stock_of
from transformers import Sam2Config, Sam2Model

from segaudit.models.devices import choose_device
from segaudit.models.entries import FAMILIES
from segaudit.models.stt_network import SegmentThisThing

FULL_SIZE = {
    "sam": ("SAM ViT-B", sam_model_registry["vit_b"]),
    "sam2": ("SAM 2.1 tiny", lambda: Sam2Model(Sam2Config())),
    "stt": ("STT-B", partial(SegmentThisThing, 768, 12)),
}


def build(family, state, device):
    return import_module(FAMILIES[family].module).build(state, name=family, device=device)


def seeded(family, small):
    """A title, and tensors."""
    if small:
        return f"a small {family}", shrunken.state(family, 128)
    title, make = FULL_SIZE[family]
    return title, shrunken.seeded(make())


def prompts_of_each_kind(sample, side):
    generator, box = torch.Generator().manual_seed(0), torch.tensor(sample.tight_box[None]).float()
    points = box[:, :2] + torch.rand(1, 20, 2, generator=generator) * (box[:, 2:] - box[:, :2])
    labels, masks = torch.arange(20)[None] % 2, torch.randn(1, side // 4, side // 4, generator=generator)
    return {
        "a box": {"boxes": box},
        "a point": {"points": points[:, :1]},
        "a box with three clicks": {"boxes": box, "points": points[:, :3], "labels": labels[:, :3]},
        "twenty clicks and earlier logits": {"points": points, "labels": labels, "masks": masks},
    }


def report(what, found):
    """Print a row of differences, and say whether all are within their tolerances."""
    agrees = all(value <= TOLERANCES[name] for name, value in found.items())
    cells = " | ".join(f"{found[name]:.1e}" if name in found else "" for name in TOLERANCES)
    print(f"| {what} | {cells} | {'agrees' if agrees else 'DIFFERS'} |", flush=True)
    return agrees


def against_stock(title, family, state, device, sample):
    """The stock model runs on the CPU, so that a fault of the device cannot be on both sides."""
    model, stock = build(family, state, device), stock_of(build(family, state, "cpu"))
    stock.set_image(sample.image)
    for kind, parts in prompts_of_each_kind(sample, model.side).items():
        choice = "single" if "box" in kind else "best_score"
        yield report(
            f"{title}, {kind}, against stock", differences(model, stock, sample.image, parts, choice)
        )


def against_the_cpu(family, device):
    image, answers = shrunken.scene(), []
    for model in (build(family, shrunken.state(family, 128), place) for place in (device, "cpu")):
        prompt = [[55, 28, 150, 121]] if "box" in model.prompts else [[101, 77]]
        answers.append(model.decode(model.embed(image), prompt))
    largest = ((found.cpu() - expected).abs().max().item() for found, expected in zip(*answers, strict=True))
    return report(f"a small {family}, against the CPU", dict(zip(("logits", "scores"), largest, strict=True)))


def time_engine(title, model, samples, small):
    stock = stock_of(model)
    for sample in samples:
        sides = partial(stock.set_image, sample.image), partial(model.embed, sample.image, fresh=True)
        with torch.no_grad():
            race(*sides, rounds=1)
            show(f"encode an image, {title}, {size_of(sample)}", *race(*sides, rounds=1 if small else 5))
        show(f"box to IoU, {title}, {size_of(sample)}", *racing.per_box(model, stock, sample))
    show(f"a corrective click, {title}, {size_of(sample)}", *racing.per_click(model, stock, sample))
    show(f"the paper's attack, {title}, {size_of(sample)}", *racing.per_attack(model, stock, sample))


def time_stt(title, model, sample):
    def run():
        model.embed(sample.image, fresh=True)
        model.predict(sample.image, [(sample.tight_box[:2] + sample.tight_box[2:]) / 2])

    (taken,) = race(run, rounds=5)
    print(f"| image to mask, {title}, {size_of(sample)} | | {racing.spelt(taken)} | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--small", action="store_true", help="small networks, and timings of SAM alone")
    args = parser.parse_args()
    device, (sample, large) = choose_device(args.device), racing.photographs()
    if device.type == "cpu" and not args.device:
        parser.error("no GPU was found. To try the command itself, add --device cpu --small")
    networks = {family: seeded(family, args.small) for family in FULL_SIZE}

    print(f"| largest difference | {' | '.join(TOLERANCES)} | |\n|---|---|---|---|---|---|")
    agreed = []
    for family in ("sam", "sam2"):
        title, state = networks[family]
        agreed += against_stock(title, family, state, device, sample)
    for family, entry in FAMILIES.items():
        if family != "onnx" and all(find_spec(package) for package in entry.package.split()):
            agreed.append(against_the_cpu(family, device))
    if device.type == "cuda":
        tests = str(Path(__file__).parents[1] / "tests")
        agreed.append(pytest.main(["-q", "-m", "not weights", "-k", "cuda or gpu_memory", tests]) == 0)

    print()
    racing.heading(device)
    for family in ("sam",) if args.small else ("sam", "sam2"):
        title, state = networks[family]
        time_engine(
            title, build(family, state, device), [sample] if args.small else [large, sample], args.small
        )
    title, state = networks["stt"]
    time_stt(title, build("stt", state, device), sample)
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
