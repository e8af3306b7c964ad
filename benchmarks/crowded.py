"""Memory and time outside the model, for many objects in one large photograph.

python benchmarks/crowded.py --objects 300
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import segaudit as sa
from segaudit import metrics
from segaudit.prompts import make_prompt

HEIGHT, WIDTH = 4000, 6000
FORMS = ("labels", "colours", "coco")


def write(root: Path, form: str, count: int) -> None:
    """Discs on a grid, as a 16-bit label image, a colour image or COCO polygons."""
    root.mkdir()
    columns = int(np.ceil(np.sqrt(count * WIDTH / HEIGHT)))
    step = WIDTH // columns
    centres = [(step * (n % columns) + step // 2, step * (n // columns) + step // 2) for n in range(count)]
    outlines = [cv2.ellipse2Poly(centre, (step // 3, step // 3), 0, 0, 360, 5) for centre in centres]
    labels = np.zeros((HEIGHT, WIDTH), np.uint16)
    for value, outline in enumerate(outlines, 1):
        cv2.fillPoly(labels, [outline], value)
    colours = np.random.default_rng(0).integers(40, 256, (count + 1, 3), np.uint8)
    colours[0] = 0
    cv2.imwrite(root / "a.jpg", colours[labels])
    if form == "coco":
        shapes = [{"image_id": 1, "segmentation": [outline.ravel().tolist()]} for outline in outlines]
        content = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": shapes}
        (root / "coco.json").write_text(json.dumps(content))
    else:
        cv2.imwrite(root / "a_mask.png", labels if form == "labels" else colours[labels])


def measure(root: str) -> None:
    """All that a study does with an object but run the model, whose mask is here the truth moved a little."""
    start = time.process_time()
    data = sa.load_dataset(root)
    data.fingerprints()
    for sample in data:
        make_prompt(sample)
        prediction = np.roll(sample.mask, 7 * WIDTH + 7)
        metrics.all_metrics(prediction, sample.mask, sample.ignore if sample.ignore.any() else None)
        for _ in range(4):
            metrics.iou(sample.mask, prediction)
        metrics.encode_mask(prediction)
    seconds = (time.process_time() - start) / len(data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{Path(root).name}: {len(data)} objects, {seconds:.3f} CPU s each, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=300)
    parser.add_argument("--form", choices=FORMS, action="append")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure)
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        for form in arguments.form or FORMS:
            write(Path(scratch, form), form, arguments.objects)
            subprocess.run([sys.executable, __file__, "--measure", Path(scratch, form)], check=True)
