"""Masks as people save them give the clean result, or a message that names the setting."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import BAND, BAR, COLUMNS, DISC, PHOTO, ROWS, WHITE_DISC, indexed, paint, same_masks, with_mask
from PIL import Image, ImageFilter

from segaudit.datasets import masks
from segaudit.datasets.options import DataOptions
from segaudit.datasets.pixels import Raster
from segaudit.errors import SegauditError

RED, GREEN, WHITE = (255, 0, 0), (0, 160, 0), (255, 255, 255)
GREYS = np.repeat(np.arange(256), 3)
PICTURE = Image.fromarray(WHITE_DISC)
SOFT = np.array(PICTURE.filter(ImageFilter.GaussianBlur(1)))


def through_jpeg(array, quality=75):
    Image.fromarray(array).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


ONE_OBJECT = {
    "0/1": (paint((DISC, 1)), ".png"),
    "0/255": (WHITE_DISC, ".png"),
    "1-bit": (DISC, ".png"),
    "16-bit": (paint((DISC, 65535), dtype=np.uint16), ".png"),
    "16-bit 0/1": (paint((DISC, 1), dtype=np.uint16), ".png"),
    "32-bit": (paint((DISC, 70000), dtype=np.int32), ".tif"),
    "RGB": (PICTURE.convert("RGB"), ".png"),
    "RGB 0/1": (paint((DISC, (1, 1, 1))), ".bmp"),
    "red": (paint((DISC, RED)), ".png"),
    "RGBA with solid alpha": (PICTURE.convert("RGBA"), ".png"),
    "grey with solid alpha": (PICTURE.convert("LA"), ".png"),
    "cut-out": (np.dstack([PHOTO, WHITE_DISC]), ".png"),
    "black cut-out": (np.dstack([0 * PHOTO, WHITE_DISC]), ".png"),
    "grey cut-out": (np.dstack([PHOTO[..., 0], WHITE_DISC]), ".png"),
    "palette cut-out": (Image.fromarray(np.dstack([PHOTO, WHITE_DISC])).quantize(64), ".png"),
    "palette 0/255": (PICTURE.convert("P"), ".png"),
    "palette 0/1": (indexed(paint((DISC, 1)), [0, 0, 0, 128, 0, 0]), ".png"),
    "GIF": (WHITE_DISC, ".gif"),
    "float TIFF": (DISC.astype(np.float32), ".tiff"),
    "bool array": (DISC, ".npy"),
    "int64 array": (DISC.astype(np.int64), ".npy"),
    "array with a channel": (DISC[None].astype(float), ".npy"),
    "probabilities": (np.where(DISC, 0.9, 0.0), ".npy"),
}


@pytest.mark.parametrize("form", ONE_OBJECT)
def test_every_form_of_a_binary_mask_is_the_same_object(tmp_path, form):
    clean, data = with_mask(tmp_path / "clean", WHITE_DISC), with_mask(tmp_path / "other", *ONE_OBJECT[form])
    assert same_masks(data, DISC) and not data[0].ignore.any()
    assert (data.ids, data.fingerprints()) == (["a"], clean.fingerprints())


@pytest.mark.parametrize("quality", [30, 75, 95])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_mask_that_went_through_jpeg_is_cut_at_the_midpoint(tmp_path, quality, suffix):
    noisy = through_jpeg(WHITE_DISC, quality)
    assert DISC.sum() == 317 and (noisy > 0).sum() > 450
    data = with_mask(tmp_path, WHITE_DISC if suffix == ".jpg" else noisy, suffix, {"quality": quality})
    assert same_masks(data, DISC)


def test_a_red_jpeg_mask_is_one_object(tmp_path):
    (sample,) = with_mask(tmp_path, paint((DISC, RED)), ".jpg")
    assert (sample.mask != DISC).sum() <= 10


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (SOFT, ".png"),
        (SOFT.astype(np.uint16) * 257, ".png"),
        (np.dstack([SOFT, 0 * SOFT, 0 * SOFT]), ".png"),
        (np.dstack([PHOTO, SOFT]), ".png"),
        (indexed(255 - SOFT, GREYS[::-1]), ".png"),
        (SOFT, ".gif"),
        (SOFT / 255, ".npy"),
    ],
)
def test_soft_edges_are_cut_at_the_midpoint(tmp_path, mask, suffix):
    assert same_masks(with_mask(tmp_path, mask, suffix), SOFT > 127)


@given(st.floats(2, 15), st.floats(2, 15), st.floats(0, 1), st.sampled_from([4, 8, 16]))
def test_any_anti_aliased_ellipse_is_one_object(across, down, shift, factor):
    rows, columns = np.mgrid[: 40 * factor, : 40 * factor] / factor - 20 - shift
    cover = ((rows / down) ** 2 + (columns / across) ** 2 <= 1).reshape(40, factor, 40, factor).mean((1, 3))
    grey = np.rint(cover * 255).astype(np.uint8)
    labels = masks.read_labels(Raster(grey), DataOptions(), "a.png")
    assert np.array_equal(labels.codes == labels.objects[0], grey > 127) and len(labels.objects) == 1


@given(
    st.lists(
        st.tuples(st.integers(1, 254), st.integers(1, 4)), min_size=1, max_size=9, unique_by=lambda o: o[0]
    )
)
def test_any_separate_labels_are_kept_however_small(objects):
    array = np.zeros((8, 60), np.uint8)
    for place, (value, size) in enumerate(objects):
        array[1 : 1 + size, 6 * place + 1 : 6 * place + 1 + size] = value
    labels = masks.read_labels(Raster(array), DataOptions(), "a.png")
    assert labels.objects == sorted(value for value, _ in objects) and np.array_equal(labels.codes, array)


@pytest.mark.parametrize("palette", [GREYS, np.zeros(768), [0, 0, 0, *[200, 10, 10] * 255]])
def test_a_palette_is_read_by_index_and_255_is_ignored(tmp_path, palette):
    data = with_mask(tmp_path, indexed(paint((DISC, 1), (BAR, 2), (BAND, 255)), palette))
    assert data.ids == ["a#1", "a#2"] and same_masks(data, DISC, BAR)
    assert all(np.array_equal(sample.ignore, BAND) for sample in data)


def test_a_transparent_ground_does_not_merge_the_indices_of_a_palette(tmp_path):
    mask = indexed(paint((DISC, 1), (BAR, 2)), [0, 0, 0, *RED, *GREEN])
    assert same_masks(with_mask(tmp_path, mask, how={"transparency": 0}), DISC, BAR)


@pytest.mark.parametrize(
    ("mask", "ids"),
    [
        (paint((DISC, 3), (BAR, 7)), ["a#3", "a#7"]),
        (paint((DISC, 100), (BAR, 200)), ["a#100", "a#200"]),
        (paint((DISC, 300), (BAR, 26001), dtype=np.uint16), ["a#300", "a#26001"]),
        (paint((DISC, GREEN), (BAR, RED)), ["a#00a000", "a#ff0000"]),
        (paint((DISC, RED), (BAR, WHITE)), ["a#ff0000", "a#ffffff"]),
        (paint((DISC, (250, 0, 0)), (BAR, RED)), ["a#fa0000", "a#ff0000"]),
    ],
)
def test_each_value_or_colour_is_an_object(tmp_path, mask, ids):
    data = with_mask(tmp_path, mask)
    assert data.ids == ids and same_masks(data, DISC, BAR)


def test_the_void_colour_of_voc_is_ignored_in_an_rgb_mask(tmp_path):
    data = with_mask(tmp_path, paint((DISC, (128, 0, 0)), (BAND, (224, 224, 192))))
    assert same_masks(data, DISC) and np.array_equal(data[0].ignore, BAND)


def test_a_few_stray_pixels_are_not_objects(tmp_path):
    mask = paint((DISC, WHITE))
    mask[16, 15], mask[2, 50] = (255, 0, 255), (40, 40, 40)
    assert same_masks(with_mask(tmp_path, mask), DISC)


TRIMAP = paint((DISC, 255), (BAND, 128))
RESIZED = np.array(
    Image.fromarray(paint((DISC, 3), (BAR, 7))).resize((28, 20)).resize((56, 40), Image.BILINEAR)
)
ON_GLASS = np.dstack([paint((DISC, GREEN), (BAR, RED), ground=9), paint((DISC | BAR, 255))])
LIGHT_FIRST = indexed(paint((~DISC, 1)), [*WHITE, 0, 0, 0])


@pytest.mark.parametrize(
    ("mask", "message", "options", "objects"),
    [
        (TRIMAP, "0, 128, 255.*`ignore: 128`", {"ignore": 128}, [DISC]),
        (TRIMAP, "`masks: labels`", {"masks": "labels"}, [BAND, DISC]),
        (TRIMAP, "`masks: merged`", {"masks": "merged"}, [BAND | DISC]),
        (
            paint((DISC, 1), (BAR, 2), (BAND, 255)),
            "0, 1, 2, 255.*`ignore: 255`",
            {"ignore": 255},
            [DISC, BAR],
        ),
        (paint((DISC, 1), (BAND, 3), ground=2), "1, 2, 3 and no 0", {"background": 2, "ignore": 3}, [DISC]),
        (paint((DISC, GREEN), (BAR, RED), ground=255), "0xffffff and no 0", {"background": 255}, [DISC, BAR]),
        (255 - WHITE_DISC, "inverted.*`background`", {"background": 255}, [DISC]),
        (255 - WHITE_DISC, "or to 0", {"background": 0}, [~DISC]),
        (255 - SOFT, "inverted", {"background": 255}, [SOFT > 127]),
        (paint((DISC, 1), (BAND, -1), dtype=np.int32), "`ignore: -1`", {"ignore": -1}, [DISC]),
        (ON_GLASS, "2 flat colours", {"masks": "labels"}, [DISC, BAR]),
        (ON_GLASS, "`masks: merged`", {"masks": "merged"}, [DISC | BAR]),
        (LIGHT_FIRST, "index 0 as light.*`masks: soft`", {"masks": "soft"}, [DISC]),
    ],
)
def test_an_ambiguous_mask_names_the_setting_that_decides(tmp_path, mask, message, options, objects):
    suffix = ".npy" if getattr(mask, "dtype", None) == np.int32 else ".png"
    with pytest.raises(SegauditError, match=f"a{suffix}.*{message}"):
        with_mask(tmp_path, mask, suffix)
    assert same_masks(with_mask(tmp_path, mask, suffix, **options), *objects)


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (RESIZED, ".png"),
        (paint((DISC, 100), (BAR, 255)), ".jpg"),
        (paint((DISC, GREEN), (BAR, RED)), ".jpg"),
        (paint((DISC, 1), (BAR, 2)), ".jpg"),
        (through_jpeg(paint((DISC, 100), (BAR, 200))), ".png"),
        (PHOTO, ".png"),
        (PHOTO[..., 0], ".png"),
        (PHOTO[..., 0], ".jpg"),
        ((ROWS + 3 * COLUMNS).astype(np.uint8), ".png"),
        (SOFT / 85, ".npy"),
        (np.where(DISC, np.nan, 0), ".npy"),
    ],
)
def test_damaged_labels_and_photographs_are_not_taken_for_masks(tmp_path, mask, suffix):
    with pytest.raises(SegauditError, match=r"blend|interpolation|NaN"):
        with_mask(tmp_path, mask, suffix)


@pytest.mark.parametrize(
    ("border", "mask", "ignore"),
    [("ignored", DISC, BAND), ("background", DISC, DISC & BAND), ("object", DISC | BAND, DISC & BAND)],
)
def test_border_rules(tmp_path, border, mask, ignore):
    (sample,) = with_mask(tmp_path, TRIMAP, ignore=128, border=border)
    assert np.array_equal(sample.mask, mask) and np.array_equal(sample.ignore, ignore)


def test_a_border_cannot_join_one_of_several_objects(tmp_path):
    data = with_mask(tmp_path, paint((DISC, 1), (BAR, 2), (BAND, 9)), ignore=9, border="object")
    with pytest.raises(SegauditError, match="one object an image"):
        data[0]


def test_components_and_classes(tmp_path):
    corner = (ROWS == 34) & (COLUMNS == 52)
    mask = paint((DISC | BAR | corner, 1), (BAND, 2))
    data = with_mask(tmp_path, mask, components=True, classes={1: "cyst"})
    assert data.ids == ["a#1.1", "a#1.2", "a#2"] and data.labels == ["cyst", "cyst", None]
    assert same_masks(data, DISC, BAR | corner, BAND)


@pytest.mark.parametrize("mask", [(ROWS == 0) & (COLUMNS == 0), ROWS >= 0, BAND])
@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_one_pixel_the_whole_image_and_a_ring_are_objects(tmp_path, mask, suffix):
    assert same_masks(with_mask(tmp_path, paint((mask, 255)), suffix), mask)


def test_too_many_objects_are_refused(tmp_path):
    values = np.arange(110 * 110, dtype=np.uint16).reshape(110, 110)
    with pytest.raises(SegauditError, match="limit of 10,000 objects"):
        masks.read_labels(Raster(values), DataOptions(masks="labels"), "a.png")
