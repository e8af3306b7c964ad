"""BREPS's attack: Adam on a box's four coordinates, kept realistic by a Gamma prior."""

import math

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import complete_box_iou_loss

from segaudit.errors import SegauditError
from segaudit.measurements.boxes import Scorer, progress
from segaudit.realism import Realism

STEPS = 49
PRIOR_WEIGHT = 0.1


def learning_rate(size: tuple[int, int]) -> float:
    """The paper's rate for an image of `size`. Its authors first shrink large photographs to 1,024."""
    shrinking = min(1, 1024 / max(size))
    return 9 * shrinking * math.hypot(*size) / (1024 * math.sqrt(2))


def paper_iterates(score: Scorer, realism: Realism, steps: int = STEPS) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (2, steps + 1, 4) in image pixels and their IoUs: the run down, then the run up.

    Both start at the tight box. As in the paper, nothing keeps a box in the image.
    """
    model, embedding, frame = score.model, score.embedding, score.embedding.frame
    if not model.differentiable:
        raise SegauditError(
            f"The paper's attack needs gradients, and {model.name} gives none. Use 'bounded'."
        )
    tight = frame.to_input(model.as_prompts(score.sample.tight_box[None])).expand(2, 4)
    regions = torch.stack([score.mask, score.counted]).flatten(1).float()
    signs = tight.new_tensor([-1, 1])
    visited, ious = tight.new_empty(2, steps + 1, 4), tight.new_empty(2, steps + 1)

    def descend(start: int, stop: int) -> None:
        """These runs, from first step to last. They share nothing, so each may have a core to itself."""
        runs = slice(start, stop)
        boxes = tight[runs].clone().requires_grad_()
        optimiser = torch.optim.Adam([boxes], lr=learning_rate(frame.size))
        for step in range(steps + 1):
            with torch.set_grad_enabled(step < steps):
                in_image = frame.to_image(boxes)
                logits = model.decode(embedding, in_image, score.mask_choice).logits
                visited[runs, step], ious[runs, step] = in_image.detach(), score.iou(logits.detach())
                if step < steps:
                    overlap, predicted = regions @ logits.sigmoid().flatten(1).T
                    dice_loss = 1 - 2 * overlap / (predicted + score.area)
                    (gradient,) = torch.autograd.grad((signs[runs] * dice_loss).sum(), boxes)
                    boxes.grad = gradient + _prior_gradient(boxes, tight[runs], realism)
                    optimiser.step()
            bar.update(stop - start)

    with progress(2 * (steps + 1), "Attack") as bar, model.arithmetic():
        model.spread(embedding, 2, descend)
    path = visited.cpu().numpy().astype(float)
    path[:, 0] = score.sample.tight_box
    return path, ious.cpu().numpy().astype(float)


@torch.enable_grad()
def _prior_gradient(boxes: Tensor, tight: Tensor, realism: Realism) -> Tensor:
    """The gradient of the weighted negative log-density. It is zero at a loss of 0, and for a flat box."""
    loss = complete_box_iou_loss(boxes.relu(), tight)
    log_density = (realism.shape - 1) * loss.log() - loss / realism.scale
    (gradient,) = torch.autograd.grad(-PRIOR_WEIGHT * log_density.sum(), boxes)
    return torch.where((loss > 0)[:, None] & gradient.isfinite(), gradient, 0)
