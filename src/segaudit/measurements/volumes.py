"""Dice and HD95 of whole volumes, from a prompt on each slice that holds the class."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree
from tqdm import tqdm

from segaudit import metrics
from segaudit.datasets.dataset import Dataset
from segaudit.datasets.sample import Sample, Slice
from segaudit.errors import require_known
from segaudit.models import MASK_CHOICES
from segaudit.prompts import make_prompt
from segaudit.seeds import SEED

if TYPE_CHECKING:
    from segaudit.models.base import Model

_SPACING = ["slice_mm", "row_mm", "column_mm"]
_MASKS = ("prediction", "truth", "ignored")


def volume_metrics(
    prediction: np.ndarray,
    mask: np.ndarray,
    ignore: np.ndarray | None = None,
    spacing: Sequence[float] = (1, 1, 1),
    slices: int | None = None,
) -> dict[str, float]:
    """Dice, IoU and HD95 of (D, H, W) bool masks, by the rules for a plane. HD95 is in `spacing`'s unit.

    A surface voxel has background, or the volume's edge, on one of its six sides. Where empty slices at the
    ends are left off, `slices` is their full count, for the diagonal that an empty prediction is given.
    """
    ignore = np.zeros_like(mask) if ignore is None else ignore
    overlap = metrics.overlap(*(part.reshape(-1, part.shape[-1]) for part in (prediction, mask, ignore)))
    truth = np.where(ignore, prediction, mask)
    hd95 = diagonal = math.hypot(*np.multiply((slices or len(mask), *mask.shape[1:]), spacing))
    if prediction.any() and truth.any():
        crop = slice(None), *metrics.extent((prediction | truth).any(axis=0))
        ours, theirs = (_surface(part[crop]) * spacing for part in (prediction, truth))
        distances = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
        hd95 = metrics.ContourDistances(*distances, diagonal).hd95()
    return {"dice": overlap["dice"], "iou": overlap["iou"], "hd95": hd95}


def _surface(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask & ~ndimage.binary_erosion(mask))


def place_of(where: Slice) -> dict[str, Any]:
    """A slice's place in its volume, as columns."""
    spacing = dict(zip(_SPACING, where.spacing or (math.nan,) * 3, strict=True))
    return {"volume": where.volume, "slice": where.index, "slices": where.count, **spacing}


def measure_slice(model: "Model", sample: Sample, prompt: str, mask_choice: str, seed: int) -> dict[str, Any]:
    """One object's prediction, with all else that `stack` needs."""
    assert sample.slice is not None
    masks, _ = model.predict(sample.image, make_prompt(sample, prompt, seed)[None], mask_choice)
    parts = masks[0], sample.mask, sample.ignore
    spacing = sample.slice.spacing or (1, 1, 1)
    return {
        **place_of(sample.slice),
        "prompt": prompt,
        "mask_choice": mask_choice,
        "slice_dice": metrics.overlap(*parts)["dice"],
        "slice_hd95": metrics.contour_distances(*parts, spacing=spacing[1:]).hd95(),
        "height": sample.mask.shape[0],
        "width": sample.mask.shape[1],
        **dict(zip(_MASKS, map(metrics.encode_mask, parts), strict=True)),
    }


def describe(rows: pd.DataFrame) -> dict[str, Any]:
    """What was asked of a model for one volume and class."""
    first = rows.iloc[0]
    return {
        "hd95_unit": "mm" if first[_SPACING].notna().all() else "voxels",
        "prompted": as_ranges(rows["slice"]),
        "prompted_slices": rows["slice"].nunique(),
        "slices": int(first.slices),
        "prompt": first.prompt,
        "mask_choice": first.mask_choice,
    }


def stack(rows: pd.DataFrame) -> dict[str, Any]:
    """The 3D figures of one volume and class, and the means of its slices, from `measure_slice`'s rows."""
    first, positions = rows.iloc[0], (rows["slice"] - rows["slice"].min()).astype(int)
    size = int(first.height), int(first.width)
    prediction, truth, ignored = parts = np.zeros((3, positions.max() + 1, *size), bool)
    for part, column in zip(parts, _MASKS, strict=True):
        for position, encoded in zip(positions, rows[column], strict=True):
            part[position] |= metrics.decode_mask(encoded, size)
    spacing = np.nan_to_num(first[_SPACING].to_numpy(float), nan=1).tolist()
    whole = volume_metrics(prediction, truth, ignored & ~truth, spacing, int(first.slices))
    return whole | {"slice_dice": rows.slice_dice.mean(), "slice_hd95": rows.slice_hd95.mean()}


def as_ranges(indices: Iterable[int]) -> str:
    """2, 3, 4 and 7 as "2 to 4, 7". A spreadsheet would take "2-4" for a date."""
    ordered = np.unique(list(indices)).astype(int)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def evaluate_volumes(
    model: "Model",
    data: Dataset,
    *,
    volumes: int | None = None,
    prompt: str = "deepest",
    mask_choice: str = "best_score",
    seed: int = SEED,
) -> pd.DataFrame:
    """A row for each volume and class: `dice`, `iou` and `hd95` in 3D, beside `slice_dice` and `slice_hd95`.

    `volumes` is how many to draw, whole; by default all. Each slice that holds the class gets a prompt, and
    `prompted` lists them, counting from 0. The model never sees the others, where its mask counts as empty.
    """
    require_known("mask_choice", mask_choice, MASK_CHOICES)
    drawn = data.draw_volumes(volumes, seed)
    samples = tqdm(chain.from_iterable(drawn.by_image()), model.name, len(drawn), unit="object", delay=1)
    slices = pd.DataFrame(
        {"group": sample.group, "label": sample.label}
        | measure_slice(model, sample, prompt, mask_choice, seed)
        for sample in samples
    )
    return pd.DataFrame(
        rows.iloc[0][["volume", "group", "label"]].to_dict() | stack(rows) | describe(rows)
        for _, rows in slices.groupby(["volume", "label"], sort=False, dropna=False)
    )
