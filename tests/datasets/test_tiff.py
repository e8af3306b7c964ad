"""TIFF files as tifffile, ImageJ, GDAL and OpenCV write them."""

import cv2
import numpy as np
import pytest
import tifffile
from pictures import BAR, DISC, PHOTO, WHITE_DISC, folder, paint, same_masks, write

import segaudit as sa
from segaudit.datasets.filetypes import read_image
from segaudit.errors import SegauditError

GREY = PHOTO[..., 0]
PLANES = np.moveaxis(PHOTO, 2, 0)
RGB = {"photometric": "rgb"}
GREYS = {"photometric": "minisblack"}


def with_tiff(root, side, array, how, **options):
    (folder(root, "a") / side / "a.png").unlink()
    tifffile.imwrite(root / side / "a.tif", array, **how)
    return sa.load_dataset(root, **options)


@pytest.mark.parametrize(
    ("array", "how", "shown"),
    [
        (PLANES, RGB | {"planarconfig": "separate"}, PHOTO),
        (PLANES.astype(">u2"), RGB | {"planarconfig": "separate", "byteorder": ">"}, PHOTO),
        (PHOTO.astype(">f4") / 255, RGB | {"byteorder": ">"}, PHOTO),
        (PHOTO.astype(np.int64), RGB, PHOTO),
        (PHOTO.astype(np.float64), GREYS, PHOTO),
        (PHOTO, GREYS | {"planarconfig": "contig"}, PHOTO),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, PHOTO),
        (np.dstack([PHOTO, WHITE_DISC]), RGB | {"extrasamples": ["unspecified"]}, PHOTO),
        (PHOTO, {"compression": "lzw", "tile": (16, 16), "bigtiff": True}, PHOTO),
        (GREY.astype(">i4"), {"byteorder": ">"}, GREY[..., None]),
        (GREY[..., None], {}, GREY[..., None]),
        (255 - GREY, {"photometric": "miniswhite"}, GREY[..., None]),
    ],
)
def test_an_image_is_the_picture_that_a_viewer_shows(tmp_path, array, how, shown):
    assert (with_tiff(tmp_path, "images", array, how)[0].image == shown).all()


@pytest.mark.parametrize(
    ("array", "how"),
    [
        (DISC, {}),
        (WHITE_DISC, {"photometric": "miniswhite"}),
        (DISC.astype(np.int64), {}),
        (DISC.astype(">u2") * 300, {"byteorder": ">"}),
        (DISC.astype(np.float16), {}),
        (np.stack([WHITE_DISC] * 3), RGB | {"planarconfig": "separate"}),
        (DISC.astype(np.uint8), {"colormap": np.full((3, 256), 65535, np.uint16)}),
    ],
)
def test_a_mask_is_its_stored_values(tmp_path, array, how):
    assert same_masks(with_tiff(tmp_path, "masks", array, how), DISC)


def test_other_writers_and_misnamed_files(tmp_path):
    write(folder(tmp_path, "abc") / "images/a.png", cv2.imencode(".tif", PHOTO[..., ::-1])[1].tobytes())
    write(tmp_path / "masks/b.png", DISC, format="TIFF", compression="group4")
    write(tmp_path / "images/c.png", np.full_like(PHOTO, (200, 30, 90)), format="TIFF", compression="jpeg")
    data = sa.load_dataset(tmp_path)
    assert same_masks(data, DISC, DISC, DISC) and np.array_equal(data[0].image, PHOTO)
    assert np.abs(data[2].image.astype(int) - (200, 30, 90)).max() <= 2


def test_one_of_many_channels_has_to_be_chosen(tmp_path):
    channels, how = np.stack([GREY, 255 - GREY]), {"imagej": True, "metadata": {"axes": "CYX"}}
    with pytest.raises(SegauditError, match=r"2 channels\. Set `channel`"):
        with_tiff(tmp_path, "images", channels, how)
    assert np.array_equal(sa.load_dataset(tmp_path, channel=1)[0].image[..., 0], 255 - GREY)


def stacks(root, count, value=2, **how):
    labels = np.zeros((count, *DISC.shape), np.uint8)
    labels[0], labels[2] = paint((DISC, 1)), paint((BAR, value))
    for side, array in (("images", np.stack([GREY // (n + 1) for n in range(count)])), ("masks", labels)):
        (root / side).mkdir(exist_ok=True)
        if how.get("append"):
            for page in array:
                tifffile.imwrite(root / side / "s.tif", page, **how)
        else:
            tifffile.imwrite(root / side / "s.tif", array, **how)
    return root


CALIBRATED = {"resolution": (2, 4), "metadata": {"axes": "ZYX", "unit": "um", "spacing": 3}}


@pytest.mark.parametrize(
    ("how", "spacing"),
    [
        ({}, None),
        ({"append": True}, None),
        ({"ome": True}, None),
        ({"imagej": True}, None),
        ({"imagej": True, **CALIBRATED}, (0.003, 0.00025, 0.0005)),
    ],
)
def test_a_stack_is_a_volume(tmp_path, how, spacing):
    data = sa.load_dataset(stacks(tmp_path, 5, **how))
    assert data.ids == ["s/000", "s/002"] and data.groups == ["s", "s"] and same_masks(data, DISC, BAR)
    assert np.array_equal(data[1].image[..., 0], GREY // 3)
    assert data[1].slice.spacing == (spacing and pytest.approx(spacing))
    assert sa.load_dataset(tmp_path, spacing=(1, 2), slice_spacing=5)[0].slice.spacing == (5, 1, 2)


def test_three_slices_that_were_saved_as_colours_are_asked_about_if_bright(tmp_path):
    as_colours = RGB | {"planarconfig": "separate"}
    assert sa.load_dataset(stacks(tmp_path, 3, **as_colours)).ids == ["s/000", "s/002"]
    with pytest.raises(SegauditError, match=r"3 slices or one colour picture.*`stacks`"):
        sa.load_dataset(stacks(tmp_path, 3, 200, **as_colours))
    assert sa.load_dataset(tmp_path, stacks=True).ids == ["s/000", "s/002"]


def test_a_damaged_header_never_gives_a_traceback(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", PHOTO, compression="lzw")
    whole, refused = path.read_bytes(), 0
    for place in range(4, 200):
        path.write_bytes(whole[:place] + b"\0" + whole[place + 1 :])
        try:
            read_image(str(path))
        except SegauditError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("length", [4, 8, 60, 150, 3000])
def test_a_file_cut_short_is_skipped(tmp_path, length):
    with_tiff(tmp_path, "images", PHOTO, {"compression": "lzw"})
    write(folder(tmp_path, "b") / "images/a.tif", (tmp_path / "images/a.tif").read_bytes()[:length])
    data = sa.load_dataset(tmp_path)
    assert data.ids == ["b"] and data.skipped[0][1].startswith("unreadable file: images/a.tif")
