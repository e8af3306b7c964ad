"""A page on which people draw boxes, as in the BREPS user study."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from segaudit.datasets.sample import Sample
from segaudit.errors import SegauditError
from segaudit.pages.assets import data_url, encode, photograph, render

LONGEST_SIDE = 1600
MOST_IN_ONE_FILE = 200


def write_page(data: Sequence[Sample], out: str | Path, *, per_person: int | None = None) -> Path:
    """Write the drawing page and return its path. It saves a CSV that `drawn.read_boxes` reads.

    `out` is a folder, which gets index.html and the pictures, or an .html file that holds them all. Each
    person gets the objects in an order of their own, and stops after `per_person` of them.
    """
    out = Path(out)
    single = out.suffix.lower() in (".html", ".htm")
    page = out if single else out / "index.html"
    if not len(data) or (per_person is not None and per_person < 1):
        raise SegauditError("A drawing page needs at least one object for each person.")
    if single and len(data) > MOST_IN_ONE_FILE:
        raise SegauditError(f"One file holds at most {MOST_IN_ONE_FILE} objects. Give a folder, or a limit.")
    pictures: dict[str, str] = {}

    def keep(content: bytes, kind: str) -> str:
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.{kind}"
        pictures[name] = data_url(content, kind) if single else f"pictures/{name}"
        if not single:
            (out / pictures[name]).write_bytes(content)
        return name

    try:
        if page.exists() and b'content="segaudit collect"' not in page.read_bytes():
            raise SegauditError(f"{page} exists and is not a drawing page. Choose another place.")
        (page.parent if single else out / "pictures").mkdir(parents=True, exist_ok=True)
        objects = [
            {
                "id": sample.id,
                "size": sample.mask.shape[::-1],
                "image": keep(photograph(sample.image, LONGEST_SIDE, quality=90), "jpeg"),
                "target": keep(_spotlight(sample.mask), "png"),
            }
            for sample in tqdm(data, desc="Writing the page", unit="object", delay=1)
        ]
        # Browsers keep boxes under this key, so that two studies on one site do not mix.
        key = hashlib.sha256(repr(objects).encode()).hexdigest()[:16]
        study = {
            "key": key,
            "objects": objects,
            "pictures": pictures,
            "perPerson": per_person or len(objects),
        }
        page.write_text(render("collect", study), encoding="utf-8")
    except OSError as error:
        raise SegauditError(f"Cannot write {page}: {error.strerror}.") from error
    return page


def _spotlight(mask: np.ndarray) -> bytes:
    """A PNG to lay over the image: clear on the object, a yellow line around it, dim elsewhere."""
    size = [max(1, round(side * 1000 / max(mask.shape))) for side in mask.shape[::-1]]
    inside = (cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0).astype(np.uint8)
    outlined = cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    picture = Image.fromarray(inside + outlined)
    picture.putpalette([0, 0, 0, 255, 214, 10, 0, 0, 0])
    return encode(picture, "png", transparency=bytes([175, 255, 0]))
