"""The scores of one set of predictions, as `metrics.json` holds them."""

import math
from collections.abc import Mapping
from typing import Any

from cbm_components.explain.predictions import Predictions
from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.training.metrics import compute_concept_aucs, compute_diagnosis_auc, mean_of_defined


def nulled(scores: Mapping[str, float]) -> dict[str, float | None]:
    """Scores as JSON can hold them: an undefined one is null."""
    return {name: None if math.isnan(score) else score for name, score in scores.items()}


def score(predictions: Predictions, threshold: float) -> dict[str, Any]:
    dataset, logits = predictions.dataset, predictions.logits
    aucs = compute_concept_aucs(logits, dataset.labels)
    means = {"diagnosis_auc": compute_diagnosis_auc(logits, dataset.labels), "concept_auc": mean_of_defined(aucs)}
    is_right = ((logits[:, -1].sigmoid() >= threshold) == dataset.labels[:, -1]).double()
    for name, diagnosis in (("sensitivity", 1), ("specificity", 0)):
        means[name] = float(is_right[dataset.labels[:, -1] == diagnosis].mean())
    positives = (dataset.labels[:, : len(aucs)] > PRESENT_ABOVE).sum(dim=0).tolist()
    return {
        **nulled(means),
        "concepts_scored": sum(not math.isnan(auc) for auc in aucs),
        "concept_aucs": nulled(dict(zip(predictions.concepts, aucs, strict=True))),
        "concept_positives": dict(zip(predictions.concepts, positives, strict=True)),
        "lesions": len(dataset),
        "patients": len(dataset.patients),
    }
