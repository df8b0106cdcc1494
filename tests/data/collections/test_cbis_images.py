import os
import shutil

import numpy as np
import pytest
from PIL import Image

from cbm_components.data.collections.cbis_ddsm import prepare_cbis_ddsm
from cbm_components.data.images import read_picture
from tests.data.collections.sources import crop_pixels, cut_short, mask_pixels, save_descriptions
from tests.dicoms import save_dicom, zip_folder
from tests.helpers import read_rows, refused

FIRST, SECOND = "Mass-Training_P_00001_LEFT_CC_1", "Mass-Test_P_00002_LEFT_CC_1"


@pytest.fixture
def source(tmp_path):
    """The CSVs, and the second lesion's crop."""
    folder = save_descriptions(tmp_path / "source")
    save_dicom(folder / "second" / "1-1.dcm", crop_pixels(2), SeriesInstanceUID="1.9.2", PatientID=SECOND)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def save_first(path, pixels, series="1.9.1", patient=FIRST):
    return save_dicom(path, pixels, SeriesInstanceUID=series, PatientID=patient)


def first_crop(source, out):
    prepare_cbis_ddsm("mass", source, out)
    row = read_rows(out / "manifest.csv")[0]
    assert row["case_id"] == FIRST
    return read_picture(out / row["image"]).pixels


def first_reason(source, out):
    assert prepare_cbis_ddsm("mass", source, out).lesions == 1
    return {row["case_id"]: row["reason"] for row in read_rows(out / "exclusions.csv")}[FIRST]


@pytest.mark.parametrize(
    ("folder", "crop", "mask"),
    [
        (f"{FIRST}/10-04-2016-DDSM-09887/1-cropped images-26184", "000001.dcm", "000000.dcm"),
        (f"CBIS-DDSM/{FIRST}/09-06-2017-DDSM-NA-57850/1.000000-ROI mask images-66418", "1-1.dcm", "1-2.dcm"),
        ("cbis_ddsm/P_00001_LEFT_CC_1.dcm/1.7/MG_1.9.1", "f0.dcm", "0f.dcm"),
        ("renamed by hand", "a", "b"),
    ],
    ids=["old TCIA", "TCIA", "IDC", "no suffix"],
)
def test_the_crop_is_found_by_its_header_and_content_and_keeps_its_depth(source, out, folder, crop, mask):
    save_first(source / folder / crop, crop_pixels(), patient="P_00001_LEFT_CC_1.dcm")
    save_first(source / folder / mask, mask_pixels(), patient="P_00001_LEFT_CC_1.dcm")
    save_first(source / "full mammogram" / "1-1.dcm", crop_pixels(3), "1.6.1", FIRST.removesuffix("_1"))
    np.testing.assert_array_equal(first_crop(source, out), crop_pixels())


@pytest.mark.parametrize(("series", "patient"), [("1.8.1", ""), ("1.5", FIRST)], ids=["swapped columns", "new series"])
def test_either_identifier_finds_the_crop(source, out, series, patient):
    save_first(source / "a" / "1-1.dcm", crop_pixels(), series, patient)
    save_first(source / "b" / "1-1.dcm", mask_pixels())
    np.testing.assert_array_equal(first_crop(source, out), crop_pixels())


def test_a_zip_beside_its_unpacked_copy_is_no_ambiguity(source, out):
    save_first(source / "a" / "1-1.dcm", mask_pixels())
    save_first(source / "a" / "1-2.dcm", crop_pixels())
    zip_folder(source / "a")
    np.testing.assert_array_equal(first_crop(source, out), crop_pixels())
    shutil.rmtree(source / "a")
    np.testing.assert_array_equal(first_crop(source, out), crop_pixels())


@pytest.mark.parametrize(("crop", "mask"), [("1-052.jpg", "2-204.jpg"), ("2-242.jpg", "1-241.jpg")])
def test_the_jpeg_edition_has_masks_of_more_than_two_values(tmp_path, out, crop, mask):
    save_descriptions(tmp_path / "archive" / "csv")
    series = tmp_path / "archive" / "jpeg" / "1.9.1"
    series.mkdir(parents=True)
    Image.fromarray((crop_pixels() >> 8).astype(np.uint8)).save(series / crop)
    Image.fromarray(mask_pixels()).save(series / mask)
    assert len(np.unique(read_picture(series / mask).pixels)) > 2
    np.testing.assert_array_equal(first_crop(tmp_path / "archive", out), read_picture(series / crop).pixels)


def test_two_different_pictures_are_ambiguous(source, out):
    save_first(source / "a" / "1-1.dcm", crop_pixels(0))
    save_first(source / "a" / "1-2.dcm", crop_pixels(1))
    assert "a/1-1.dcm and a/1-2.dcm are different pictures" in first_reason(source, out)


def test_a_file_that_names_two_lesions_serves_neither(source, out):
    save_first(source / "a" / "1-1.dcm", crop_pixels(2), patient=SECOND)
    with refused("gives 0 of the 2", f"name both this lesion and {SECOND}", f"name both this lesion and {FIRST}"):
        prepare_cbis_ddsm("mass", source, out)


def test_a_half_finished_download_is_counted_and_then_completed(source, out):
    assert "no file of series 1.9.1" in first_reason(source, out)
    save_first(source / "a" / "1-1.dcm", mask_pixels())
    (source / "a" / "1-2.dcm").touch()
    assert "only a mask in a" in first_reason(source, out)
    assert read_rows(out / "exclusions.csv")[0]["reason"].startswith("a holds the file 1-2.dcm, which cannot be read")
    cut_short(save_first(source / "a" / "1-2.dcm", crop_pixels()))
    assert "a holds the file 1-2.dcm of series 1.9.1, which cannot be decoded" in first_reason(source, out)
    save_first(source / "a" / "1-2.dcm", crop_pixels())
    np.testing.assert_array_equal(first_crop(source, out), crop_pixels())
    assert not read_rows(out / "exclusions.csv")


def test_csvs_without_images_and_images_without_csvs(source, tmp_path, out):
    with refused("gives 0 of the 2 mass lesions", f"crops/{FIRST}.jpg", "series 1.9.2"):
        prepare_cbis_ddsm("mass", save_descriptions(tmp_path / "empty"), out)
    with refused("mass_case_description_train_set.csv", "mass_case_description_test_set.csv", "doi.org"):
        prepare_cbis_ddsm("mass", source / "second", out)
    assert not out.exists()


def test_two_different_copies_of_a_csv_are_refused(tmp_path, out):
    for name in "ab":
        save_descriptions(tmp_path / name)
    cut_short(tmp_path / "b" / "mass_case_description_test_set.csv")
    with refused("a/mass_case_description_test_set.csv and b/mass_case_description_test_set.csv differ"):
        prepare_cbis_ddsm("mass", tmp_path, out)


@pytest.mark.parametrize("folder", ["../out", "prepared", "."], ids=["beside", "inside", "in place"])
def test_a_source_changed_under_the_same_size_and_date_leaves_no_stale_crop(source, folder):
    path = save_dicom(source / "a" / "1.dcm", crop_pixels(), SeriesInstanceUID="1.9.1", SOPInstanceUID="1.1")
    before = path.stat()
    first_crop(source, source / folder)
    save_dicom(path, crop_pixels(1), SeriesInstanceUID="1.9.1", SOPInstanceUID="1.1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(first_crop(source, source / folder), crop_pixels(1))


def test_preparing_in_place_never_removes_the_users_own_crop(source):
    crop = source / "crops" / f"{FIRST}.png"
    crop.parent.mkdir()
    Image.fromarray(crop_pixels()).save(crop)
    np.testing.assert_array_equal(first_crop(source, source), crop_pixels())
    crop.write_text("damaged")
    assert "cannot be decoded" in first_reason(source, source)
    assert crop.read_text() == "damaged"


def test_a_manifest_without_its_records_is_kept_unless_it_is_what_would_be_written(source, out):
    prepare_cbis_ddsm("mass", source, out)
    shutil.rmtree(out / ".prepared")
    assert prepare_cbis_ddsm("mass", source, out).lesions == 1
    shutil.rmtree(out / ".prepared")
    save_first(source / "a" / "1-1.dcm", crop_pixels())
    with refused("exists and differs"):
        prepare_cbis_ddsm("mass", source, out)
    assert [path.name for path in (out / "images").iterdir()] == [f"{SECOND}.dcm"]


def test_the_original_crops_are_the_pictures_of_their_jpegs(real_data, tmp_path, out):
    source = tmp_path / "source"
    source.mkdir()
    for path in [*real_data.glob("cbis-ddsm/*.csv"), real_data / "dicom" / "cbis-ddsm"]:
        (source / path.name).symlink_to(path)
    assert prepare_cbis_ddsm("mass", source, out).lesions == 2
    for row in read_rows(out / "manifest.csv"):
        original = read_picture(out / row["image"]).pixels
        jpeg = read_picture(real_data / "cbis-ddsm" / "crops" / f"{row['case_id']}.jpg").pixels
        assert original.max() == 65_535
        assert np.corrcoef(original.ravel(), jpeg.ravel())[0, 1] > 0.99
