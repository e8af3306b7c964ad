import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.boxgrid import Heatmap
from segaudit.plots import charts, heatmaps, pictures, style


@given(st.tuples(*[st.integers(0, 9)] * 4))
def test_each_pixel_shows_a_box_that_has_a_corner_there(corners):
    (x1, x2), (y1, y2) = sorted(corners[:2]), sorted(corners[2:])
    sizes, cells = np.arange(24), np.arange(24.0 * 24).reshape(24, 24)
    heatmap = Heatmap((x1, y1, x2, y2), (10, 12), sizes, sizes, cells, cells >= 0)
    boxes = heatmap.boxes.reshape(-1, 4)[
        heatmaps.corner_map(heatmap, np.arange(10), np.arange(12)).astype(int)
    ]
    ys, xs = np.indices((10, 12))
    assert ((boxes[..., 0] == xs) | (boxes[..., 2] == xs)).all()
    assert ((boxes[..., 1] == ys) | (boxes[..., 3] == ys)).all()


def test_a_window_paints_only_its_own_corners():
    sizes = np.arange(18, 23)
    heatmap = Heatmap((10, 10, 30, 30), (41, 41), sizes, sizes, np.ones((5, 5)), np.ones((5, 5), bool))
    painted = np.flatnonzero(np.isfinite(heatmaps.corner_map(heatmap, np.arange(41), np.arange(41))).any(0))
    assert list(painted) == [9, 10, 11, 29, 30, 31]


def test_a_heatmap_plots_its_steepest_cliff():
    heatmap = sa.heatmap(StandIn(), ellipse((12, 16), (8, 6), (3, 2)), method="exhaustive")
    cliff, figure = heatmap.cliffs.iloc[0], heatmap.plot()
    titles = [axes.get_title() for axes in figure.axes]
    plt.close(figure)
    assert f"Box {tuple(cliff.box_high)}: IoU {cliff.iou_high:.3f}" in titles
    assert f"Box {tuple(cliff.box_low)}: IoU {cliff.iou_low:.3f}" in titles


def test_masks_and_prompts_land_on_their_pixels():
    truth, prediction = np.zeros((2, 36, 48), bool)
    truth[2:34, 2:46], prediction[10:20, 30:40] = True, True
    (picture,) = pictures.overlays(np.zeros((36, 48, 3), np.uint8), truth, [(prediction, [12, 25])])
    colour = {name: 255 * np.array(to_rgb(getattr(pictures, name))) for name in ("PREDICTED", "TRUE")}
    assert picture.size == (480, 360) and picture.getpixel((125, 255)) == (255, 255, 255)
    np.testing.assert_allclose(picture.getpixel((350, 150)), colour["PREDICTED"] / 2, atol=2)
    np.testing.assert_allclose(picture.getpixel((20, 180)), colour["TRUE"], atol=1)
    assert picture.getpixel((290, 150)) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["scatter", "line", "bars"])
def test_a_model_keeps_its_colour_and_its_name_is_text(kind):
    name = "_$x^$ <b>猫"
    models = pd.Categorical([name, name, "b", "b"], ["absent", name, "b"])
    rows = pd.DataFrame({"model": models, "iou": [0.2, 0.9] * 2, "signal": ["one", "two"] * 2})
    if kind == "bars":
        figure = charts.bars(rows.assign(iou_low=0.1, iou_high=1), "signal", "iou")
    else:
        figure, axes = style.panel()
        draw = {"scatter": sns.scatterplot, "line": sns.lineplot}[kind]
        draw(rows, x="iou", y="iou", style="signal", ax=axes, **style.by_model(rows))
        style.legend_below(figure)
    expected = [name, "b"] if kind == "bars" else [name, "b", "one", "two"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == expected
    svg = style.to_svg(figure).decode()
    assert ">_$x^$ &lt;b&gt;猫</text>" in svg
    assert style.COLOURS[1] in svg and style.COLOURS[0] not in svg
