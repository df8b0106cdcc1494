"""Platt scaling, which undoes what the class weights do to the probabilities."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from torch import Tensor

from cbm_components.explain.predictions import Predictions
from cbm_components.model.network import HybridCBM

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


def calibrate(network: HybridCBM, predictions: Predictions) -> Predictions:
    """Calibrate the network on its own predictions, and return those as it now gives them."""
    logits = predictions.logits.clone()
    uncalibrated = (logits[:, -1] - float(network.logit_shift)) / float(network.logit_scale)
    scale, shift = fit_calibration(uncalibrated, predictions.dataset.labels[:, -1])
    network.logit_scale.fill_(scale)
    network.logit_shift.fill_(shift)
    logits[:, -1] = scale * uncalibrated + shift
    return replace(predictions, logits=logits)
