import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from cbm_components.review.study.agreement import Rated, measure_agreement


def rated(levels, patients=None):
    return [
        Rated(str(patients[n] if patients else n), dict(zip("abcdefg", row, strict=False)))
        for n, row in enumerate(levels)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_two_readers_have_cohens_kappa(seed):
    generator = np.random.default_rng(seed)
    count = int(generator.integers(2, 6))
    first = generator.integers(count, size=40)
    second = np.where(generator.random(40) < 0.5, first, generator.integers(count - 1, size=40))
    found = measure_agreement([*rated(np.column_stack([first, second])), Rated("alone", {"c": 0})], count)
    assert (found.method, found.lesions, found.observed) == ("Cohen", 40, pytest.approx((first == second).mean()))
    assert found.kappa.value == pytest.approx(cohen_kappa_score(first, second))
    assert found.weighted.value == pytest.approx(
        cohen_kappa_score(first, second, labels=range(count), weights="linear")
    )


def test_three_readers_have_fleisss_kappa():
    # The shares of agreeing pairs are 1, 1/3, 1/3 and 1. Half of all answers are 1, so chance gives 1/2.
    found = measure_agreement(rated([(1, 1, 1), (1, 1, 0), (0, 1, 0), (0, 0, 0)]), 2)
    assert (found.method, found.kappa.value) == ("Fleiss", pytest.approx((2 / 3 - 1 / 2) / (1 - 1 / 2)))
    assert not found.kappa.has_interval


def test_the_interval_is_that_of_the_textbook_and_resamples_patients():
    levels = [(1, 1)] * 80 + [(0, 0)] * 80 + [(1, 0)] * 20 + [(0, 1)] * 20
    error = np.sqrt(0.8 * 0.2 / 200) / 0.5
    assert measure_agreement(rated(levels), 2).kappa.interval == pytest.approx(
        [0.6 - 1.96 * error, 0.6 + 1.96 * error], abs=0.015
    )
    copies = measure_agreement(rated(levels * 4, patients=[*range(200)] * 4), 2)
    assert copies.kappa.interval == pytest.approx(measure_agreement(rated(levels), 2).kappa.interval)
