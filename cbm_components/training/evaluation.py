"""The scores that a run or an evaluation reports."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.engines import SupervisedEvaluator

from cbm_components.bundle.metadata import METRICS, PREDICTIONS
from cbm_components.bundle.trained import TrainedBundle
from cbm_components.explain.predictions import Predictions, predict
from cbm_components.files import csv_text, json_text, refuse_to_replace, write_text
from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.training.metrics import compute_concept_aucs, compute_diagnosis_auc, mean_of_defined

# What every result says of the model that it is about.
IDENTITY = ("method", "prior", "annotation_fraction", "fold", "seed")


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


def write_split_predictions(path: Path, by_split: Mapping[str, Predictions]) -> None:
    rows = [{**row, "split": split} for split, predictions in by_split.items() for row in predictions.rows()]
    write_text(path, csv_text([*next(iter(by_split.values())).columns, "split"], rows))


def write_evaluation(
    evaluator: SupervisedEvaluator,
    bundle: TrainedBundle,
    split: str,
    output_dir: str | None = None,
    overwrite: bool = False,
) -> None:
    """Print a split's scores as JSON. With `output_dir`, also write them and the predictions there."""
    refuse_to_replace(output_dir, [METRICS, PREDICTIONS], overwrite)
    predictions = predict(evaluator)
    identity = {key: bundle.training[key] for key in IDENTITY}
    on_phantoms = bundle.metadata["trained_on_phantoms"]
    text = json_text({**identity, "trained_on_phantoms": on_phantoms, split: score(predictions, bundle.threshold)})
    if output_dir:
        write_split_predictions(Path(output_dir) / PREDICTIONS, {split: predictions})
        write_text(Path(output_dir) / METRICS, text)
    sys.stdout.write(text)
