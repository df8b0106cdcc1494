"""Fine-tuning and recalibrating a trained bundle."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from cbm_components import load_model
from tests.helpers import (
    BUNDLES,
    config_of,
    edit_manifest,
    evaluate,
    read_json,
    read_rows,
    refused,
    stored_phantoms,
    train,
    weights_of,
    write_rows,
)

CONCEPTS = config_of("lidc")["concepts"]
STILL = {"epochs": 1, "learning_rate": 1e-12, "head_learning_rate": 1e-12, "method": "standard"}


def test_concepts_are_taken_over_by_name(run, cohort, tmp_path):
    edit_manifest(cohort, lambda row: {"cavity": row["round"]})
    train(tmp_path / "tuned", dataset_dir=cohort, init_from=run, concepts=["large", "cavity", "obvious"], **STILL)
    old, new = weights_of(run), weights_of(tmp_path / "tuned")
    torch.testing.assert_close(new["backbone.layers.0.weight"], old["backbone.layers.0.weight"])
    torch.testing.assert_close(new["concept_head.weight"][[0, 2]], old["concept_head.weight"][[6, 0]])
    assert read_json(tmp_path / "tuned/configs/train.json")["init_from"] == run.name


def test_the_diagnosis_head_follows_the_concepts_order(run, cohort, tmp_path):
    train(tmp_path / "tuned", dataset_dir=cohort, init_from=run, concepts=CONCEPTS[::-1], **STILL)
    old, new = (weights_of(folder)["diagnosis_head.weight"] for folder in (run, tmp_path / "tuned"))
    torch.testing.assert_close(new, old.flip(1))


def test_fine_tuning_refuses_what_does_not_fit_or_would_leak(run, cohort, tmp_path):
    with refused("reads CT, and this bundle MG"):
        train(tmp_path / "a", BUNDLES / "mass", init_from=run)
    with refused("another backbone", "train.json"):
        train(tmp_path / "a", dataset_dir=cohort, init_from=run, backbone="resnet18")
    with refused("would be lost"):
        train(run, dataset_dir=cohort, init_from=run, overwrite=True)
    edit_manifest(cohort, lambda row: {"split": "test"} if row["case_id"] == "phantom-0000" else {})
    with refused("1 test lesions, such as 'phantom-0000'"):
        train(tmp_path / "a", dataset_dir=cohort, init_from=run)


def validation_cases(run):
    return {row["case_id"] for row in read_rows(run / "predictions.csv") if row["split"] == "validation"}


def test_a_fine_tuned_run_validates_where_its_start_did_and_evaluates_there_or_refuses(run, cohort, tmp_path, capsys):
    tuned = tmp_path / "tuned"
    metrics = train(tuned, dataset_dir=cohort, init_from=run, fold=4, seed=7)
    assert validation_cases(tuned) == validation_cases(run)
    assert "in place of fold 4" in capsys.readouterr().err
    evaluate(tuned, dataset_dir=cohort, split="validation")
    assert json.loads(capsys.readouterr().out)["validation"] == metrics["validation"]
    (tuned / "run.json").unlink()
    with refused("only the run.json of that run tells how it divided its patients"):
        evaluate(tuned, dataset_dir=cohort, split="validation")


def test_a_fold_as_dealt_is_evaluated_with_no_record(run, cohort, tmp_path, capsys):
    metrics = train(tmp_path / "tuned", dataset_dir=cohort, init_from=run, fold=1, seed=3)
    assert "in place of" not in capsys.readouterr().err
    (tmp_path / "tuned" / "run.json").unlink()
    evaluate(tmp_path / "tuned", dataset_dir=cohort, split="validation")
    assert json.loads(capsys.readouterr().out)["validation"] == metrics["validation"]


@pytest.mark.parametrize("has_predictions", [True, False])
@pytest.mark.parametrize("name", ["format_2", "format_3"])
def test_a_stored_run_is_fine_tuned_on_its_own_validation_patients(name, has_predictions, tmp_path, capsys):
    stored = shutil.copytree(Path(__file__).parents[1] / "bundle" / "stored" / name, tmp_path / name)
    expected, data = validation_cases(stored), stored_phantoms(tmp_path / "data")
    edit_manifest(data, lambda row: {"round": ""})
    if not has_predictions:
        (stored / "predictions.csv").unlink()
    settings = {"dataset_dir": data, "init_from": stored, "epochs": 1, "fold": 3}
    train(tmp_path / "same", stored, base=settings)
    assert validation_cases(tmp_path / "same") == expected
    assert "may have trained it" not in capsys.readouterr().err

    rows = read_rows(data / "manifest.csv")
    gone = next(row for row in rows if row["split"] == "train" and row["case_id"] not in expected)
    write_rows(data / "manifest.csv", [row for row in rows if row["patient_id"] != gone["patient_id"]])
    train(tmp_path / "fewer", stored, base=settings)
    if has_predictions:
        assert validation_cases(tmp_path / "fewer") <= expected
    else:
        assert "may have trained it" in capsys.readouterr().err


def test_recalibration_fits_another_prevalence_and_changes_no_concept(nodule_model, cohort, tmp_path, capsys):
    rows = read_rows(cohort / "manifest.csv")
    rows = [row for index, row in enumerate(rows) if row["malignant"] == "1" or index < 20]
    write_rows(cohort / "manifest.csv", rows)
    options = {"dataset_dir": cohort, "split": "all"}
    evaluate(nodule_model, **options, recalibrate_to="here", cohort_label_meaning="Biopsy.")
    scores = json.loads(capsys.readouterr().out)["all"]
    old, new = (list(load_model(folder).explain_manifest(cohort / "manifest.csv")) for folder in (nodule_model, "here"))
    assert [item.concepts for item in old] == [item.concepts for item in new]
    assert np.mean([item.malignancy for item in new]) == pytest.approx(24 / 36, abs=0.02)
    assert new[0].model.threshold == pytest.approx(24 / 36)
    assert (new[0].model.label_meaning, new[0].model.validation["diagnosis_auc"]) == (
        "Biopsy.",
        scores["diagnosis_auc"],
    )
    with refused("no test of it"):
        evaluate(tmp_path / "here", dataset_dir=cohort)
    with refused("here exists"):
        evaluate(nodule_model, **options, recalibrate_to="here")


def test_too_few_lesions_do_not_recalibrate(run, cohort, tmp_path):
    with refused("at least 10 of each"):
        evaluate(run, dataset_dir=cohort, recalibrate_to="here")
    assert not (tmp_path / "here").exists()


def test_a_drawn_test_split_leaves_out_whom_the_starting_model_knows(run, cohort, tmp_path, capsys):
    rows = read_rows(cohort / "manifest.csv")
    write_rows(cohort / "manifest.csv", [{key: row[key] for key in row if key != "split"} for row in rows])
    metrics = train(tmp_path / "tuned", dataset_dir=cohort, init_from=run)
    tested = {row["case_id"] for row in read_rows(tmp_path / "tuned/predictions.csv") if row["split"] == "test"}
    assert tested
    assert tested <= {row["case_id"] for row in rows if row["split"] == "test"}
    capsys.readouterr()
    evaluate(tmp_path / "tuned", dataset_dir=cohort)
    assert json.loads(capsys.readouterr().out)["test"] == metrics["test"]
