"""Models: embed an image once, then decode many prompts."""

# Here, and not in `base`, so that settings can be checked without loading torch.
MASK_CHOICES = ("best_score", "single")
PRECISIONS = ("float32", "bfloat16", "float16")
PROMPT_KINDS = ("point", "box", "clicks", "mask")
"""What a model may take: one positive point; a box; any points, also beside a box; its earlier logits."""
