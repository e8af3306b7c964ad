"""What is kept of an image for training: its encoding, and the mask that each object's boxes should give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from segaudit.datasets.sample import Sample
from segaudit.measurements.candidates import cell_iou
from segaudit.models.frame import Frame
from segaudit.models.prompts import Prompts
from segaudit.models.twoway import TwoWayModel

GOOD_IOU = 0.75
"""A mask of the base's that agrees this well with the label teaches in its place: its contour is finer."""
MOST_OBJECTS = 16
"""Of one image."""


@dataclass(eq=False)
class Target:
    """One object. Its maps cover the model's input, at the resolution of its masks, in half precision."""

    tight: np.ndarray
    label: Tensor
    counted: Tensor
    """0 where the label ignores a pixel, and on the padding."""
    wanted: Tensor
    """The probabilities that every box should give."""
    weight: Tensor
    """How much each pixel of `wanted` counts."""
    area: float
    """In image tokens."""
    hardest_direction: np.ndarray | None = None
    hardest_loss: float = 0.0


@dataclass(eq=False)
class Example:
    frame: Frame
    features: Tensor
    skips: list[Tensor]
    positions: Tensor
    targets: list[Target]


def shares_by_size(areas: Sequence[float]) -> np.ndarray:
    """How often to train on each object of an image: in proportion to its width, not to its area."""
    widths = np.sqrt(areas) + 1e-6
    return widths / widths.sum()


@torch.no_grad()
def make_example(model: TwoWayModel, objects: Sequence[Sample], rng: np.random.Generator) -> Example:
    """From the objects of one image. Its maps stay on the CPU, where there is room for many."""
    image = objects[0].image
    frame = model.frame((image.shape[0], image.shape[1]))
    features, positions, skips = model.decoder_inputs(model.encoding(image))
    prepared = model.decoder.prepare(features, positions, frame, skips).whole()
    shares = shares_by_size([int(np.count_nonzero(sample.mask)) for sample in objects])
    targets = []
    for index in rng.choice(len(objects), min(len(objects), MOST_OBJECTS), replace=False, p=shares):
        sample = objects[int(index)]
        regions = torch.from_numpy(np.stack([sample.mask, ~sample.ignore])).to(model.device)
        label, counted = frame.downscale(regions, model.side // 4)
        tight = model.as_prompts(Prompts(boxes=sample.tight_box[None]))
        masks = model.decoder.all_masks(prepared, frame, tight)[0][0]
        agreement, best = cell_iou(masks, label, counted).max(0)
        if agreement >= GOOD_IOU:
            wanted, weight = masks[best].sigmoid(), torch.ones_like(counted)
        else:
            wanted, weight = label, counted
        area = float(label.sum()) / 16
        targets.append(
            Target(sample.tight_box, _kept(label), _kept(counted), _kept(wanted), _kept(weight), area)
        )
    return Example(frame, _kept(features), [_kept(skip) for skip in skips], _kept(positions), targets)


def _kept(maps: Tensor) -> Tensor:
    return maps.to("cpu", torch.float16)
