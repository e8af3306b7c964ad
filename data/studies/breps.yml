# The grid of BREPS (Moskalenko et al. 2026): its model families on every object of its ten datasets.
# This is days of work on a GPU. See `segaudit run breps --dry-run` first, and use --workers.
title: Robustness to boxes, on the grid of BREPS
published: breps
models:
  - mobile-sam
  - sam-vit-b
  - sam-vit-l
  - sam-vit-h
  - sam-hq-b
  - sam-hq-l
  - sam-hq-h
  - sam-hq2
  - sam2.1-tiny
  - sam2.1-small
  - sam2.1-base-plus
  - sam2.1-large
  - robust-sam-b
  - robust-sam-l
  - robust-sam-h
  - medsam
  - sam-med2d
  - scribbleprompt-sam
data: [grabcut, berkeley, davis, coco-mval, tetris, pascal-voc, ade20k, acdc, buid, medscribble]
tables: [primary, latency, attack, heatmap, users]
objects: {primary: all, latency: 2, attack: all, heatmap: 1, users: 50}
prompt: box
attack: {methods: [paper, bounded], mask_choice: best_score}
heatmap: {window: all, mask_choice: single}
users: {mask_choice: single}
