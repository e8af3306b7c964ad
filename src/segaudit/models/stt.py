"""Segment This Thing: tokens that grow coarser away from the point, and a mask put together from them."""

from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from segaudit.errors import require_known
from segaudit.models.base import Decoded, Embedding, Model
from segaudit.models.checkpoints import State, count, load_strictly, rename
from segaudit.models.frame import Frame, Size
from segaudit.models.stt_network import TOKEN_SIDE, TOKENS, SegmentThisThing

CROP = 1280
_FILL = (124, 116, 104)
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
_UNSEEN = -1e4
"""The logit of pixels outside the crop."""


def _cells() -> np.ndarray:
    """(172, 3): each token's left, top and stride in the crop, from the finest grid outwards."""
    cells, hole = [], range(0)
    for stride, across in zip((1, 2, 4, 6, 8), (4, 4, 6, 8, 10), strict=True):
        span = TOKEN_SIDE * stride
        edges = range((CROP - across * span) // 2, (CROP + across * span) // 2, span)
        cells += [(x, y, stride) for y in edges for x in edges if not (x in hole and y in hole)]
        hole = range(edges.start, edges.stop)
    return np.array(cells)


CELLS = _cells()


@cache
def _owners(device: torch.device) -> Tensor:
    """(1280, 1280): which of the 172 x 16 x 16 logits covers each pixel of the crop."""
    owners, numbers = np.empty((CROP, CROP), np.int32), np.arange(TOKENS * TOKEN_SIDE**2)
    for (x, y, stride), token in zip(CELLS, numbers.reshape(TOKENS, TOKEN_SIDE, -1), strict=True):
        span = TOKEN_SIDE * stride
        owners[y : y + span, x : x + span] = token.repeat(stride, 0).repeat(stride, 1)
    return torch.from_numpy(owners).to(device)


def foveate(image: np.ndarray, resized: Size, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tokens (172, 3, 16, 16), and which are valid, of the crop at `corner` (x, y) in the resized image."""
    size, extent = np.array(image.shape[1::-1]), np.array(resized[::-1])
    low, high = (-corner).clip(0, CROP), (extent - corner).clip(0, CROP)
    crop = np.tile(np.tile(np.array(_FILL, np.uint8), (CROP, 1)), (CROP, 1, 1))
    if (low < high).all():
        (x1, y1), (x2, y2) = low + corner, high + corner
        if (size == extent).all():
            seen = image[y1:y2, x1:x2]
        else:  # only the part under the crop is enlarged, so a long thin image costs no more than others
            box = np.array([[x1, y1], [x2, y2]]) * size / extent
            seen = np.asarray(
                Image.fromarray(image).resize(tuple(high - low), Image.Resampling.BILINEAR, tuple(box.flat))
            )
        crop[low[1] : high[1], low[0] : high[0]] = seen
    starts, strides = CELLS[:, :2], CELLS[:, 2:]
    x, y = starts.T[..., None] + strides * np.arange(TOKEN_SIDE + 1)
    sums = cv2.integral(crop).reshape(-1, 3).take(y[:, :, None] * (CROP + 1) + x[:, None], axis=0)
    tokens = np.diff(np.diff(sums, axis=1), axis=2).transpose(0, 3, 1, 2) // strides[..., None, None] ** 2
    valid = (np.maximum(starts, low) < np.minimum(starts + TOKEN_SIDE * strides, high)).all(1)
    return tokens.astype(np.uint8), valid


def _shrink(crop: Tensor, axis: int, start: int, frame: Frame) -> tuple[Tensor, slice]:
    """Along one axis, the crop's values at the image's own pixels, and which pixels those are."""
    size, resized = frame.size[axis], frame.resized[axis]
    low, high = max(start, 0), min(start + CROP, resized)
    if size == resized:
        return crop.narrow(axis, low - start, high - low), slice(low, high)
    centres = (np.arange(size) + 0.5) * resized / size
    covered = slice(*centres.searchsorted([low, high]))
    at = torch.from_numpy((centres[covered] - 0.5).clip(low, high - 1) - start)
    before, after = (
        crop.index_select(axis, index.long().to(crop.device)) for index in (at.floor(), at.ceil())
    )
    return before.lerp(after, at.frac().float().unsqueeze(1 - axis).to(crop.device)), covered


class Stt(Model):
    """The point decides the tokens, so no embedding is shared: each prompt runs the whole network.

    "stt" preprocessing enlarges an image to a short side of 1,280, and "native" never resizes.
    There is no single-mask output, so both mask choices give the best-scoring candidate.
    """

    prompts = ("point",)
    differentiable = False
    implementation = "segaudit's own Segment This Thing"

    def __init__(self, network: SegmentThisThing, *, preprocessing: str = "stt", **settings: Any) -> None:
        super().__init__(**settings)
        require_known("preprocessing", preprocessing, ("stt", "native"))
        self.network, self.preprocessing = network.to(self.device), preprocessing
        x86 = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
        if x86 and self.device.type == "cpu" and self.precision == "float32":
            network.image_encoder.pack()

    def frame(self, size: Size) -> Frame:
        scale = max(1, CROP / min(size)) if self.preprocessing == "stt" else 1
        resized = round(size[0] * scale), round(size[1] * scale)
        return Frame(size, resized, max(resized))

    def _encode(self, image: np.ndarray, frame: Frame) -> np.ndarray:
        return image

    def candidates(self, tokens: np.ndarray, valid: np.ndarray) -> tuple[Tensor, Tensor]:
        """What `foveate` gives -> logits (3, 172, 16, 16), 0 for invalid tokens, and scores (3,)."""
        pixels = torch.from_numpy((tokens[valid] / np.float32(255) - _MEAN) / _DEVIATION).flatten(1)
        places = torch.from_numpy(np.flatnonzero(valid)).to(self.device)
        with self.autocast():
            features = self.network.image_encoder(pixels.to(self.device), places)
        logits, scores = self.network.mask_decoder(features.float(), places)
        return logits.new_zeros(3, TOKENS, TOKEN_SIDE, TOKEN_SIDE).index_copy_(1, places, logits), scores

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        frame = embedding.frame
        logits = torch.full((len(prompts), *frame.size), _UNSEEN, device=self.device)
        scores = torch.zeros(len(prompts), device=self.device)
        corners = frame.to_input(prompts.detach() + 0.5).floor().long().cpu().numpy() - CROP // 2
        for row, corner in enumerate(corners):
            tokens, valid = foveate(embedding.features, frame.resized, corner)
            if valid.any():
                masks, estimates = self.candidates(tokens, valid)
                scores[row], best = estimates.max(0)
                crop = masks[best].flatten().index_select(0, _owners(self.device).flatten()).view(CROP, CROP)
                crop, rows = _shrink(crop, 0, int(corner[1]), frame)
                crop, columns = _shrink(crop, 1, int(corner[0]), frame)
                logits[row, rows, columns] = crop
        return Decoded(logits, scores)


def build(state: State, **settings: Any) -> Model:
    width, depth = state["image_encoder.pos_enc"].shape[1], count(state, "image_encoder.blocks")
    state = rename(state, [("in_proj_", "in_proj.")])
    return Stt(load_strictly(lambda: SegmentThisThing(width, depth), state), **settings)
