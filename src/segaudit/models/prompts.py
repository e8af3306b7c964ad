"""What a model is asked: points of either sign, boxes, and its own earlier logits."""

import copy
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from segaudit.errors import SegauditError

Numbers = ArrayLike | Tensor


class Prompts:
    """N prompts, in pixels of the original image. Each part is a float32 tensor, or None.

    points: (N, K, 2), as x, y.
    labels: (N, K), 1 for a point on the object and 0 for one off it. All 1 by default.
    boxes: (N, 4), as x1, y1, x2, y2.
    masks: (N, h, w) logits from `Model.decode_round`, or one map, (h, w) or (1, h, w), that all N share.

    Tensors keep their gradients and their device.
    """

    def __init__(
        self,
        points: Numbers | None = None,
        labels: Numbers | None = None,
        boxes: Numbers | None = None,
        masks: Numbers | None = None,
    ) -> None:
        self.points = None if points is None else as_tensor(points)
        self.labels = None if labels is None else as_tensor(labels)
        self.boxes = None if boxes is None else as_tensor(boxes)
        self.masks = None if masks is None else _as_maps(as_tensor(masks))
        if self.points is not None and self.labels is None:
            self.labels = self.points.new_ones(self.points.shape[:2])
        self._check_shapes()
        # Settled here, so that decoding on a GPU never waits to read a label.
        self._has_negatives = False
        if labels is not None and self.labels is not None:
            if not ((self.labels == 0) | (self.labels == 1)).all():
                raise SegauditError("A point's label is 1, on the object, or 0, off it.")
            self._has_negatives = not self.labels.all()

    def _check_shapes(self) -> None:
        points, labels, boxes, masks = self.points, self.labels, self.boxes, self.masks
        if points is None and boxes is None and masks is None:
            raise SegauditError("Prompts need points, boxes or masks.")
        if points is not None and (points.ndim != 3 or points.shape[2] != 2 or not points.shape[1]):
            raise SegauditError(f"points must be (N, K, 2), K for each prompt, not {tuple(points.shape)}.")
        if labels is not None and (points is None or labels.shape != points.shape[:2]):
            raise SegauditError(f"labels must be (N, K), one for each point, not {tuple(labels.shape)}.")
        if boxes is not None and (boxes.ndim != 2 or boxes.shape[1] != 4):
            raise SegauditError(f"boxes must be (N, 4), not {tuple(boxes.shape)}.")
        if boxes is not None and len(boxes) != len(self):
            raise SegauditError(f"There are points for {len(self)} prompts, but {len(boxes)} boxes.")
        if masks is not None and len(masks) not in (1, len(self)):
            raise SegauditError(f"{len(self)} prompts need one mask each or one in all, not {len(masks)}.")

    @classmethod
    def of(cls, prompts: "Numbers | Prompts") -> "Prompts":
        """(N, 2) positive points or (N, 4) boxes as `Prompts`, which are themselves left as they are."""
        if isinstance(prompts, Prompts):
            return prompts
        array = as_tensor(prompts)
        if array.ndim != 2 or array.shape[1] not in (2, 4):
            raise SegauditError(
                f"Prompts must be (N, 2) points or (N, 4) boxes, not {tuple(array.shape)}. "
                "Several points in one prompt go in segaudit.Prompts."
            )
        return cls(points=array[:, None]) if array.shape[1] == 2 else cls(boxes=array)

    @property
    def kinds(self) -> tuple[str, ...]:
        """Which of `PROMPT_KINDS` a model must take to decode these."""
        kinds = []
        if self.points is not None:
            lone = self.points.shape[1] == 1 and not self._has_negatives and self.boxes is None
            kinds.append("point" if lone else "clicks")
        if self.boxes is not None:
            kinds.append("box")
        if self.masks is not None:
            kinds.append("mask")
        return tuple(kinds)

    def as_array(self) -> Tensor | None:
        """The (N, 2) points or (N, 4) boxes, if that says all there is to say."""
        if self.points is not None and self.kinds == ("point",):
            return self.points[:, 0]
        return self.boxes if self.kinds == ("box",) else None

    def _parts(self) -> dict[str, Tensor]:
        parts = {"points": self.points, "labels": self.labels, "boxes": self.boxes, "masks": self.masks}
        return {name: part for name, part in parts.items() if part is not None}

    def _with(self, parts: dict[str, Tensor]) -> Self:
        changed = copy.copy(self)
        vars(changed).update(parts)
        return changed

    def with_masks(self, masks: Tensor) -> Self:
        """The same prompts, with other values in `masks`."""
        return self._with({"masks": masks})

    def to(self, device: torch.device) -> Self:
        return self._with({name: part.to(device) for name, part in self._parts().items()})

    def __len__(self) -> int:
        return len(next(iter(self._parts().values())))

    def __getitem__(self, rows: slice) -> Self:
        """Some of the prompts. A shared mask stays shared."""
        if not isinstance(rows, slice):
            raise TypeError("Take prompts by a slice, as in prompts[2:3].")
        parts = self._parts()
        return self._with({name: part[rows] for name, part in parts.items() if len(part) == len(self)})

    def __repr__(self) -> str:
        return f"Prompts({', '.join(f'{name}={tuple(part.shape)}' for name, part in self._parts().items())})"


def as_tensor(numbers: Numbers) -> Tensor:
    """In float32. A tensor is not checked to be finite, since that would wait for its device."""
    if isinstance(numbers, Tensor):
        return numbers.float()
    try:
        array = np.array(numbers, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise SegauditError("Prompts must be numbers, and as many for each prompt.") from error
    if not np.isfinite(array).all():
        raise SegauditError("Prompts must be finite numbers.")
    return torch.from_numpy(array)


def _as_maps(masks: Tensor) -> Tensor:
    """(N, h, w), also from (h, w) and from the stock models' (N, 1, h, w)."""
    if masks.ndim not in (2, 3, 4) or (masks.ndim == 4 and masks.shape[1] != 1):
        raise SegauditError(f"masks must be (N, h, w) or (h, w) logits, not {tuple(masks.shape)}.")
    return masks.reshape(-1, *masks.shape[-2:])
