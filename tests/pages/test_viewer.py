"""The viewer of heatmaps and click maps, in Chromium."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import colormaps
from playwright.sync_api import expect
from screen import DESKTOP, PHONE, colour_at
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.boxgrid import Heatmap
from segaudit.metrics import encode_mask
from segaudit.pages.viewer import box_view, click_view, viewer_html
from segaudit.report.render import unpack

GREY = np.full((60, 80, 3), 200, np.uint8)


def ramp(widths, heights, tight=(18, 14, 58, 42), size=(60, 80)):
    """A map about (38, 28) whose IoU in thousandths is 10 x width + height, evaluated at even widths."""
    iou = (10 * widths + heights[:, None]) % 1000 / 1000
    return Heatmap(
        tight, size, widths, heights, iou, np.broadcast_to(widths % 2 == 0, iou.shape) & (iou > 0.1)
    )


def terraces():
    """IoU falls by 0.3 just past the tight box's width, and by 0.6 far past it."""
    widths, heights = np.arange(83), np.arange(63)
    iou = np.select([widths > 70, widths > 42], [0.05, 0.65], 0.95) - 0.001 * abs(heights[:, None] - 28)
    iou[28, 42] = 0.96
    masks = {(17, 14, 59, 42): ellipse().mask, (17, 14, 60, 42): ellipse(radii=(8, 8)).mask}
    coded = {box: encode_mask(mask) for box, mask in masks.items()}
    return Heatmap((18, 14, 58, 42), (60, 80), widths, heights, iou, np.ones(iou.shape, bool), masks=coded)


def show(visit, folder, views, device=DESKTOP):
    """Open a page whose data lies in files beside it, as in a book."""
    html, files = unpack(str(viewer_html(views)), page="maps")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    head = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    (folder / "viewer.html").write_text(head + html, encoding="utf-8")
    page = visit(folder / "viewer.html", device)
    expect(page.locator("[data-state=ready]")).to_have_count(1)
    return page


def place(page, panel, x, y):
    """Where the middle of a panel's pixel or cell is on the screen."""
    svg = page.locator(f"{panel} svg")
    svg.scroll_into_view_if_needed()
    script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = svg.evaluate(script, [x + 0.5, y + 0.5])
    return point["x"], point["y"]


def side(number):
    return f".sv-side >> nth={number} >>"


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["mouse", "touch"])
def test_the_viewer_shows_the_box_under_the_pointer(tmp_path, visit, device):
    whole, window = ramp(np.arange(83), np.arange(63)), ramp(np.arange(36, 44), np.arange(24, 32))
    page = show(visit, tmp_path, [box_view(whole, image=GREY), box_view(window, "<b>window</b>")], device)
    point, output = page.touchscreen.tap if device is PHONE else page.mouse.click, page.locator("output")
    for pixel, text in {
        (30, 20): "IoU 0.176, evaluated: box (30, 20, 46, 36)",
        (60, 10): "IoU 0.466, interpolated: box (17, 10, 60, 46)",
        (79, 59): "IoU 0.871, interpolated: box (0, 0, 79, 59)",
        (10, 40): "IoU 0.583, evaluated: box (10, 17, 66, 40)",
    }.items():
        point(*place(page, ".sv-scene", *pixel))
        expect(output).to_have_text(text)
    drawn = page.locator(".sv-scene .sv-prompt").evaluate(
        "path => path.getBBox().width + ' ' + path.getBBox().x"
    )
    assert drawn == "57 10"

    page.get_by_label("Map", exact=True).select_option(label="<b>window</b>")
    expect(output).to_have_text("IoU 0.428, evaluated: box (18, 14, 58, 42)")
    assert page.locator(".sv-side svg:visible").count() == 0  # no photograph and no mask
    point(*place(page, ".sv-grid", 1, 7))
    expect(output).to_have_text("IoU 0.401, interpolated: box (20, 13, 57, 44)")
    for key in ("ArrowDown", "ArrowRight"):
        page.get_by_role("group").press(key)
    expect(output).to_have_text("IoU 0.411, evaluated: box (19, 13, 57, 44)")
    page.get_by_label("Shorter").click()
    expect(output).to_contain_text("IoU 0.410")
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_it_opens_on_a_plausible_cliff_with_both_masks_and_jumps_to_the_steepest(tmp_path, visit):
    page = show(visit, tmp_path, [box_view(terraces(), image=GREY)])
    captions = page.locator(".sv-side small")
    opening = ["IoU 0.960, evaluated: box (17, 14, 59, 42).", "IoU 0.650, evaluated: box (17, 14, 60, 42)."]
    expect(captions).to_contain_text(opening)
    blue, grey = (143, 190, 216), (200, 200, 200)
    for number, colour in enumerate((blue, grey)):
        assert colour_at(page, place(page, side(number), 24, 28)) == pytest.approx(colour, abs=3)
    assert colour_at(page, cliff := place(page, ".sv-grid", 70, 10)) == (255, 45, 85)
    page.get_by_label("Mark cliffs").uncheck()
    assert colour_at(page, cliff) == pytest.approx(colormaps["viridis"](0.63, bytes=True)[:3], abs=3)
    page.mouse.move(*place(page, ".sv-grid", 5, 5))
    expect(captions.first).to_contain_text("No mask is stored")
    page.mouse.move(0, 0)
    expect(captions).to_contain_text(opening)
    page.get_by_role("button", name="Steepest cliff").press("Enter")
    expect(captions).to_contain_text([re.compile(r"IoU 0\.6.*box \(3, "), re.compile(r"IoU 0\.0.*, 74, ")])


def test_a_window_is_painted_at_its_corners_over_the_photograph(tmp_path, visit):
    window = ramp(np.arange(30, 50), np.arange(20, 36))
    window = replace(window, iou=np.where(window.widths > 40, 1.0, 0 * window.iou))
    page = show(visit, tmp_path, [box_view(window, image=GREY)])
    for pixel, iou in {(16, 12): 1.0, (61, 45): 1.0, (21, 40): 0.0, (38, 28): None, (12, 12): None}.items():
        expected = [200] * 3 if iou is None else [50 + 0.75 * 255 * c for c in colormaps["viridis"](iou)[:3]]
        assert colour_at(page, place(page, ".sv-scene", *pixel)) == pytest.approx(expected, abs=3)


def test_a_huge_map_keeps_every_cell_outside_the_page_and_is_read_only_when_chosen(tmp_path, visit):
    huge = ramp(np.arange(2000), np.arange(1300), tight=(500, 400, 1501, 902), size=(1300, 2000))
    huge = replace(huge, evaluated=np.zeros(huge.iou.shape, bool))
    page = show(visit, tmp_path, [box_view(terraces()), box_view(huge, "huge")])
    assert (tmp_path / "viewer.html").stat().st_size < 30_000
    data = tmp_path / page.locator("option").last.get_attribute("data-source")
    data.rename(tmp_path / "away")
    page.locator("select").select_option(index=1)
    expect(page.locator("output")).to_contain_text("did not load")
    (tmp_path / "away").rename(data)
    for index in (0, 1):
        page.locator("select").select_option(index=index)
    expect(page.locator("output")).to_have_text("IoU 0.512, interpolated: box (500, 400, 1501, 902)")
    page.get_by_role("group").press("ArrowDown")
    expect(page.locator("output")).to_have_text("IoU 0.513, interpolated: box (500, 400, 1501, 903)")


def test_the_viewer_agrees_with_the_model_on_a_measured_map(tmp_path, visit):
    model, sample = StandIn(), ellipse()
    page = show(visit, tmp_path, [box_view(sa.heatmap(model, sample, method="exhaustive", window=12))])
    page.mouse.move(*place(page, ".sv-scene", 20, 16))
    expect(page.locator("output")).to_contain_text("evaluated: box (20, 16, 56, 40)")
    shown = float(re.search(r"IoU ([\d.]+)", page.locator("output").inner_text())[1])
    [iou] = sa.score_boxes(model, sample, [[20, 16, 56, 40]], "single")
    assert 1 > shown == pytest.approx(iou, abs=5e-4)


def test_a_click_map_shows_clicks_on_the_object_alone(tmp_path, visit):
    xs, ys, mask = np.arange(18, 59, 2), np.arange(14, 43, 2), ellipse().mask
    on_object = mask[np.ix_(ys, xs)]
    iou = np.where(on_object, np.where(xs > 50, 0.2, 0.9 - abs(ys[:, None] - 28) / 1000), np.nan)
    masks = {(50, 28): encode_mask(mask)}
    page = show(visit, tmp_path, [click_view(xs, ys, iou, on_object, (60, 80), (38, 28), masks=masks)])
    sides = ["IoU 0.900, evaluated: click (50, 28).", "IoU 0.200, evaluated: click (52, 28). No mask"]
    expect(page.locator(".sv-side small")).to_contain_text(sides)
    for pixel in ((30, 20), (18, 14)):  # the second is off the object
        page.mouse.click(*place(page, ".sv-scene", *pixel))
        expect(page.locator("output")).to_have_text("IoU 0.892, evaluated: click (30, 20)")
    page.get_by_role("button", name="Standard click").click()
    page.get_by_role("group").press("Shift+ArrowUp")
    expect(page.locator("output")).to_have_text("IoU 0.886, evaluated: click (38, 14)")
