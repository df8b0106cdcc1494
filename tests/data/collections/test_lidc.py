import shutil
from unittest import mock

import nibabel
import numpy as np
import pydicom
import pytest

from cbm_components import CTCrop, read_manifest
from cbm_components.cli import main
from cbm_components.data.collections.lidc import prepare_lidc
from cbm_components.data.collections.lidc_split import TEST_PATIENTS
from cbm_components.data.images import open_volume
from cbm_components.data.task.definition import shipped_task
from cbm_components.training.start import leakage_record_of
from tests.data.collections.sources import HEIGHTS, add_scan, cut_short, outline, save_scan
from tests.dicoms import zip_folder
from tests.helpers import read_rows, refused

CONCEPTS = shipped_task("lidc").concept_names
RECIPES = (CTCrop(crop_mm=32), CTCrop(crop_mm=48, spatial_dims=3))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def assert_same_crops(out, scan):
    (lesion,) = read_manifest(out / "manifest.csv", CONCEPTS)
    for recipe in RECIPES:
        np.testing.assert_allclose(recipe(lesion).pixels, recipe.cut(open_volume(scan), lesion).pixels, atol=1e-4)
    return lesion


def slice_at(folder, height):
    return next(path for path in folder.iterdir() if pydicom.dcmread(path).ImagePositionPatient[2] == height)


def reasons(out):
    return {row["case_id"]: row["reason"] for row in read_rows(out / "exclusions.csv")}


@pytest.mark.parametrize(
    ("nodule", "heights", "attributes", "center"),
    [
        ({}, HEIGHTS, {}, (60, 40, -152)),
        ({}, HEIGHTS, {"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]}, (-60, 40, -152)),
        ({}, HEIGHTS, {"slope": 0.25}, (60, 40, -152)),
        ({}, np.sort([*HEIGHTS, -150.5, -141.25]), {}, (60, 40, -152)),
        ({"column": 53, "row": 3, "height": -196}, HEIGHTS, {}, (106, 6, -196)),
        ({"height": -104}, HEIGHTS, {}, (60, 40, -104)),
    ],
    ids=["plain", "feet first", "rescaled", "uneven slices", "in a corner", "on the last slice"],
)
def test_a_volume_gives_the_same_crops_as_its_scan(database, tmp_path, out, nodule, heights, attributes, center):
    add_scan(database, 1, [outline(**nodule)], heights)
    scan = save_scan(tmp_path / "scan", 1, heights, **attributes)
    prepare_lidc(scan, out)
    lesion = assert_same_crops(out, scan)
    assert lesion.center == center
    assert all(64 <= side <= 72 for side in open_volume(lesion.image).extent)


def test_series_are_found_in_any_layout(database, tmp_path, out, capsys):
    for number in range(1, 7):
        add_scan(database, number, [outline(malignancy=3 if number == 6 else 5, texture=9)])
    source = tmp_path / "20240117_0645"
    save_scan(source / "LIDC-IDRI" / "LIDC-IDRI-0001" / "01-01-2000-NA-NA-30178" / "3000566.000000-NA 03192", 1)
    (source / "LIDC-IDRI" / "LICENSE").write_text("CC BY")
    (source / "LIDC-IDRI" / "loop").symlink_to(source)
    (source / "linked").symlink_to(save_scan(tmp_path / "other disk", 2))
    for number in (3, 4):
        save_scan(tmp_path / "two" / str(number), number)
    shutil.move(zip_folder(tmp_path / "two"), source)
    save_scan(source / "unpacked in part", 3, HEIGHTS[:5])
    main(["prepare", "lidc", "20240117_0645", "007"])
    assert [row["case_id"] for row in read_rows(tmp_path / "007" / "manifest.csv")] == [
        f"LIDC-IDRI-000{number}_0" for number in (1, 2, 3, 4)
    ]
    assert reasons(tmp_path / "007") == {
        "LIDC-IDRI-0005_0": "It has no image: no file of series 1.2.5.",
        "LIDC-IDRI-0006_0": "Its median malignancy is 3: the readers were undecided.",
    }
    printed = capsys.readouterr().out
    assert "Wrote 4 of 5 lesions" in printed
    assert "taken as unknown: 4" in printed


def test_the_test_patients_are_those_whom_the_shipped_model_has_not_seen(database, tmp_path, out):
    for number in (3, 4):
        add_scan(database, number, [outline()])
        save_scan(tmp_path / "scans" / str(number), number)
    prepare_lidc(tmp_path / "scans", out)
    splits = {row["patient_id"]: row["split"] for row in read_rows(out / "manifest.csv")}
    assert splits == {"LIDC-IDRI-0003": "test", "LIDC-IDRI-0004": "train"}
    assert leakage_record_of("lidc").used & {"LIDC-IDRI-0004", *TEST_PATIENTS} == {"LIDC-IDRI-0004"}


def test_a_manifest_that_was_prepared_with_no_split_stays_so(database, tmp_path, out):
    add_scan(database, 1, [outline()])
    scan = save_scan(tmp_path / "scan", 1)
    with mock.patch("cbm_components.data.collections.lidc._takes_split", return_value=False):
        prepare_lidc(scan, out)
    prepare_lidc(scan, out)
    assert "split" not in read_rows(out / "manifest.csv")[0]


def test_a_slice_cut_short_is_named_and_the_rest_go_on(database, tmp_path, out):
    add_scan(database, 1, [outline(height=-196), outline(height=-108)])
    damaged = slice_at(save_scan(tmp_path / "source" / "a", 1), -112)
    assert prepare_lidc(tmp_path / "source", out).lesions == 2
    cut_short(damaged)
    prepared = prepare_lidc(tmp_path / "source", out)
    assert (prepared.lesions, prepared.dropped) == (1, 1)
    assert f"a holds the file {damaged.name} of series 1.2.1" in reasons(out)["LIDC-IDRI-0001_1"]
    assert [path.name for path in (out / "images").iterdir()] == ["LIDC-IDRI-0001_0.nii.gz"]


@pytest.mark.parametrize("arrived", [HEIGHTS[:-4], np.delete(HEIGHTS, -4)], ids=["end", "middle"])
def test_slices_that_have_not_arrived_exclude_only_the_nodules_that_need_them(database, tmp_path, out, arrived):
    add_scan(database, 1, [outline(height=-196), outline(height=-128)])
    assert prepare_lidc(save_scan(tmp_path / "scan", 1, arrived), out).lesions == 1
    assert f"has {len(arrived)} of the series' 25 slices" in reasons(out)["LIDC-IDRI-0001_1"]
    shutil.rmtree(tmp_path / "scan")
    assert prepare_lidc(save_scan(tmp_path / "scan", 1), out).lesions == 2


def test_a_gap_that_the_readers_saw_too_is_never_filled_in(database, tmp_path, out):
    heights = np.delete(HEIGHTS, [14, 15])
    add_scan(database, 1, [outline()], heights)
    with refused("gives 0 of the 1 lidc lesions", "has no slice for 8.0 mm"):
        prepare_lidc(save_scan(tmp_path / "scan", 1, heights), out)


def test_only_what_changed_is_cut_again(database, tmp_path, out):
    add_scan(database, 1, [outline()])
    scan = save_scan(tmp_path / "scan", 1)
    image = out / "images" / "LIDC-IDRI-0001_0.nii.gz"
    prepare_lidc(scan, out)
    first = image.stat()
    prepare_lidc(scan, out)
    assert (image.stat().st_ino, image.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    save_scan(scan, 1, seed=1)
    prepare_lidc(scan, out)
    assert_same_crops(out, scan)
    image.unlink()
    prepare_lidc(scan, out)
    assert_same_crops(out, scan)


def test_a_damaged_zip_is_listed(database, tmp_path, out):
    add_scan(database, 1, [outline()])
    save_scan(tmp_path / "source" / "a", 1)
    (tmp_path / "source" / "b.zip").write_bytes(b"PK")
    assert prepare_lidc(tmp_path / "source", out).unreadable == 1
    assert reasons(out)[""].startswith("b.zip cannot be decoded")


def test_wrong_paths_are_refused(database, tmp_path, out):
    with refused("nowhere does not exist"):
        prepare_lidc(tmp_path / "nowhere", out)
    with refused("is neither a folder nor a zip"):
        prepare_lidc(database, out)
    with refused("is a file. Give a folder"):
        prepare_lidc(tmp_path, database)


def test_the_real_zip_gives_its_known_nodule(real_data, out):
    scan = real_data / "dicom" / "LIDC-IDRI-0001.zip"
    prepare_lidc(scan, out)
    lesion = assert_same_crops(out, scan)
    assert lesion.center == pytest.approx((56.2, 86.2, -115.0), abs=0.05)
    assert lesion.labels == (1, 0, 0, 0, 1, 1, 1, 1)
    assert nibabel.load(lesion.image).get_data_dtype() == np.int16
    (ratings,), known = read_rows(out / "ratings.csv"), read_rows(real_data / "lidc" / "ratings.csv")[0]
    assert known.items() <= ratings.items()
