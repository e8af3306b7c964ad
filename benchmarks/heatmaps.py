"""Hold the adaptive heatmap to the exhaustive one, on a window around a box.

python benchmarks/heatmaps.py DATA ID X1 Y1 X2 Y2 --out out/heatmaps

The exhaustive search keeps its progress in --out, so a stopped run carries on.
"""

import argparse
from pathlib import Path

import segaudit as sa


def edges(heatmap):
    return {(*high, *low) for high, low in zip(heatmap.cliffs.box_high, heatmap.cliffs.box_low, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("id")
    parser.add_argument("box", type=int, nargs=4)
    parser.add_argument("--model", default="sam-vit-b")
    parser.add_argument("--window", type=int, default=96)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    model, sample = sa.load_model(args.model), sa.load_dataset(args.data).by_id(args.id)
    exact, found = (
        sa.heatmap(
            model,
            sample,
            method,
            window=args.window,
            around=args.box,
            resume=args.out / f"{args.id}-{method}.npz",
        )
        for method in ("exhaustive", "adaptive")
    )
    print(
        f"{args.id}: evaluated {found.evaluated.mean():.1%}, "
        f"mean error {abs(found.iou - exact.iou).mean():.4f}, "
        f"found {len(edges(found) & edges(exact))} of {len(edges(exact))} cliff edges"
    )


if __name__ == "__main__":
    main()
