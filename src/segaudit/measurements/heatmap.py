"""Filling a heatmap: every box, or only as many as its cliffs need."""

import hashlib
import io
import time
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements import BUDGETS, adaptive
from segaudit.measurements.boxes import Scorer, clean_boxes, progress
from segaudit.measurements.boxgrid import Heatmap
from segaudit.metrics import encode_mask
from segaudit.models.base import Model
from segaudit.realism import PUBLISHED
from segaudit.writing import write_whole

_CHUNK, _SAVE_SECONDS = 256, 10


def heatmap(
    model: Model,
    sample: Sample,
    method: str = "adaptive",
    *,
    window: int | None = None,
    around: ArrayLike | None = None,
    step: int = 1,
    mask_choice: str = "single",
    resume: str | Path | None = None,
) -> Heatmap:
    """The IoU of every box that shares the tight box's centre: H x W boxes for an H x W image.

    `method="adaptive"` evaluates where IoU changes and interpolates the rest; `"exhaustive"` evaluates all.
    `window` keeps that many cells a side, about the size of the box `around` (the tight box by default).
    `step` spaces the cells that many pixels apart. With `resume`, progress is kept in that file, and the
    same call carries on from it.
    """
    require_known("heatmap method", method, adaptive.METHODS)
    if step < 1 or (window is not None and window < 1):
        raise SegauditError("A heatmap's window and step must be at least 1.")
    x1, y1, x2, y2 = tight = sample.tight_box.tolist()
    height, width = sample.mask.shape
    wanted: Any = tight if around is None else around
    focus = clean_boxes([wanted], (height, width))[0]
    widths = _sizes((x1 + x2) // 2, width, focus[2] - focus[0], step, window)
    heights = _sizes((y1 + y2) // 2, height, focus[3] - focus[1], step, window)
    known = np.full((len(heights), len(widths)), np.nan, np.float32)
    result = Heatmap(
        (x1, y1, x2, y2), (height, width), widths, heights, known, known > 0, mask_choice, method, step
    )

    score = Scorer(model, sample, mask_choice)
    saved = _Progress(Path(resume), score, result) if resume else None
    with progress(0, "Heatmap") as bar:
        for cells in adaptive.rounds(known, method=method, start=[result.tight_cell]):
            bar.total += len(cells)
            for first in range(0, len(cells), _CHUNK):
                rows, columns = cells[first : first + _CHUNK].T
                known[rows, columns] = score(result.boxes_at(rows, columns), bar)
                if saved:
                    saved.save(after_seconds=_SAVE_SECONDS)
    if saved:
        saved.save()
    result.evaluated = ~np.isnan(known)
    result.iou = adaptive.interpolate(known)
    result.image = sample.image
    result.masks = cliff_masks(model, sample, result)
    return result


def cliff_masks(model: Model, sample: Sample, found: Heatmap) -> dict[tuple[int, ...], str]:
    """The masks on both sides of the steepest cliff, and of the steepest within each budget of realism."""
    boxes: dict[tuple[int, ...], None] = {}
    for limit in (np.inf, *PUBLISHED.quantile(BUDGETS)):
        for cliff in found.cliffs[found.cliffs.ciou_loss <= limit].head(1).to_dict("records"):
            boxes |= dict.fromkeys([tuple(cliff["box_high"]), tuple(cliff["box_low"])])
    if not boxes:
        return {}
    masks, _ = model.predict(sample.image, np.array(list(boxes)), found.mask_choice)
    return dict(zip(boxes, map(encode_mask, masks), strict=True))


def _sizes(centre: int, length: int, focus: float, step: int, window: int | None) -> np.ndarray:
    """The box sizes along one axis. Those that clipping would make equal to a smaller one are left out."""
    sizes = np.arange(2 * length)
    clipped = np.minimum(sizes // 2, centre) + np.minimum((sizes + 1) // 2, length - 1 - centre)
    middle = round(focus)
    sizes, middle = np.unique(clipped, return_index=True)[1][middle % step :: step], middle // step
    count = min(window or len(sizes), len(sizes))
    start = min(max(middle - count // 2, 0), len(sizes) - count)
    return sizes[start : start + count]


class _Progress:
    """A heatmap's evaluated cells, in a file that only the same model, object and grid may carry on."""

    def __init__(self, path: Path, score: Scorer, partial: Heatmap) -> None:
        model, sample = score.model, score.sample
        digest = hashlib.sha256(
            repr((model.fingerprint or model.name, model.precision, score.mask_choice)).encode()
        )
        for array in (sample.image, sample.mask, sample.ignore, partial.widths, partial.heights):
            digest.update(array.tobytes())
        self.path, self.key, self.known, self.last = path, digest.hexdigest(), partial.iou, time.monotonic()
        if path.exists():
            if not self._load(score, partial):
                raise SegauditError(
                    f"{path} is not this heatmap's progress. Name another file, or delete it."
                )
        else:
            self.save()

    def _load(self, score: Scorer, partial: Heatmap) -> bool:
        try:
            with np.load(self.path) as stored:
                if stored["key"] != self.key:
                    return False
                self.known[:] = stored["iou"]
        except (ValueError, KeyError, EOFError, TypeError, BadZipFile):
            return False
        # A wrapped function has no weights to hash, so a few stored boxes are scored again.
        cells = np.argwhere(~np.isnan(self.known))
        rows, columns = cells[:: max(1, len(cells) // 8)].T
        return np.allclose(score(partial.boxes_at(rows, columns)), self.known[rows, columns], atol=0.02)

    def save(self, after_seconds: float = 0) -> None:
        if time.monotonic() - self.last >= after_seconds:
            np.savez(content := io.BytesIO(), key=self.key, iou=self.known)
            write_whole(self.path, content.getvalue())
            self.last = time.monotonic()
