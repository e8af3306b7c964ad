# Models that benchmarks/harden_photographs.py hardened on COCO and Pet, beside their bases on other datasets.
# SEGAUDIT_HARDENED is that script's --out. A size takes a prefix of a seeded draw, so after raising one, or
# adding a model or a dataset, a run measures only what is new.
title: Hardened on COCO and Pet
models:
  - sam-vit-b
  - $SEGAUDIT_HARDENED/sam-vit-b-hardened
  - sam2.1-tiny
  - $SEGAUDIT_HARDENED/sam2.1-tiny-hardened
data:
  # The map is of the object on which the bases fall furthest.
  - {source: grabcut, objects: {attack: 10, heatmap: [person1]}}
  - berkeley
tables: [repair, attack, heatmap]
objects: {repair: 50, attack: 0, heatmap: 0, trial: 0}
repair: {searched: [best_score]}
attack: {methods: [bounded], enclosing: []}
heatmap: {step: 6, mask_choice: best_score}
encodings_gb: 0
