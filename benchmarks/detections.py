"""Write DETR's boxes for a dataset, in COCO's format for results, which a study takes as `boxes`.

python benchmarks/detections.py COCO --held-out-from out/hardened/sam-vit-b-hardened --out detections.json

It needs timm, for DETR's backbone.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoImageProcessor, DetrForObjectDetection

import segaudit as sa
from segaudit.hardening.holdout import trained_groups
from segaudit.models.record import read_record

DETECTOR, LEAST_SCORE = "facebook/detr-resnet-50", 0.7


@torch.no_grad()
def detect(data, passed_over):
    processor = AutoImageProcessor.from_pretrained(DETECTOR)
    network = DetrForObjectDetection.from_pretrained(DETECTOR).eval()
    for objects in data.by_image():
        if objects.groups[0] in passed_over:
            continue
        image, (name, _) = objects[0].image, objects.images[0]
        outputs = network(**processor(image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, LEAST_SCORE, [image.shape[:2]])
        for (x1, y1, x2, y2), score in zip(found["boxes"].tolist(), found["scores"].tolist(), strict=True):
            yield {"image_id": name, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--held-out-from", type=Path, required=True, help="a hardened model's folder")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    data, record = sa.load_dataset(args.data), read_record(args.held_out_from / "model.safetensors")
    args.out.write_text(json.dumps(list(detect(data, trained_groups(data, set(record.images))))))


if __name__ == "__main__":
    main()
