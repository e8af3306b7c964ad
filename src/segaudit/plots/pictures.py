"""Masks and prompts drawn on a photograph, or on a plain ground where there is none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from segaudit.metrics import extent

PREDICTED, TRUE, GROUND = "#56b4e9", "#f0e442", "#30343a"
_SIZE = (480, 360)


def _view(masks: Sequence[np.ndarray], prompts: np.ndarray) -> tuple[int, int, int, int]:
    """The part of the image, as Pillow's box, that holds every mask and prompt with a margin."""
    spans = [extent(mask) for mask in masks if mask.any()]
    corners = np.vstack([prompts, *([[x.start, y.start], [x.stop, y.stop]] for y, x in spans)])
    low, high, size = corners.min(0), corners.max(0), np.array(masks[0].shape[::-1])
    wanted = np.minimum(np.ceil(max(((high - low) * 1.3 / _SIZE).max(), 0.1) * np.array(_SIZE)), size)
    left, top = np.clip((low + high - wanted) // 2, 0, size - wanted)
    return int(left), int(top), int(left + wanted[0]), int(top + wanted[1])


def overlays(
    image: np.ndarray | None,
    truth: np.ndarray | None,
    layers: Sequence[tuple[np.ndarray, ArrayLike]],
    clicks: Sequence[np.ndarray] = (),
) -> list[Image.Image]:
    """A picture of one view for each (prediction, prompts). Prompts are a point, a box, or (N, 4) boxes.

    `clicks` gives each picture its (K, 3) corrective clicks, as x, y and positive.
    """
    masks = [mask for mask, _ in layers] + ([] if truth is None else [truth])
    marked = [np.reshape(prompts, (-1, 2)) for _, prompts in layers] + [rows[:, :2] for rows in clicks]
    view = _view(masks, np.vstack(marked))
    span = np.subtract(view[2:], view[:2])
    scale = (_SIZE / span).min()
    width, height = (max(1, round(side * scale)) for side in span)

    def fitted(mask: np.ndarray) -> Image.Image:
        return Image.fromarray(mask).convert("L").resize((width, height), Image.Resampling.NEAREST, view)

    def outline(mask: Image.Image) -> Image.Image:
        return ImageChops.difference(
            mask.filter(ImageFilter.MaxFilter(3)), mask.filter(ImageFilter.MinFilter(3))
        )

    ground = Image.new("RGB", (width, height), GROUND)
    if image is not None:
        ground = Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC, view)
    pictures = []
    for mask, prompts in layers:
        picture, predicted = ground.copy(), fitted(mask)
        picture.paste(
            PREDICTED, mask=ImageChops.lighter(predicted.point(lambda v: v // 2), outline(predicted))
        )
        if truth is not None:
            picture.paste(TRUE, mask=outline(fitted(truth)))
        draw, several = ImageDraw.Draw(picture), np.ndim(prompts) == 2
        for prompt in np.atleast_2d(prompts):
            corners = (prompt.reshape(-1, 2) - view[:2]) * scale
            if len(corners) == 1:
                draw.circle(tuple(corners[0] + scale / 2), 7, "white", "black", 2)
                continue
            (x1, y1), (x2, y2) = corners.min(0), corners.max(0) + max(scale - 1, 0)
            draw.rectangle((x1 - 1, y1 - 1, x2 + 1, y2 + 1), outline="black", width=4 if several else 5)
            draw.rectangle((x1, y1, x2, y2), outline="white", width=2 if several else 3)
        pictures.append(picture)
    for picture, rows in zip(pictures, clicks, strict=False):
        for x, y, positive in rows:
            _draw_click(picture, (x + 0.5 - view[0]) * scale, (y + 0.5 - view[1]) * scale, bool(positive))
    return pictures


def _draw_click(picture: Image.Image, x: float, y: float, positive: bool) -> None:
    """A plus on white, or a minus on black."""
    draw, (ground, ink) = ImageDraw.Draw(picture), ("white", "black") if positive else ("black", "white")
    x, y = round(x), round(y)
    draw.circle((x, y), 12, ground, ink, 2)
    draw.line((x - 6, y, x + 6, y), ink, 3)
    if positive:
        draw.line((x, y - 6, x, y + 6), ink, 3)
