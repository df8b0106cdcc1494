"""Lesions that masks mark, through every feature."""

import json

import nibabel
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine
from PIL import Image

from cbm_components import CTCrop, load_cohort, load_model, read_manifest
from cbm_components.cli import main
from cbm_components.data.manifest import Lesion, ManifestRows
from cbm_components.data.positions import format_point
from cbm_components.data.reading import LesionReader
from cbm_components.study.cohort import store_cohort
from cbm_components.training.train import open_training_config
from cbm_components.vlm.presentation import Presentation
from tests import masks
from tests.dicoms import save_series
from tests.helpers import NODULE, TINY, edit_manifest, read_rows, refused, write_rows
from tests.review.serving import in_thread

CASE = "phantom-0003"


def mark(cohort, case_id, shift=0, *, has_other=False):
    """Label 2 is a square at the middle of the phantom."""
    image = nibabel.load(cohort / f"{case_id}.nii")
    labels = np.zeros(image.shape, np.uint8)
    labels[22 + shift : 30 + shift, 22:30], labels[:3, :3] = 2, has_other
    nibabel.Nifti1Image(labels, image.affine).to_filename(cohort / f"{case_id}-mask.nii.gz")
    x, y, z = apply_affine(image.affine, (25.5 + shift, 25.5, 0))
    return -x, -y, z


@pytest.fixture
def masked(cohort):
    for row in read_rows(cohort / "manifest.csv"):
        mark(cohort, row["case_id"])
    edit_manifest(cohort, lambda row: {"mask": f"{row['case_id']}-mask.nii.gz", "mask_label": 2})
    return cohort


@pytest.fixture
def seg(scan, tmp_path):
    labels = np.zeros((3, 160, 160), np.uint8)
    labels[1, 42:50, 62:70], labels[1, 5:9, 5:9] = 1, 2
    return masks.save_seg(tmp_path / "seg.dcm", labels, masks.headers_of(scan))


def test_the_command_scores_and_reports_the_series_that_the_mask_names(pristine_run, scan, seg, capsys):
    expected = load_model(pristine_run).explain(scan, at=NODULE).malignancy
    save_series(scan / "other", np.full((3, 20, 20), -800), SeriesInstanceUID="1.2.3.2")
    outputs = ["--json", "--report", "page.html", "--dicom_sr", "sr.dcm"]
    main(["predict", str(pristine_run), str(scan), "--mask", str(seg), "--mask_label", "Nodule A", *outputs])
    answer = json.loads(capsys.readouterr().out)
    assert answer["malignancy"] == pytest.approx(expected)
    assert answer["looked_at"] == pytest.approx(NODULE, abs=1)
    assert f"LPS {format_point(answer['looked_at'])}" in (seg.parent / "page.html").read_text()
    (point,) = (one.value for one in pydicom.dcmread("sr.dcm").iterall() if one.keyword == "GraphicData")
    assert point == pytest.approx(np.add(answer["looked_at"][:2], 0.5))


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--mask", "seg.dcm", "--at", "1,2,3"], "Both a mask and a point"),
        (["--mask_label", "1"], "without a mask"),
        (["--mask", "absent.nii"], "'absent.nii' is no file"),
        (["--mask", "seg.dcm"], "scan is given the mask 'seg.dcm', which holds 2 labels"),
        (["--mask", "seg.dcm", "--dicom_sr", "seg.dcm", "--overwrite", "true"], "is also --mask"),
    ],
)
def test_the_command_refuses(pristine_run, scan, seg, options, phrase):
    with pytest.raises(SystemExit, match=phrase):
        main(["predict", str(pristine_run), str(scan), *options])


def test_rows_may_share_a_scan_and_a_position_outranks_a_mask(scan, seg, tmp_path):
    cells = [("seg.dcm", "1", ""), ("seg.dcm", "Nodule B", ""), ("gone.nii", "1", 5)]
    cells += [("gone.nii", "", ""), ("", "1", "")]
    rows = [
        {"case_id": index, "image": "scan", "mask": mask, "mask_label": label, **dict.fromkeys("xyz", place)}
        for index, (mask, label, place) in enumerate(cells)
    ]
    write_rows(tmp_path / "manifest.csv", rows)
    *lesions, absent, unmasked = ManifestRows(tmp_path)
    centers = [LesionReader(CTCrop()).locate(lesion).center for lesion in lesions]
    assert centers == [NODULE, (6.5, 6.5, -10), (5, 5, 5)]
    assert "row 5, column mask: 'gone.nii' names no file" in absent.problem
    assert "row 6, column mask_label: '1' is given without a mask" in unmasked.problem


def test_a_cohort_is_the_same_from_masks_and_points_and_a_changed_mask_misses_the_cache(masked, tmp_path):
    def load():
        return load_cohort(dataset_dir=masked, concepts=[], preprocessing=CTCrop(), cache_dir=tmp_path / "cache")

    first, again = load(), load()
    mark(masked, CASE, shift=3)
    changed = load()
    assert first.cases == again.cases
    assert (first.images != changed.images).flatten(1).any(dim=1).nonzero().tolist() == [[3]]
    edit_manifest(masked, lambda row: dict(zip("xyz", mark(masked, row["case_id"]), strict=True)))
    by_points = load()
    assert by_points.images.equal(first.images)
    assert by_points.cases == first.cases


def test_training_lists_the_masks_that_it_cannot_use(masked):
    edit_manifest(masked, lambda row: {"mask_label": 7})
    with refused("60 rows", "marks nothing with the label '7'. It holds: 2."):
        load_cohort(dataset_dir=masked, concepts=[], preprocessing=CTCrop())


def test_a_changed_mask_changes_a_studys_key(masked, tmp_path):
    def key():
        config = open_training_config("lidc", "train", {**TINY, "dataset_dir": str(masked), "output_dir": "run"})
        return store_cohort(config, tmp_path / "study", keep_pixels=True).key

    first, again = key(), key()
    mark(masked, CASE, shift=1)
    assert first == again != key()


def test_a_review_follows_the_place_that_a_mask_marks(pristine_run, masked):
    center = mark(masked, CASE)
    (masked / "phantom-0004-mask.nii.gz").write_bytes(b"damaged")
    with in_thread(pristine_run, masked) as api:
        plane = json.loads(api.ask("GET", "/review/plane", params={"image": CASE}).headers["X-Plane"])
        assert plane["crop"][:2] == pytest.approx(center[:2], abs=1)  # the center that the model finds
        assert "cannot be decoded" in api.ask("GET", "/review/plane", params={"image": "phantom-0004"}).text
        assert api.save(CASE, {"round": 1}).ok
        exported = read_manifest(api.json("POST", "/review/export")["folder"], [])[3]
    assert (exported.mask.resolve(), exported.mask_label) == (masked / f"{CASE}-mask.nii.gz", "2")
    for shift, reviewed in ((0, [CASE]), (4, [])):
        mark(masked, CASE, shift, has_other=True)
        with in_thread(pristine_run, masked) as api:
            assert api.json("GET", "/datastore/", params={"output": "train"}) == [
                {"image": name, "label": name} for name in reviewed
            ]


def test_zero_shot_shows_a_masks_box_and_tells_masks_of_one_name_apart(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(40, 200, (200, 200), np.uint8)).save(image := tmp_path / "a.png")
    Image.fromarray(np.pad(np.ones((40, 40), bool), 80)).save(mask := tmp_path / "mask.png")
    present, lesion = Presentation("lesion", "MG"), Lesion(image, mask=mask)
    assert present(lesion).pixels.equal(present(Lesion(image, box=(48, 48, 152, 152))).pixels)
    assert present.view_of(lesion) != present.view_of(Lesion(image, mask=tmp_path / "other" / "mask.png"))
