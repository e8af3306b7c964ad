"""LabelMe's JSON files, which AnyLabeling and X-AnyLabeling write too."""

import base64
import io
import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from segaudit.datasets.entries import pasted
from segaudit.datasets.files import MALFORMED, as_posix
from segaudit.datasets.filetypes import pillow, read_image
from segaudit.datasets.layouts import sidecars
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import NO_MASK, Annotation, Outlined, Shape, points_of
from segaudit.datasets.pixels import Raster, Size, Unusable, reading

_UNDECIDED, _HOLE = "__ignore__", "_background_"
_WITH_NO_AREA = "point", "points", "line", "linestrip"
_POLYGONS = "polygon", "oriented_rectangle", "rotation", "quadrilateral"

Shapes = list[dict[str, Any]]


class LabelmeImage(Outlined):
    def annotation(self, options: DataOptions) -> Annotation:
        """Shapes with one label and one group id are one object. A later `_background_` cuts holes in it."""
        with reading(self.source, *MALFORMED):
            content = json.loads(Path(self.source).read_bytes())
            shapes, size = content["shapes"], None
            if content.get("imageWidth") and content.get("imageHeight"):
                size = int(content["imageWidth"]), int(content["imageHeight"])
            objects: dict[tuple[str | None, object], Shapes] = {}
            for place, shape in enumerate(shapes):
                if shape["label"] == _HOLE:
                    for parts in objects.values():
                        parts.append(shape)
                else:
                    group = ("alone", place) if shape.get("group_id") is None else shape["group_id"]
                    label = None if shape["label"] in (None, "") else str(shape["label"])
                    objects.setdefault((label, group), []).append(shape)
        drawn = [
            Shape(str(number), label, partial(self._draw, parts))
            for number, ((label, _), parts) in enumerate(objects.items(), 1)
        ]
        undecided = [shape for shape in drawn if shape.label == _UNDECIDED]
        return Annotation([shape for shape in drawn if shape.label != _UNDECIDED], size, undecided)

    def picture(self, options: DataOptions) -> Raster:
        if self.files[0] != self.source:
            return super().picture(options)
        with reading(self.source, *MALFORMED):
            content = json.loads(Path(self.source).read_bytes())
            if content.get("imageData"):
                return pillow.read_raster(self.source, io.BytesIO(base64.b64decode(content["imageData"])))
            path = Path(self.source).parent / as_posix(content["imagePath"])
        return read_image(str(path), options.channel)

    def _draw(self, parts: Shapes, size: Size) -> np.ndarray:
        mask = self._draw_part(parts[0], size)
        for part in parts[1:]:
            drawn = self._draw_part(part, size)
            mask = mask & ~drawn if part["label"] == _HOLE else mask | drawn
        return mask

    def _draw_part(self, shape: dict[str, Any], size: Size) -> np.ndarray:
        """With Pillow and with the outline included, as LabelMe's own export draws it."""
        kind, points = (
            str(shape.get("shape_type") or "polygon").strip().lower(),
            points_of(shape["points"], size),
        )
        if kind == "mask":
            part = pillow.read_raster(self.source, io.BytesIO(base64.b64decode(shape["mask"]))).nonzero()
            left, top = points.min(0).round().astype(int)
            return pasted(part, left, top, size)
        picture = Image.new("L", size)
        pen = ImageDraw.Draw(picture)
        if kind == "rectangle":
            pen.rectangle([*points.min(0).tolist(), *points.max(0).tolist()], fill=1, outline=1)
        elif kind == "circle":
            radius = math.dist(points[0], points[1])
            pen.ellipse([*(points[0] - radius).tolist(), *(points[0] + radius).tolist()], fill=1, outline=1)
        elif kind in _WITH_NO_AREA:
            raise Unusable(NO_MASK)
        elif kind not in _POLYGONS:
            raise ValueError(f"the type {kind!r}")
        elif len(points) >= 3:
            pen.polygon(points.ravel().tolist(), fill=1, outline=1)
        return np.array(picture).view(bool)


LAYOUT = Layout(
    "labelme",
    partial(sidecars.holds, pattern=r'"shapes"\s*:\s*\['),
    partial(sidecars.list_images, kind=LabelmeImage),
    {"exif": "upright"},
    takes=("images", "split"),
)
