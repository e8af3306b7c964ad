# Every chapter on the two embedded photographs, sized for a few minutes on two cores.
title: SAM 2.1 tiny and SAM ViT-B on the embedded sample
models: [sam2.1-tiny, sam-vit-b]
data: sample
objects:
  primary: all
  stress: 10
  latency: 1
  users: 6
  # Chosen to illustrate: objects that a tight box segments well, so that there is something to lose.
  attack: ["arc2017#4", "voc#17"]
  heatmap: ["arc2017#4"]
stress:
  corruptions: [blur, bright, dark, low_resolution]
latency: {repeats: 1}
attack: {evaluations: 48}
heatmap: {window: 57}
