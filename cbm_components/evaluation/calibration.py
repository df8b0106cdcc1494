"""The calibration slope and intercept, which are logistic regressions of the diagnosis on the predicted logit."""

import numpy as np
from scipy.special import logit

from cbm_components.evaluation.units import Sample
from cbm_components.training.statistics import Estimate, cached_slices

_LEAST_PROBABILITY = 1e-15  # keeps a logit finite
_MOST_STEPS = 30
_LONGEST_STEP = 2  # Newton's method overshoots from a bad start
_LAST_STEP = 1e-3  # its error is then about the square of this
_MOST_UNFITTED = 0.025  # of the resamples; more would hide an end of the interval


def calibration_line(sample: Sample) -> dict[str, Estimate]:
    """Ideally 1 and 0. The intercept is fitted with the slope held at 1, and so is calibration in the large."""
    logits = logit(sample.malignancy.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    benign, malignant = (logits[sample.diagnoses == kind] for kind in (0, 1))
    slope = intercept = sample.bootstrap.undefined
    if len(benign) and len(malignant):
        ones = np.ones(len(logits))
        intercept = _last_coefficient(sample, ones[:, None], logits)
        if benign.max() > malignant.min() and malignant.max() > benign.min():  # or the slope is infinite
            slope = _last_coefficient(sample, np.column_stack([ones, logits - logits.mean()]), 0 * ones)
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def _last_coefficient(sample: Sample, inputs: np.ndarray, offsets: np.ndarray) -> Estimate:
    """The resamples start from the sample's own fit, and so need few steps, for which float32 is enough."""
    weights, data = sample.bootstrap.weights, (inputs, offsets, sample.diagnoses)
    own = _fit(*data, weights[:, :1].astype(float), np.zeros(inputs.shape[1]))[0]
    if sample.is_small or np.isnan(own).any():
        return Estimate(np.append(own[-1], sample.bootstrap.undefined.values[1:]))
    resampled = _fit(*data, weights[:, 1:], own)[:, -1]
    estimate = Estimate(np.append(own[-1], resampled))
    return estimate.without_interval() if np.isnan(resampled).mean() > _MOST_UNFITTED else estimate


def _fit(
    inputs: np.ndarray, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Newton's method for every column of `weights` at once: shape (columns, inputs), NaN where it does not settle."""
    inputs, offsets, labels = (values.astype(weights.dtype) for values in (inputs, offsets, labels))
    width = inputs.shape[1]
    products = (inputs[:, :, None] * inputs[:, None]).reshape(len(inputs), -1)
    fits, moving = np.tile(start, (weights.shape[1], 1)), np.arange(weights.shape[1])
    for _ in range(_MOST_STEPS):
        gradient, curvature = np.zeros((width, len(moving))), np.zeros((width**2, len(moving)))
        now = fits[moving].T.astype(weights.dtype)
        for rows in cached_slices(len(inputs)):
            # The sigmoid, by a function that NumPy runs several times faster than SciPy's.
            chance = 0.5 + 0.5 * np.tanh(0.5 * (np.dot(inputs[rows], now) + offsets[rows, None]))
            gradient += inputs[rows].T @ (weights[rows] * (labels[rows, None] - chance))
            curvature += products[rows].T @ (weights[rows] * chance * (1 - chance))
        hessians = curvature.T.reshape(-1, width, width)
        is_flat = np.linalg.det(hessians) < 1e-9
        hessians[is_flat] = np.eye(width)
        steps = np.linalg.solve(hessians, gradient.T[..., None])[..., 0]
        lengths = np.abs(steps).max(axis=1)
        fits[moving] += steps / np.maximum(1, lengths / _LONGEST_STEP)[:, None]
        fits[moving[is_flat]] = np.nan
        if not (goes_on := (lengths > _LAST_STEP) & ~is_flat).any():
            return fits
        if not goes_on.all():
            moving, weights = moving[goes_on], weights.compress(goes_on, axis=1)
    fits[moving] = np.nan
    return fits
