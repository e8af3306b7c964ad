"""A detector's boxes, from a file of COCO results, matched one to one to a dataset's objects."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pycocotools import mask as coco_mask
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError
from tqdm import tqdm

from segaudit.datasets.dataset import Dataset
from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.measurements.drawn import COLUMNS, CORNERS, plain_id

DETECTOR = "detector"
MIN_OVERLAP = 0.5
"""The least IoU between a detection and an object's tight box that makes a match, as in COCO's AP50."""
_XYWH = ["x", "y", "width", "height"]
_Length = Annotated[FiniteFloat, Field(ge=0)]


class _Result(BaseModel):
    image_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, _Length, _Length]
    score: FiniteFloat
    category_id: int | str | None = None
    file_name: str | None = None
    """Ultralytics adds this, and makes its `image_id` of the name, whatever ids the annotations use."""


class _Object(NamedTuple):
    id: str
    xywh: np.ndarray
    last_pixel: tuple[int, int]
    """The image's, as (x, y)."""


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: pd.DataFrame
    """A row for each object that was found, as `score_drawn` takes it, with `score` and `overlap`."""
    missed: list[str]
    """The ids of the other objects."""
    unmatched: pd.DataFrame
    """The other detections as the file has them, and the name of their `image` if it is in the data."""

    @property
    def counts(self) -> dict[str, int]:
        return {"found": len(self.boxes), "missed": len(self.missed), "unmatched": len(self.unmatched)}

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """Each image_id that is not in the data, as a dataset lists what it left out."""
        strangers = self.unmatched.image_id[self.unmatched.image.isna()].unique()
        return [
            (image_id, "detections on an image that is unknown or has no object") for image_id in strangers
        ]


def read_detections(
    path: str | Path, data: Sequence[Sample], min_overlap: float = MIN_OVERLAP, min_score: float = -np.inf
) -> Detections:
    """Match as COCO's evaluation does without classes, which a box prompt does not carry.

    In each image, from the highest score down, a detection takes the free object whose tight box it overlaps
    most, if that IoU is at least `min_overlap`. Detections under `min_score` are passed over.
    """
    if not 0 < min_overlap <= 1:
        raise SegauditError(f"min_overlap is an IoU above 0 and at most 1, not {min_overlap}.")
    path = Path(path).expanduser()
    images = _images_of(data)
    results = _read(path)
    results["image"] = _image_names(results, images)
    if results.image.isna().all():
        raise SegauditError(
            f"No detection in {path} is on an image of this dataset: the image_id "
            f"{results.image_id.iloc[0]!r} is no id or name like {images[0][0]!r}."
        )
    results = results[results.score >= min_score].sort_values("score", ascending=False, kind="stable")

    ids, objects = [], defaultdict(list)
    samples = tqdm(data, "Matching detections", unit="object", delay=1)
    for sample, (image, _) in zip(samples, images, strict=True):
        corner, far_corner = sample.tight_box.reshape(2, 2)
        height, width = sample.mask.shape
        ids.append(sample.id)
        objects[image].append(
            _Object(sample.id, np.r_[corner, far_corner - corner + 1], (width - 1, height - 1))
        )

    boxes = _match(results, objects, min_overlap)
    as_corners = results.assign(width=results.width - results.x, height=results.height - results.y)
    could_be_corners = (as_corners[["width", "height"]] >= 0).all(axis=None)
    if could_be_corners and _match(as_corners, objects, min_overlap).overlap.sum() > boxes.overlap.sum() + 1:
        raise SegauditError(f"{path} seems to hold two corners. A COCO bbox is x, y, width, height.")
    if boxes.empty:
        raise SegauditError(
            f"No detection in {path} overlaps an object by {min_overlap}. "
            "A COCO bbox is x, y, width, height, in pixels of the original image."
        )
    found = set(boxes.id)
    return Detections(
        boxes=boxes.reset_index(drop=True),
        missed=[id for id in ids if id not in found],
        unmatched=results.drop(index=boxes.index, columns="file_name").sort_index(),
    )


def _read(path: Path) -> pd.DataFrame:
    try:
        results = TypeAdapter(list[_Result]).validate_python(json.loads(path.read_bytes()))
    except OSError as error:
        raise SegauditError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise SegauditError(
                f"{path} is not COCO results: a list, each entry with image_id, bbox and score."
            ) from None
        number, *key = problem["loc"]
        place = ", ".join([f"detection {int(number) + 1}", *map(str, key[:1])])
        raise SegauditError(f"{path}, {place}: {problem['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise SegauditError(f"{path} is not JSON: {error}.") from None
    if not results:
        raise SegauditError(f"{path} holds no detections.")
    rows = [
        (str(result.image_id), result.file_name or "", result.category_id, result.score, *result.bbox)
        for result in results
    ]
    return pd.DataFrame(rows, columns=["image_id", "file_name", "category_id", "score", *_XYWH])


def _images_of(data: Sequence[Sample]) -> list[tuple[str, str | None]]:
    """Each object's image: its name, and its id if a COCO file gives one."""
    if isinstance(data, Dataset):
        return data.images
    return [(sample.id.rpartition("#")[0] or sample.id, None) for sample in data]


def _image_names(results: pd.DataFrame, images: list[tuple[str, str | None]]) -> pd.Series:
    """The image that each result is on: by its file's name, else by COCO's id, else by the id as a name."""
    by_coco_id = {coco_id: name for name, coco_id in images if coco_id is not None}
    alike = defaultdict(set)
    for name, _ in images:
        alike[plain_id(name)].add(name)
    by_name = {plain: min(names) for plain, names in alike.items() if len(names) == 1}
    by_name |= {name: name for name, _ in images}

    def named(text: str) -> str | None:
        return by_name.get(text) or by_name.get(plain_id(text))

    # An id of the annotations is never read as a name, even if its image has no object.
    ids_are_names = not results.image_id.isin(by_coco_id).any()
    by_id = results.image_id.map(named if ids_are_names else by_coco_id.get)
    by_file = results.file_name.map(named)
    return by_file if by_file.notna().any() and results.file_name.all() else by_id


def _match(results: pd.DataFrame, objects: dict[str, list[_Object]], min_overlap: float) -> pd.DataFrame:
    """A row for each match, under its result's index. `results` come from the highest score down."""
    rows = {}
    for image, detections in results.groupby("image", sort=False):
        candidates = objects[str(image)]
        xywh = np.ascontiguousarray(detections[_XYWH], float)  # pycocotools reads the memory as it lies
        truths = np.array([candidate.xywh for candidate in candidates], float)
        overlaps = coco_mask.iou(xywh, truths, [False] * len(candidates))
        for place in np.flatnonzero(overlaps.max(1) >= min_overlap):
            best = overlaps[place].argmax()
            if (overlap := overlaps[place, best]) < min_overlap:
                continue
            overlaps[:, best] = 0  # that object is taken
            corner, size = xywh[place].reshape(2, 2)
            corners = np.clip([corner, corner + np.maximum(size - 1, 0)], 0, candidates[best].last_pixel)
            rows[detections.index[place]] = {
                "id": candidates[best].id,
                **dict(zip(CORNERS, corners.ravel(), strict=True)),
                "score": detections.score.iloc[place],
                "overlap": overlap,
            }
    boxes = pd.DataFrame(rows.values(), list(rows), columns=[*COLUMNS, "score", "overlap"])
    return boxes.assign(user=DETECTOR, device=DETECTOR, source=DETECTOR)
