"""Segmenting an object in rounds, each of which corrects the last one's mask with a click."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm import tqdm

from segaudit import metrics
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements.boxes import Scorer, clean_boxes
from segaudit.measurements.click_metrics import ROUNDS
from segaudit.measurements.clicker import STARTS, Click, Correction, correction
from segaudit.measurements.users import simulate_boxes
from segaudit.models.base import Model
from segaudit.models.prompts import Prompts
from segaudit.realism import PUBLISHED, Realism
from segaudit.seeds import SEED

MOST_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class State:
    """An annotation after some rounds."""

    clicks: tuple[Click, ...]
    prediction: np.ndarray = field(repr=False)
    iou: float = 0.0
    score: float = np.nan
    """The model's own estimate of `iou`."""
    logits: Tensor | None = field(default=None, repr=False)
    """What the next round feeds back, if anything."""


class Annotation:
    """One object, and one way to run a model on it. States never change, so a search may branch from any."""

    def __init__(
        self,
        model: Model,
        sample: Sample,
        rounds: int,
        mask_choice: str,
        feedback: bool,
        box: np.ndarray | None = None,
    ) -> None:
        if not isinstance(rounds, int | np.integer) or not 1 <= rounds <= MOST_ROUNDS:
            raise SegauditError(f"clicks must be a whole number from 1 to {MOST_ROUNDS}, not {rounds!r}.")
        if rounds > 1 and "clicks" not in model.prompts:
            raise SegauditError(f"{model.name} cannot take several clicks, so it cannot be corrected.")
        self.model, self.sample, self.box, self.mask_choice = model, sample, box, mask_choice
        self.feedback = feedback and "mask" in model.prompts
        self.scorer = Scorer(model, sample, mask_choice, kind="point" if box is None else "box")
        self.blank = State((), np.zeros_like(sample.mask))

    def correction(self, state: State) -> Correction | None:
        return correction(self.sample, state.prediction, state.clicks)

    @torch.no_grad()
    def after(self, state: State, click: Click | None) -> State:
        """The ordinary path: one more round. Without a click, the box is the whole prompt."""
        clicks = state.clicks if click is None else (*state.clicks, click)
        prompts = self._prompts(np.reshape(clicks, (1, -1, 3)), state)
        embedding, to_feed_back = self.scorer.embedding, None
        if self.feedback:
            logits, scores, to_feed_back = self.model.decode_round(embedding, prompts, self.mask_choice)
        else:
            logits, scores = self.model.decode(embedding, prompts, self.mask_choice)
        prediction = (logits[0] > 0).cpu().numpy()
        iou = metrics.iou(prediction, self.sample.mask, self.sample.ignore)
        return State(clicks, prediction, iou, float(scores[0]), to_feed_back)

    def corrected(self, state: State) -> State:
        """After the protocol's click. If no wrong pixel is left to click, it is `state` itself."""
        errors = self.correction(state)
        return state if errors is None else self.after(state, errors.standard)

    def replay(self, clicks: Iterable[Click | None]) -> list[State]:
        """The state after each of these rounds. None is the box's round, or one that changed nothing."""
        states = [self.blank]
        for click in clicks:
            unchanged = click is None and (len(states) > 1 or self.box is None)
            states.append(states[-1] if unchanged else self.after(states[-1], click))
        return states[1:]

    def try_clicks(
        self, state: State, pixels: np.ndarray, positive: bool, bar: tqdm | None = None
    ) -> np.ndarray:
        """The IoU (N,) that each of `pixels` (N, 2) would give as the next click."""
        clicks = np.tile([*state.clicks, (0, 0, positive)], (len(pixels), 1, 1))
        clicks[:, -1, :2] = pixels
        return self.scorer(self._prompts(clicks, state), bar)

    def _prompts(self, clicks: np.ndarray, state: State) -> Prompts:
        """From (N, K, 3) clicks, as x, y and positive. All N share the box and the earlier logits."""
        boxes = None if self.box is None else np.tile(self.box, (len(clicks), 1))
        if not clicks.size:
            return Prompts(boxes=boxes)
        return Prompts(clicks[..., :2], clicks[..., 2], boxes, state.logits)


def starting_box(
    sample: Sample, start: str | ArrayLike, seed: int, realism: Realism = PUBLISHED
) -> np.ndarray | None:
    """The box of the first round, or None if that is a click."""
    if not isinstance(start, str):
        box: Any = start
        return clean_boxes([box], sample.mask.shape)[0]
    require_known("start", start, STARTS)
    if start == "user":
        return simulate_boxes(sample, 1, seed, realism)[0]
    return sample.tight_box if start == "box" else None


def interact(
    model: Model,
    sample: Sample,
    clicks: int = ROUNDS,
    start: str | ArrayLike = "click",
    *,
    mask_choice: str = "best_score",
    feedback: bool = True,
    seed: int = SEED,
    masks: bool = False,
) -> pd.DataFrame:
    """The standard protocol on one object. A row for each round: click, x, y, positive, iou, score.

    `start` is "click", "box" (the tight one), "user" (a simulated user's box, from `seed`) or a box
    (x1, y1, x2, y2). A box is the first round, and stays in every later prompt. `feedback` gives the model
    its last logits, if it takes them. `masks` adds each `prediction`, in COCO's run-length code.

    A round with no click has no x, y or positive: that of a box, and those after a perfect mask.
    """
    box = starting_box(sample, start, seed)
    annotation = Annotation(model, sample, clicks, mask_choice, feedback, box)
    state, rows = annotation.blank, []
    for number in range(1, clicks + 1):
        earlier = state
        state = (
            annotation.after(state, None) if number == 1 and box is not None else annotation.corrected(state)
        )
        x, y, positive = state.clicks[-1] if state.clicks != earlier.clicks else (np.nan, np.nan, None)
        row: dict[str, Any] = {"click": number, "x": x, "y": y, "positive": positive}
        row |= {"iou": state.iou, "score": state.score}
        if masks:
            row["prediction"] = metrics.encode_mask(state.prediction)
        rows.append(row)
    return pd.DataFrame(rows).astype({"positive": "boolean"})
