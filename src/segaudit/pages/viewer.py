"""A heatmap that shows the box and the IoU under the reader's pointer."""

import base64
import math
import zlib

import cv2
import numpy as np
from matplotlib import colormaps, colors

from segaudit.measurements.boxgrid import Heatmap
from segaudit.pages.assets import data_url, photograph, render

MOST_CELLS = 1024
"""Along one side. A larger map shows every second cell, or third, and so on, and says so."""


def viewer_html(heatmap: Heatmap, image: np.ndarray | None = None) -> str:
    """An HTML fragment that holds all it needs. Without `image`, the map lies on a blank frame."""
    stride = math.ceil(max(heatmap.iou.shape) / MOST_CELLS)
    rows, columns = (
        np.arange(tight % stride, length, stride)
        for tight, length in zip(heatmap.tight_cell, heatmap.iou.shape, strict=True)
    )
    kept = np.ix_(rows, columns)
    # IoU in thousandths changes slowly along a row, so its differences compress well.
    changes = np.diff(np.rint(heatmap.iou[kept] * 1000).astype(int).ravel(), prepend=0).astype("<i2")
    cells = changes.tobytes() + heatmap.evaluated[kept].tobytes()
    across, down = heatmap.boxes_at(rows[:1], columns), heatmap.boxes_at(rows, columns[:1])
    grey = None if image is None else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)  # so that colour means IoU
    return render(
        "viewer",
        {
            "size": [int(side) for side in heatmap.size[::-1]],
            "lows": [across[:, 0].tolist(), down[:, 1].tolist()],
            "highs": [across[:, 2].tolist(), down[:, 3].tolist()],
            "tight": [cell // stride for cell in heatmap.tight_cell[::-1]],
            "step": int(heatmap.step) * stride,
            "cells": base64.b64encode(zlib.compress(cells)).decode(),
            "colours": [colors.to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, 101))],
            "photograph": None if grey is None else data_url(photograph(grey, 800, quality=75), "jpeg"),
        },
    )
