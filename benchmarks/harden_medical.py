"""Harden on a medical dataset and judge on other patients, beside the model that photographs hardened.

python benchmarks/harden_medical.py buid --photographs out/hardened/sam-vit-b-hardened --out FOLDER

The training and the measurements are kept in --work, so a stopped run carries on.
"""

import argparse
from pathlib import Path

import segaudit as sa
from segaudit.repairing import harden_and_plan
from segaudit.report.hardening import findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="sam-vit-b")
    parser.add_argument("--photographs", required=True, help="that model, from harden_photographs.py")
    parser.add_argument("--work", type=Path, default=Path("out/hardened"))
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    folder = args.work / f"{args.model}-on-{Path(args.data).name}"
    audit = harden_and_plan(folder, None, None, models=[args.model], data=[args.data]).run()
    models = [entry.model_dump(exclude_none=True) for entry in audit.settings.models]
    models.append({"source": args.photographs, "name": f"{args.model}-hardened-on-photographs"})
    study = sa.Study.open(out=folder, models=models, tables=["repair"]).copy_to(args.out)
    print("\n".join(findings(study)))


if __name__ == "__main__":
    main()
