from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from cbm_components import CTCrop, load_model
from cbm_components.cli import main
from cbm_components.data.terms import Term
from cbm_components.reporting.correction import after_each_check, from_truth, with_oracle
from cbm_components.study.scorer import Ensemble
from tests.helpers import vary_answer_weights
from tests.study.test_study import TINY, study, table

# Sure but wrong, unsure but idle, and fairly unsure and influential.
PREDICTED, WEIGHTS = np.array([0.99, 0.45, 0.7]), np.array([1, 0.1, -3])
TERMS = {name: Term(name) for name in "abc"}


@pytest.fixture
def ensemble():
    made = Ensemble([], ["case"], ["a", "b", "c"])
    vars(made).update(by_fold=np.append(PREDICTED, 0)[None, None], heads=(WEIGHTS[None, None], np.zeros((1, 1))))
    vars(made).update(metrics=[{}])  # as a run of an earlier release has them, with no answer weights
    return made


def test_the_oracle_replaces_only_concepts_on_the_wrong_side(ensemble):
    assert with_oracle(ensemble, np.array([[0, 0, np.nan]])) == pytest.approx(expit(WEIGHTS @ [0, 0.45, 0.7]))


@pytest.mark.parametrize(
    ("policy", "truth", "first"),
    [
        ("uncertainty", [0, 0, 1], [0.99, 0, 0.7]),
        ("expected effect", [0, 0, 1], [0.99, 0.45, 1]),
        ("expected effect", [0, 0, np.nan], [0.99, 0, 0.7]),
    ],
)
def test_a_policy_checks_its_own_choice_first_and_ends_at_the_truth(ensemble, policy, truth, first):
    steps = list(after_each_check(ensemble, np.array([truth]), TERMS, policy, np.random.default_rng(0)))
    last = np.where(np.isnan(truth), PREDICTED, truth)
    assert len(steps) == 4
    assert np.ravel(steps)[[0, 1, 3]] == pytest.approx(expit(np.array([PREDICTED, first, last]) @ WEIGHTS))


def test_answers_count_by_the_runs_own_weights_but_true_concepts_go_straight_to_the_head(ensemble):
    vars(ensemble)["metrics"], truth = [{"answer_weights": {"a": 0.5, "b": 1, "c": 0.1}}], np.array([[0, 1, 0]])
    assert with_oracle(ensemble, truth) == pytest.approx(expit(WEIGHTS @ [0.495, 1, 0.63]))
    assert from_truth(ensemble, truth) == pytest.approx(expit(WEIGHTS @ [0, 1, 0]))


def test_the_simulated_reader_gets_the_scores_of_one_who_follows_the_advice(mass_model, mass_cohort, monkeypatch):
    model, rng = load_model(mass_model), np.random.default_rng(0)
    vary_answer_weights(model, monkeypatch)
    explanations = [model.explain(mass_cohort / f"phantom-000{index}.png") for index in range(1, 5)]
    terms, job = explanations[0].terms, SimpleNamespace(folder=mass_model, weights=mass_model / "models/model.pt")
    ensemble = Ensemble([job], [], model.concepts)
    vars(ensemble)["by_fold"] = np.array([[[*one.predicted.values(), 0] for one in explanations]])
    vars(ensemble)["metrics"] = [{"answer_weights": model.info.answer_weights}]
    truth = rng.integers(2, size=(4, len(terms))).astype(float)
    truth[:, :4], truth[:, -1] = np.where(np.eye(4), 1, np.nan), np.arange(4) / 3  # one shape each, and a grade
    steps = np.array(list(after_each_check(ensemble, truth, terms, "expected effect", rng)))
    assert len(steps) == 1 + len(terms) - 3
    for read, labels, scores in zip(explanations, truth, steps.T, strict=True):
        answers = {name: label for name, label in zip(terms, labels, strict=True) if not np.isnan(label)}
        for score in scores[1:]:
            read = read.correct({name: answers[name] for name in read.first_question.concepts if name in answers})
            assert score == pytest.approx(read.malignancy, abs=1e-5)
        assert read.first_question is None


def test_a_study_asks_the_questions_that_a_report_does_where_a_task_borrows_shipped_concepts():
    main(["new", "mass", "shapes", "--concepts", "round,oval,spiculated"])
    study("out", **TINY | {"task": "shapes", "settings": TINY["settings"] | {"phantoms": 84}})
    assert len(table("out", "checks")) == 3  # none, the shape, and then the margin too


@pytest.mark.parametrize("diameter", [6, 12, 30])
def test_a_nodules_size_ignores_its_brightness_and_a_vessel(diameter):
    rows, columns = np.mgrid[:48, :48] - 23.5
    plane = 0.1 + 0.3 * ((np.hypot(rows, columns) < diameter / 2) | ((abs(rows) < 1) & (columns > 0)))
    assert CTCrop(crop_mm=48).lesion_size(plane[None], 0) == pytest.approx(diameter, abs=1)
