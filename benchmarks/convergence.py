"""How much lower does a stronger attack get than the default search?

python benchmarks/convergence.py grabcut berkeley --model sam-vit-b --objects 10 --evaluations 2000 --out CSV

The stronger attack is a search of more boxes, from another seed, joined with the default one and, with
--paper, with those of the paper's iterates that keep the budget. Rows in --out are kept, so a run carries on.
"""

import argparse
from pathlib import Path

import pandas as pd

import segaudit as sa
from segaudit.measurements.boxes import clean_boxes
from segaudit.realism import PUBLISHED, ciou_loss


def paper_within_budget(model, sample):
    iterates = sa.attack(model, sample, "paper").trace[["x1", "y1", "x2", "y2"]]
    boxes = clean_boxes(iterates, sample.mask.shape)
    return sa.score_boxes(
        model, sample, boxes[ciou_loss(boxes, sample.tight_box) <= PUBLISHED.quantile(0.5)]
    ).min()


def measure(model, sample, evaluations, paper):
    default = sa.attack(model, sample)
    found = {
        "default": default.iou_min,
        "longer": sa.attack(model, sample, seed=1, evaluations=evaluations).iou_min,
    }
    found["paper"] = paper_within_budget(model, sample) if paper else float("nan")
    return {"tight": default.iou_tight, **found, "lowest": pd.Series(found).min()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", action="append", required=True)
    parser.add_argument(
        "--objects", type=int, default=10, help="a seeded draw of this many from each dataset"
    )
    parser.add_argument("--evaluations", type=int, default=2000)
    parser.add_argument("--paper", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    models = [sa.load_model(name) for name in args.model]
    draws = [sa.load_dataset(source).draw(args.objects) for source in args.data]
    rows = pd.read_csv(args.out, dtype={"id": str}).to_dict("records") if args.out.exists() else []
    # Rank by rank, so that a run that is stopped has a prefix of each draw.
    objects = [(data, rank) for rank in range(args.objects) for data in draws if rank < len(data)]
    for data, rank in objects:
        for model in models:
            key = {
                "model": model.name,
                "dataset": data.name,
                "id": data.ids[rank],
                "evaluations": args.evaluations,
            }
            if not any(key.items() <= row.items() for row in rows):
                rows.append(key | measure(model, data[rank], args.evaluations, args.paper))
                pd.DataFrame(rows).round(5).to_csv(args.out, index=False)

    by_model = pd.DataFrame(rows).eval("gap = default - lowest").groupby(["model", "evaluations"])
    print(
        by_model.mean(numeric_only=True)
        .assign(largest_gap=by_model.gap.max(), objects=by_model.size())
        .round(4)
    )


if __name__ == "__main__":
    main()
