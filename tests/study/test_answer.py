import numpy as np
import pytest

from cbm_components.study.report.answer import annotation_verdict, marginal_gains, verdict
from cbm_components.training.statistics import Estimate

LINE = Estimate(np.full(102, 0.6))


def estimate(value):
    """With an interval of about 0.05 on either side."""
    return Estimate(value + np.append(0, np.linspace(-0.05, 0.05, 101)))


def curve(aucs, read=0):
    return [
        {
            "method": "hybrid",
            "fraction": patients / 400,
            "annotated_patients": patients,
            "concept_auc": estimate(auc),
            "concept_gain_over_diagnosis_only": estimate(auc) - LINE,
            "patients_in_loss": patients,
            "patients_in_prior": read,
            "patients_in_validation": 0,
            "patients_read": max(read, patients),
            "folds": 5,
        }
        for patients, auc in aucs.items()
    ]


def test_the_answer_names_the_first_clear_gain_and_where_most_of_it_is_reached():
    text = annotation_verdict(LINE, curve({0: 0.62, 20: 0.66, 80: 0.77, 400: 0.8}, read=500))
    assert "0.620 with 0 annotated patients and 0.800 with 400" in text
    assert "labels of 500 patients, through its prior." in text
    assert "line with 20 annotated patients, by +0.060" in text
    assert "With 80 it has at least 80%" in text


def test_a_gain_inside_its_interval_is_not_claimed():
    text = annotation_verdict(LINE, curve({0: 0.5, 400: 0.64}))
    assert "At no count" in text
    assert "rests on" not in text
    assert [verdict(estimate(auc) - LINE, "up", "down", "unclear") for auc in (0.7, 0.5, 0.63)] == [
        "up",
        "down",
        "unclear",
    ]


def test_each_step_is_priced_by_the_patients_that_it_adds():
    rows = marginal_gains(curve({0: 0.6, 20: 0.66, 80: 0.72}))
    assert [row["gain_per_ten_more_patients"].value for row in rows[1:]] == pytest.approx([0.03, 0.01])
