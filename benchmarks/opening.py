"""Time a new process that opens a large folder and takes ten objects, and watch memory while reading on."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import segaudit as sa

LAYOUTS = {"folders": ("images/{}.jpg", "masks/{}.png"), "beside": ("{}.jpg", "{}_mask.png")}
TAKE_TEN = "import sys, segaudit; assert len(list(segaudit.load_dataset(sys.argv[1], limit=10))) == 10"
LINKS_A_FILE = 500  # Windows allows 1,023


def fill(root: Path, patterns: tuple[str, str], count: int) -> None:
    """`count` images of 640 x 480 with their masks, most of them hard links, to spare the disk."""
    photograph = sa.load_dataset("sample").by_id("arc2017#1")
    for pattern, array in zip(patterns, (photograph.image, photograph.mask.astype(np.uint8)), strict=True):
        (root / pattern).parent.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            path = root / pattern.format(number)
            if number % LINKS_A_FILE:
                os.link(root / pattern.format(number - 1), path)
            else:
                Image.fromarray(array).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--read", type=int, default=1_000, help="how many to read for the memory figure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for layout, patterns in LAYOUTS.items():
            fill(root := Path(scratch, layout), patterns, arguments.images)
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", TAKE_TEN, root], check=True)
            seconds = time.perf_counter() - started
            print(
                f"{layout}: open {arguments.images:,} images and take 10, imports included: {seconds:.2f} s"
            )
        for count, _ in zip(range(1, arguments.read + 1), sa.load_dataset(root), strict=False):
            if count in (arguments.read // 10, arguments.read):
                print(f"memory after {count:,} images: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
