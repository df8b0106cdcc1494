import numpy as np
import pytest

from cbm_components.reporting.cells import shown, verdict, with_interval
from cbm_components.study.report.answer import annotation_verdict, marginal_gains
from cbm_components.study.report.fewest import fewest_patients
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
    text = annotation_verdict(LINE, curve({0: 0.62, 20: 0.66, 80: 0.77, 400: 0.8}))
    assert "0.620 with 0 annotated patients and 0.800 with 400" in text
    assert "line with 20 annotated patients, by +0.060" in text
    assert "With 80 it has at least 80%" in text


def test_a_model_that_read_hidden_labels_claims_no_count():
    text = annotation_verdict(LINE, curve({0: 0.62, 20: 0.66, 80: 0.77, 400: 0.8}, read=500))
    assert "labels of 500 patients, through its prior" in text
    assert "first clearly above" not in text
    assert "80%" not in text


def test_the_fewest_patients_are_those_of_any_model_that_can_be_built_with_them():
    hybrid = [row | {"model": "the hybrid"} for row in curve({0: 0.7, 212: 0.8}, read=530)]
    standard = [row | {"model": "the standard CBM"} for row in curve({21: 0.62, 42: 0.67, 212: 0.8})]
    assert "is 42, for the standard CBM" in fewest_patients(hybrid + standard)
    assert "is 530, for the hybrid" in fewest_patients(hybrid + standard[:1])
    assert "No model" in fewest_patients(standard[:1])
    standard[1] |= {"patients_in_loss": 53, "patients_read": 53}
    assert "53 between them" in fewest_patients(standard)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([-1e-9, -1e-9, 0], "0.000 (0.000 to 0.000)"),
        ([-0.01, -0.0002, -0.0002], "-0.010 (-0.0002 to -0.0002)"),
        ([0.0004, 0.1, 0.1], "+0.0004 (+0.100 to +0.100)"),
    ],
)
def test_no_number_is_a_signed_zero_or_hides_its_side(values, text):
    assert with_interval(Estimate(np.array(values), is_difference=True)) == text
    assert shown("cosine_to_prior", -1e-5) == "0.000"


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
