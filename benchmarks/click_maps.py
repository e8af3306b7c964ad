"""Hold the adaptive click map, and the attack's first round, to the exhaustive map.

python benchmarks/click_maps.py DATA --out out/click-maps

It takes the first objects of the seeded draw whose area is within --pixels. Each exhaustive map is kept in
--out, so a stopped run carries on.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import segaudit as sa
from segaudit.measurements.clicker import VALID_DEPTH, correction
from segaudit.measurements.clickgrid import ClickMap


def exhaustive(model, sample, folder):
    path = folder / f"{model.fingerprint[:12]}-{sample.id.replace('/', '-')}.parquet"
    if not path.exists():
        pd.DataFrame([sa.click_map(model, sample, "exhaustive").row()]).to_parquet(path)
    return ClickMap.from_row(pd.read_parquet(path).iloc[0])


def cliffs_of(found):
    return {(tuple(cliff.click_high), tuple(cliff.click_low)) for cliff in found.cliffs.itertuples()}


def compare(model, sample, exact):
    found, attack = sa.click_map(model, sample), sa.attack_clicks(model, sample, clicks=1).iloc[0]
    xs, ys = correction(sample, np.zeros_like(sample.mask)).valid(VALID_DEPTH).T
    return {
        "id": sample.id,
        "pixels": sample.mask.sum(),
        "evaluated": found.evaluated.sum(),
        "on_cliffs": len({click for cliff in cliffs_of(exact) for click in cliff}),
        "cliffs": len(exact.cliffs),
        "found": len(cliffs_of(found) & cliffs_of(exact)),
        "mean_error": np.nanmean(abs(found.iou - exact.iou)),
        "valid": len(xs),
        "short_of_worst": attack.iou_min - exact.iou[ys, xs].min(),
        "short_of_best": exact.iou[ys, xs].max() - attack.iou_max,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="sam-vit-b")
    parser.add_argument("--objects", type=int, default=10)
    parser.add_argument("--pixels", type=int, nargs=2, default=[1000, 2500])
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    args.out.mkdir(parents=True, exist_ok=True)
    model, (fewest, most) = sa.load_model(args.model), args.pixels
    suitable = (s for s in sa.load_dataset(args.data).draw(None) if fewest <= s.mask.sum() <= most)
    rows = pd.DataFrame(
        compare(model, sample, exhaustive(model, sample, args.out))
        for sample in islice(suitable, args.objects)
    )
    total = rows.sum(numeric_only=True)
    print(rows.to_string(index=False, float_format="{:z.4f}".format))
    print(
        f"The adaptive maps found {total.found / total.cliffs:.1%} of the cliffs from "
        f"{total.evaluated / total.pixels:.1%} of the clicks; {total.on_cliffs / total.pixels:.1%} of the "
        f"clicks are on a cliff. The attack missed the worst by at most {rows.short_of_worst.max():.4f}."
    )


if __name__ == "__main__":
    main()
