import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cbm_components import load_model
from cbm_components.data.terms import Term
from cbm_components.explain.explanation import Explanation
from tests.helpers import NODULE, refused


def explanation_of(predicted, weights, baseline=0, **answer_weights):
    model = SimpleNamespace(term_for=Term, answer_weights=dict.fromkeys(predicted, 1) | answer_weights)
    return Explanation("case", predicted, weights, dict.fromkeys(predicted, 0.5), baseline, model, None, None)


def test_contributions_are_signed_shares_of_the_logit():
    explanation = explanation_of({"a": 1, "b": 0.25}, {"a": 2, "b": -4}, baseline=-1)
    assert explanation.contributions == {"a": 1, "b": 1}
    assert explanation.malignancy == pytest.approx(1 / (1 + math.exp(-1)))


def test_the_concept_to_check_is_both_uncertain_and_influential():
    explanation = explanation_of({"sure": 0.999, "idle": 0.5, "both": 0.7}, {"sure": 3, "idle": 0.1, "both": -2})
    assert explanation.check_first == "both"
    assert explanation.correct(both=1).check_first == "idle"
    assert explanation.correct(both=1, idle=0, sure=1).check_first is None


def test_an_answer_counts_by_its_weight_in_the_score_and_in_the_advice():
    predicted, weights = {"a": 0.6, "b": 0.6}, {"a": 3, "b": 2}
    assert explanation_of(predicted, weights).check_first == "a"
    explanation = explanation_of(predicted, weights, a=0.25)
    assert explanation.check_first == "b"
    read = explanation.correct(a=1, b=0)
    assert (read.concepts, read.combined) == ({"a": 1, "b": 0}, pytest.approx({"a": 0.7, "b": 0}))
    assert read.contributions == pytest.approx({"a": 0.6, "b": -1})
    assert [read.describe_correction(name) for name in "ab"] == [
        "corrected from 0.60, counts as 0.70",
        "corrected from 0.60",
    ]


def test_an_answer_moves_its_own_bar_towards_it_and_confirming_a_sure_concept_hardly_does():
    rng = np.random.default_rng(0)
    for _ in range(50):
        weight, answer_weight, answer = rng.normal(0, 2), rng.uniform(0.1, 1), int(rng.integers(2))
        predicted = {"a": rng.random(), "sure": abs(answer - 0.001)}
        before = explanation_of(predicted, {"a": weight, "sure": 4}, a=answer_weight, sure=answer_weight)
        after = before.correct(a=answer)
        bar = after.contributions["a"] - before.contributions["a"]
        assert np.sign(after.malignancy - before.malignancy) == np.sign(bar) == np.sign(weight * (answer - 0.5))
        assert after.contributions["sure"] == before.contributions["sure"]
        assert before.correct(sure=answer).malignancy == pytest.approx(before.malignancy, abs=0.001)


def test_any_correction_gives_what_the_networks_head_gives_without_its_backbone(nodule_model, scan):
    model = load_model(nodule_model, "cpu")
    explanation, rng = model.explain(scan, at=NODULE), np.random.default_rng(0)
    del model.network.backbone
    for _ in range(20):
        chosen = rng.choice(model.concepts, rng.integers(8), replace=False)
        corrected = explanation.correct({name: rng.choice([0, 1, rng.random()]) for name in chosen})
        logit = model.network.diagnose(torch.tensor(list(corrected.combined.values()))).item()
        assert corrected.baseline + sum(corrected.contributions.values()) == pytest.approx(logit, abs=1e-4)
        assert corrected.uncorrected_malignancy == explanation.malignancy
    assert not explanation.corrections


@pytest.mark.parametrize(
    ("corrections", "phrase"),
    [
        ({"spiculaton": 1}, "Did you mean spiculation?"),
        ({"spiculation": 5}, "corrected to 5"),
        ({"spiculation": math.nan}, "corrected to nan"),
        ({"spiculation": "yes"}, "corrected to 'yes'"),
        ({"spiculation": 1, "Spiculation ": 0}, "both 1 and 0"),
    ],
)
def test_a_bad_correction_is_refused(corrections, phrase):
    with refused(phrase):
        explanation_of({"spiculation": 0.5}, {"spiculation": 1}).correct(corrections)
