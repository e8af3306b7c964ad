"""Any function from an image and a prompt to a mask, as a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from segaudit.errors import SegauditError, require_known
from segaudit.models.base import Decoded, Embedding, Model
from segaudit.models.frame import Frame

Segmenter = Callable[[np.ndarray, np.ndarray], Any]


class FunctionModel(Model):
    differentiable = False
    implementation = "a wrapped function"

    def __init__(self, function: Segmenter, prompts: Sequence[str], name: str) -> None:
        super().__init__(name=name, device="cpu")
        self.function, self.prompts = function, tuple(prompts)

    def _encode(self, image: np.ndarray, frame: Frame) -> np.ndarray:
        image.flags.writeable = False  # one prompt's call must not change what the next one sees
        return image

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        logits, scores = torch.empty(len(prompts), *embedding.frame.size), torch.empty(len(prompts))
        for row, prompt in enumerate(prompts.detach().numpy().copy()):
            answer = self.function(embedding.features, prompt)
            mask, score = answer if isinstance(answer, tuple) else (answer, np.nan)
            mask = np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask)
            if mask.shape != embedding.frame.size or mask.dtype != bool:
                raise SegauditError(
                    f"{self.name} must return a boolean mask of shape {embedding.frame.size}, but returned "
                    f"{mask.dtype} of shape {mask.shape}. Resize and threshold it inside the function."
                )
            logits[row], scores[row] = torch.from_numpy(mask - np.float32(0.5)), float(score)
        return Decoded(logits, scores)


def wrap(function: Segmenter, *, prompts: Sequence[str] = ("box",), name: str | None = None) -> Model:
    """Make a model of `function(image, prompt)`, which returns an (H, W) bool mask or `(mask, score)`.

    `image` is (H, W, 3) uint8 and read-only. `prompt` is a float array, (x, y) or (x1, y1, x2, y2), of the
    kinds named in `prompts`. Every measurement works on the result but the paper's attack, which needs
    gradients.
    """
    kinds = [prompts] if isinstance(prompts, str) else prompts
    for kind in kinds:
        require_known("prompt kind", kind, ("point", "box"))
    return FunctionModel(function, kinds, name or str(getattr(function, "__name__", "function")))
