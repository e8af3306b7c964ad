"""ScribblePrompt-SAM: SAM ViT-B's tensors, on grey images stretched to a square."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from segaudit.models import sam_weights
from segaudit.models.base import Model
from segaudit.models.checkpoints import State
from segaudit.models.frame import Frame, Size
from segaudit.models.sam import SamModel

canonical, LAYOUTS = sam_weights.canonical, sam_weights.LAYOUTS


class ScribblePrompt(SamModel):
    """Any weights that are used in ScribblePrompt-SAM's way."""

    def frame(self, size: Size) -> Frame:
        return Frame.stretched(size, self.side, via_input=True)

    def _pixels(self, image: np.ndarray, frame: Frame) -> Tensor:
        grey = np.asarray(Image.fromarray(image).convert("L"))
        scaled = torch.from_numpy((grey - grey.min()) / max(1, np.ptp(grey))).float()
        square = F.interpolate(scaled[None, None], frame.resized, mode="bilinear")
        return self.network.preprocess(255 * square.to(self.device))


class _Published(ScribblePrompt):
    """The makers' weights, whose single mask was never trained."""

    only_choice = "best_score"


def build(state: State, **settings: Any) -> Model:
    return _Published(sam_weights.network(state), **settings)
