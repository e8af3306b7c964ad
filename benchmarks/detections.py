"""Score hardened models and their bases on DETR's boxes, in the COCO images that did not train them.

python benchmarks/harden_detector.py --coco COCO --hardened out/hardened --out data/report/hardening-detector

It needs timm, for DETR's backbone. The detections are kept beside the hardened models, and a run carries on.
"""

import argparse
import json
from pathlib import Path

import torch
from transformers import AutoImageProcessor, DetrForObjectDetection

import segaudit as sa
from segaudit import analysis
from segaudit.hardening.holdout import trained_groups
from segaudit.models.record import read_record

DETECTOR, LEAST_SCORE = "facebook/detr-resnet-50", 0.7


@torch.no_grad()
def detect(data, passed_over):
    """In COCO's format for results."""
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
    parser.add_argument("--coco", required=True)
    parser.add_argument("--models", nargs="+", default=["sam-vit-b", "sam2.1-tiny"])
    parser.add_argument("--hardened", type=Path, default=Path("out/hardened"))
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    data, boxes = sa.load_dataset(args.coco), args.hardened / "detections.json"
    folders = {name: args.hardened / f"{name}-hardened" for name in args.models}
    if not boxes.exists():
        images = {
            image for folder in folders.values() for image in read_record(folder / "model.safetensors").images
        }
        boxes.write_text(json.dumps(list(detect(data, trained_groups(data, images)))))

    models = [str(source) for pair in folders.items() for source in pair]
    settings = {"tables": ["users"], "objects": {"trial": 0}, "boxes": boxes}
    study = sa.Study.open(out=args.hardened / "detector", models=models, data=args.coco, **settings).run()
    rows = analysis.table(study, "users")
    for name, folder in folders.items():
        pair = rows[rows.model.isin([name, folder.name])]
        print(analysis.means(pair, ["iou"]).round(3).to_string())
        print(analysis.differences(pair, ["iou"], baseline=name).round(3).to_string())
    study.copy_to(args.out)


if __name__ == "__main__":
    main()
