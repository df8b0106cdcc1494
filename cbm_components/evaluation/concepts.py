"""How well the concepts are read, and what a reader's answers would add to the diagnosis."""

from typing import NamedTuple

import numpy as np

from cbm_components.evaluation.diagnosis import unless_perfect
from cbm_components.evaluation.units import Sample, Units
from cbm_components.explain.model import Model
from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.reporting.cells import Rows
from cbm_components.reporting.correction import after_each_check
from cbm_components.reporting.scores import LEAST_PATIENTS, Scores, fewest_patients

_CHECKS_SHOWN = (0, 1, 3)  # and then all


class _OneFold(NamedTuple):
    by_fold: np.ndarray
    heads: tuple[np.ndarray, np.ndarray]
    answer_weights: np.ndarray


def score_concepts(model: Model, lesions: Sample, probabilities: np.ndarray, labels: np.ndarray) -> Rows:
    """Both arrays have the shape (lesions, concepts + 1). There are no rows if no lesion has a concept label."""
    if np.isnan(labels[:, :-1]).all():
        return []
    scores, rows = Scores(probabilities, labels, lesions.bootstrap, has_concept_intervals=True), []
    for index, name in enumerate(model.concepts):
        present = labels[:, index] > PRESENT_ABOVE
        row = {
            "concept": name,
            "labels": int(np.isfinite(labels[:, index]).sum()),
            "positives": int(present.sum()),
            "malignant_positives": int(labels[present, -1].sum()),
            "is_small": fewest_patients(lesions.patients, labels[:, index]) < LEAST_PATIENTS,
        }
        aucs = scores.concept_cells(index, lesions.patients)
        rows.append(row | {column: unless_perfect(auc) for column, auc in aucs.items()})
    return rows


def score_corrections(
    model: Model, sample: Sample, units: Units, lesions: Units, probabilities: np.ndarray, labels: np.ndarray
) -> Rows:
    """The labels answer in the order that the model advises. Only the units with a concept label count."""
    truth = labels[:, :-1]
    if np.isnan(truth).all():
        return []
    is_annotated = units.highest(np.isfinite(truth).any(axis=1)[lesions.owners]) == 1
    annotated = sample.where(is_annotated)
    weights, means, answer_weights = (
        np.array([[[by_name[name] for name in model.concepts]]])
        for by_name in (model.weights, model.means, model.info.answer_weights)
    )
    fold = _OneFold(probabilities[None], (weights, model.baseline - (weights * means).sum(axis=-1)), answer_weights)
    terms = {name: model.info.term_for(name) for name in model.concepts}
    steps = list(after_each_check(fold, truth, terms, "expected effect", np.random.default_rng(0)))
    rows: Rows = []
    for checks in [*(count for count in _CHECKS_SHOWN if count < len(steps) - 1), len(steps) - 1]:
        malignancy = units.highest(steps[checks][lesions.owners])[is_annotated]
        auc, brier = annotated.auc(malignancy), annotated.bootstrap.average((malignancy - annotated.diagnoses) ** 2)
        row = {"checks": checks, "count": len(annotated), "is_small": annotated.is_small, "auc": auc}
        rows.append(row | {"auc_gain": auc - rows[0]["auc"] if rows else None, "brier_score": annotated.trusted(brier)})
    return rows
