"""Devices to emulate in Chromium, and what is where on their screens."""

import io

import pytest
from PIL import Image

DESKTOP = {"viewport": {"width": 1000, "height": 700}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def on_screen(element, size, x, y):
    """Where the middle of pixel (x, y) is, in an element that shows an image of `size` (H, W)."""
    frame = element.bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(size[1] / size[0], rel=0.01)
    across, down = (x + 0.5) / size[1], (y + 0.5) / size[0]
    return frame["x"] + across * frame["width"], frame["y"] + down * frame["height"]


def colour_at(page, place):
    clip = {"x": int(place[0]), "y": int(place[1]), "width": 1, "height": 1}
    return Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB").getpixel((0, 0))


def touch(page, *steps):
    """Fingers go down, move and lift. Each step lists where all of them are."""
    session = page.context.new_cdp_session(page)
    fingers = 0
    for places in (*steps, []):
        kind = "touchEnd" if not places else "touchStart" if len(places) > fingers else "touchMove"
        points = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(places)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        fingers = len(places)
