"""Harden models on COCO and Pet, as the published report's were.

python benchmarks/harden_photographs.py --coco COCO --pet PET --out out/hardened

A model that is already in --out is passed over. Its line in training.csv has the time after encoding.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import torch

import segaudit as sa
from segaudit.models.encodings import Encodings

COCO_IMAGES, PET_IMAGES = 40, 24


def training_objects(coco, pet):
    """Every object in the first images of each dataset's seeded draw."""
    scenes = list(sa.load_dataset(coco).draw(None).by_image())[:COCO_IMAGES]
    return [*(sample for scene in scenes for sample in scene), *sa.load_dataset(pet).draw(PET_IMAGES)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coco", required=True, help="a COCO folder or instances file")
    parser.add_argument("--pet", default="oxford-iiit-pet")
    parser.add_argument("--models", nargs="+", default=["sam-vit-b", "sam2.1-tiny"])
    parser.add_argument("--out", type=Path, default=Path("out/hardened"))
    args = parser.parse_args()

    objects = training_objects(args.coco, args.pet)
    for name in args.models:
        folder = args.out / f"{name}-hardened"
        if (folder / "model.safetensors").exists():
            continue
        model = sa.load_model(name)
        model.encodings = Encodings(args.out / "encodings")
        for image in {id(sample.image): sample.image for sample in objects}.values():
            model.encoding(image)

        wall, processor = time.perf_counter(), time.process_time()
        hardened = sa.harden(model, objects)
        row = {
            "model": name,
            "images": len(hardened.record.images),
            "objects": len(objects),
            "device": model.device.type,
            "threads": torch.get_num_threads(),
            "processor_seconds": round(time.process_time() - processor),
            "wall_seconds": round(time.perf_counter() - wall),
        }
        print(hardened.save(folder), row)
        times = args.out / "training.csv"
        pd.DataFrame([row]).to_csv(times, mode="a", header=not times.exists(), index=False)


if __name__ == "__main__":
    main()
