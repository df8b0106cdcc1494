"""The weights that come with the bundles."""

import json
import shutil

import pytest
import torch

from cbm_components import load_model, read_manifest
from cbm_components.cli import main
from tests.helpers import BUNDLES, TASKS, edit_manifest, evaluate, infer, read_rows, refused, train, weights_of


@pytest.mark.parametrize("task", TASKS)
def test_a_task_loads_without_a_download_and_weighs_answers_and_checks_for_a_lesion(task, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", None)
    model = load_model(task)
    assert not model.bundle.metadata["trained_on_phantoms"]
    assert min(model.info.answer_weights.values()) < 1
    assert "no_lesion" in model.outliers.checks
    assert (BUNDLES / task / "models" / "model.pt").stat().st_size < 25e6


def test_a_quarter_turn_hardly_moves_a_real_nodules_concepts(real_data):
    model = load_model("lidc")
    lesions = [lesion for lesion in read_manifest(real_data / "lidc", ()) if lesion.split == "train"][:32]
    crops = torch.stack([torch.tensor(model.crop(lesion.image, at=lesion.center)) for lesion in lesions])
    with torch.no_grad():
        upright, turned = (model.network(images).sigmoid() for images in (crops, crops.rot90(1, [2, 3])))
    assert (upright - turned).abs().mean() < 0.04


def test_the_ultrasound_model_explains_a_real_lesion_from_its_mask(real_data, tmp_path, capsys):
    folder = real_data / "breast-ultrasound" / "BrEaST-Lesions_USG-images_and_masks"
    given = [str(folder / "case003.png"), "--mask", str(folder / "case003_tumor.png")]
    main(["predict", "ultrasound", *given, "--report", "page.html", "--json"])
    assert json.loads(capsys.readouterr().out)["malignancy"] < load_model("ultrasound").info.threshold
    assert "Posterior features" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("task", "cohort_name"), [("lidc", "cohort"), ("mass", "mass_cohort"), ("calc", "mass_cohort")]
)
def test_the_command_and_the_bundles_config_agree(task, cohort_name, request, tmp_path, capsys):
    rows = read_rows((folder := request.getfixturevalue(cohort_name)) / "manifest.csv")[:3]
    lines = [f"{row['case_id']},{folder / row['image']},0.05" for row in rows]
    (tmp_path / "manifest.csv").write_text("\n".join(["case_id,image,pixel_mm", *lines]))
    infer(BUNDLES / task, dataset_dir=tmp_path, output_dir="out")
    for flags, tolerance in (([], 1e-4), (["--amp"], 0.05)):
        capsys.readouterr()
        main(["predict", task, "manifest.csv", "--json", *flags])
        printed = [json.loads(line)["malignancy"] for line in capsys.readouterr().out.splitlines()]
        written = [float(row["malignancy"]) for row in read_rows(tmp_path / "out" / "predictions.csv")]
        assert printed == pytest.approx(written, abs=tolerance)


def test_a_task_is_fine_tuned_with_other_concepts_and_recalibrated(cohort, tmp_path):
    settings = {"init_from": "lidc", "concepts": "large,spiculation", "epochs": 1, "views": 1, "allow_flagged": True}
    assert train(tmp_path / "own", base=settings, dataset_dir=cohort)["test"]["concept_aucs"]["large"] > 0.9
    evaluate(BUNDLES / "lidc", dataset_dir=cohort, split="all", recalibrate_to="here", allow_flagged=True)
    assert weights_of(tmp_path / "here")["logit_shift"] != weights_of(BUNDLES / "lidc")["logit_shift"]
    assert load_model("here").info.validation["lesions"] == 60


def test_the_nodule_models_own_patients_are_no_test_of_it_in_any_copy(cohort, tmp_path):
    one = next(row["case_id"] for row in read_rows(cohort / "manifest.csv") if row["split"] == "test")
    edit_manifest(cohort, lambda row: {"patient_id": "LIDC-IDRI-0004"} if row["case_id"] == one else {})
    with refused(one, "no test"):
        evaluate(BUNDLES / "lidc", dataset_dir=cohort)
    with refused(one, "no test"):
        train(tmp_path / "own", base={"init_from": "lidc", "allow_flagged": True}, dataset_dir=cohort)


def test_the_nodule_model_scores_on_its_validation_fold_as_its_metadata_says(real_data, capsys):
    evaluate(BUNDLES / "lidc", dataset_dir=real_data / "lidc", split="validation")
    scores, stated = json.loads(capsys.readouterr().out)["validation"], load_model("lidc").info.validation
    for name in ("diagnosis_auc", "concept_auc"):
        assert scores[name] == pytest.approx(stated[name], abs=0.002)


def test_no_run_replaces_a_shipped_bundle(tmp_path):
    with refused("is not a run"):
        train(shutil.copytree(BUNDLES / "lidc", tmp_path / "copy"), overwrite=True)
