"""Filling a click map: every pixel of the object, or only as many as its cliffs need."""

import numpy as np

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError, require_known
from segaudit.measurements import adaptive
from segaudit.measurements.boxes import Scorer, progress
from segaudit.measurements.clickgrid import ClickMap
from segaudit.metrics import encode_mask, extent
from segaudit.models.base import Model
from segaudit.prompts import make_prompt


def click_map(
    model: Model, sample: Sample, method: str = "adaptive", *, step: int = 1, mask_choice: str = "best_score"
) -> ClickMap:
    """The IoU of one positive click, for every pixel of the object: `.iou[y, x]`.

    `method="adaptive"` evaluates where IoU changes and interpolates the rest; `"exhaustive"` evaluates all.
    `step` spaces the cells that many pixels apart, for a quicker and coarser map.
    """
    require_known("click map method", method, adaptive.METHODS)
    if not isinstance(step, int | np.integer) or step < 1:
        raise SegauditError(f"A click map's step is a whole number of pixels, at least 1, not {step!r}.")
    score = Scorer(model, sample, mask_choice, kind="point")
    x, y = make_prompt(sample, "deepest").tolist()
    on_object = sample.mask[y % step :: step, x % step :: step]
    iou, evaluated = np.full(on_object.shape, np.nan, np.float32), np.zeros_like(on_object)
    found = ClickMap((x, y), sample.mask.shape, iou, evaluated, mask_choice, method, step, image=sample.image)

    crop = extent(on_object)
    known, valid, corner = iou[crop].copy(), on_object[crop], np.array([crop[0].start, crop[1].start])
    start = [tuple(found.standard_cell - corner)]
    with progress(0, "Click map", "click") as bar:
        for cells in adaptive.rounds(known, valid, method=method, start=start):
            bar.total += len(cells)
            known[tuple(cells.T)] = score(found.clicks_at(cells + corner), bar)
    iou[crop], evaluated[crop] = adaptive.interpolate(known, valid), ~np.isnan(known)

    steepest = found.cliffs[["click_high", "click_low"]].head(1).to_numpy().ravel()
    shown = [found.standard, *map(tuple, steepest)]
    masks, _ = model.predict(sample.image, np.array(shown), mask_choice)
    found.masks = dict(zip(shown, map(encode_mask, masks), strict=True))
    return found
