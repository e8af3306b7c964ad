"""What a box does to all three of a model's candidate masks, not only to the one that it chooses.

Most cliffs are where a poor candidate's score passes a good one's. The chosen mask's IoU gives no warning of
that, and the scores do.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from segaudit.measurements.boxes import Scorer
from segaudit.models.twoway import TwoWayModel


class Outcomes(NamedTuple):
    """Of N boxes. A model that shows no candidates has K = 1: the mask that it gives."""

    ious: np.ndarray
    """(N,) of the chosen masks, at the image's own size."""
    candidate_ious: np.ndarray
    """(N, K), which only guide a search, and so are taken at the masks' own resolution."""
    candidate_scores: np.ndarray
    """(N, K). The highest is chosen."""


def cell_iou(logits: Tensor, label: Tensor, counted: Tensor) -> Tensor:
    """IoU over the last two axes, where `label` and `counted` are the shares of each cell that they cover."""
    predicted = (logits > 0) * counted
    overlap, area = ((part * label).sum((-2, -1)) for part in (predicted, counted))
    return overlap / (predicted.sum((-2, -1)) + area - overlap).clamp(min=1)


class CandidateScorer:
    def __init__(self, score: Scorer) -> None:
        self.score, model = score, score.model
        self._model: TwoWayModel | None = None
        plain = isinstance(model, TwoWayModel) and model.has_plain_decoder
        if (
            isinstance(model, TwoWayModel)
            and plain
            and (model.only_choice or score.mask_choice) == "best_score"
        ):
            frame, self._model, self._cells = score.embedding.frame, model, model.side // 4
            self._regions = frame.downscale(torch.stack([score.mask, score.counted]), self._cells)

    def __call__(self, boxes: np.ndarray, bar: tqdm | None = None) -> Outcomes:
        if self._model is None:
            ious = self.score(boxes, bar)
            return Outcomes(ious, ious[:, None], np.zeros((len(ious), 1)))
        model, embedding = self._model, self.score.embedding
        prompts = model.as_prompts(boxes)
        found = prompts.new_empty(len(boxes), 7)

        @torch.no_grad()
        def run(start: int, stop: int) -> None:
            logits, scores = model.decoder.all_masks(embedding.features, embedding.frame, prompts[start:stop])
            logits, scores = logits[:, 1:], scores[:, 1:]
            chosen = logits.take_along_dim(scores.argmax(1)[:, None, None, None], 1)[:, 0]
            ious = self.score.iou(embedding.frame.upscale(chosen, self._cells))
            label, counted = self._regions[:, : logits.shape[2], : logits.shape[3]]
            found[start:stop] = torch.cat([ious[:, None], cell_iou(logits, label, counted), scores], dim=1)
            if bar is not None:
                bar.update(stop - start)

        with model.arithmetic():
            model.spread(embedding, len(boxes), run)
        values = found.cpu().numpy().astype(float)
        return Outcomes(values[:, 0], values[:, 1:4], values[:, 4:])
