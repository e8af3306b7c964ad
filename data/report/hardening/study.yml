# Models that benchmarks/harden_photographs.py hardened on COCO and Pet, beside their bases on other datasets.
# SEGAUDIT_HARDENED is that script's --out. A size takes a prefix of a seeded draw, so after raising one, or
# adding a model or a dataset, a run measures only what is new.
title: Hardened on COCO and Pet
models:
  - sam-vit-b
  - $SEGAUDIT_HARDENED/sam-vit-b-hardened
  - sam2.1-tiny
  - $SEGAUDIT_HARDENED/sam2.1-tiny-hardened
data: [grabcut]
tables: [repair]
objects: {repair: 11, trial: 0}
repair: {searched: [best_score]}
encodings_gb: 0
