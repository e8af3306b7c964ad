import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from stand_in import ellipse

from segaudit.datasets import load_dataset
from segaudit.errors import SegauditError
from segaudit.export import write_csv
from segaudit.measurements.drawn import COLUMNS, UNKNOWN_ID, read_boxes, read_boxes_and_skips

DATA = [ellipse(id=id) for id in ("007", "café 1.2", "NA", "=1+1")]
HEADER = "id,user,device,x1,y1,x2,y2\n"
BODY = "007,p1,desktop,10.5,12,50,40\ncafé 1.2,é2,mobile,0,5,79,59\n"
ROWS = [["007", "p1", "desktop", 10.5, 12, 50, 40], ["café 1.2", "é2", "mobile", 0, 5, 79, 59]]
CLEAN = HEADER + BODY
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("10.5", "10,5"),
    "quoted decimal commas": CLEAN.replace("10.5", '"10,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header case": "ID,User,DEVICE,X1,Y1,X2,Y2\n" + BODY,
    "other names": "Image ID,Participant,Device,x_min,y_min,x_max,y_max (px)\n" + BODY,
    "numbered from 0": "id,user,device,x0,y0,x1,y1\n" + BODY,
    "a title row": "Boxes, class of 2026; draft\n\n" + CLEAN,
    "empty rows": HEADER + "\n,,,,,,\n" + BODY + " \n,,,,,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "reordered": "y2,x2,y1,x1,,device,user,id\n40,50,12,10.5,a,Desktop,p1,007\n59,79,5,0,,m,é2,café 1.2",
    "two files joined": "\ufeff" + CLEAN + "\ufeff" + CLEAN,
    "leading zeros lost": CLEAN.replace("007", "7"),
    "file names": CLEAN.replace("007", "007.JPG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "width and height": "id,user,device,x,y,width,height\n007,p1,pc,10.5,12,40.5,29\ncafé 1.2,é2,m,0,5,80,55",
    "negative sizes": "id,user,device,left,top,w,h\n007,p1,pc,51,41,-40.5,-29\ncafé 1.2,é2,m,0,60,80,-55",
    "drawn backwards": CLEAN.replace("10.5,12,50,40", "50,40,10.5,12"),
    "backwards and past the edge": CLEAN.replace("0,5,79,59", "200,5,-3,60"),
}
REFUSED = {
    "no header": (BODY, "no header that says what its numbers are"),
    "meaningless names": ("id,user,device,a,b,c,d\n" + BODY, "x, y, width, height"),
    "no id": ("x1,y1,x2,y2\n1,2,3,4", "no column named id"),
    "a column twice": ("id,x1,y1,x2,y2,X1\n007,1,2,3,4,5", "two columns named x1"),
    "only a header": (HEADER, "holds no boxes"),
    "a word": (CLEAN.replace("79", "nan"), "line 3: x2 must be a plain number of pixels, not 'nan'"),
    "a short row": (CLEAN.replace(",40", ""), "line 2: y2 must be"),
    "a bare decimal comma": (CLEAN.replace("10.5", "10,5"), "line 2 has more cells than the header"),
    "thousands": (CLEAN.replace("50", '"1,050"'), "line 2: 1,050 may be a decimal or thousands"),
    "thousands with a point": ("id;x1;y1;x2;y2\n007;1;2;1.050;4", "1.050 may be a decimal or thousands"),
    "shares of the image": ("id,x1,y1,x2,y2\n007,0.1,0.2,0.9,1", "must be in pixels"),
    "outside the image": ("id,x1,y1,x2,y2\n007,300,200,400,250", "line 2: .* outside its image of 80 x 60"),
    "another dataset": ("id,x1,y1,x2,y2\ndog,1,2,3,4", "No box is on an object of this dataset: 'dog'"),
    "an open quote": (CLEAN.replace("p1", '"p1'), "line 3: x1 must be"),
}


def read(folder, text, data=DATA, encoding="utf-8"):
    (folder / "boxes.csv").write_bytes(text.encode(encoding))
    return read_boxes(folder / "boxes.csv", data)


@pytest.mark.parametrize("form", SAME)
def test_other_spellings_give_the_same_rows(tmp_path, form):
    boxes = read(tmp_path, SAME[form])
    assert (boxes.columns.tolist(), boxes.to_numpy().tolist()) == (COLUMNS, ROWS)


@pytest.mark.parametrize("form", REFUSED)
def test_what_cannot_be_read_for_certain_is_named(tmp_path, form):
    text, message = REFUSED[form]
    with pytest.raises(SegauditError, match=message):
        read(tmp_path, text)


def test_a_missing_file_and_another_encoding_are_named(tmp_path):
    with pytest.raises(SegauditError, match="No such file"):
        read_boxes(tmp_path / "boxes.csv", DATA)
    with pytest.raises(SegauditError, match="Save it as 'CSV UTF-8'"):
        read(tmp_path, CLEAN, encoding="cp1252")


def test_boxes_on_other_objects_are_left_out_and_counted(tmp_path, caplog):
    assert read(tmp_path, CLEAN, DATA[:1]).to_numpy().tolist() == ROWS[:1]
    assert "box on an unknown id (1, such as 'café 1.2')" in caplog.text


def test_lost_zeros_are_not_guessed_between_two_objects(tmp_path):
    with pytest.raises(SegauditError, match="No box is on an object"):
        read(tmp_path, "id,x1,y1,x2,y2\n7,1,2,3,4", [ellipse(id="07"), ellipse(id="007")])


def test_a_folder_is_read_whole_and_a_box_saved_twice_counts_once(tmp_path):
    (tmp_path / "._boxes.csv").write_bytes(b"\xff\x00")
    (tmp_path / "boxes (1).CSV").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "nameless.csv").write_text("id,x1,y1,x2,y2\nNA,1,2,3,4\nNA,1,2,3,4")
    read(tmp_path, CLEAN)
    assert (
        read_boxes(tmp_path, DATA).to_numpy().tolist()
        == ROWS + [["NA", "unknown", "unknown", 1, 2, 3, 4]] * 2
    )


def test_subfolders_are_read_and_all_that_is_left_out_is_named(tmp_path):
    files = {
        "a.csv": "007,mia,pc,1,2,3,4\ndog,mia,pc,1,2,3,4",
        "class [b]/week 2/b.csv": "007, Mia ,pc,1,2,3,4\nNA,MIA,pc,1,2,3,4\ndog,Mia,pc,1,2,3,4",
        "class [b]/week 3/b.csv": "dog,bo,m,1,2,3,4",
        "class [b]/c.xlsx": "",
        ".trash/d.csv": "007,zed,pc,1,2,3,4",
    }
    for name, rows in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(HEADER + rows)
    boxes, skipped = read_boxes_and_skips(tmp_path, DATA)
    assert boxes[["id", "user"]].to_numpy().tolist() == [["007", "mia"], ["NA", "mia"]]
    assert (
        skipped == [("class [b]/c.xlsx", "file among the boxes that is not CSV")] + [("dog", UNKNOWN_ID)] * 2
    )


@given(st.sampled_from(DATA), st.text("=-'\",;a\n", min_size=1).filter(lambda name: name == name.strip()))
def test_what_segaudit_writes_it_reads_back(tmp_path_factory, sample, user):
    boxes = pd.DataFrame([[sample.id, user, "mobile", 1.125, 2.0, 30.0, 40.0]], columns=COLUMNS)
    path = write_csv(boxes, tmp_path_factory.getbasetemp() / "written.csv")
    pd.testing.assert_frame_equal(read_boxes(path, DATA), boxes)


def draw(folder, name, size=(60, 80), colour=(0, 0, 1, 255)):
    picture = np.full((*size, 4), (0, 0, 0, 255), np.uint8)
    picture[12, 10:51] = picture[12:41, 10] = colour
    (folder / "user_masks").mkdir(exist_ok=True)
    Image.fromarray(picture).save(folder / "user_masks" / f"{name}.png")


def test_the_breps_layout_is_parsed_from_the_right(tmp_path, caplog):
    for folder, pixels in (("images", ellipse().image), ("masks", ellipse().mask)):
        (tmp_path / folder).mkdir()
        for name in ("BUID_1", "VOC_2007_1_32"):
            Image.fromarray(pixels).save(tmp_path / folder / f"{name}.png")
    data = load_dataset(tmp_path)
    draw(tmp_path, "BUID_1_1_00ab--12cd_m")
    draw(tmp_path, "VOC_2007_1_32_1_ff--01_p")
    draw(tmp_path, "BUID_1_1_ee--02_p", colour=(0, 0, 0, 255))
    for path in (tmp_path, tmp_path / "user_masks"):
        assert read_boxes(path, data).to_numpy().tolist() == [
            ["BUID_1", "00ab--12cd", "mobile", 10, 12, 50, 40],
            ["VOC_2007_1_32", "ff--01", "desktop", 10, 12, 50, 40],
        ]
    assert "nothing is drawn (1, such as 'BUID_1_1_ee--02_p.png')" in caplog.text


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("007_1_a--b_p", (120, 160), "is 160 x 120, unlike its image of 80 x 60"),
        ("007", (60, 80), "not named"),
    ],
)
def test_a_breps_picture_that_does_not_fit_is_named(tmp_path, name, size, message):
    draw(tmp_path, name, size)
    with pytest.raises(SegauditError, match=message):
        read_boxes(tmp_path, DATA)
