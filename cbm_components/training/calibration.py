"""Platt scaling, which undoes what the class weights do to the probabilities."""

import numpy as np
from scipy.optimize import minimize
from torch import Tensor

# A scale of 0 or less would erase or reverse the ranking and the sign of every contribution.
_LEAST_SCALE = 0.05


def fit_calibration(logits: Tensor, diagnoses: Tensor) -> tuple[float, float]:
    """The scale and shift of the malignancy logit that fit these diagnoses best."""
    x, y = logits.double().numpy(), diagnoses.numpy() == 1
    # Platt's softened targets keep the fit finite when the classes separate perfectly.
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))

    def cross_entropy(line: np.ndarray) -> float:
        calibrated = line[0] * x + line[1]
        return np.mean(np.logaddexp(0, calibrated) - targets * calibrated)

    scale, shift = minimize(cross_entropy, [1, 0], bounds=[(_LEAST_SCALE, None), (None, None)]).x
    return float(scale), float(shift)
