"""Change what must not matter, and get the same weights; change what must, and get others."""

import shutil

import pytest
import torch

from cbm_components import CTCrop, Partition, load_cohort
from tests.helpers import config_of, edit_manifest, read_rows, same_weights, small_network, train, write_rows

CONCEPTS = config_of("lidc")["concepts"]
# With selection, early stopping and the plateau schedule on, validation has every route to the weights.
SETTINGS = {"annotation_fraction": 0.3, "epochs": 4, "selection_warmup": 0, "patience": 2, "schedule": "plateau"}


@pytest.fixture(autouse=True, params=["epochs alone", "heads fitted first"])
def _recipe(request, monkeypatch, tmp_path):
    if request.param == "heads fitted first":
        torch.save(small_network().backbone.state_dict(), tmp_path / "start.pt")
        fitted = {"weights": "start.pt", "fit_heads": True, "sum_cells": True, "lambda_t": 1, "prior_coupling": 0.7}
        for name, value in fitted.items():
            monkeypatch.setitem(SETTINGS, name, value)


def partition_of(cohort):
    lesions = load_cohort(dataset_dir=cohort, concepts=CONCEPTS, preprocessing=CTCrop())
    return Partition(cohort=lesions, annotation_fraction=SETTINGS["annotation_fraction"])


def visible_cases(cohort):
    lesions = partition_of(cohort).train
    return {case.case_id for case, kept in zip(lesions.cases, lesions.is_annotated, strict=True) if kept}


def flipped(row, columns=CONCEPTS):
    return {column: 1 - int(row[column]) for column in columns}


def changes_weights(cohort, change, prior="annotated"):
    before, after = cohort.parent / "before", cohort.parent / "after"
    train(before, dataset_dir=cohort, prior=prior, **SETTINGS)
    change()
    train(after, dataset_dir=cohort, prior=prior, **SETTINGS)
    return not same_weights(before, after)


@pytest.mark.parametrize(
    ("prior", "edit", "reaches"),
    [
        ("annotated", flipped, False),
        ("annotated", lambda row: dict.fromkeys(CONCEPTS, ""), False),
        ("manual", flipped, False),
        ("updated", flipped, False),
        ("data", flipped, True),
    ],
)
def test_hidden_concept_labels_reach_only_the_data_prior(cohort, prior, edit, reaches):
    visible = visible_cases(cohort)

    def change():
        edit_manifest(cohort, lambda row: {} if row["case_id"] in visible else edit(row))

    assert changes_weights(cohort, change, prior) == reaches


def test_visible_concept_labels_do_reach_the_weights(cohort):
    one = min(visible_cases(cohort))
    assert changes_weights(cohort, lambda: edit_manifest(cohort, lambda r: flipped(r) if r["case_id"] == one else {}))


@pytest.mark.parametrize("prior", ["annotated", "data"])
@pytest.mark.parametrize("states_split", [True, False])
def test_test_rows_reach_nothing(cohort, prior, states_split):
    manifest = cohort / "manifest.csv"
    if not states_split:
        write_rows(manifest, [{key: row[key] for key in row if key != "split"} for row in read_rows(manifest)])
    held_out = sorted(case.case_id for case in partition_of(cohort).test.cases)

    def change():
        edit_manifest(cohort, lambda row: flipped(row, [*CONCEPTS, "malignant"]) if row["case_id"] in held_out else {})
        write_rows(manifest, [row for row in read_rows(manifest) if row["case_id"] != held_out[0]])
        for case in held_out[1:]:
            shutil.copyfile(cohort / f"{held_out[0]}.nii", cohort / f"{case}.nii")

    assert not changes_weights(cohort, change, prior)
