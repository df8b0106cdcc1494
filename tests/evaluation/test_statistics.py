"""Each number beside an implementation that shares no code with ours."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from cbm_components.evaluation.calibration import calibration_line
from cbm_components.evaluation.comparison import Comparator, compare
from cbm_components.evaluation.diagnosis import RISKS, accuracy, net_benefit
from cbm_components.evaluation.units import Sample, Units


def sample_of(malignancy, diagnoses, patients=None):
    rows = np.arange(len(diagnoses))
    return Sample.of(Units(rows), rows if patients is None else patients, np.array(malignancy), np.array(diagnoses))


def drawn(seed, count=300, slope=0.6, shift=-0.5, patients=None):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, count)
    return sample_of(expit(logits), (rng.random(count) < expit(slope * logits + shift)).astype(float), patients)


def delong(diagnoses, *scores):
    """The AUCs and their covariance, from DeLong, DeLong and Clarke-Pearson's placement values."""
    wins = np.array([np.sign(s[diagnoses == 1, None] - s[diagnoses == 0]) / 2 + 0.5 for s in scores])
    return wins.mean(axis=(1, 2)), sum(np.cov(wins.mean(axis=axis)) / wins.shape[3 - axis] for axis in (1, 2))


@pytest.mark.parametrize(("seed", "slope", "shift"), [(0, 0.6, -0.5), (1, 2, 1), (2, 0.3, -2.5)])
def test_the_sample_and_its_resamples_have_scikit_learns_scores(seed, slope, shift):
    sample = drawn(seed, slope=slope, shift=shift, patients=np.arange(300) // 2)
    ours = accuracy(sample, 0.4) | calibration_line(sample)
    benefit = next(row for row in net_benefit(sample) if row["risk"] == 0.2)
    for column in (0, 1, 2000):
        rows = np.repeat(np.arange(300), sample.bootstrap.weights[:, column].astype(int))
        y, p = sample.diagnoses[rows], sample.malignancy[rows]
        theirs = {
            "auc": metrics.roc_auc_score(y, p),
            "sensitivity": metrics.recall_score(y, p >= 0.4),
            "specificity": metrics.recall_score(y, p >= 0.4, pos_label=0),
            "ppv": metrics.precision_score(y, p >= 0.4),
            "npv": metrics.precision_score(y, p >= 0.4, pos_label=0),
            "brier_score": metrics.brier_score_loss(y, p),
            "calibration_slope": LogisticRegression(C=np.inf, tol=1e-10).fit(logit(p)[:, None], y).coef_.item(),
            "calibration_intercept": optimize.brentq(lambda a, y, p: sum(expit(a + logit(p)) - y), -9, 9, (y, p)),
        }
        assert {name: score.values[column] for name, score in ours.items()} == pytest.approx(theirs, abs=1e-5)
        (_, false), (_, true) = metrics.confusion_matrix(y, p >= 0.2)
        assert benefit["net_benefit"].values[column] == pytest.approx((true - false / 4) / len(y))
        assert benefit["gain_over_all"].values[column] == pytest.approx(
            (true - false / 4 - sum(y - (1 - y) / 4)) / len(y)
        )
    assert all(score.interval[0] < score.value < score.interval[1] for score in ours.values())


@pytest.mark.parametrize("seed", range(4))
def test_the_paired_test_agrees_with_delongs(seed):
    sample = drawn(seed)
    rival = (logit(sample.malignancy) + np.random.default_rng(seed + 9).normal(0, 0.8, 300)).round()
    ours = compare(sample, Comparator("rival", rival, {}, 0))
    aucs, covariance = delong(sample.diagnoses, sample.malignancy, rival)
    gap, error = aucs[0] - aucs[1], np.sqrt([1, -1] @ covariance @ [1, -1])
    assert [ours["model_auc"].value, ours["column_auc"].value] == pytest.approx(aucs)
    assert ours["model_auc"].interval == pytest.approx(
        stats.norm.interval(0.95, aucs[0], covariance[0, 0] ** 0.5), abs=0.008
    )
    assert ours["auc_difference"].interval == pytest.approx(stats.norm.interval(0.95, gap, error), abs=0.004)
    assert ours["auc_difference"].p_value == pytest.approx(2 * stats.norm.sf(abs(gap) / error), abs=0.02, rel=0.1)


def test_a_patients_repeated_lesions_do_not_narrow_an_interval():
    once = drawn(0, 100)
    thrice = sample_of(np.tile(once.malignancy, 3), np.tile(once.diagnoses, 3), np.tile(np.arange(100), 3))
    for name, score in (accuracy(once, 0.4) | calibration_line(once)).items():
        assert (accuracy(thrice, 0.4) | calibration_line(thrice))[name].interval == pytest.approx(
            score.interval, abs=1e-4
        )


def test_a_perfect_score_claims_no_certainty():
    sample = sample_of(np.linspace(0.1, 0.9, 30), [0.0] * 15 + [1.0] * 15)
    scores = accuracy(sample, 0.5) | calibration_line(sample)
    assert scores["sensitivity"].interval == pytest.approx(tuple(stats.binomtest(15, 15).proportion_ci()))
    assert (scores["auc"].value, scores["auc"].has_interval) == (1, False)
    assert not scores["calibration_slope"].is_defined
    assert [row["gain_over_all"].has_interval for row in net_benefit(sample)] == [risk > 0.52 for risk in RISKS]


def test_a_small_sample_has_exact_intervals_for_its_proportions_and_no_others():
    sample = sample_of([0.2, 0.6, 0.7, 0.1, 0.3, 0.65], [1.0, 1, 1, 0, 0, 0])
    scores = accuracy(sample, 0.5) | calibration_line(sample)
    assert scores["sensitivity"].interval == pytest.approx(tuple(stats.binomtest(2, 3).proportion_ci()))
    assert {name for name in scores if scores[name].has_interval} == {"sensitivity", "specificity", "ppv", "npv"}
