"""The drawing page and the heatmap viewer, in Chromium."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy import stats
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.boxgrid import Heatmap
from segaudit.measurements.drawn import read_boxes
from segaudit.measurements.users import score_drawn
from segaudit.pages.collect import write_page
from segaudit.pages.viewer import viewer_html
from segaudit.realism import Realism

DESKTOP = {"viewport": {"width": 1000, "height": 700}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
NAME = '=1+1, "<b>é</b>"'
# The page enlarges the first and shrinks the second.
DATA = [
    ellipse(id="</script><script>alert(1)</script>/* data */"),
    ellipse((1700, 900), (400, 1000), (300, 500), id="-tall"),
]


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=30_000)  # reached only when a check fails, or on a very busy machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Open a file with the clock stopped. A script error, a dialog or a web request fails the test."""
    contexts, faults = [], []

    def visit(path, device=DESKTOP, script=""):
        contexts.append(context := browser.new_context(**device, offline=True))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", faults.append)
        context.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page = context.new_page()
        if script:
            page.add_init_script(script)
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def on_screen(element, size, x, y):
    """Where the middle of pixel (x, y) is, in an element that shows an image of `size` (H, W)."""
    frame = element.bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(size[1] / size[0], rel=0.01)
    return frame["x"] + (x + 0.5) / size[1] * frame["width"], frame["y"] + (y + 0.5) / size[0] * frame[
        "height"
    ]


def colour_at(page, place):
    clip = {"x": int(place[0]), "y": int(place[1]), "width": 1, "height": 1}
    return Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB").getpixel((0, 0))


def start(page, name=NAME):
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Start").click()


def watch(page):
    """Sit through a showing, and tell by the picture's shape which object it was."""
    expect(page.locator("#instruction")).to_have_text("Look at the picture")
    page.clock.run_for(3000)
    page.clock.run_for(3000)
    expect(page.locator("#instruction")).to_have_text("Drag a box around it")
    frame = page.locator("#picture").bounding_box()
    return DATA[frame["height"] > frame["width"]]


def drag(page, sample, box, touch=False):
    first, last = (on_screen(page.locator("#picture"), sample.mask.shape, *xy) for xy in (box[:2], box[2:]))
    if touch:
        session = page.context.new_cdp_session(page)
        for kind, places in (("touchStart", [first]), ("touchMove", [last]), ("touchEnd", [])):
            points = [{"x": x, "y": y} for x, y in places]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        page.mouse.move(*first)
        page.mouse.down()
        page.mouse.move(*last)
        page.mouse.up()


def save(page, path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save CSV").click()
    download.value.save_as(path)
    return path


def test_the_image_then_the_target_show_for_three_seconds_each(tmp_path, visit):
    page, sample = visit(write_page(DATA[:1], tmp_path)), DATA[0]
    start(page)
    expect(page.locator("#instruction")).to_have_text("Look at the picture")
    inside, outside = (on_screen(page.locator("#picture"), (60, 80), x, 28) for x in (38, 4))
    for milliseconds, shown in ((2999, False), (1, True), (2999, True)):
        page.clock.run_for(milliseconds)
        drag(page, sample, (1, 1, 50, 50))
        assert page.locator("#target").is_visible() == shown
        assert page.locator("#box").is_hidden() and page.locator("#next").is_disabled()
    assert colour_at(page, inside) == pytest.approx(tuple(sample.image[28, 38].tolist()), abs=8)
    assert colour_at(page, outside)[2] < 60
    page.clock.run_for(1)
    assert colour_at(page, outside) == pytest.approx(tuple(sample.image[28, 4].tolist()), abs=8)
    page.mouse.click(*inside)
    assert page.locator("#next").is_disabled()  # a stray tap is no box


def test_boxes_drawn_by_mouse_and_by_touch_reach_the_analysis(tmp_path, visit):
    (saved := tmp_path / "saved").mkdir()
    for margin, device, out in ((0, DESKTOP, "folder"), (6, PHONE, "page.html")):
        page = visit(write_page(DATA, tmp_path / out), device)
        start(page)
        for _ in DATA:
            sample = watch(page)
            box = sample.tight_box + np.array([-margin, -margin, margin, margin])
            drag(page, sample, (2, 2, 70, 50), touch=device is PHONE)  # a first try, which is replaced
            drag(page, sample, box[[2, 3, 0, 1]], touch=device is PHONE)
            assert page.evaluate("document.documentElement.scrollHeight <= innerHeight && !scrollY")
            page.locator("#next").tap() if device is PHONE else page.locator("#next").click()
        expect(page.get_by_role("heading")).to_have_text(f"Thank you, {NAME}")
        raw = pd.read_csv(save(page, saved / f"{margin}.csv"))
        assert set(raw.user) == {f"'{NAME}"} and set(raw.pointer) == {"touch" if device is PHONE else "mouse"}

    boxes = read_boxes(saved, DATA)
    small, tall = (score_drawn(StandIn(), sample, boxes[boxes.id == sample.id]) for sample in DATA)
    assert (small.user.tolist(), small.device.tolist()) == ([NAME] * 2, ["desktop", "mobile"])
    assert small[["x1", "y1", "x2", "y2"]].to_numpy().tolist() == [[18, 14, 58, 42], [12, 8, 64, 48]]
    assert tall[["x1", "y1", "x2", "y2"]].to_numpy().tolist() == [[100, 500, 700, 1500], [94, 494, 706, 1506]]
    assert small.iou.tolist() == [1, 1]
    assert small.ciou_loss.tolist() == pytest.approx([0, 1 - 41 * 29 / (53 * 41)], abs=1e-4)
    fit = Realism.fit([*small.ciou_loss, *tall.ciou_loss])
    assert stats.gamma.mean(fit.shape, scale=fit.scale) == pytest.approx(
        (small.ciou_loss[1] + tall.ciou_loss[1]) / 2
    )


def test_a_reload_a_second_tab_and_a_second_person_lose_no_box(tmp_path, visit):
    page = visit(write_page(DATA[:1], tmp_path))
    start(page, "p1")
    sample = watch(page)
    page.get_by_role("button", name="Show again").click()
    drag(page, watch(page), (10, 10, 85, 40))  # past the edge
    page.reload()
    expect(page.locator("#box")).to_be_visible()
    assert page.locator("#target").is_hidden()
    tab = page.context.new_page()
    tab.goto(page.url)
    page.locator("#next").click()
    expect(tab.get_by_role("heading")).to_have_text("Thank you, p1")
    page.close()
    tab.get_by_role("button", name="Next participant").click()
    start(tab, "p2")
    watch(tab)
    drag(tab, sample, (5, 6, 30, 31))
    tab.locator("#next").click()
    tab.reload()
    rows = pd.read_csv(save(tab, tmp_path / "boxes.csv"))[["user", "x1", "y1", "x2", "y2", "viewings"]]
    assert rows.to_numpy().tolist() == [["p1", 10, 10, 79, 40, 2], ["p2", 5, 6, 30, 31, 1]]


def test_each_person_gets_their_own_objects_and_all_are_used(tmp_path, visit):
    page = visit(write_page([ellipse(id=str(n)) for n in range(12)], tmp_path, per_person=3))
    shares = page.evaluate(
        "Array.from({length: 400}, (_, n) => (state.user = `p${n}`, remaining().map((item) => item.id)))"
    )
    assert {len(set(share)) for share in shares} == {3}
    counts = pd.Series(np.ravel(shares)).value_counts()
    assert len(counts) == 12 and stats.chisquare(counts).pvalue > 0.001


def test_a_browser_that_keeps_nothing_says_so_and_still_saves(tmp_path, visit):
    page = visit(write_page(DATA[:1], tmp_path), script="Storage.prototype.setItem = () => { throw Error() }")
    start(page)
    expect(page.get_by_role("alert")).to_contain_text("cannot keep your boxes")
    drag(page, watch(page), (5, 6, 30, 31))
    page.locator("#next").click()
    assert read_boxes(save(page, tmp_path / "boxes.csv"), DATA).x2.tolist() == [30]


def test_only_a_drawing_page_is_overwritten(tmp_path):
    assert write_page(DATA[:1], tmp_path) == write_page(DATA[:1], tmp_path) == tmp_path / "index.html"
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(sa.SegauditError, match="not a drawing page"):
        write_page(DATA, tmp_path)
    with pytest.raises(sa.SegauditError, match="at most 200"):
        write_page(DATA * 101, tmp_path / "page.html")
    assert (tmp_path / "index.html").read_text() == "mine"


def ramp(widths, heights, tight=(18, 14, 58, 42), size=(60, 80)):
    """A map about (38, 28) whose IoU in thousandths is 10 x width + height, evaluated at even widths."""
    iou = (10 * widths + heights[:, None]) % 1000 / 1000
    return Heatmap(tight, size, widths, heights, iou, np.broadcast_to(widths % 2 == 0, iou.shape))


def show(visit, folder, fragments, device=DESKTOP):
    head = '<!doctype html><meta name="viewport" content="width=device-width">'
    (folder / "viewer.html").write_text(head + "".join(fragments), encoding="utf-8")
    page = visit(folder / "viewer.html", device)
    expect(page.locator("[data-state=ready]")).to_have_count(len(fragments))
    return page


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["mouse", "touch"])
def test_the_viewer_shows_the_box_under_the_pointer(tmp_path, visit, device):
    whole, window = ramp(np.arange(83), np.arange(63)), ramp(np.arange(36, 44), np.arange(24, 32))
    page = show(visit, tmp_path, [viewer_html(whole, DATA[0].image), viewer_html(window)], device)
    point = page.touchscreen.tap if device is PHONE else page.mouse.move
    first, second = page.locator(".segaudit-viewer").all()
    for pixel, text in {
        (30, 20): "IoU 0.176, evaluated: box (30, 20, 46, 36)",
        (60, 10): "IoU 0.466, interpolated: box (17, 10, 60, 46)",
        (79, 59): "IoU 0.871, interpolated: box (0, 0, 79, 59)",
        (10, 40): "IoU 0.583, evaluated: box (10, 17, 66, 40)",
    }.items():
        point(*on_screen(first.locator(".sv-frame").first, (60, 80), *pixel))
        expect(first.locator("output")).to_have_text(text)
    drawn, frame = first.locator(".sv-box").bounding_box(), first.locator(".sv-frame").first
    assert (drawn["x"], drawn["y"]) == pytest.approx(on_screen(frame, (60, 80), 9.5, 16.5), abs=0.1)
    assert drawn["width"] / drawn["height"] == pytest.approx(57 / 24, rel=0.01)

    expect(second.locator("output")).to_have_text("IoU 0.428, evaluated: box (18, 14, 58, 42)")
    second.locator(".sv-grid").scroll_into_view_if_needed()
    point(*on_screen(second.locator(".sv-frame").last, (8, 8), 1, 7))
    expect(second.locator("output")).to_have_text("IoU 0.401, interpolated: box (20, 13, 57, 44)")
    for key in ("ArrowDown", "ArrowRight"):
        second.get_by_role("group").press(key)
    expect(second.locator("output")).to_have_text("IoU 0.411, evaluated: box (19, 13, 57, 44)")
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_the_viewer_paints_a_window_at_its_corners_over_the_photograph(tmp_path, visit):
    window = ramp(np.arange(30, 50), np.arange(20, 36))
    window = replace(window, iou=np.where(window.widths > 40, 1.0, 0 * window.iou))
    page = show(visit, tmp_path, [viewer_html(window, np.full((60, 80, 3), 200, np.uint8))])
    for pixel, iou in {(16, 12): 1.0, (61, 45): 1.0, (21, 40): 0.0, (38, 28): None, (12, 12): None}.items():
        expected = [200] * 3 if iou is None else [60 + 0.7 * 255 * c for c in colormaps["viridis"](iou)[:3]]
        place = on_screen(page.locator(".sv-frame").first, (60, 80), *pixel)
        assert colour_at(page, place) == pytest.approx(expected, abs=3)


def test_a_huge_map_is_thinned_to_real_cells_and_says_so(tmp_path, visit):
    huge = ramp(np.arange(3000), np.arange(2000), tight=(1000, 800, 2001, 1202), size=(2000, 3000))
    page = show(visit, tmp_path, [html := viewer_html(huge)])
    expect(page.locator("output")).to_have_text("IoU 0.412, interpolated: box (1000, 800, 2001, 1202)")
    expect(page.locator(".sv-grid")).to_contain_text("3 px a cell")
    assert len(html) < 100_000


def test_the_viewer_agrees_with_the_model_on_a_measured_map(tmp_path, visit):
    model, sample = StandIn(), ellipse()
    page = show(visit, tmp_path, [viewer_html(sa.heatmap(model, sample, method="exhaustive", window=12))])
    page.mouse.move(*on_screen(page.locator(".sv-frame").first, (60, 80), 20, 16))
    expect(page.locator("output")).to_contain_text("evaluated: box (20, 16, 56, 40)")
    shown = float(re.search(r"IoU ([\d.]+)", page.locator("output").inner_text())[1])
    assert (
        1 > shown == pytest.approx(sa.score_boxes(model, sample, [[20, 16, 56, 40]], "single")[0], abs=5e-4)
    )
