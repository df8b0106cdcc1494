import re
import tracemalloc
import zipfile

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from PIL import Image
from pydicom import uid

from cbm_components import CTCrop, load_model
from cbm_components.data.images import open_volume
from cbm_components.data.location_arguments import checked_location
from cbm_components.data.reading import LesionReader
from tests import masks
from tests.dicoms import save_series
from tests.helpers import refused

AFFINE = from_matvec(np.diag([0.8, 0.6, 2]), [0, 0, -20])
SHAPE = (9, 45, 51)  # so that frames of one bit a pixel start inside a byte
FIRST, SECOND = (8.4, 6.6, -14), (32.0, 21.0, -7)


@pytest.fixture
def series(tmp_path):
    hu = np.random.default_rng(0).normal(-700, 150, SHAPE)
    return save_series(tmp_path / "series", hu, range(-20, -2, 2), PixelSpacing=[0.6, 0.8], SliceThickness=2)


@pytest.fixture
def one():
    labels = np.zeros(SHAPE, np.uint8)
    labels[2:5, 8:15, 7:15] = 1
    return labels


@pytest.fixture
def two(one):
    labels = one.copy()
    labels[6:8, 32:39, 38:43] = 2
    return labels


@pytest.fixture
def save(series, tmp_path):
    return lambda kind, labels, affine=AFFINE: masks.save_as(kind, tmp_path, labels, affine, masks.headers_of(series))


def locate(image, mask, label=None, series_uid=None):
    return LesionReader(CTCrop()).locate(checked_location(image, None, None, series_uid, None, mask, label))


@pytest.mark.parametrize("kind", masks.FORMATS)
def test_every_format_gives_the_crop_of_the_point(series, save, one, kind):
    mask = save(kind, one)
    assert locate(series, mask).center == FIRST
    by_mask, by_point = CTCrop()({"image": series, "mask": mask}), CTCrop()({"image": series, "at": FIRST})
    assert by_mask["image"].equal(by_point["image"])


@pytest.mark.parametrize("kind", ["nii.gz", *masks.NAMED_FORMATS])
def test_a_label_picks_one_of_several_lesions_and_a_refusal_lists_them(series, save, two, kind):
    mask, is_named = save(kind, two), kind in masks.NAMED_FORMATS
    for label in (2, "2.0", *["nodule b"] * is_named):
        assert locate(series, mask, label).center == SECOND
    listing = "1 ('Nodule A'), 2 ('Nodule B')" if is_named else "1, 2"
    with refused(mask.name, f"holds 2 labels: {listing}.", "--mask_label"):
        locate(series, mask)
    for label in (0, 300, "liver"):
        with refused(f"nothing with the label '{label}'", listing):
            locate(series, mask, label)


@pytest.mark.parametrize("kind", ["nii", "nrrd", "mha"])
def test_a_mask_may_be_cropped_finer_turned_and_flipped(series, save, kind):
    affine = from_matvec(np.array([[0, 0.3, 0.4], [0, -0.4, 0.3], [-0.5, 0, 0]]))
    affine[:3, 3] = FIRST - apply_affine(affine, (4.5, 5, 3))
    labels = np.zeros((8, 12, 11), np.int16)
    labels[1:6, 2:9, 2:8] = 700
    assert locate(series, save(kind, labels, affine)).center == pytest.approx(FIRST, abs=1e-4)


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_labels_that_nibabel_scaled_to_fit_a_header_are_whole_again(series, tmp_path, two, stored):
    path = masks.save_array(tmp_path / "mask.nii", two.astype(float), AFFINE)
    nibabel.save(nibabel.load(path), scaled := path.with_name("scaled.nii"), dtype=stored)
    assert not np.array_equal(nibabel.load(scaled).get_fdata().T, two)
    assert [locate(series, scaled, label).center for label in (1, 2)] == [FIRST, SECOND]
    with refused("holds 2 labels: 1, 2."):
        locate(series, scaled)


def test_probabilities_are_refused_with_a_label_too(series, tmp_path, one):
    probabilities = one * np.float32(0.7)
    probabilities[2, 8, 7] = 1
    with refused("values such as 0.7"):
        locate(series, masks.save_array(tmp_path / "mask.nii", probabilities, AFFINE), 1)


def test_a_mask_that_is_one_voxel_wide_keeps_its_place(series, save):
    affine = AFFINE @ from_matvec(np.eye(3), [10.5, 8, 2])
    labels = np.pad(np.ones((3, 7, 1), np.uint8), ((0, 4), (0, 1), (0, 0)))
    assert locate(series, save("nrrd", labels, affine)).center == FIRST


def test_slicer_segments_may_share_a_label_value_be_empty_or_state_no_layer(series, tmp_path, two):
    path, layers = tmp_path / "a.seg.nrrd", [(two == number).astype(np.uint8) for number in (1, 2)]
    masks.save_slicer(path, layers, AFFINE, [("A", 0, 1), ("B", 1, 1), ("C", 0, 2)])
    assert locate(series, path, "B").center == SECOND
    with refused("2 labels that '1' may mean: 1 ('A'), 1 ('B')"):
        locate(series, path, 1)
    with refused("nothing with the label 'C'"):
        locate(series, path, "C")
    masks.save_slicer(path, layers, AFFINE, [("A",), ("B",)])
    assert locate(series, path, 2).center == SECOND
    masks.save_slicer(path, [0 * two, layers[1]], AFFINE, [("A", 0, 1), ("B", 1, 1)])
    assert locate(series, path).center == SECOND
    masks.save_slicer(path, [np.zeros((1, 1, 1), np.uint8)], np.eye(4), [("A", 0, 1)])
    with refused("is empty, though it names 1 ('A')"):
        locate(series, path)


def test_separate_pieces_are_listed_but_a_stray_voxel_or_a_narrow_gap_is_passed_over(series, save, one, two):
    with refused("2 separate lesions with one label, at (8.4, 6.6, -14), (32, 21, -7)"):
        locate(series, save("nii", two.clip(0, 1)))
    one[8, 40, 45], one[:, 10], one[:, 12] = 1, 0, 0
    assert locate(series, save("nii", one)).center == FIRST


def test_the_center_of_a_ring_is_on_it_however_the_file_is_ordered(series, save, one):
    one[:, 10:13, 9:13] = 0
    center = locate(series, save("nii", one)).center
    assert one[*np.round(apply_affine(np.linalg.inv(AFFINE), center)).astype(int)[::-1]]
    flipped = AFFINE @ from_matvec(-np.eye(3), np.array(SHAPE[::-1]) - 1)
    assert locate(series, save("nii", np.flip(one), flipped)).center == center


def test_contours_may_have_holes_stand_upright_or_be_a_point(series, tmp_path):
    def center(*contours, **options):
        path = masks.save_rtstruct(tmp_path / "rt.dcm", [contours], masks.headers_of(series)[0], **options)
        return locate(series, path).center

    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    # An area of 144 around x = 10, less one of 28.8 around x = 7.6.
    outer, hole = square * 12 + (4, 3, -14), square * (4.8, 6, 0) + (5.2, 6, -14)
    assert center(outer, hole) == pytest.approx((10.6, 9, -14))
    assert center(square[:, [0, 2, 1]] * 8 + (4, 9, -17)) == pytest.approx((8, 9, -13))
    assert center([FIRST], kind="POINT") == FIRST


def test_a_compressed_segmentation_with_empty_frames(series, tmp_path, two):
    options = {"transfer_syntax_uid": uid.RLELossless, "omit_empty_frames": False}
    path = masks.save_seg(tmp_path / "seg.dcm", two, masks.headers_of(series), "FRACTIONAL", **options)
    assert locate(series, path, 2).center == SECOND


@pytest.mark.parametrize("kind", ["BINARY", "RTSTRUCT"])
def test_a_dicom_mask_picks_its_series_and_fits_no_other(series, save, one, tmp_path, kind):
    mask, hu = save(kind, one), np.full(SHAPE, -800)
    other = save_series(series / "other", hu, SeriesInstanceUID="1.2.3.2")
    located = locate(series, mask.rename(series / "mask.dcm"))
    assert (located.series_uid, located.center) == ("1.2.3.1", FIRST)
    with refused("belongs to the series 1.2.3.1, not to 1.2.3.2"):
        locate(series, located.mask, series_uid="1.2.3.2")
    with refused("drawn on the series 1.2.3.1, which is not there"):
        locate(other, located.mask)
    with refused("frame of reference 1.2.3.9, not to 1.2.3.8"):
        locate(save_series(tmp_path / "moved", hu, FrameOfReferenceUID="1.2.3.8"), located.mask)
    converted = masks.save_array(tmp_path / "scan.nii", hu.astype(np.int16), AFFINE)
    assert locate(converted, located.mask).center == FIRST


@pytest.mark.parametrize(
    ("factor", "affine", "phrase"),
    [
        (0, AFFINE, "is empty"),
        (0.4, AFFINE, "values such as 0.4, like an image or a map of probabilities"),
        (-800, AFFINE, "values such as -800"),
        (1.5, AFFINE, "values such as 1.5"),
        (np.nan, AFFINE, "values such as nan"),
        (1, np.eye(4), "1 mm voxels at the origin"),
        (1, np.diag([-1, -1, 1, 1]) @ AFFINE, "at (-8.4, -6.6, -14), outside the scan"),
        (1, np.diag([40, 1, 1, 1]) @ AFFINE, "224 mm long, like an organ"),
    ],
)
def test_wrong_values_and_geometry_are_refused(series, tmp_path, one, factor, affine, phrase):
    with refused("'mask.nii'", phrase):
        locate(series, masks.save_array(tmp_path / "mask.nii", one * np.float32(factor), affine))


@pytest.mark.parametrize("kind", ["nii", "nii.gz", "seg.nrrd", "mha", "BINARY"])
def test_a_file_that_is_cut_short_is_refused(series, save, one, kind):
    mask = save(kind, one)
    mask.write_bytes(mask.read_bytes()[:-40])
    with refused(mask.name, "cannot be decoded"):
        locate(series, mask)


def test_other_files_are_refused(series, tmp_path):
    Image.new("L", (51, 45), 1).save(tmp_path / "mask.png")
    (tmp_path / "mask.stl").write_text("solid")
    for path, phrase in ((tmp_path / "mask.png", "no place in a scan"), (tmp_path / "mask.stl", "in no format")):
        with refused(phrase):
            locate(series, path)


def test_memory_follows_the_slice_and_not_the_scan(series, save, one):
    mask = save("nii.gz", np.pad(one, ((0, 291), (0, 211), (0, 205))))
    tracemalloc.start()
    center, peak = locate(series, mask).center, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert center == FIRST
    assert peak < 300 * 256 * 256 / 10


@pytest.mark.filterwarnings("ignore:The string .* is unlikely to represent the intended person name")
def test_a_real_nodule_has_one_score_from_a_point_and_from_each_mask(real_data, tmp_path):
    archive = real_data / "dicom" / "LIDC-IDRI-0001.zip"
    with zipfile.ZipFile(archive) as files:
        for name in filter(re.compile(r"\.dcm$").search, files.namelist()):
            (tmp_path / "scan").mkdir(exist_ok=True)
            (tmp_path / "scan" / name.rpartition("/")[2]).write_bytes(files.read(name))
    volume, model = open_volume(tmp_path / "scan"), load_model("lidc", "cpu")
    column, row, index = volume.to_grid((56.2, 86.2, -115)).round().astype(int)
    z, y, x = np.ogrid[-3:4, -row : 512 - row, -column : 512 - column]
    labels = ((x / 20) ** 2 + (y / 16) ** 2 + (z / 3.5) ** 2 < 1).astype(np.uint8)
    affine = volume.affine @ from_matvec(np.eye(3), [0, 0, index - 3])
    images = masks.headers_of(tmp_path / "scan")[index - 3 : index + 4]
    expected = model.explain(archive, at=volume.to_patient((column, row, index)).tolist()).malignancy
    for kind in ("nii.gz", "mha", "seg.nrrd", "BINARY", "RTSTRUCT"):
        mask = masks.save_as(kind, tmp_path, labels, affine, images)
        assert model.explain(tmp_path / "scan", mask=mask).malignancy == pytest.approx(expected, abs=1e-4)
