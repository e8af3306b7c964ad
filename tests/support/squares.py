"""Squares on a dark ground, and one-line models of them, for studies whose results can be worked out."""

import numpy as np
from PIL import Image


def write_function(folder, name, body, prompts=("point", "box")):
    """`body` is an expression of `image` and `prompt`."""
    lines = [
        "import numpy as np",
        "from scipy import ndimage",
        "import segaudit as sa",
        "def segment(image, prompt):",
        f"    return {body}",
    ]
    (folder / f"{name}.py").write_text("\n".join([*lines, f"model = sa.wrap(segment, prompts={prompts!r})"]))
    return f"{name}.py"


def write_masks(folder, masks):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for name, mask in masks.items():
        image = np.where(mask == 255, 220, 30).astype(np.uint8)
        Image.fromarray(image).save(folder / "images" / f"{name}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{name}.png")
    return folder.name


def square(size=(20, 60), left=10, side=9, band=0):
    """255, in a band of 128."""
    mask = np.zeros(size, np.uint8)
    mask[5 - band : 5 + side + band, left - band : left + side + band] = 128
    mask[5 : 5 + side, left : left + side] = 255
    return mask
