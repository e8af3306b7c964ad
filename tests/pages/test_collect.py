"""The drawing page, in Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats
from screen import DESKTOP, PHONE, colour_at, on_screen, touch
from stand_in import StandIn, ellipse

import segaudit as sa
from segaudit.measurements.drawn import read_boxes
from segaudit.measurements.users import score_drawn
from segaudit.pages.collect import write_page
from segaudit.realism import Realism

NAME = '=1+1, "<b>é</b>"'
# The page enlarges the first and shrinks the second.
DATA = [
    ellipse(id="</script><script>alert(1)</script>/* data */"),
    ellipse((1700, 900), (400, 1000), (300, 500), id="-tall"),
]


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


def drag(page, sample, box, finger=False):
    first, last = (on_screen(page.locator("#picture"), sample.mask.shape, *xy) for xy in (box[:2], box[2:]))
    if finger:
        touch(page, [first], [last])
    else:
        page.mouse.move(*first)
        page.mouse.down()
        page.mouse.move(*last)
        page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name).click()


def save(page, path, button="Save CSV"):
    with page.expect_download() as download:
        press(page, button)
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
            drag(page, sample, (2, 2, 70, 50), finger=device is PHONE)  # a first try, which is replaced
            drag(page, sample, box[[2, 3, 0, 1]], finger=device is PHONE)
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


MANY = [ellipse(centre=(30 + number, 28), id=str(number)) for number in range(4)]


def draw_and_go_on(page, box):
    drag(page, watch(page), box)
    page.locator("#next").click()


def saved(page, folder, columns, button="Save CSV"):
    return pd.read_csv(save(page, folder / "boxes.csv", button))[columns.split()].to_numpy().tolist()


def test_a_page_written_again_keeps_its_boxes_and_another_dataset_s_stay_apart(tmp_path, visit):
    page = visit(write_page(MANY[:2], tmp_path))
    start(page, "p1")
    for x2 in (30, 31):
        draw_and_go_on(page, (5, 6, x2, 31))
    write_page(MANY, tmp_path)
    page.reload()
    expect(page.locator("#count")).to_have_text("3 of 4")
    draw_and_go_on(page, (5, 6, 32, 31))
    write_page(MANY[:1], tmp_path)
    page.reload()
    expect(page.locator("#total")).to_contain_text("You drew 3 of 3")
    write_page([replace(MANY[1], id="0")], tmp_path)  # the same id on another picture
    page.reload()
    start(page, "p1")
    draw_and_go_on(page, (5, 6, 40, 31))
    assert saved(page, tmp_path, "x2") == [[40]]
    press(page, "Next participant")
    assert saved(page, tmp_path, "x2", "Save 3 boxes from another study") == [[30], [31], [32]]


def test_stop_keeps_the_box_on_screen_and_every_showing_counts(tmp_path, visit):
    page = visit(write_page(MANY, tmp_path))
    start(page, "p1")
    for interrupt in (page.reload, lambda: (press(page, "Stop"), press(page, "Carry on"))):
        expect(page.locator("#instruction")).to_have_text("Look at the picture")
        page.clock.run_for(4000)
        interrupt()
    drag(page, watch(page), (5, 6, 30, 31))
    press(page, "Show again")
    watch(page)
    press(page, "Stop")
    expect(page.locator("#total")).to_contain_text("You drew 1 of 4")
    assert saved(page, tmp_path, "x1 y1 x2 y2 viewings") == [[5, 6, 30, 31, 4]]
    press(page, "Carry on")
    expect(page.locator("#count")).to_have_text("2 of 4")
    assert page.get_by_role("button", name="Back").is_disabled()  # a saved box is final


def test_a_slip_or_a_pinch_leaves_the_box_and_there_is_a_way_back(tmp_path, visit):
    page = visit(write_page(MANY[:2], tmp_path), PHONE)
    start(page, "p1")
    drag(page, sample := watch(page), (5, 6, 30, 31), finger=True)
    x, y = on_screen(page.locator("#picture"), (60, 80), 40, 30)
    touch(page, [(x, y)], [(x + 5, y + 5)])
    expect(page.locator("#instruction")).to_contain_text("zoom in")
    touch(page, [(x, y)], [(x - 30, y)], [(x - 30, y), (x + 30, y)], [(x - 60, y), (x + 60, y)])
    assert page.locator("#picture").bounding_box()["width"] == pytest.approx(2 * 328, rel=0.01)
    drag(page, sample, (35, 25, 45, 35), finger=True)
    press(page, "Undo")
    page.locator("#next").click()
    draw_and_go_on(page, (1, 2, 50, 51))
    press(page, "Back to my last box")
    expect(page.locator("#box")).to_be_visible()
    drag(page, sample, (3, 4, 52, 53))
    page.locator("#next").click()
    assert saved(page, tmp_path, "x1 y1 x2 y2 viewings") == [[5, 6, 30, 31, 1], [3, 4, 52, 53, 1]]


def test_zooming_lets_a_tiny_object_be_boxed_to_the_pixel(tmp_path, visit):
    speck = ellipse((1700, 900), (700, 300), (3, 2))
    page = visit(write_page([speck], tmp_path))
    start(page, "p1")
    watch(page)
    drag(page, speck, speck.tight_box)
    assert page.locator("#next").is_disabled()
    page.mouse.move(*on_screen(page.locator("#picture"), (1700, 900), 700, 300))
    page.mouse.wheel(0, -960)
    expect(page.get_by_label("Zoom out")).to_be_enabled()
    drag(page, speck, (690, 290, 710, 310))
    page.get_by_label("Zoom in").click()
    drag(page, speck, speck.tight_box)
    page.locator("#next").click()
    assert saved(page, tmp_path, "x1 y1 x2 y2 zoom") == [[697, 298, 703, 302, 32]]


def test_a_name_that_was_used_is_asked_about_whatever_its_case(tmp_path, visit):
    page = visit(write_page(MANY[:2], tmp_path))
    for name, answer, count in (
        ("Bob", None, 1),
        ("Bob", "No, call me Bob (2)", 1),
        (" bob", "I am Bob,", 2),
    ):
        start(page, name)
        if answer:
            press(page, answer)
        expect(page.locator("#count")).to_have_text(f"{count} of 2")
        drag(page, watch(page), (5, 6, 30, 31))
        press(page, "Stop")
        users = saved(page, tmp_path, "user")
        press(page, "Next participant")
    assert users == [["Bob"], ["Bob (2)"], ["Bob"]]


def test_a_device_is_cleared_only_after_saying_what_is_unsaved(tmp_path, visit):
    page = visit(write_page(MANY[:1], tmp_path))
    start(page, "p1")
    draw_and_go_on(page, (5, 6, 30, 31))
    page.evaluate("localStorage.setItem('another-app', 'kept')")
    press(page, "Clear this device")
    expect(page.locator("#unsaved")).to_have_text("This browser holds 1 box. Not saved to a file yet: 1.")
    press(page, "Cancel")
    press(page, "Clear this device")
    assert saved(page, tmp_path, "x2") == [[30]]
    expect(page.locator("#unsaved")).to_contain_text("yet: 0")
    press(page, "Delete all")
    assert page.evaluate("Object.keys(localStorage)") == ["another-app"]
    expect(page.get_by_role("button", name="Save CSV")).to_have_count(0)


@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "with no record"])
@pytest.mark.parametrize("name", ["", "index.html"], ids=["as a folder", "as one file"])
def test_a_used_folder_keeps_the_user_s_files_and_no_earlier_picture(tmp_path, recorded, name):
    def files(folder):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}

    used = write_page(MANY[:2], tmp_path / "used").parent
    theirs = {"CNAME", "pictures/logo.png", "pictures/0123456789abcdef.jpeg"}
    for file in theirs:
        (used / file).write_text("mine")
    if not recorded:
        (used / ".segaudit").unlink()
    write_page(MANY[2:], used / name)
    assert files(used) == files(write_page(MANY[2:], tmp_path / "fresh" / name).parent) | theirs
