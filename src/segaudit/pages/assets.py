"""What the pages are put together from: templates, pictures and data."""

import base64
import io
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image


def render(name: str, scripts: Sequence[str], **slots: str) -> str:
    """`name`.html with `name`.css and some scripts. Each `/* slot */` is filled with HTML that is safe."""

    def read(file: str) -> str:
        return files("segaudit.pages").joinpath(file).read_text("utf-8")

    slots |= {"style": read(f"{name}.css"), "script": "\n".join(map(read, scripts))}
    return re.sub(r"/\* (\w+) \*/", lambda slot: slots[slot[1]], read(f"{name}.html"))


def as_json(data: Any) -> str:
    """JSON in which no text can become markup."""
    return json.dumps(data).replace("<", "\\u003c")


def encode(picture: Image.Image, kind: str, **options: Any) -> bytes:
    """The bytes of a "jpeg" or "png" file."""
    picture.save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def photograph(image: np.ndarray, longest: int, quality: int) -> bytes:
    """A JPEG of a uint8 image, shrunk if a side is over `longest`."""
    picture = Image.fromarray(image)
    picture.thumbnail((longest, longest))
    return encode(picture, "jpeg", quality=quality)


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
