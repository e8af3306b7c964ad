"""What the pages are put together from: templates, pictures and data."""

import base64
import io
import json
import re
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image


def render(name: str, data: dict[str, Any]) -> str:
    """`name`.html with its style, its script, and `data` as JSON in which no text can become markup."""
    html, style, script = (
        files("segaudit.pages").joinpath(f"{name}.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    parts = {"style": style, "script": script, "data": json.dumps(data).replace("<", "\\u003c")}
    return re.sub(r"/\* (style|script|data) \*/", lambda slot: parts[slot[1]], html)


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
