# The last model is from benchmarks/harden_medical.py. No model is scored on the patients that trained it.
title: Hardened on breast ultrasound
models:
  - sam2.1-tiny
  - {source: $SEGAUDIT_HARDENED/sam2.1-tiny-hardened, name: hardened-on-photographs}
  - {source: $SEGAUDIT_HARDENED/sam2.1-tiny-hardened-on-buid, name: hardened-on-buid}
data: buid
tables: [repair]
objects: {repair: 30, trial: 0}
repair: {searched: [best_score]}
