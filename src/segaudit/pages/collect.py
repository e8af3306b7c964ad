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
from segaudit.ledger import Ledger
from segaudit.pages.assets import as_json, data_url, encode, photograph, render
from segaudit.writing import write_whole

LONGEST_SIDE = 1600
MOST_IN_ONE_FILE = 200
_PAGE = "index.html"
_SCRIPTS = ("collect-records.js", "collect-stage.js", "collect.js")


def write_page(data: Sequence[Sample], out: str | Path, *, per_person: int | None = None) -> Path:
    """Write the drawing page and return its path. It saves a CSV that `drawn.read_boxes` reads.

    `out` is a folder, which gets index.html and the pictures, or an .html file that holds them all. Each
    person gets the objects in an order of their own, and stops after `per_person` of them. An earlier page in
    the same place is replaced, and its pictures are removed.
    """
    out = Path(out)
    single = out.suffix.lower() in (".html", ".htm")
    page = out if single else out / _PAGE
    if not len(data) or (per_person is not None and per_person < 1):
        raise SegauditError("A drawing page needs at least one object for each person.")
    if single and len(data) > MOST_IN_ONE_FILE:
        raise SegauditError(f"One file holds at most {MOST_IN_ONE_FILE} objects. Give a folder, or a limit.")
    try:
        if page.exists() and b'content="segaudit collect"' not in page.read_bytes():
            raise SegauditError(f"{page} exists and is not a drawing page. Choose another place.")
        if page.name == _PAGE:
            ledger = _withdraw_earlier_page(page.parent)
            ledger.write(_PAGE, _page(data, per_person, None if single else ledger))
        else:
            write_whole(page, _page(data, per_person, None))
    except OSError as error:
        raise SegauditError(f"Cannot write {page}: {error.strerror}.") from error
    return page


def _name(content: bytes, kind: str) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}.{kind}"


def _withdraw_earlier_page(folder: Path) -> Ledger:
    """The folder is to be hosted, so no picture of an earlier dataset may stay in it.

    A picture that is named after its own checksum is ours, whether the folder has a record of it or not.
    """
    ledger = Ledger(folder)
    pictures = [path for path in folder.glob(f"pictures/{'[0-9a-f]' * 16}.*") if path.is_file()]
    ours = [path for path in pictures if path.name == _name(path.read_bytes(), path.suffix[1:])]
    ledger.adopt([_PAGE, *(f"pictures/{path.name}" for path in ours)])
    ledger.withdraw()
    return ledger


def _page(data: Sequence[Sample], per_person: int | None, ledger: Ledger | None) -> bytes:
    """The page's HTML. Its pictures are written through `ledger`, or without one are held in the page."""
    addresses: dict[str, str] = {}

    def keep(content: bytes, kind: str) -> str:
        name = _name(content, kind)
        if ledger is None:
            addresses[name] = data_url(content, kind)
        else:
            addresses[name] = f"pictures/{name}"
            ledger.write(addresses[name], content)
        return name

    objects = [
        {
            "id": sample.id,
            "size": sample.mask.shape[::-1],
            "image": keep(photograph(sample.image, LONGEST_SIDE, quality=90), "jpeg"),
            "target": keep(_spotlight(sample.mask), "png"),
        }
        for sample in tqdm(data, desc="Writing the page", unit="object", delay=1)
    ]
    study = {
        # Browsers keep boxes under this key, unless they hold some of the same dataset already.
        "key": hashlib.sha256(repr(objects).encode()).hexdigest()[:16],
        "objects": objects,
        "pictures": addresses,
        "perPerson": per_person or len(objects),
    }
    return render("collect", _SCRIPTS, data=as_json(study)).encode()


def _spotlight(mask: np.ndarray) -> bytes:
    """A PNG to lay over the image: clear on the object, a yellow line around it, dim elsewhere."""
    size = [max(1, round(side * 1000 / max(mask.shape))) for side in mask.shape[::-1]]
    inside = (cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0).astype(np.uint8)
    outlined = cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    picture = Image.fromarray(inside + outlined)
    picture.putpalette([0, 0, 0, 255, 214, 10, 0, 0, 0])
    return encode(picture, "png", transparency=bytes([175, 255, 0]))
