"""Harden a model on a medical dataset, less the patients that `segaudit harden` would hold out.

python benchmarks/harden_medical.py buid acdc --out out/hardened

A study with such a model scores only those other patients. A model that is already in --out is passed over.
"""

import argparse
from pathlib import Path

import segaudit as sa
from segaudit.hardening.holdout import split


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", default="sam2.1-tiny")
    parser.add_argument("--out", type=Path, default=Path("out/hardened"))
    args = parser.parse_args()

    model = sa.load_model(args.model)
    for data in map(sa.load_dataset, args.data):
        folder = args.out / f"{model.name}-hardened-on-{data.name}"
        if not (folder / "model.safetensors").exists():
            training, held_out = split(data.draw(None))
            file = sa.harden(model, training).save(folder)
            print(f"{file}: {len(training)} objects trained it, and {len(held_out)} are held out.")


if __name__ == "__main__":
    main()
