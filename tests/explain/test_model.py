import json
import shutil
from unittest import mock

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image

from cbm_components import BadRow, load_model, write_phantoms
from cbm_components.data import reading
from cbm_components.data.manifest import Lesion
from cbm_components.data.modalities import CTCrop
from cbm_components.data.picture_checks import WHOLE_BREAST
from cbm_components.model.outliers import UNFAMILIAR, OutlierDetector
from tests.dicoms import IDENTITY, save_dicom, save_series, zip_folder
from tests.helpers import BUNDLES, NODULE, read_json, read_rows, refused, save_nifti, train


def test_a_lesion_gets_one_answer_in_training_as_nifti_and_as_dicom(nodule_model, pristine_cohort, scan):
    model = load_model(nodule_model)
    trained = {row["case_id"]: row for row in read_rows(nodule_model / "predictions.csv")}
    assert np.ptp([float(row["malignancy"]) for row in trained.values()]) > 0.3
    forms = [(pristine_cohort / "phantom-0003.nii", None), (scan, NODULE), (zip_folder(scan), np.array(NODULE))]
    for explanation in (model.explain(image, at=at) for image, at in forms):
        for name, value in {"malignancy": explanation.malignancy, **explanation.concepts}.items():
            assert value == pytest.approx(float(trained["phantom-0003"][name]), abs=1e-4)


def test_the_threshold_and_its_scores_are_those_of_validation(nodule_model, pristine_cohort):
    info = load_model(nodule_model).info
    diagnoses = {row["case_id"]: row["malignant"] == "1" for row in read_rows(pristine_cohort / "manifest.csv")}
    rows = [row for row in read_rows(nodule_model / "predictions.csv") if row["split"] == "validation"]
    truth, scores = (
        np.array([diagnoses[row["case_id"]] for row in rows]),
        np.array([float(row["malignancy"]) for row in rows]),
    )
    assert info.threshold == pytest.approx(truth.mean())
    assert info.validation["sensitivity"] == pytest.approx((scores[truth] >= info.threshold).mean())
    assert info.validation["specificity"] == pytest.approx((scores[~truth] < info.threshold).mean())


def test_a_point_with_no_lesion_is_flagged(nodule_model, scan):
    model = load_model(nodule_model)
    assert "in air" in model.explain(scan, at=(80, 135, -10)).warnings[0]
    assert "no lesion there" in model.explain(scan, at=(130, 60, -10)).warnings[0]


def test_the_reference_passes_most_new_lesions_and_flags_other_features():
    torch.manual_seed(0)
    mixing = torch.randn(4, 64)
    train, held_out, new = (torch.randn(400, 4) @ mixing + 0.1 * torch.randn(400, 64) for _ in range(3))
    reference = OutlierDetector.fit(torch.rand(400, 1, 16, 16), train, held_out)
    assert np.mean([bool(found) for found in reference.warnings(torch.rand(400, 1, 16, 16), new)]) < 0.05
    # Small beside the features' spread, but in a direction that training never took.
    shifted = reference.warnings(torch.rand(400, 1, 16, 16), new + 0.3 * torch.randn(64))
    assert all(UNFAMILIAR in found for found in shifted)


def test_a_picture_with_a_field_of_air_is_refused_once_the_network_finds_it_unfamiliar(mass_model, mass_cohort):
    model, image = load_model(mass_model), mass_cohort / "phantom-0001.png"
    with mock.patch("cbm_components.data.modalities.mammography.check_picture", return_value=(WHOLE_BREAST,)):
        model.outliers.distance_limit.fill_(0)
        with refused("looks like a whole mammogram", "--box"):
            model.explain(image)
        assert "whole mammogram" in next(model.explain_rows([Lesion(image)])).problem
        model.outliers.distance_limit.fill_(1e9)
        assert "whole breast" in model.explain(image).warnings[0]


def test_only_an_anonymized_series_is_named_after_its_folder(nodule_model, scan, tmp_path):
    model = load_model(nodule_model)
    names = {model.explain(scan, at=at).case_id for at in (NODULE, (20, 20, -10))}
    assert [name[:7] for name in names] == ["lesion-"] * 2
    save_series(tmp_path / "study 7", np.full((2, 40, 40), -800), (0, 2), **dict.fromkeys(IDENTITY))
    assert model.explain("study 7", at=(20, 20, 0)).case_id == "study 7"


def test_a_stray_phantom_is_a_bad_row(nodule_model, cohort):
    write_phantoms(cohort / "drawn", ["large"], count=1)
    (cohort / "new.csv").write_text("case_id,image\na,drawn/phantom-0000.nii\nb,phantom-0001.nii\n")
    stray, sound = load_model(nodule_model).explain_manifest(cohort / "new.csv")
    assert ("generated phantom" in stray.problem, sound.case_id) == (True, "b")


def test_the_ras_reading_is_offered_only_where_it_looks_better(nodule_model, pristine_cohort, tmp_path):
    model, hu = load_model(nodule_model), np.full((160, 160, 1), -850.0)
    sound = next(path for path in sorted(pristine_cohort.glob("*.nii")) if not model.explain(path).warnings)
    hu[:, 150:] = -1000
    hu[20:72, 20:72] = nibabel.load(sound).get_fdata()
    scan = save_nifti(tmp_path / "scan.nii", hu, nibabel.affines.from_matvec(np.eye(3), [-80, -80, 7]))
    assert not model.explain(scan, at=(34.5, 34.5, 7)).warnings
    assert "LPS as (34.5, 34.5, 7)" in model.explain(scan, at=(-34.5, -34.5, 7)).warnings[-1]
    warnings = model.explain(scan, at=(-34.5, 34.5, 7)).warnings
    assert warnings
    assert not any("RAS" in warning for warning in warnings)


def test_a_changed_file_is_read_again(mass_model, mass_cohort, tmp_path):
    model, scores = load_model(mass_model), []
    for name in ("phantom-0000.png", "phantom-0001.png"):
        save_dicom(tmp_path / "a.dcm", np.array(Image.open(mass_cohort / name)))
        scores.append(model.explain("a.dcm").malignancy)
        assert scores[-1] == pytest.approx(model.explain(mass_cohort / name).malignancy)
    assert scores[0] != scores[1]


def test_rows_are_read_only_a_little_ahead_and_a_shared_scan_is_opened_once(nodule_model, scan, monkeypatch):
    taken, opened, open_scan = [], [], CTCrop.open
    monkeypatch.setattr(CTCrop, "open", lambda *given: opened.append(1) or open_scan(*given))
    rows = (taken.append(row) or Lesion(scan, NODULE) for row in range(10_000))
    first = next(load_model(nodule_model).explain_rows(rows, batch_size=4))
    assert not isinstance(first, BadRow)
    assert len(taken) <= 5 + reading._READ_AHEAD
    assert len(opened) <= reading._WORKERS


def test_a_black_box_gives_its_score_and_nothing_to_correct(cohort, tmp_path):
    train(tmp_path / "box", dataset_dir=cohort, method="blackbox")
    model, row = load_model("box"), read_rows(tmp_path / "box" / "predictions.csv")[0]
    explanation = model.explain(cohort / f"{row['case_id']}.nii")
    assert explanation.malignancy == pytest.approx(float(row["malignancy"]), abs=1e-5)
    model.write_report(explanation, "page.html")
    assert "black box" in (tmp_path / "page.html").read_text()
    with refused("black box"):
        explanation.correct(large=1)


def test_a_bundle_with_parts_of_its_own_is_built_from_its_config(cohort, tmp_path):
    own = {"_target_": "cbm_components.model.backbones.SmallCNN"}
    train(tmp_path / "own", dataset_dir=cohort, **{"network_def#backbone": own})
    assert read_json(tmp_path / "own/configs/metadata.json")["training"]["stock_model"] is None
    row = read_rows(tmp_path / "own" / "predictions.csv")[0]
    explanation = load_model("own").explain(cohort / f"{row['case_id']}.nii")
    assert explanation.concepts == pytest.approx({name: float(row[name]) for name in explanation.concepts}, abs=1e-6)
    # The logits of so short a run hardly differ, so calibration magnifies their rounding a thousandfold.
    assert explanation.malignancy == pytest.approx(float(row["malignancy"]), abs=1e-3)


def test_what_is_no_whole_model_does_not_answer(nodule_model, tmp_path):
    with refused("is not a bundle's folder"):
        load_model(nodule_model / "models" / "model.pt")
    shutil.copytree(BUNDLES / "lidc", "untrained", ignore=shutil.ignore_patterns("models"))
    with refused("not a trained bundle"):
        load_model("untrained")
    shutil.copytree(nodule_model, "partial", ignore=shutil.ignore_patterns("reference.pt"))
    with refused("reference.pt does not exist"):
        load_model("partial")


def test_a_bundles_own_words_for_a_concept_reach_the_report(nodule_model, scan, tmp_path):
    path = shutil.copytree(nodule_model, tmp_path / "own") / "configs" / "metadata.json"
    path.write_text(json.dumps({**read_json(path), "concept_descriptions": {"large": "Over 3 cm."}}))
    model = load_model("own")
    model.write_report(model.explain(scan, at=NODULE), "page.html")
    assert "Over 3 cm." in (tmp_path / "page.html").read_text()


def test_the_real_nodule_is_malignant_and_large_from_its_zip_as_from_its_nifti(real_data):
    model, scan = load_model("lidc"), real_data / "dicom" / "LIDC-IDRI-0001.zip"
    original = model.explain(scan, at=(56.2, 86.2, -115))
    converted = model.explain(real_data / "lidc" / "images" / "LIDC-IDRI-0001_0.nii.gz", at=(222.17, 257.9, -115))
    assert original.malignancy > 0.8
    assert original.concepts["large"] > 0.8
    assert original.malignancy == pytest.approx(converted.malignancy, abs=0.02)
    assert original.concepts == pytest.approx(converted.concepts, abs=0.03)
    for elsewhere in ((0, -160, -115), (-50, -20, -300)):  # air, liver
        assert model.explain(scan, at=elsewhere).warnings
