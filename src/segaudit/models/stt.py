"""Segment This Thing: tokens that grow coarser away from the point, and a mask put together from them."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from segaudit.errors import require_known
from segaudit.models.base import Decoded, Embedding, Model
from segaudit.models.checkpoints import State, count, load_strictly, rename
from segaudit.models.frame import Frame, Size
from segaudit.models.stt_network import TOKEN_SIDE, TOKENS, SegmentThisThing

CROP = 1280
_FILL = (124, 116, 104)
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
_GRIDS = {1: 4, 2: 4, 4: 6, 6: 8, 8: 10}
"""Each concentric grid's stride, and its cells a side."""
_WEIGHT_BITS = 22
"""Of the whole-number weights with which Pillow resizes."""
_UNSEEN = -1e4
"""The logit of pixels outside the crop."""


def _cells() -> np.ndarray:
    """(172, 3): each token's left, top and stride in the crop, from the finest grid outwards."""
    cells, hole = [], range(0)
    for stride, across in _GRIDS.items():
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


@cache
def _kept_cells(device: torch.device) -> Tensor:
    """(172,): the tokens' places among all the cells of all the grids, each grid row by row."""
    places, before = [], 0
    for stride, across in _GRIDS.items():
        span = TOKEN_SIDE * stride
        columns, rows = (CELLS[CELLS[:, 2] == stride, :2].T - (CROP - across * span) // 2) // span
        places.append(before + rows * across + columns)
        before += across**2
    return torch.from_numpy(np.concatenate(places)).to(device)


def _neighbours(start: int, stop: int, size: int, resized: int) -> tuple[np.ndarray, np.ndarray]:
    """For pixels `start` to `stop` of an enlarged axis, the two that each is made from, and their weights."""
    centres = (np.arange(start, stop) + 0.5) * (size / resized)
    sources = np.floor(centres - 0.5).astype(int) + np.arange(2)[:, None]
    weights = (1 - abs(sources + 0.5 - centres)) * ((sources >= 0) & (sources < size))
    weights = (0.5 + weights / weights.sum(0) * 2**_WEIGHT_BITS).astype(np.int32)
    return sources.clip(0, size - 1), weights


def _enlarge(image: Tensor, resized: Size, start: np.ndarray, into: Tensor) -> None:
    """Fill `into` with the image at `resized`, from `start` (x, y) on, just as Pillow would.

    Only that part is enlarged, so a long thin image costs no more than others.
    """
    (left, top), (height, width, _) = start, into.shape
    columns, across = _neighbours(left, left + width, image.shape[1], resized[1])
    rows, down = _neighbours(top, top + height, image.shape[0], resized[0])
    channels = (3 * columns[..., None] + np.arange(3)).reshape(2, -1)
    sideways = [torch.from_numpy(x).to(image.device) for x in (channels, across.repeat(3, axis=1))]
    wide = _blend(image[rows.min() : rows.max() + 1].flatten(1).int(), 1, *sideways)
    sources, weights = (torch.from_numpy(x).to(image.device) for x in (rows - rows.min(), down[..., None]))
    step = 64 if image.is_cpu else height  # strips that stay in a processor's cache
    for strip in (slice(row, row + step) for row in range(0, height, step)):
        into[strip] = _blend(wide, 0, sources[:, strip], weights[:, strip]).view(-1, width, 3)


def _blend(pixels: Tensor, axis: int, sources: Tensor, weights: Tensor) -> Tensor:
    first, second = (pixels.index_select(axis, side) for side in sources)
    total = first.mul_(weights[0]).add_(second.mul_(weights[1]))
    return total.add_(2 ** (_WEIGHT_BITS - 1)).bitwise_right_shift_(_WEIGHT_BITS)


def foveate(image: Tensor, resized: Size, corner: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Tokens (172, 3, 16, 16), and which are valid, of the crop at `corner` (x, y) in the resized image.

    `image` is (H, W, 3) uint8, and the tokens are made on its device. Their values are whole numbers.
    """
    low, high = (-corner).clip(0, CROP), (np.array(resized[::-1]) - corner).clip(0, CROP)
    crop = (
        torch.tensor(_FILL * CROP, dtype=torch.float32, device=image.device).view(CROP, 3).repeat(CROP, 1, 1)
    )
    if (low < high).all():
        start, stop = low + corner, high + corner
        seen = crop[low[1] : high[1], low[0] : high[0]]
        if image.shape[:2] == resized:
            seen.copy_(image[start[1] : stop[1], start[0] : stop[0]])
        else:
            _enlarge(image, resized, start, seen)
    cells = []
    for stride, across in _GRIDS.items():
        margin = (CROP - across * TOKEN_SIDE * stride) // 2
        grid = crop[None, margin : CROP - margin, margin : CROP - margin].permute(0, 3, 1, 2)
        means = F.avg_pool2d(grid, stride).reshape(3, across, TOKEN_SIDE, across, TOKEN_SIDE)
        cells.append(means.permute(1, 3, 0, 2, 4).flatten(0, 1))
    # Means are multiples of 1/64 or 1/36, so this much lifts a whole one over its rounding and no other.
    tokens = (torch.cat(cells)[_kept_cells(image.device)] + 1 / 256).floor()
    starts, strides = CELLS[:, :2], CELLS[:, 2:]
    valid = (np.maximum(starts, low) < np.minimum(starts + TOKEN_SIDE * strides, high)).all(1)
    return tokens, valid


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

    def _encode(self, image: np.ndarray, frame: Frame) -> Tensor:
        return torch.from_numpy(image).to(self.device)

    def candidates(self, tokens: Tensor, valid: np.ndarray) -> tuple[Tensor, Tensor]:
        """What `foveate` gives -> logits (3, 172, 16, 16), 0 for invalid tokens, and scores (3,)."""
        places, mean, deviation = (
            torch.from_numpy(x).to(self.device) for x in (np.flatnonzero(valid), _MEAN, _DEVIATION)
        )
        pixels = ((tokens[places] / 255 - mean) / deviation).flatten(1)
        with self.autocast():
            features = self.network.image_encoder(pixels, places)
        logits, scores = self.network.mask_decoder(features.float(), places)
        everywhere = logits.new_zeros(3, TOKENS, TOKEN_SIDE, TOKEN_SIDE)
        everywhere[:, places] = logits
        return everywhere, scores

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
