# Every chapter on the two embedded photographs, sized for a few minutes on two cores.
title: SAM 2.1 tiny and SAM ViT-B on the embedded sample
models: [sam2.1-tiny, sam-vit-b]
data: sample
objects: {primary: all, stress: 10, latency: 1, attack: 2, heatmap: 1, users: 6}
stress:
  corruptions: [blur, bright, dark, low_resolution]
latency: {repeats: 1}
attack: {evaluations: 48}
heatmap: {window: 33}
