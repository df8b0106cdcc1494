"""How much a reader's answer should count beside the network's own probability, for each concept."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

from cbm_components.bundle.recipe import Recipe
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.data.dataset import LesionDataset
from cbm_components.model.network import HybridCBM
from cbm_components.training.predictions import Predictions

# Chosen by cross-validation, with a right reader and an erring one: see docs/corrections.md.
_USUAL_WEIGHT = 0.3
_SPREAD_LOGITS = 0.4  # how far the whole effect of an answer may be from the usual one, before any annotation
_READER_ERROR = 0.02
_LEAST_WEIGHT = 0.1  # so that no answer is ignored


def answer_weights_of(
    network: HybridCBM, recipe: Recipe, lesions: LesionDataset, validation: Predictions, train: Predictions | None
) -> dict[str, float] | None:
    """Those of a calibrated network, or None if answers are to replace its probabilities.

    `train` holds its predictions for the training `lesions`, if the run has made them anyway.
    """
    if recipe.corrections == "replace" or not network.has_concepts:
        return None
    logits, labels = validation.logits, validation.dataset.labels.clone()
    if recipe.annotation_fraction < 1:  # the validation patients are not among those who keep their labels
        labels[:, :-1] = torch.nan
    if rows := (lesions.is_annotated & lesions.labels[:, -1].isfinite()).nonzero()[:, 0].tolist():
        if train is None:
            train = Predictions.of(
                network, lesions.of_rows(rows), "Weighing answers", recipe.batch_size, amp=recipe.amp
            )
            rows = list(range(len(rows)))
        logits, labels = torch.cat([logits, train.logits[rows]]), torch.cat([labels, train.dataset.labels[rows]])
    weights = (network.logit_scale * network.diagnosis_head.weight[0]).detach().cpu()
    start = TrainedBundle(recipe.init_from).training.get("answer_weights") if recipe.init_from else None
    return fit_answer_weights(logits, labels, weights, network.concepts, start or {}, unseen=validation.logits)


def fit_answer_weights(
    logits: Tensor,
    labels: Tensor,
    weights: Tensor,
    concepts: Sequence[str],
    start: Mapping[str, float],
    *,
    unseen: Tensor,
) -> dict[str, float]:
    """A logistic regression of the diagnosis on what each label adds to its prediction, with the network held fixed.

    Where the network has learned a label by heart, the label adds nothing, and so leaves the weight at its start.

    Args:
        logits: The network's, of shape (lesions, concepts + 1).
        labels: Of the same shape. Every lesion has a diagnosis, and a concept that is not annotated is NaN.
        weights: The calibrated diagnosis head's.
        concepts: The concept names.
        start: The answer weights of an earlier model, which stand for as long as no label speaks against them.
        unseen: The logits of lesions that did not train the network, which is too sure of those that did.
    """
    predicted, head = logits[:, :-1].double().sigmoid().numpy(), weights.double().numpy()
    offset, diagnoses = logits[:, -1].double().numpy(), labels[:, -1].double().numpy()
    moves = head * np.nan_to_num(labels[:, :-1].numpy() - predicted)
    # Where the network is seldom in doubt, more of the answers that contradict it are the reader's own slips.
    doubt = (unseen.sigmoid() * (-unseen).sigmoid())[:, :-1].double().mean(dim=0).numpy().clip(min=1e-6)
    reliability = doubt / (doubt + _READER_ERROR)
    inherited = np.array([start.get(name, np.nan) for name in concepts])
    center = np.where(np.isnan(inherited), _USUAL_WEIGHT, inherited / reliability)
    precision = (head / _SPREAD_LOGITS) ** 2

    def objective(found: np.ndarray) -> tuple[float, np.ndarray]:
        corrected, pull = offset + moves @ found, precision * (found - center)
        loss = (np.logaddexp(0, corrected) - diagnoses * corrected).sum() + pull @ (found - center) / 2
        return loss, moves.T @ (expit(corrected) - diagnoses) + pull

    fitted = minimize(objective, center, jac=True, bounds=[(0, None)] * len(concepts)).x
    return dict(zip(concepts, (reliability * fitted).clip(_LEAST_WEIGHT, 1).round(3).tolist(), strict=True))
