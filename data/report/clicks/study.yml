# The published report's chapter on corrective clicks: the benchmark for which SegNext printed SAM's figures.
title: Corrective clicks with SAM ViT-B on DAVIS
models: [sam-vit-b]
data:
  source: davis345
  # SegNext reads the void pixels of one frame as object.
  border: object
tables: [clicks, click_attack, click_map]
objects: {clicks: all, click_attack: 10, click_map: 1}
clicks: {mask_choice: best_score, feedback: true, boxed: 20}
click_attack: {clicks: 3, evaluations: 64}
click_map: {cells: 5000}
