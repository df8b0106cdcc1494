from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from cbm_components.review.served import ServedModel
from cbm_components.review.strategies import STRATEGIES, rank_patients
from cbm_components.review.worklist import Worklist
from tests.helpers import edit_manifest
from tests.review.serving import wait_for

SEEN = {"blind": False, "model": "0" * 12}


@pytest.fixture
def open_worklist(open_annotations, nodule_model, tmp_path):
    return lambda: Worklist(open_annotations(), ServedModel(nodule_model), tmp_path / "cache")


def test_diversity_takes_one_patient_of_each_kind_that_is_still_missing():
    kinds = np.repeat(np.arange(4), [20, 15, 10, 5])
    features = np.eye(8)[kinds] + np.random.default_rng(0).normal(0, 0.01, (50, 8))
    ranked = rank_patients("diversity", list(map(str, range(50))), np.full((50, 2), 0.5), features, {"20"})
    assert [kinds[int(patient)] for patient in ranked[:3]] == [0, 2, 3]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_ranks_the_remaining_patients_in_its_own_order(strategy):
    orders = {
        "random": "bac",  # by the seed alone
        "uncertainty": "cba",  # by doubt
        "diversity": "abc",  # by how many lesions are like theirs
        "uncertain_diversity": "bca",  # by the product of the two
    }
    # Each patient's lesions are alike, and unlike any other's. d would lead by either measure, but is annotated.
    owners = np.repeat(np.arange(4), [4, 3, 1, 5])
    patients, probabilities = ["abcd"[owner] for owner in owners], np.array([[0.01], [0.7], [0.45], [0.5]])[owners]
    assert rank_patients(strategy, patients, probabilities, np.eye(4)[owners], {"d"}, seed=3) == list(orders[strategy])


def test_unlabeled_patients_come_first_with_validation_among_them_and_test_last(cohort, concepts, open_worklist):
    edit_manifest(cohort, lambda row: {} if row["patient_id"].endswith("0") else dict.fromkeys(concepts, ""))
    worklist = open_worklist()
    patients = list(dict.fromkeys(worklist.cohort[case_id].patient_id for case_id in worklist.order("random")))
    roles = [worklist.cohort.roles[patient] for patient in patients]
    assert roles[:10] == [*["train"] * 4, "validation"] * 2
    groups = [(role == "test", patient.endswith("0")) for patient, role in zip(patients, roles, strict=True)]
    assert groups == sorted(groups)


def test_two_readers_are_given_different_lesions_until_none_is_unread(unannotated, open_worklist):
    worklist = open_worklist()
    order = worklist.order("random")
    assert [worklist.next_for(reader, "random") for reader in ("Ann", "Bo", "Ann")] == [order[0], order[1], order[0]]
    for case_id in order:
        answered = ["round"] if case_id == order[7] else worklist.cohort.concepts
        worklist.annotations.save(case_id, "Ann", dict.fromkeys(answered, 1), **SEEN)
    assert (worklist.next_for("Ann", "random"), worklist.next_for("Bo", "random")) == (order[7], order[0])
    assert worklist.next_for("Ann", "random", after=order[7]) is None


def test_after_a_jump_the_patient_is_finished_the_order_resumes_and_skipped_lesions_come_last(cohort, open_worklist):
    edit_manifest(cohort, lambda row: {"patient_id": int(row["case_id"][-4:]) // 2, "split": "train"})
    worklist = open_worklist()
    order, visited = worklist.order("random"), []
    for _ in range(61):
        visited.append(worklist.next_for("Ann", "random", after=visited[-1]) if visited else order[41])
    assert visited == [order[41], order[40], *order[:40], *order[42:], order[41]]


def test_features_are_computed_once_and_a_bad_image_loses_only_its_rank(unannotated, open_worklist):
    lesions = open_worklist().cohort.with_role("train")
    whole = lesions[0].image.read_bytes()
    lesions[0].image.write_bytes(b"cut short")
    with closing(open_worklist()) as worklist:
        worklist.order("uncertainty")
        wait_for(lambda: worklist.progress("uncertainty") == 1)
        order = worklist.order("uncertainty")
    chances = {lesion: np.array([*worklist.served.explain(lesion).predicted.values()]) for lesion in lesions[1:]}
    doubts = {lesion: -(p * np.log(p) + (1 - p) * np.log1p(-p)).sum() for lesion, p in chances.items()}
    assert worklist.cohort[order[0]].patient_id == max(doubts, key=doubts.get).patient_id
    assert sorted(order) == sorted(worklist.cohort.lesions)

    with closing(open_worklist()) as again:
        again.served.model.explain_rows = None
        again.order("uncertainty")
    assert again.order("uncertainty") == order

    lesions[0].image.write_bytes(whole)
    with closing(open_worklist()) as restored:
        restored.served.model.explain_rows = Mock(return_value=[])
        restored.order("uncertainty")
    restored.served.model.explain_rows.assert_called_once()
