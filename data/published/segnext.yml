# Other people's figures. segaudit measured none of them.
# They are the stored output of notebooks/eval_sam.ipynb in uncbiag/SegNext, at commit 4c45ce8.
source: SegNext
address: https://github.com/uncbiag/SegNext/blob/4c45ce8/notebooks/eval_sam.ipynb
dataset: davis
images: 345
model: SAM ViT-B
mask_choice: best_score
feedback: true
figures: {noc_90: 5.148, noc_95: 10.791, nof_95: {count: 151}, iou_at_5: 0.9095}
