# The STT-B reliability benchmark: one click on each of 500 Oxford-IIIT Pet test images.
# That study set SAM ViT-B beside STT-B on 100 of them; here it runs on all, and `rank` < 100 picks those.
title: Segment This Thing (STT-B) and SAM ViT-B on Oxford-IIIT Pet
published: stt-b
models: [stt-b, sam-vit-b]
data:
  source: oxford-iiit-pet
  border: background
tables: [primary, stress, latency]
objects: {primary: 500, stress: 100}
seed: 42
prompt: deepest
mask_choice: best_score
stress:
  prompts: [deepest, centroid, random, near_boundary]
  corruptions: [blur, bright, dark, low_resolution]
