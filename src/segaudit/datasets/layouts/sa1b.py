"""SA-1B: a JSON file of run-length masks for each image. SAM 2's trainer takes it too."""

import json
from functools import partial
from pathlib import Path

from segaudit.datasets.files import MALFORMED
from segaudit.datasets.layouts import coco, sidecars
from segaudit.datasets.layouts.base import Layout
from segaudit.datasets.options import DataOptions
from segaudit.datasets.outlines import Annotation, Outlined
from segaudit.datasets.pixels import Unusable, reading


class Sa1bImage(Outlined):
    def annotation(self, options: DataOptions) -> Annotation:
        if self.files[0] == self.source:
            raise Unusable("mask with no image")
        with reading(self.source, *MALFORMED):
            content = json.loads(Path(self.source).read_bytes())
            image, annotations = content.get("image", {}), content["annotations"]
            size = (int(image["width"]), int(image["height"])) if image.get("width") else None
            keys = coco.keys_of(annotations)
            masks = [
                (key, None, item.get("segmentation")) for key, item in zip(keys, annotations, strict=True)
            ]
        return coco.annotation_of(self, masks, size)


LAYOUT = Layout(
    "sa1b",
    partial(
        sidecars.holds, pattern=r'"image"\s*:\s*\{(?s:.*)"segmentation"|"segmentation"(?s:.*)"image"\s*:\s*\{'
    ),
    partial(sidecars.list_images, kind=Sa1bImage),
    takes=("images", "split"),
)
