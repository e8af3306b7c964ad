"""Any function from an image and a prompt to a mask, as a model."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from segaudit.errors import SegauditError, require_known
from segaudit.models import MASK_CHOICES, PROMPT_KINDS
from segaudit.models.base import Decoded, Embedding, Model, Patch, Round
from segaudit.models.frame import WHOLE, Frame
from segaudit.models.prompts import Prompts, as_tensor

Segmenter = Callable[[np.ndarray, Any], Any]


class Prompt(NamedTuple):
    """What a function that takes "clicks" or "mask" is given. A part that is absent is None."""

    points: np.ndarray | None
    """(K, 2)"""
    labels: np.ndarray | None
    """(K,), 1 or 0."""
    box: np.ndarray | None
    """(4,)"""
    mask: np.ndarray | None
    """The logits that the function gave in an earlier round."""


class FunctionModel(Model):
    differentiable = False
    implementation = "a wrapped function"

    def __init__(self, function: Segmenter, prompts: Sequence[str], name: str) -> None:
        super().__init__(name=name, device="cpu")
        self.function, self.prompts = function, tuple(prompts)

    def arithmetic(self) -> AbstractContextManager[None]:
        """The function's own, as it runs anywhere else."""
        return nullcontext()

    def _encode(self, image: np.ndarray, frame: Frame) -> np.ndarray:
        image.flags.writeable = False  # one prompt's call must not change what the next one sees
        return image

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        logits, scores, _ = self._decode_prompts(embedding, Prompts.of(prompts), mask_choice, False)
        return Decoded(logits, scores)

    def _decode_prompts(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        logits, scores = torch.empty(len(prompts), *embedding.frame.size), torch.empty(len(prompts))
        to_feed_back = []
        for row in range(len(prompts)):
            mask, score, rest = self._call(embedding, prompts[row : row + 1])
            logits[row], scores[row] = torch.from_numpy(mask - np.float32(0.5)), score
            if feedback:
                if not rest or np.ndim(rest[0]) != 2:
                    raise SegauditError(
                        f"{self.name} takes mask prompts, so it must return (mask, score, logits), "
                        "with logits of shape (h, w)."
                    )
                to_feed_back.append(as_tensor(rest[0]).detach().to("cpu", copy=True))
        return Round(logits, scores, torch.stack(to_feed_back) if to_feed_back else None)

    def _patches(self, embedding: Embedding, prompts: Tensor | Prompts, mask_choice: str) -> list[Patch]:
        require_known("mask_choice", mask_choice, MASK_CHOICES)
        checked = self.as_prompts(Prompts.of(prompts))
        answers = (self._call(embedding, checked[row : row + 1]) for row in range(len(checked)))
        return [Patch(WHOLE, mask.copy(), score) for mask, score, _ in answers]  # it may reuse its array

    def _call(self, embedding: Embedding, single: Prompts) -> tuple[np.ndarray, float, list[Any]]:
        """The function's mask, checked, its score in float32, and whatever else it gave."""
        answer = self.function(embedding.features, self._argument(single))
        mask, score, *rest = answer if isinstance(answer, tuple) else (answer, np.nan)
        mask = np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask)
        if mask.shape != embedding.frame.size or mask.dtype != bool:
            raise SegauditError(
                f"{self.name} must return a boolean mask of shape {embedding.frame.size}, but returned "
                f"{mask.dtype} of shape {mask.shape}. Resize and threshold it inside the function."
            )
        return mask, float(np.float32(float(score))), rest

    def _argument(self, single: Prompts) -> np.ndarray | Prompt:
        """One prompt, as copies that the function may change."""
        array = single.as_array()
        if array is not None and not {"clicks", "mask"} & set(self.prompts):
            return array[0].detach().numpy().copy()
        labels = None if single.labels is None else single.labels.long()
        parts = single.points, labels, single.boxes, single.masks
        return Prompt(*(None if part is None else part[0].detach().numpy().copy() for part in parts))


def wrap(function: Segmenter, *, prompts: Sequence[str] = ("box",), name: str | None = None) -> Model:
    """Make a model of `function(image, prompt)`, which returns an (H, W) bool mask or `(mask, score)`.

    `image` is (H, W, 3) uint8 and read-only. `prompts` names the kinds that it takes. With "point" and "box"
    alone, `prompt` is a float array, (x, y) or (x1, y1, x2, y2). With "clicks" or "mask" it is always a
    `Prompt`, and with "mask" the function returns `(mask, score, logits)`, whose logits it may be given back.
    Every measurement works on the result but the paper's attack, which needs gradients.
    """
    kinds = [prompts] if isinstance(prompts, str) else list(prompts)
    for kind in kinds:
        require_known("prompt kind", kind, PROMPT_KINDS)
    if "clicks" in kinds and "point" not in kinds:  # the first click is a point
        kinds.insert(0, "point")
    return FunctionModel(function, kinds, name or str(getattr(function, "__name__", "function")))
