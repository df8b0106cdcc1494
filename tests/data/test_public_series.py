"""LUNA16 is LIDC-IDRI under series UIDs, and no outside test of a model that has seen those scans."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pydicom import dcmread

from cbm_components import CTCrop, Partition, load_cohort
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.collections.lidc_annotations import read_scans
from cbm_components.data.dataset import LesionDataset, LesionSummary
from cbm_components.review.cohort import Cohort
from tests.dicoms import save_series, zip_folder
from tests.helpers import NODULE, refused, write_rows

LIDC = TrainedBundle("lidc")
RECORD = LIDC.leakage_record()
SERIES = {patient: uid for uid, patient in RECORD.patient_of_series.items()}
UID = SERIES["LIDC-IDRI-0004"]


def load(**cells):
    row = {"case_id": "n", "patient_id": "p", "malignant": 1, "split": "test", **cells}
    write_rows(Path("manifest.csv"), [row])
    return load_cohort(dataset_dir=".", concepts=[], preprocessing=CTCrop())


def test_the_record_has_every_series_of_its_patients_and_no_other():
    known = {scan.series_uid: scan.patient_id for scan in read_scans() if scan.patient_id in RECORD.used}
    assert RECORD.patient_of_series == known


@pytest.mark.parametrize("way", ["patient_id", "series_uid", "file", "folder", "header", "zip"])
def test_a_known_series_is_no_test_however_it_is_named(way, scan, pristine_cohort, caplog):
    image = Path({"file": f"{UID}_0.nii", "folder": f"CT_{UID}/a.nii"}.get(way, "a.nii"))
    image.parent.mkdir(exist_ok=True)
    shutil.copy(pristine_cohort / "phantom-0003.nii", image)
    cells = {"image": image, **({way: UID} if way in ("patient_id", "series_uid") else {})}
    if way in ("header", "zip"):
        for path in scan.iterdir():
            header = dcmread(path)
            header.SeriesInstanceUID = UID
            header.save_as(path)
        cells = {"image": zip_folder(scan) if way == "zip" else scan, **dict(zip("xyz", NODULE, strict=True))}
    cohort = load(**cells)
    with refused("a scan of LIDC-IDRI-0004", "no test"):
        LIDC.select(cohort, "test")
    LIDC.select(cohort, "all")
    assert "flatter" in caplog.text


def test_another_series_is_a_test(scan):
    cohort = load(image=scan, patient_id=f"{UID}1", **dict(zip("xyz", NODULE, strict=True)))
    assert len(LIDC.select(cohort, "test")) == 1


def test_a_model_of_ones_own_is_not_said_to_know_them(pristine_run):
    case = LesionSummary("n", UID, None, "content", False)
    record = TrainedBundle(pristine_run).leakage_record()
    assert not record.among([case])
    assert replace(record, used=frozenset({"LIDC-IDRI-0004"})).among([case])  # as after fine-tuning


def test_fine_tuning_validates_on_no_series_that_trained_the_model():
    cases = [LesionSummary(patient, f"p{n}", None, f"c{n}", False) for n, patient in enumerate(SERIES)]
    cases = [replace(case, series_uids=(SERIES[case.case_id],)) for case in cases]
    labels = (torch.arange(len(cases)) % 2.0)[:, None]
    partition = Partition(cohort=LesionDataset(cases, [], labels, labels), start_record=RECORD)
    validated = {case.case_id for case in partition.validation.cases}
    assert validated
    assert validated <= RECORD.untrained
    assert not len(partition.test)
    assert partition.record.untrained & set(SERIES) == validated


@pytest.mark.parametrize("way", ["file", "header"])
def test_a_review_neither_tests_nor_validates_on_a_series_that_trained_the_model(way, tmp_path):
    trained = sorted(SERIES.keys() - RECORD.untrained)[:20]
    uids = [*(SERIES[patient] for patient in trained), *(f"1.2.3.{n}" for n in range(20))]
    rows = []
    for n, uid in enumerate(uids):
        if way == "file":
            (image := Path(f"{uid}.nii")).write_text(uid)  # dividing the patients reads no voxel
        else:
            image = save_series(Path(f"scan{n}"), np.full((1, 2, 2), n), SeriesInstanceUID=uid)
        rows.append({"case_id": f"n{n}", "patient_id": f"p{n}", "image": image, "malignant": n % 2})
    write_rows(Path("manifest.csv"), rows)

    def roles(**options):
        cohort = Cohort(Path("manifest.csv"), [], seed=0, fold=0, **options)
        return [cohort.roles[row["patient_id"]] for row in rows]

    assert set(roles()[:20]) != {"train"}
    first, restarted = (roles(record=RECORD, cache=tmp_path) for _ in range(2))
    assert first == restarted
    assert (set(first[:20]), set(first[20:])) == ({"train"}, {"train", "validation", "test"})
