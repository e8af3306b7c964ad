"""Models whose answers to clicks can be worked out by hand."""

import numpy as np

import segaudit as sa


def paint(image, prompt, radius=9):
    """The box, if any. Then each click paints a disc: a positive one in, and a negative one out."""
    ys, xs = np.indices(image.shape[:2])
    mask = np.zeros(image.shape[:2], bool)
    if prompt.box is not None:
        x1, y1, x2, y2 = prompt.box
        mask = (x1 <= xs) & (xs <= x2) & (y1 <= ys) & (ys <= y2)
    if prompt.points is not None:
        for (x, y), label in zip(prompt.points, prompt.labels, strict=True):
            mask[np.hypot(xs - x, ys - y) <= radius] = label
    return mask


def brush(radius=9):
    return sa.wrap(
        lambda image, prompt: paint(image, prompt, radius), prompts=["clicks", "box"], name="brush"
    )


def toggle(image, prompt):
    """Each click fills, or clears, all pixels of its colour."""
    mask = np.zeros(image.shape[:2], bool)
    for (x, y), label in zip(prompt.points.astype(int), prompt.labels, strict=True):
        mask[(image == image[y, x]).all(2)] = label
    return mask


def bucket():
    return sa.wrap(toggle, prompts=["clicks"], name="bucket")


def stripes(widths=(30, 20, 10), height=40):
    """An object of upright stripes, each of its own colour, five pixels from the image's edges."""
    colours = np.pad(np.tile(np.repeat(np.arange(1, len(widths) + 1), widths), (height, 1)), 5)
    image = np.repeat(40 * colours[..., None], 3, 2).astype(np.uint8)
    return sa.Sample("stripes", image, colours > 0, colours < 0, group="stripes")
