"""Peak memory, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's high-water mark")

START = """
import numpy as np, segaudit as sa, stand_in
def peak():
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def peaks_gb(script):
    command = [sys.executable, "-c", START + script]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[1] / "support", capture_output=True, text=True, check=True
    )
    return [int(line) * 1024 / 1e9 for line in output.stdout.split()]


def test_100_000_boxes_take_the_memory_of_1_000():
    few, many = peaks_gb("""
sample = stand_in.ellipse((40, 50), (25, 20), (12, 9))
for count in (1_000, 100_000):
    sa.score_boxes(stand_in.model, sample, np.random.default_rng(0).uniform(0, 40, (count, 4)))
    peak()
""")
    assert many <= 1.1 * few


def test_24_megapixels_are_attacked_in_under_4_gb():
    """SAM's whole decoder on a small encoder. Two of the paper's steps hold all that 49 do."""
    (peak,) = peaks_gb("""
import shrunken
from segaudit.measurements import boxes, paper
from segaudit.realism import PUBLISHED
model, sample = shrunken.model("sam"), stand_in.ellipse((4000, 6000), (3000, 2000), (1500, 900))
paper.paper_iterates(boxes.Scorer(model, sample, "best_score"), PUBLISHED, steps=2)
sa.attack(model, sample, evaluations=6)
peak()
""")
    assert peak < 4
