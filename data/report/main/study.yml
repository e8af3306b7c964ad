# The published report's chapters: clicks on Pet, and boxes on the datasets of BREPS.
# A size takes a prefix of a seeded draw, so after raising one, `make report` measures only what is new.
title: SAM ViT-B and SAM 2.1 tiny
models: [sam-vit-b, sam2.1-tiny]
tables: [primary, stress, latency, attack, heatmap, users]
objects: {primary: 0, stress: 0, latency: 0, attack: 20, heatmap: 0, users: 20}
data:
  - source: oxford-iiit-pet
    objects:
      primary: all
      stress: 100
      latency: 5
      attack: 0
      users: 0
      # Whole heatmaps cost by the pixel, so these images are small ones.
      heatmap: [Egyptian_Mau_54, British_Shorthair_276]
  - {source: grabcut, objects: {attack: all, users: all}}
  - berkeley
  - davis
  - coco-mval
  - pascal-voc
  - ade20k
  - {source: acdc, objects: {heatmap: ["patient041_frame01/003#1"]}}
  - buid
  - medscribble
# The other budgets, and enclosing boxes, are in ../curves.
attack: {budgets: [0.5], enclosing: []}
heatmap: {window: all}
