"""The contract that every model keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from torch import Tensor

from segaudit.errors import SegauditError, require_known
from segaudit.models import MASK_CHOICES, PRECISIONS
from segaudit.models.devices import choose_device as choose_device
from segaudit.models.devices import is_out_of_memory, true_float32
from segaudit.models.encodings import Encodings
from segaudit.models.frame import WHOLE, Crop, Frame, Size
from segaudit.models.prompts import Numbers, Prompts, as_tensor
from segaudit.models.record import TrainingRecord
from segaudit.models.streams import in_a_stream, in_streams

_REFUSALS = {
    "point": "point prompts",
    "box": "box prompts",
    "clicks": "clicks prompts: several points, a negative point, or a point with a box",
    "mask": "mask prompts: earlier logits",
}
_CPU_PIXELS = 2**25
"""The most pixels of logits that all streams hold at once."""


class Embedding(NamedTuple):
    """An encoded image. `features` is whatever the model's decoder needs."""

    frame: Frame
    features: Any


class Decoded(NamedTuple):
    logits: Tensor
    """(N, H, W) at the image's own size; the mask is where they are above 0."""
    scores: Tensor
    """(N,) the model's raw estimate of its IoU; NaN if it gives none."""


class Round(NamedTuple):
    """`Decoded`, with what the next round of an interaction may be given."""

    logits: Tensor
    scores: Tensor
    masks: Tensor | None
    """(N, h, w) low-resolution logits, padding included, for `Prompts(masks=)`. None if it takes none."""


class Patch(NamedTuple):
    """A mask, as a crop of the image outside of which it is empty."""

    crop: Crop
    mask: np.ndarray
    score: float


class Model(ABC):
    """Embed an image once, then decode many prompts. A family implements `_encode` and `_decode`.

    Prompts are (N, 2) positive points (x, y), (N, 4) boxes (x1, y1, x2, y2), or `Prompts`, in pixels of the
    original image. Each row is a prompt of its own. A model that lists "clicks" or "mask" in `prompts` also
    implements `_decode_prompts`. `precision` is the image encoder's; decoding is in float32.
    """

    prompts: tuple[str, ...] = ("point", "box")
    """The `PROMPT_KINDS` that it takes."""
    differentiable = True
    """Whether logits carry gradients back to the prompts."""
    thread_safe = False
    """Whether `_decode` may run in several threads at once."""
    implementation = ""
    """The code that runs, for the report to print beside its timings."""
    fingerprint = ""
    """A digest of the weights and settings, where the catalogue loaded them."""
    preprocessing = ""
    """How its images are prepared, where the catalogue loaded it."""
    record: TrainingRecord | None = None
    """What trained it, if it was hardened."""
    encoder_identity = ""
    """Equal for models that make the same encoding of every image. Empty where that is not known."""
    encodings: Encodings | None = None
    """Where to keep encodings, and look for them. Only a model with an `encoder_identity` does."""

    def __init__(
        self, *, name: str = "model", device: str | torch.device | None = None, precision: str = "float32"
    ) -> None:
        require_known("precision", precision, PRECISIONS)
        self.name, self.device, self.precision = name, choose_device(device), precision
        self.max_batch = 4 if self.device.type == "cpu" else 128
        self._last: tuple[np.ndarray, Embedding] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} on {self.device}>"

    def save(self, path: str | Path) -> Path:
        """Write a hardened model to a .safetensors, .pt or .pth file, or to a folder. Returns the file."""
        raise SegauditError(f"{self.name} was not hardened, so it has no new weights to save.")

    def frame(self, size: Size) -> Frame:
        """Where an image of this size lies in the network's input. By default it is the input."""
        return Frame(size, size, max(size))

    @abstractmethod
    def _encode(self, image: np.ndarray, frame: Frame) -> Any:
        """Features of an (H, W, 3) uint8 image. Run the encoder inside `self.autocast()`."""

    @abstractmethod
    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        """Decode (N, 2) points or (N, 4) boxes: checked, float32, on the device and in image pixels."""

    def _decode_prompts(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        """Decode checked prompts that no array can express. With `feedback`, give `Round.masks` too."""
        raise SegauditError(f"{self.name} lists the prompts {self.prompts}, so it needs a _decode_prompts.")

    def _recall(self, image: np.ndarray, frame: Frame) -> Any:
        """What `_encode` gives, from work done earlier if there is any."""
        return self._encode(image, frame)

    def arithmetic(self) -> AbstractContextManager[None]:
        """The context of all of a model's work, in which float32 means float32."""
        return true_float32

    def autocast(self) -> torch.autocast:
        """A context in which the encoder computes at this model's precision."""
        reduced = self.precision != "float32"
        return torch.autocast(self.device.type, getattr(torch, self.precision) if reduced else None, reduced)

    def forget_image(self) -> None:
        """Free the latest embedding."""
        self._last = None

    def embed(self, image: np.ndarray, *, fresh: bool = False) -> Embedding:
        """Encode an (H, W, 3) uint8 RGB image. Unless `fresh`, an earlier encoding of it may be used."""
        if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)):
            raise SegauditError("An image must be a uint8 array of shape (height, width, 3).")
        if fresh or self._last is None or not _same_pixels(self._last[0], image):
            self._last = None
            image, frame = image.copy(), self.frame((image.shape[0], image.shape[1]))
            encode = self._encode if fresh else self._recall
            with torch.no_grad(), self.arithmetic():
                self._last = image, Embedding(frame, encode(image, frame))
        return self._last[1]

    @overload
    def as_prompts(self, prompts: Prompts) -> Prompts: ...
    @overload
    def as_prompts(self, prompts: Numbers) -> Tensor: ...
    def as_prompts(self, prompts: Numbers | Prompts) -> Tensor | Prompts:
        """Prompts in float32 on the device, checked to be of kinds that this model takes."""
        if not isinstance(prompts, Prompts):
            prompts = as_tensor(prompts)
        for kind in Prompts.of(prompts).kinds:
            if kind not in self.prompts:
                raise SegauditError(f"{self.name} takes no {_REFUSALS[kind]}.")
        return prompts.to(self.device)

    def decode(
        self, embedding: Embedding, prompts: Numbers | Prompts, mask_choice: str = "best_score"
    ) -> Decoded:
        """Decode prompts in one batch, with gradients if they require them."""
        logits, scores, _ = self._route(embedding, prompts, mask_choice, feedback=False)
        return Decoded(logits, scores)

    def decode_round(
        self, embedding: Embedding, prompts: Numbers | Prompts, mask_choice: str = "best_score"
    ) -> Round:
        """`decode`, and also the chosen masks' low-resolution logits, if the model can take them back."""
        return self._route(embedding, prompts, mask_choice, feedback="mask" in self.prompts)

    def _route(
        self, embedding: Embedding, prompts: Numbers | Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        require_known("mask_choice", mask_choice, MASK_CHOICES)
        checked = self.as_prompts(Prompts.of(prompts))
        array = checked.as_array()
        with self.arithmetic():
            if array is None or feedback:
                return self._decode_prompts(embedding, checked, mask_choice, feedback)
            logits, scores = self._decode(embedding, array, mask_choice)
        return Round(logits, scores, None)

    def batch_size(self, embedding: Embedding) -> int:
        """How many prompts to decode at once: what suits the device, and fewer on a large image."""
        height, width = embedding.frame.size
        return max(1, min(self.max_batch, self.max_batch * 2**20 // (height * width)))

    def _quickest_batch(self, embedding: Embedding, prompts: Tensor | Prompts) -> int:
        """The size of batch for these prompts. It is at most `batch_size`."""
        return self.batch_size(embedding)

    def each_batch(
        self,
        embedding: Embedding,
        prompts: Tensor | Prompts,
        mask_choice: str,
        consume: Callable[[slice, Decoded], None],
    ) -> None:
        """Decode any number of prompts in bounded memory, handing each batch and its rows to `consume`.

        Batches may come in any order, and from several threads.
        """
        self._in_batches(
            embedding, prompts, lambda rows: consume(rows, self.decode(embedding, prompts[rows], mask_choice))
        )

    def each_patch(
        self,
        embedding: Embedding,
        prompts: Tensor | Prompts,
        mask_choice: str,
        consume: Callable[[int, Patch], None],
    ) -> None:
        """`each_batch`, for those who need only each row's mask. On a large image that is far less work."""

        def work(rows: slice) -> None:
            for row, patch in enumerate(self._patches(embedding, prompts[rows], mask_choice), rows.start):
                consume(row, patch)

        self._in_batches(embedding, prompts, work)

    def _patches(self, embedding: Embedding, prompts: Tensor | Prompts, mask_choice: str) -> list[Patch]:
        logits, scores = self.decode(embedding, prompts, mask_choice)
        masks = (logits > 0).cpu().numpy()
        return [Patch(WHOLE, mask, score) for mask, score in zip(masks, scores.tolist(), strict=True)]

    def _in_batches(
        self, embedding: Embedding, prompts: Tensor | Prompts, work: Callable[[slice], None]
    ) -> None:
        @torch.no_grad()
        def run(start: int, stop: int) -> None:
            while start < stop:
                rows = slice(start, min(start + self.batch_size(embedding), stop))
                try:
                    work(rows)
                    start = rows.stop
                except RuntimeError as error:
                    if not is_out_of_memory(error) or rows.stop - start == 1:
                        raise
                    self.max_batch //= 2

        self.spread(embedding, len(prompts), run, self._quickest_batch(embedding, prompts))

    def spread(
        self, embedding: Embedding, count: int, run: Callable[[int, int], None], size: int | None = None
    ) -> None:
        """Call `run(start, stop)` for batches that cover `range(count)`: on a CPU, a batch for each core."""
        size, (height, width) = size or self.batch_size(embedding), embedding.frame.size
        streams = min(torch.get_num_threads(), count, _CPU_PIXELS // (size * height * width))
        if self.thread_safe and self.device.type == "cpu" and streams > 1 and not in_a_stream():
            in_streams(run, count, size, streams)
        else:
            for start in range(0, count, size):
                run(start, min(start + size, count))

    def predict(
        self, image: np.ndarray, prompts: Numbers | Prompts, mask_choice: str = "best_score"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Masks (N, H, W) bool and raw scores (N,), one for each prompt."""
        checked = self.as_prompts(prompts)
        embedding = self.embed(image)
        masks, scores = np.zeros((len(checked), *image.shape[:2]), bool), np.empty(len(checked))

        def keep(row: int, patch: Patch) -> None:
            masks[row][patch.crop], scores[row] = patch.mask, patch.score

        self.each_patch(embedding, checked, mask_choice, keep)
        return masks, scores


def _same_pixels(first: np.ndarray, second: np.ndarray) -> bool:
    """Compared in strips, which stay in the cache."""
    strips = (slice(top, top + 64) for top in range(0, len(first), 64))
    return first.shape == second.shape and all(np.array_equal(first[rows], second[rows]) for rows in strips)
