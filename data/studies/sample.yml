# Every chapter on the two embedded photographs, sized for a few minutes on two cores.
title: SAM 2.1 tiny and SAM ViT-B on the embedded sample
models: [sam2.1-tiny, sam-vit-b]
data: sample
objects:
  primary: all
  stress: 10
  latency: 1
  users: 6
  clicks: 4
  # Chosen to illustrate: objects that a tight box segments well, so that there is something to lose.
  attack: ["arc2017#4", "voc#17"]
  heatmap: ["arc2017#4"]
  click_attack: ["voc#17"]
  click_map: ["voc#17"]
stress:
  corruptions: [blur, bright, dark, low_resolution]
latency: {repeats: 1}
attack: {evaluations: 48}
heatmap: {window: 57}
clicks: {boxed: 1}
click_attack: {clicks: 3, evaluations: 16}
click_map: {cells: 600}
