# The boxes are from benchmarks/detections.py. No model is scored on the images that trained the hardened ones.
title: DETR's boxes on held-out COCO images
models:
  - sam-vit-b
  - $SEGAUDIT_HARDENED/sam-vit-b-hardened
  - sam2.1-tiny
  - $SEGAUDIT_HARDENED/sam2.1-tiny-hardened
data:
  - {source: $SEGAUDIT_DATA/COCO, boxes: $SEGAUDIT_HARDENED/detections.json}
tables: [users]
objects: {users: all, trial: 0}
