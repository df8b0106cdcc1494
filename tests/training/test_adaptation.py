"""Fine-tuning and recalibrating a trained bundle."""

import json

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
