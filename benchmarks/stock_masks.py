"""Compare a finished study's masks with the stock predictor's: each model's first tight box, and its worst.

python benchmarks/stock_masks.py data/report/models
"""

import argparse
import sys
from pathlib import Path

import torch

import segaudit as sa
from segaudit.analysis import stored_mask
from segaudit.metrics import iou

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from stock import stock_of


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    study = sa.Study.open(out=parser.parse_args().study)
    for _, row in study.table("attack").drop_duplicates("model").iterrows():
        if (sample := study.sample(row.dataset, row.id)) is None:
            parser.error(f"{row.id} of {row.dataset} is absent, or is not the image that the study measured")
        model = sa.load_model(row.model)
        stock = stock_of(model)
        stock.set_image(sample.image)
        for end in ("tight", "min"):
            logits, _ = stock.decode(model.as_prompts([row[f"box_{end}"]]), row.mask_choice)
            overlap = iou((logits[0] > 0).cpu().numpy(), stored_mask(row, f"prediction_{end}"))
            print(f"{row.model}, {row.id}, {end}: IoU with the stock mask {overlap:.5f}", flush=True)


if __name__ == "__main__":
    main()
