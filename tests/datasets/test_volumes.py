"""Volumes as SimpleITK, 3D Slicer, nnU-Net and MedSAM write them, and the window of a CT."""

import json
import pickle
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as itk
from hypothesis import given
from hypothesis import strategies as st
from pictures import BAND, BAR, DISC, PHOTO, paint, same_masks, write
from studies import write_model

import segaudit as sa
from segaudit.datasets.alignment import place
from segaudit.datasets.intensities import SOFT_TISSUE, choose_window
from segaudit.datasets.pixels import Volume
from segaudit.errors import SegauditError

BODY = np.pad(np.ones((34, 52), bool), ((3, 3), (2, 2)))
SLICE = paint((BODY, 60), (DISC, 90), (BAR, 900), ground=-1000, dtype=np.int16)
CT = np.stack([SLICE + level for level in range(5)])
LABELS = np.stack([0 * DISC, DISC, DISC + 2 * BAR, 0 * DISC, 0 * DISC]).astype(np.uint8)
AFFINE = np.array([[-0.5, 0, 0, 90], [0, 2, 0, -40], [0, 0, 5, 7], [0, 0, 0, 1]])


def placed(array):
    image = itk.GetImageFromArray(array)
    image.SetSpacing((0.5, 2, 5))
    image.SetOrigin((-90, 40, 7))
    return image


def save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(image, nibabel.Nifti1Image):
        return nibabel.save(image, path)
    return itk.WriteImage(placed(image) if isinstance(image, np.ndarray) else image, path)


def dicom(folder, ending=".dcm", series="1.2.3", scan=CT):
    """The files' names are in the opposite order to their positions."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = itk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for index in range(len(scan)):
        picture = placed(scan)[:, :, index]
        tags = {"0008|0060": "CT", "0020|000e": series, "0020|0032": f"-90\\40\\{7 + 5 * index}"}
        for tag, value in (tags | {"0020|0037": "1\\0\\0\\0\\1\\0"}).items():
            picture.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"IM{9 - index}{ending}"))
        writer.Execute(picture)


def assert_is_the_scan(data):
    assert same_masks(data, DISC, DISC, BAR) and len(set(data.groups)) == 1
    assert [at.index for at in data.slices] == [1, 2, 2] and data[0].slice.spacing == (5, 2, 0.5)
    assert np.array_equal(data[1].image[..., 0], np.rint((CT[2].clip(-160, 240) + 160) / 400 * 255))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/c.nrrd", "masks/c.nrrd"),
        ("images/c.mha", "masks/c.nii.gz"),
        ("images/c.nii.gz", "masks/c.mhd"),
        ("c.nrrd", "c.seg.nrrd"),
        ("case_00000/imaging.nii.gz", "case_00000/segmentation.nii.gz"),
        ("volume-3.nii", "segmentation-3.nii"),
    ],
)
def test_any_two_types_of_volume_pair_up(tmp_path, image, mask):
    save(tmp_path / image, CT)
    save(tmp_path / mask, LABELS)
    assert_is_the_scan(sa.load_dataset(tmp_path))


@pytest.mark.parametrize(
    ("series", "ending", "mask"),
    [
        ("images/c", ".dcm", "masks/c.nii.gz"),
        ("images/c/study/series", "", "masks/c.nrrd"),
        ("images", ".dcm", "masks/c.nrrd"),
        ("c", ".dcm", "c_mask.mha"),
        ("c/dicom", ".dcm", "c/label.nrrd"),
        ("c", ".dcm", "c/Segmentation.seg.nrrd"),
    ],
)
def test_a_dicom_series_is_in_the_order_of_its_positions(tmp_path, series, ending, mask):
    dicom(tmp_path / series, ending)
    save(tmp_path / mask, LABELS)
    assert_is_the_scan(sa.load_dataset(tmp_path))


def test_a_dicom_series_that_is_overwritten_or_mixed(tmp_path):
    dicom(tmp_path / "images/c")
    save(tmp_path / "masks/c.nrrd", LABELS)
    data = sa.load_dataset(tmp_path)
    before = data.fingerprints()
    dicom(tmp_path / "images/c", scan=CT + 9)
    assert not set(before) & set(data.fingerprints())
    dicom(tmp_path / "images/c", "0.dcm", "1.2.4")
    with pytest.raises(SegauditError, match="2 DICOM series"):
        sa.load_dataset(tmp_path)


def test_a_dicom_file_with_a_picture_for_a_mask(tmp_path):
    dicom(tmp_path / "images")
    write(tmp_path / "masks/IM8.png", DISC)
    (sample,) = sa.load_dataset(tmp_path)
    assert np.array_equal(sample.mask, DISC) and sample.spacing == (2, 0.5) and sample.image[16, 15, 0] == 160


def test_the_extra_is_named(tmp_path, monkeypatch):
    save(tmp_path / "c.nrrd", CT)
    save(tmp_path / "c_mask.nrrd", LABELS)
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(SegauditError, match=r"extra \[itk\]: pip install SimpleITK"):
        sa.load_dataset(tmp_path)


def test_slicers_segments_overlap_in_layers_and_are_cropped(tmp_path):
    layers = placed(
        np.stack([LABELS, np.uint8((LABELS == 1) | (BAND & (LABELS == 1).any((1, 2), keepdims=True)))], 3)
    )
    layers = layers[2:54, 3:36, 1:3]
    for number, (name, layer, value) in enumerate([("lesion", 0, 1), ("bone", 0, 2), ("margin", 1, 1)]):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            layers.SetMetaData(f"Segment{number}_{key}", str(text))
    save(tmp_path / "c.nrrd", CT)
    save(tmp_path / "c.seg.nrrd", layers)
    data = sa.load_dataset(tmp_path)
    assert data.labels == ["lesion", "margin", "lesion", "bone", "margin"]
    assert same_masks(data, DISC, DISC | BAND, DISC, BAR, DISC | BAND)


@given(
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([1, -1])] * 3),
    st.tuples(*[st.tuples(st.integers(1, 2), st.integers(3, 5))] * 3),
)
def test_any_crop_in_any_orientation_goes_back_where_nibabel_took_it_from(axes, directions, bounds):
    whole, crop = np.arange(1, 211, dtype=np.int16).reshape(5, 6, 7), tuple(slice(*ends) for ends in bounds)
    saved = nibabel.Nifti1Image(whole, AFFINE).slicer[crop].as_reoriented(np.c_[axes, directions])
    image, mask = Volume(whole.shape, list, affine=AFFINE), Volume(saved.shape, list, affine=saved.affine)
    back = place(image, mask, ("image", "mask"), None).apply(np.asarray(saved.dataobj), whole.shape, 0)
    assert np.array_equal(back[crop], whole[crop]) and np.count_nonzero(back) == whole[crop].size


@pytest.mark.parametrize(("align", "mask"), [("directions", DISC), ("voxels", DISC[:, ::-1])])
def test_a_flip_about_an_origin_of_zero_is_asked_about(tmp_path, align, mask):
    save(tmp_path / "c.nii", nibabel.Nifti1Image(CT.T, np.diag([0.5, 2, 5, 1])))
    save(tmp_path / "c_mask.nii", nibabel.Nifti1Image(LABELS.T[::-1], np.diag([-0.5, 2, 5, 1])))
    with pytest.raises(SegauditError, match=r"`align: voxels`.*`align: directions`"):
        sa.load_dataset(tmp_path)
    assert np.array_equal(sa.load_dataset(tmp_path, align=align)[0].mask, mask)


def test_an_odd_unit_code_gets_one_line(tmp_path):
    image = nibabel.Nifti1Image(CT.T, AFFINE)
    save(tmp_path / "c_mask.nii", nibabel.Nifti1Image(LABELS.T, AFFINE))
    image.header["xyzt_units"] = 2 + 56  # millimetres, and no known unit of time
    save(tmp_path / "c.nii", image)
    assert sa.load_dataset(tmp_path)[0].spacing == (2, 0.5)
    image.header["xyzt_units"] = 5
    save(tmp_path / "c.nii", image)
    with pytest.raises(SegauditError, match=r"unit code 5.*`spacing`"):
        sa.load_dataset(tmp_path)
    assert sa.load_dataset(tmp_path, spacing=(1, 1))[0].spacing == (1, 1)


def test_a_lesion_30_hu_from_its_organ_shows(tmp_path):
    write(tmp_path / "a.npy", SLICE)
    write(tmp_path / "a_mask.npy", DISC)
    data = sa.load_dataset(tmp_path)
    assert data[0].image[16, 15, 0] - data[0].image[5, 45, 0] == 19 and "-160 to 240 HU" in data.intensities
    assert "from -1000 to 400" in sa.load_dataset(tmp_path, window=(-1000, 400)).intensities


NOISE = np.random.default_rng(0).normal(size=CT.shape)


@pytest.mark.parametrize(
    ("values", "is_ct"),
    [
        (CT + 20 * NOISE, True),
        (np.where(BODY, CT, -3024), True),
        (np.where(BODY, CT, -100), True),
        (CT + 1024, False),
        (CT / 500, False),
        *[(NOISE * spread, False) for spread in (30, 150, 300, 1000)],
        (np.where(BODY, 600, 0) + 30 * NOISE, False),
    ],
)
def test_hounsfield_units_are_told_from_other_values(values, is_ct):
    assert (choose_window(values, None) == SOFT_TISSUE) == is_ct


def nnunet(root, about, images):
    write(root / "dataset.json", json.dumps(about).encode("utf-8-sig"))
    for name, image in images.items():
        save(root / "imagesTr" / name, image)
    save(root / "labelsTr/c.nii.gz", LABELS)
    return root


def test_nnunets_regions_are_the_objects_and_a_channel_can_be_named(tmp_path):
    about = {"channel_names": {"0": "PET", "1": "CT"}, "labels": {"background": 0, "all": [1, 2], "core": 2}}
    data = sa.load_dataset(nnunet(tmp_path, about, {"c_0000.nii.gz": 0 * CT, "c_0001.nii.gz": CT}))
    assert data.labels == ["all", "all", "core"] and same_masks(data, DISC, DISC | BAR, BAR)
    assert "the channel PET" in data.intensities and {reason for _, reason in data.skipped} == {"empty mask"}
    chosen = sa.load_dataset(tmp_path, channel="ct")
    assert chosen.intensities == SOFT_TISSUE.rule
    assert pickle.loads(pickle.dumps(chosen[:1])).fingerprints() == chosen.fingerprints()[:1]


def test_the_decathlons_labels_and_channels(tmp_path):
    about = {"modality": {"0": "FLAIR", "1": "CT"}, "labels": {"0": "background", "1": "edema", "2": "core"}}
    both = itk.JoinSeries([placed(0 * CT), placed(CT)])
    assert sa.load_dataset(nnunet(tmp_path, about, {"c.nii.gz": both})).labels == ["edema", "edema", "core"]
    assert_is_the_scan(sa.load_dataset(tmp_path, channel="CT"))


def test_one_of_a_cases_images_has_to_be_chosen(tmp_path):
    for name, array in {"flair": CT, "t1": 0 * CT, "t1ce": 0 * CT, "seg": LABELS}.items():
        save(tmp_path / f"B_001/B_001_{name}.nii.gz", array)
    with pytest.raises(SegauditError, match=r"B_001_flair, B_001_t1.*`channel`"):
        sa.load_dataset(tmp_path)
    assert_is_the_scan(sa.load_dataset(tmp_path, channel="flair"))


def test_medsams_archives(tmp_path):
    for part in ("whole", "apart/imgs", "apart/gts", "flat"):
        (tmp_path / part).mkdir(parents=True)
    np.savez_compressed(tmp_path / "whole/CT_1.npz", imgs=CT, gts=LABELS, spacing=placed(CT).GetSpacing())
    np.savez(tmp_path / "apart/imgs/CT_1.npz", imgs=CT, spacing=(0.5, 2, 5), boxes=[[0, 0, 9, 9]])
    np.savez(tmp_path / "apart/gts/CT_1.npz", gts=LABELS)
    for part in ("whole", "whole/CT_1.npz", "apart"):
        assert_is_the_scan(sa.load_dataset(tmp_path / part))
    np.savez(tmp_path / "flat/US_1.npz", imgs=PHOTO, gts=LABELS[2])
    data = sa.load_dataset(tmp_path / "flat")
    assert same_masks(data, DISC, BAR) and np.array_equal(data[0].image, PHOTO) and not data.has_volumes


def test_a_study_records_its_window_and_its_groups(tmp_path):
    for name in ("patient1_a", "patient1_b"):
        save(tmp_path / f"ct/{name}.nrrd", CT)
        save(tmp_path / f"ct/{name}_mask.nrrd", LABELS)
    model = write_model(tmp_path)
    sa.Study.open(
        models=str(model), data=str(tmp_path / "ct"), tables=["primary"], out=tmp_path / "out"
    ).run()
    (record,) = sa.Study.open(out=tmp_path / "out").datasets
    assert (record.intensities, record.grouping) == (
        SOFT_TISSUE.rule,
        "a patient or subject named in the path",
    )
