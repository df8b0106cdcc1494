import shutil
import subprocess
from operator import attrgetter

import highdicom
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.sr.codedict import codes

from cbm_components import load_model
from cbm_components.data.task.definition import shipped_task
from tests.dicoms import IDENTITY, save_dicom, save_enhanced, save_series
from tests.helpers import NODULE, TASKS, config_of, refused
from tests.own_terms import GROUP, use_own_terms

pytestmark = pytest.mark.skipif(not (shutil.which("dciodvfy") and shutil.which("dsrdump")), reason="needs validators")

LUNG = np.full((3, 40, 40), -800)
ANONYMOUS = dict.fromkeys([*IDENTITY, "PatientID", "PatientSex", "StudyDate", "StudyTime", "StudyID"])


def report(bundle, image, corrections=None, **position):
    """The explanation, its report as highdicom reads it back, and that report's one measurement group."""
    model = load_model(bundle)
    explanation = model.explain(image, **position).correct(corrections)
    model.write_dicom_sr(explanation, "sr.dcm")
    verdict = subprocess.run(["dciodvfy", "sr.dcm"], capture_output=True, text=True, check=False).stderr
    assert "ComprehensiveSR" in verdict
    assert "Error" not in verdict
    subprocess.run(["dsrdump", "sr.dcm"], capture_output=True, check=True)
    document = highdicom.sr.srread("sr.dcm")
    (group,) = document.content.get_planar_roi_measurement_groups()
    return explanation, document, group


def test_a_nodules_report_holds_its_numbers_and_points_at_its_slice(nodule_model, scan):
    explanation, document, group = report(nodule_model, scan, {"spiculation": 0}, at=NODULE)
    assert document.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert (document.StudyInstanceUID, document.PatientName) == ("1.2.3", IDENTITY["PatientName"])
    heights = {image.SOPInstanceUID: image.ImagePositionPatient[2] for image in map(pydicom.dcmread, scan.iterdir())}
    assert heights[group.roi.ContentSequence[0].referenced_sop_instance_uid] == NODULE[2]
    assert group.roi.value[0].tolist() == pytest.approx([mm + 0.5 for mm in explanation.lesion.looked_at[:2]])
    values = [measurement.value for measurement in group.get_measurements()]
    assert values == pytest.approx([explanation.malignancy, *explanation.concepts.values()], abs=1e-6)
    (corrected,) = (item for item in group.get_measurements()[1:] if item.derivation == codes.DCM.ManualEntry)
    assert corrected[0].ContentSequence[0].value == codes.DCM.Spiculated
    comments = " ".join(item.TextValue for item in group[0].ContentSequence if item.name == codes.DCM.Comment)
    assert "research use only" in comments
    assert "not a patient's risk of cancer" in comments
    before, counted = (values["spiculation"] for values in (explanation.predicted, explanation.combined))
    assert f"Spiculation: corrected from {before:.2f}, counts as {counted:.2f} in the score" in comments


def test_a_flagged_report_states_no_threshold_to_judge_its_score_by(nodule_model, scan):
    for point, is_flagged in ((NODULE, False), ((80, 135, -10), True)):
        _, _, group = report(nodule_model, scan, at=point)
        names = [item.name for item in group.get_measurements()[0][0].ContentSequence]
        assert (codes.DCM.ThresholdValue in names) != is_flagged


def test_a_mammograms_report_outlines_the_box_and_keeps_an_accented_name(mass_model, mass_cohort, tmp_path):
    pixels = np.pad(np.array(Image.open(mass_cohort / "phantom-0001.png")), 20)
    path = save_dicom(tmp_path / "a.dcm", pixels, SpecificCharacterSet="ISO_IR 100", PatientName="Zyxwün^Qörvath")
    _, document, group = report(mass_model, path, box=(20, 22, 70, 80))
    assert group.roi.value.tolist() == [[20, 22], [70, 22], [70, 80], [20, 80], [20, 22]]
    assert document.PatientName == "Zyxwün^Qörvath"


@pytest.mark.parametrize(
    ("density", "code"), [(0, "129716005"), (0.4, "129717001"), (2 / 3, "129718006"), (0.9, "129719003")]
)
def test_breast_density_is_a_coded_grade_with_its_contribution(mass_cohort, tmp_path, density, code):
    path = save_dicom(tmp_path / "a.dcm", np.array(Image.open(mass_cohort / "phantom-0001.png")))
    explanation, _, group = report("mass", path, {"breast_density": density})
    (grade,) = (item for item in group[0].ContentSequence if item.name == codes.SCT.BreastComposition)
    assert (grade.value.value, grade.value.scheme_designator) == (code, "SCT")
    derivation, exact, contribution = (item.value for item in grade.ContentSequence)
    assert derivation == codes.DCM.ManualEntry
    assert (exact, contribution) == pytest.approx((density, explanation.contributions["breast_density"]), abs=1e-6)
    assert len(group.get_measurements(name=codes.DCM.Probability)) == len(explanation.concepts) - 1


def test_a_users_grades_and_groups_get_local_codes(mass_model, mass_cohort, tmp_path, monkeypatch):
    use_own_terms(monkeypatch)
    path = save_dicom(tmp_path / "a.dcm", np.array(Image.open(mass_cohort / "phantom-0001.png")))
    _, _, group = report(mass_model, path, {"oval": "3.8", "irregular": 1})
    findings = {item.name.meaning[:6]: item for item in group[0].ContentSequence if item.ValueType == "CODE"}
    assert (findings["Rating"].value.meaning, findings["Rating"].value.scheme_designator) == ("4", "99CBM")
    shape = findings[GROUP[:6]]
    assert (shape.value.meaning, shape.ContentSequence[0].value) == ("Irregular", codes.DCM.ManualEntry)
    assert "Rating: 4 (3.8)" in [item.get("TextValue") for item in group[0].ContentSequence]


def test_an_enhanced_files_frame_is_named(nodule_model, tmp_path):
    _, _, group = report(nodule_model, save_enhanced(tmp_path / "a.dcm", LUNG, (7, 5, 6)), at=(20, 20, 5))
    assert group.roi.ContentSequence[0].referenced_frame_numbers == [2]


def test_an_anonymized_series_gets_empty_values_or_the_missing_tag_is_named(nodule_model, tmp_path):
    _, document, _ = report(nodule_model, save_series(tmp_path / "a", LUNG, (5, 6, 7), **ANONYMOUS), at=(20, 20, 6))
    assert all(document[keyword].is_empty for keyword in ANONYMOUS)
    with refused("has no StudyInstanceUID"):
        report(nodule_model, save_series(tmp_path / "b", LUNG, (5, 6, 7), StudyInstanceUID=None), at=(20, 20, 6))


def test_a_report_needs_dicom_to_refer_to(nodule_model, pristine_cohort, tmp_path):
    with refused("is not DICOM"):
        report(nodule_model, pristine_cohort / "phantom-0003.nii")
    assert not (tmp_path / "sr.dcm").exists()


@pytest.mark.parametrize("task", TASKS)
def test_every_shipped_concept_has_words_and_a_code_of_its_own(task):
    terms = [load_model(task).info.term_for(name) for name in config_of(task)["concepts"]]
    coded = [attrgetter(term.code)(codes).value for term in terms if term.code]
    assert len(set(coded)) == len(terms) - (task in ("lidc", "ultrasound"))  # none means obvious or heterogeneous


def test_the_ultrasound_codes_are_from_dicoms_lists_for_a_breast_lesion():
    lists = {"Margin": codes.cid6006, "Echo pattern": codes.cid6154, "Posterior features": codes.cid6155}
    lists |= {"irregular": codes.cid6004, "halo": codes.cid6153, "calcifications": codes.cid6054}
    coded = {name: concept for name, concept in shipped_task("ultrasound").concepts.items() if concept.code}
    assert len(coded) == 12
    for name, concept in coded.items():
        assert (code := attrgetter(concept.code)(codes)) in lists[concept.group or name]
        assert name.rstrip("s") in code.meaning.lower()


@pytest.mark.parametrize("code", ["SCT.Roundish", "XYZ.RoundShape", "SCT.name"])
def test_a_code_that_does_not_exist_is_named(run, scan, code):
    task = run / "configs" / "task.yaml"
    task.write_text(task.read_text().replace("DCM.Spiculated", code))
    with refused(f"gives spiculation the code {code}", "task.yaml"):
        report(run, scan, at=NODULE)
