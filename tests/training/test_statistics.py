import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

from cbm_components.training.statistics import Bootstrap


def sample(rng, patients=60, shift=1):
    """Two lesions a patient, which share their diagnosis and most of their noise. The true AUC is Phi(shift / 2^.5)."""
    owners = np.repeat(np.arange(patients), 2)
    labels = (owners % 2).astype(float)
    return (
        owners,
        labels,
        shift * labels + 0.9 * rng.normal(size=patients)[owners] + 0.19**0.5 * rng.normal(size=len(owners)),
    )


@pytest.mark.parametrize("seed", range(5))
def test_every_resample_has_scikit_learns_auc_with_ties_and_blanks(seed):
    rng = np.random.default_rng(seed)
    owners, labels, scores = sample(rng)
    scores, known = scores.round(1), rng.random(len(labels)) < 0.8
    bootstrap = Bootstrap(owners, 20, seed)
    aucs = bootstrap.auc(scores, np.where(known, labels, np.nan)).values
    briers = bootstrap.average((stats.norm.cdf(scores) - labels) ** 2).values
    for auc, brier, weights in zip(aucs, briers, bootstrap.weights.T, strict=True):
        rows = np.repeat(np.arange(len(labels)), weights.astype(int))
        assert brier == pytest.approx(brier_score_loss(labels[rows], stats.norm.cdf(scores[rows])))
        rows = rows[known[rows]]
        assert auc == pytest.approx(roc_auc_score(labels[rows], scores[rows]))


def test_a_patients_lesions_are_drawn_together():
    weights = Bootstrap(["a", "b", "a", "c"], 200).weights
    assert (weights[0] == weights[2]).all()
    assert (weights[1:].sum(axis=0) == 3).all()
    assert weights[:, 0].tolist() == [1, 1, 1, 1]


def test_the_interval_is_scipys():
    owners, labels, scores = sample(np.random.default_rng(0), 100)

    def auc_of(patients):
        rows = np.concatenate([2 * patients, 2 * patients + 1])
        return (scores[rows][labels[rows] == 1, None] > scores[rows][labels[rows] == 0]).mean()

    theirs = stats.bootstrap((np.arange(100),), auc_of, n_resamples=4000, method="percentile", rng=0)
    assert Bootstrap(owners, 4000).auc(scores, labels).interval == pytest.approx(theirs.confidence_interval, abs=0.01)


def test_intervals_cover_the_truth_and_would_not_if_lesions_were_resampled():
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(1 / 2**0.5), []
    for seed in range(400):
        owners, labels, scores = sample(rng, 100)
        intervals = (Bootstrap(units, 400, seed).auc(scores, labels).interval for units in (owners, np.arange(200)))
        covered.append([low < truth < high for low, high in intervals])
    by_patient, by_lesion = np.mean(covered, axis=0)
    assert 0.92 < by_patient < 0.975
    assert by_lesion < 0.9


def test_the_paired_test_keeps_its_level_and_finds_what_separate_intervals_would_not():
    rng, null = np.random.default_rng(0), []
    for seed in range(300):
        owners, labels, scores = sample(rng)
        bootstrap = Bootstrap(owners, 400, seed)
        first, second = (bootstrap.auc(scores + rng.normal(0, 0.5, len(scores)), labels) for _ in range(2))
        null.append((first - second).p_value)
    assert 0.02 < np.mean(np.array(null) < 0.05) < 0.085
    better, worse = bootstrap.auc(scores + 0.2 * labels, labels), bootstrap.auc(scores, labels)
    assert better.interval[0] < worse.value
    assert (better - worse).p_value == pytest.approx(2 / 401)
    assert (worse - worse).p_value == 1


def test_a_concept_with_one_class_is_left_out_of_the_mean_wherever_that_happens():
    bootstrap, scores = Bootstrap(np.arange(20), 200), np.arange(20.0)
    common, rare, absent = (bootstrap.auc(scores, labels * 1.0) for labels in (scores > 9, scores == 0, scores < 0))
    assert not absent.is_defined
    mean = bootstrap.mean_of_defined([common, rare, absent])
    assert mean.value == 0.5
    np.testing.assert_array_equal(mean.values, np.where(bootstrap.weights[0] > 0, 0.5, 1))
    assert not bootstrap.mean_of_all([common, absent]).is_defined
