"""Images as people save them are read as a viewer shows them."""

import struct
import zlib

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from pictures import BAR, COLUMNS, DISC, HEIGHT, PHOTO, ROWS, WHITE_DISC, WIDTH, paint, same_masks, write
from PIL import Image, ImageOps

import segaudit as sa
from segaudit.datasets import pixels
from segaudit.datasets.sample import Slice
from segaudit.errors import SegauditError

PICTURE = Image.fromarray(PHOTO)
RAMP = (ROWS * WIDTH + COLUMNS) / (HEIGHT * WIDTH - 1)


def with_image(root, name, image=None, mask=WHITE_DISC, how=None, **options):
    if image is not None:
        write(root / "images" / name, image, **how or {})
    write(root / "masks/a.png", mask)
    (sample,) = sa.load_dataset(root, **options)
    assert sample.image.dtype == np.uint8 and sample.image.shape == (*sample.mask.shape, 3)
    return sample


@pytest.mark.parametrize(
    ("name", "mode", "kind"),
    [
        *[("a.png", mode, "PNG") for mode in ("1", "L", "LA", "P", "RGBA")],
        ("a.tif", "CMYK", "TIFF"),
        ("a.jpg", "RGB", "PNG"),
        ("a.jpg", "P", "GIF"),
        ("a.JPG", "RGB", "PNG"),
        ("a.bmp", "RGB", "BMP"),
    ],
)
def test_modes_and_misnamed_formats(tmp_path, name, mode, kind):
    picture = PICTURE.convert(mode)
    sample = with_image(tmp_path, name, picture, how={"format": kind})
    assert np.array_equal(sample.image, picture.convert("RGB"))


def test_a_cmyk_jpeg_keeps_its_colours(tmp_path):
    sample = with_image(tmp_path, "a.jpg", Image.new("RGB", (WIDTH, HEIGHT), (200, 30, 90)).convert("CMYK"))
    assert np.abs(sample.image.astype(int) - (200, 30, 90)).max() <= 2


def test_transparent_pixels_show_white(tmp_path):
    sample = with_image(tmp_path, "a.png", np.dstack([PHOTO, WHITE_DISC]))
    assert np.array_equal(sample.image, np.where(DISC[..., None], PHOTO, 255))


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.png", np.rint(RAMP * 4095).astype(np.uint16)),
        ("a.tif", np.rint(RAMP * 4095).astype(">u2")),
        ("a.tif", (RAMP * 3000 - 1000).astype(np.float32)),
        ("a.npy", RAMP * 3000 - 1000),
        ("a.npy", RAMP * 1e-3),
        ("a.npy", np.stack([RAMP * 4 - 2] * 3)),
    ],
)
def test_deep_images_are_stretched_between_percentiles(tmp_path, name, image):
    expected = ((RAMP - 0.005) / 0.99).clip(0, 1) * 255
    assert np.abs(with_image(tmp_path, name, image).image - expected[..., None]).max() < 0.6


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_twelve_bit_colour_keeps_its_depth_and_channel_order(tmp_path, name):
    deep = np.dstack([RAMP * 4095, 0 * RAMP, RAMP * 2000]).astype(np.uint16)
    write(tmp_path / "images" / name, cv2.imencode(name[1:], deep[..., ::-1])[1].tobytes())
    image = with_image(tmp_path, name, window=(0, 4095)).image
    assert np.abs(image - deep / 4095 * 255).max() < 0.6


@pytest.mark.parametrize(
    "array", [PHOTO / 255, PHOTO.astype(np.float32), PHOTO.astype(int), PHOTO.transpose(2, 0, 1)]
)
def test_arrays_in_the_usual_ranges_are_the_photograph(tmp_path, array):
    assert np.array_equal(with_image(tmp_path, "a.npy", array).image, PHOTO)


def test_a_hot_pixel_or_a_nan_does_not_blacken_the_image(tmp_path):
    image = RAMP * 900
    image[0, :2] = 60000, np.nan
    assert 120 < with_image(tmp_path, "a.npy", image).image.mean() < 135


def test_a_tiny_bright_object_on_a_flat_ground_stays_visible(tmp_path):
    image = np.full((HEIGHT, WIDTH), 400, np.uint16)
    image[3, 3] = 900
    assert np.array_equal(with_image(tmp_path, "a.png", image).image[..., 0], (image == 900) * 255)


def test_a_window_sets_black_and_white(tmp_path):
    scan = paint((DISC, 40), (BAR, 1000), ground=-1000, dtype=np.int16)
    image = with_image(tmp_path, "a.npy", scan, window=(-160, 240)).image
    assert np.array_equal(image[..., 0], paint((DISC, 128), (BAR, 255)))


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_exif_rotation_is_applied_as_pillow_applies_it(tmp_path, name, orientation):
    write(tmp_path / "images" / name, PHOTO, **turned(orientation))
    # Pillow 10 turns a TIFF twice, so the same pixels are given to it as a PNG.
    twin = write(tmp_path / name.replace("tif", "png"), PHOTO, **turned(orientation))
    upright = np.array(ImageOps.exif_transpose(Image.open(twin)))
    sample = with_image(tmp_path, name, mask=upright[..., 0] > 200)
    assert np.array_equal(sample.image, upright) and np.array_equal(sample.mask, upright[..., 0] > 200)


def test_a_deep_colour_tiff_is_turned_once(tmp_path):
    (tmp_path / "images").mkdir()
    tifffile.imwrite(tmp_path / "images/a.tif", PHOTO.astype(np.uint16), extratags=[(274, "H", 1, 6)])
    assert np.array_equal(with_image(tmp_path, "a.tif", mask=DISC.T).image, np.rot90(PHOTO, -1))


def test_a_mask_that_fits_only_the_stored_frame_keeps_it(tmp_path):
    sample = with_image(tmp_path, "a.png", PHOTO, how=turned(6))
    assert np.array_equal(sample.image, PHOTO) and np.array_equal(sample.mask, DISC)


def test_a_mask_with_the_same_rotation_turns_with_its_image(tmp_path):
    write(tmp_path / "images/a.png", PHOTO, **turned(3))
    write(tmp_path / "masks/a.png", WHITE_DISC, **turned(3))
    (sample,) = sa.load_dataset(tmp_path)
    assert np.array_equal(sample.image[sample.mask], PHOTO[DISC][::-1])


def test_different_sizes_name_both_files_and_both_sizes(tmp_path):
    with pytest.raises(SegauditError, match=r"images.a\.png is 56 x 40.*masks.a\.png is 50 x 30"):
        with_image(tmp_path, "a.png", PHOTO, mask=WHITE_DISC[:30, :50])


@pytest.mark.parametrize("side", [10_001, 50_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    png = write(tmp_path / "small.png", PHOTO).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(SegauditError, match="limit of 100 megapixels"):
        with_image(tmp_path, "a.png", png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_stacks_are_not_read_as_their_first_page(tmp_path):
    with pytest.raises(SegauditError, match="stack of pages"):
        with_image(tmp_path / "tiff", "a.tif", PHOTO, how={"save_all": True, "append_images": [PICTURE]})
    with pytest.raises(SegauditError, match=r"shape \(40, 56, 4\)"):
        with_image(tmp_path / "array", "a.npy", np.zeros((HEIGHT, WIDTH, 4)))


SCAN = np.stack([RAMP.T * 1000 * step - 1000 for step in (1, 2, 3)], axis=2).astype(np.int16)
ORGANS = np.stack([paint((DISC, 0)).T, paint((DISC, 1), (BAR, 2)).T, paint((BAR, 2)).T], axis=2)
AFFINE = np.array([[-0.5, 0, 0, 90], [0, 2, 0, -40], [0, 0, 5, 7], [0, 0, 0, 1]])


def nifti(root, mask=None, image=None, name="liver"):
    for side, volume in (("imagesTr", image), ("labelsTr", mask)):
        (root / side).mkdir(parents=True, exist_ok=True)
        default = nibabel.Nifti1Image(SCAN if side == "imagesTr" else ORGANS, AFFINE)
        nibabel.save(default if volume is None else volume, root / side / f"{name}.nii.gz")
    return root


def test_a_volume_is_one_group_of_slices_with_classes_and_spacing(tmp_path):
    data = sa.load_dataset(nifti(tmp_path), classes={1: "tumour"}, window=(-1000, 2000))
    assert data.ids == ["liver/001#1", "liver/001#2", "liver/002"] and same_masks(data, DISC, BAR, BAR)
    assert data.skipped == [("liver/000", "empty mask")] and data.labels == ["tumour", "2", "2"]
    assert {(sample.group, sample.spacing) for sample in data} == {("liver", (2.0, 0.5))}
    assert np.abs(data[2].image[..., 0] - RAMP * 255).max() < 0.7


def test_a_slice_knows_its_place_and_volumes_are_drawn_whole(tmp_path):
    for name in ("p1_a", "p1_b", "p2_a"):
        nifti(tmp_path, name=name)
    nifti(tmp_path, nibabel.Nifti1Image(0 * ORGANS, AFFINE), name="p2_b")
    data = sa.load_dataset(tmp_path, groups=r"p\d")
    assert data.by_id("p1_b/002").slice == Slice("p1_b", 2, 3, (5, 2, 0.5)) and data.has_volumes
    for seed in range(4):
        two, every = data.draw_volumes(2, seed), data.draw_volumes(None, seed)
        assert two.ids == every.ids[:6] and sorted(every.ids) == data.ids and set(two.groups) == {"p1", "p2"}
        assert [place.index for place in two.slices] == [1, 1, 2] * 2
    with pytest.raises(SegauditError, match="from a part"):
        data.draw(4).draw_volumes(1)


def test_slices_share_their_volumes_scale(tmp_path):
    data = sa.load_dataset(nifti(tmp_path))
    low, high = np.percentile(SCAN, [0.5, 99.5])
    assert (
        np.abs(data[0].image[..., 0] - ((SCAN[..., 1].T - low) / (high - low)).clip(0, 1) * 255).max() < 0.6
    )


def test_another_axis_and_other_units(tmp_path):
    image = nibabel.Nifti1Image(SCAN, AFFINE)
    image.header.set_xyzt_units("micron")
    sample = sa.load_dataset(nifti(tmp_path, image=image), axis=0).by_id("liver/015")
    assert np.array_equal(sample.mask, ORGANS[15].T == 1) and sample.spacing == pytest.approx((0.005, 0.002))


def test_a_header_with_no_spacing_gives_none(tmp_path):
    bare = [nibabel.Nifti1Image(array, np.eye(4)) for array in (ORGANS, SCAN)]
    assert sa.load_dataset(nifti(tmp_path, *bare))[0].spacing is None
    assert sa.load_dataset(tmp_path, spacing=(3, 4))[0].spacing == (3, 4)


@pytest.mark.parametrize(
    "mask",
    [
        nibabel.as_closest_canonical(nibabel.Nifti1Image(ORGANS, AFFINE)),
        nibabel.Nifti1Image(ORGANS, AFFINE).as_reoriented(np.array([[2, 1], [0, -1], [1, 1]])),
        nibabel.Nifti1Image(ORGANS, np.eye(4)),
        nibabel.Nifti1Image(ORGANS[..., None].astype(np.float32), AFFINE),
    ],
)
def test_a_mask_volume_saved_in_another_way_lines_up(tmp_path, mask):
    assert same_masks(sa.load_dataset(nifti(tmp_path, mask)), DISC, BAR, BAR)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (nibabel.Nifti1Image(ORGANS[..., :2], AFFINE), "56 x 40 x 3.*56 x 40 x 2"),
        (nibabel.Nifti1Image(ORGANS, AFFINE + np.outer([9, 0, 0, 0], [0, 0, 0, 1])), "different places"),
        (nibabel.Nifti1Image(np.stack([ORGANS] * 2, axis=3), AFFINE), "Save one channel"),
        (nibabel.Nifti1Image(np.where(ORGANS == 2, 255, ORGANS), AFFINE), "0, 1, 255"),
    ],
)
def test_a_mask_volume_that_does_not_fit_is_refused(tmp_path, mask, message):
    with pytest.raises(SegauditError, match=message):
        sa.load_dataset(nifti(tmp_path, mask))


def test_a_volume_overwritten_or_damaged(tmp_path):
    data = sa.load_dataset(nifti(tmp_path))
    before = data.fingerprints()
    nifti(tmp_path, nibabel.Nifti1Image(np.roll(ORGANS, 1, axis=0), AFFINE))
    assert not set(before) & set(data.fingerprints())
    write(nifti(tmp_path, name="cut") / "imagesTr/cut.nii.gz", b"<html>")
    assert sa.load_dataset(tmp_path).skipped[0][1].startswith("unreadable file: imagesTr/cut.nii.gz")


def test_an_oversized_volume_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "MAX_VOXELS", SCAN.size - 1)
    with pytest.raises(SegauditError, match="limit of 6,719 voxels"):
        sa.load_dataset(nifti(tmp_path))
