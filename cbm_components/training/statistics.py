"""AUCs and other scores with percentile bootstrap intervals and paired tests, resampling patients."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cbm_components.model.priors import PRESENT_ABOVE

_CACHED_ROWS = 32  # as many as the processor's cache holds


@dataclass(frozen=True)
class Estimate:
    """A statistic on the test split and then on each of its resamples. NaN is undefined.

    All estimates of one `Bootstrap` share their resamples, so a difference between two is paired.

    Attributes:
        bounds: An interval that was found in another way, where the resamples give no sound one.
    """

    values: np.ndarray
    is_difference: bool = False
    bounds: tuple[float, float] | None = None

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def is_defined(self) -> bool:
        return not np.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return self.is_defined and (self.bounds is not None or len(self._resamples) > 0)

    def without_interval(self) -> "Estimate":
        """For a value that rests on few patients: their resamples would give an interval that is far too narrow."""
        return Estimate(np.append(self.value, np.full(len(self.values) - 1, np.nan)), self.is_difference)

    @property
    def interval(self) -> tuple[float, float]:
        """The middle 95% of the resamples in which the statistic is defined."""
        if self.bounds:
            return self.bounds
        low, high = np.percentile(self._resamples, [2.5, 97.5]) if self.has_interval else (np.nan, np.nan)
        return float(low), float(high)

    @property
    def p_value(self) -> float:
        """Two-sided, against zero. The sample itself counts as one more draw, so it is never 0."""
        if not self.has_interval:
            return np.nan
        fewer = min((self._resamples <= 0).sum(), (self._resamples >= 0).sum())
        return float(min(1, 2 * (fewer + 1) / (len(self._resamples) + 1)))

    @property
    def _resamples(self) -> np.ndarray:
        return self.values[1:][~np.isnan(self.values[1:])]

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values - other.values, is_difference=True)


class Bootstrap:
    """Draws patients with replacement. A resample is a weight for each lesion, so scores are sorted once for all.

    Attributes:
        weights: Shape (lesions, 1 + resamples): ones, and then how often the lesion's patient was drawn.
    """

    def __init__(self, patients: Sequence[str], resamples: int = 2000, seed: int = 0) -> None:
        names, owners = np.unique(patients, return_inverse=True)
        count = len(names)
        rng = np.random.default_rng(seed)
        # Whole numbers are exact in float32 up to 16 million, and it halves the memory that each AUC walks through.
        times = np.ones((1 + resamples, count), dtype=np.float32)
        for row in times[1:]:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count)
        self.weights = np.ascontiguousarray(times.T)[owners]
        self.undefined = Estimate(np.full(1 + resamples, np.nan))

    def of_rows(self, kept: np.ndarray) -> "Bootstrap":
        """The same resamples for some of the lesions, so that estimates stay paired with those of the others."""
        part = copy.copy(self)
        part.weights = self.weights[kept]
        return part

    def auc(self, scores: np.ndarray, labels: np.ndarray) -> Estimate:
        """The ROC AUC over the lesions whose label and score are known. Ties count half."""
        known = ~np.isnan(scores)
        positives = np.flatnonzero(known & (labels > PRESENT_ABOVE))
        negatives = np.flatnonzero(known & (labels <= PRESENT_ABOVE))
        negatives = negatives[np.argsort(scores[negatives])]
        below = np.zeros((len(negatives) + 1, self.weights.shape[1]), dtype=np.float32)
        for rank, lesion in enumerate(negatives):  # cumsum would go down each column, several times slower
            np.add(below[rank], self.weights[lesion], out=below[rank + 1])
        lower, tied = (np.searchsorted(scores[negatives], scores[positives], side) for side in ("left", "right"))
        wins, count = np.zeros((2, self.weights.shape[1]))
        for rows in cached_slices(len(positives)):
            weights = self.weights[positives[rows]]
            wins += (weights * (below[lower[rows]] + below[tied[rows]])).sum(axis=0, dtype=float) / 2
            count += weights.sum(axis=0)
        return Estimate(_ratio(wins, count * below[-1]))

    def average(self, values: np.ndarray) -> Estimate:
        """The mean of one value a lesion."""
        return self.ratio(values, np.ones(len(values)))

    def ratio(self, numerators: np.ndarray, denominators: np.ndarray) -> Estimate:
        """The sum of one value a lesion over the sum of another."""
        return Estimate(_ratio(*self.totals(np.array([numerators, denominators]))))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For values of shape (statistics, lesions), their sums, of shape (statistics, 1 + resamples)."""
        sums = np.zeros((len(values), self.weights.shape[1]))
        for rows in cached_slices(len(self.weights)):  # at once, NumPy would copy all the weights into float64
            sums += values[:, rows].astype(float) @ self.weights[rows]
        return sums

    def mean_of_defined(self, estimates: Iterable[Estimate]) -> Estimate:
        """In each resample, the mean of those that are defined there, as a rare concept may not be."""
        values = np.array([self.undefined.values, *(estimate.values for estimate in estimates)])
        return Estimate(_ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0)))

    def mean_of_all(self, estimates: Sequence[Estimate]) -> Estimate:
        """Undefined if any is, so that a missing model cannot shift an average over fractions."""
        return Estimate(np.mean([item.values for item in estimates], axis=0)) if estimates else self.undefined


def cached_slices(count: int) -> list[slice]:
    return [slice(start, start + _CACHED_ROWS) for start in range(0, count, _CACHED_ROWS)]


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0)
