"""A network's answers for labeled lesions: their scores, their table, and the calibration that is fitted to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.stats import mannwhitneyu
from torch import Tensor

from cbm_components.bundle.model_info import LEAST_POSITIVES
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.flags import NOTE_COLUMN, WARNING_COLUMN, count_flagged
from cbm_components.data.views import view_indices
from cbm_components.errors import InputError
from cbm_components.files import csv_text
from cbm_components.model.inference import infer
from cbm_components.model.network import HybridCBM
from cbm_components.model.outliers import OutlierDetector
from cbm_components.model.pooling import pool_logits
from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.training.metrics import compute_concept_aucs, compute_diagnosis_auc, mean_of_defined, nulled

SIGNIFICANCE = 0.05

# A scale of 0 or less would erase or reverse the ranking and the sign of every contribution.
_LEAST_SCALE = 0.05


@dataclass(frozen=True)
class Predictions:
    """The answers for `dataset`. A black box has no `concepts`.

    Attributes:
        logits: Shape (lesions, concepts + 1).
        features: The backbone's, averaged over views: shape (lesions, features).
    """

    dataset: LesionDataset
    concepts: Sequence[str]
    logits: Tensor
    features: Tensor

    @classmethod
    def of(
        cls, network: HybridCBM, dataset: LesionDataset, description: str, batch_size: int = 32, *, amp: bool = False
    ) -> "Predictions":
        logits, features = infer(network, dataset[:]["image"], amp=amp, batch_size=batch_size, description=description)
        return cls(dataset, network.concepts, logits, features.mean(dim=1))

    def flagged_by(self, outliers: OutlierDetector | None) -> "Predictions":
        """With the warnings that a prediction would carry."""
        unusual = outliers.warnings(self.dataset.images, self.features) if outliers else [[]] * len(self.dataset)
        cases = [
            replace(case, warnings=(*case.warnings, *found))
            for case, found in zip(self.dataset.cases, unusual, strict=True)
        ]
        return replace(self, dataset=replace(self.dataset, cases=cases))

    def chance_of_ranking(self, side: str) -> float:
        """How often chance alone would score the malignant lesions this much `greater`, or `less`, than the benign."""
        malignant, benign = (self.logits[self.dataset.labels[:, -1] == kind, -1].numpy() for kind in (1, 0))
        return float(mannwhitneyu(malignant, benign, alternative=side).pvalue) if len(malignant) and len(benign) else 1

    def scores(self, threshold: float) -> dict[str, Any]:
        """As `metrics.json` holds them."""
        dataset, diagnoses = self.dataset, self.dataset.labels[:, -1]
        labels = dataset.labels[:, : len(self.concepts)]
        return {
            "caution": " ".join(self._cautions()) or None,
            **self._accuracy(self.logits, threshold),
            "concept_positives": dict(zip(self.concepts, (labels > PRESENT_ABOVE).sum(dim=0).tolist(), strict=True)),
            "lesions": len(dataset),
            "malignant_lesions": int(diagnoses.sum()),
            "annotated_lesions": int(dataset.is_annotated.sum()),
            "flagged_lesions": count_flagged(dataset.warnings.values()),
            "patients": len(dataset.patients),
            **({"pooled_views": pooled} if (pooled := self._pooled_scores(threshold)) else {}),
        }

    def _pooled_scores(self, threshold: float) -> dict[str, Any]:
        """On the same rows and labels, so that the difference from the single-view scores is the pooling's alone."""
        if not (lesions := view_indices(self.dataset.cases)):
            return {}
        return {
            **self._accuracy(pool_logits(self.logits, lesions), threshold),
            "lesions": len(self.dataset) - sum(len(views) - 1 for views in lesions),
            "lesions_with_several_views": len(lesions),
        }

    def _accuracy(self, logits: Tensor, threshold: float) -> dict[str, Any]:
        labels, diagnoses = self.dataset.labels, self.dataset.labels[:, -1]
        aucs = compute_concept_aucs(logits, labels)
        means = {"diagnosis_auc": compute_diagnosis_auc(logits, labels), "concept_auc": mean_of_defined(aucs)}
        is_right = ((logits[:, -1].sigmoid() >= threshold) == diagnoses).double()
        for name, diagnosis in (("sensitivity", 1), ("specificity", 0)):
            means[name] = float(is_right[diagnoses == diagnosis].mean())
        return {
            **nulled(means),
            "concepts_scored": sum(not math.isnan(auc) for auc in aucs),
            "concept_aucs": nulled(dict(zip(self.concepts, aucs, strict=True))),
        }

    def _cautions(self) -> list[str]:
        dataset, cautions = self.dataset, []
        kinds = list(zip(dataset.cases, dataset.diagnoses, strict=True))
        malignant, benign = (len({case.patient_id for case, found in kinds if found == kind}) for kind in (1, 0))
        if min(malignant, benign) < LEAST_POSITIVES:
            cautions.append(
                f"They rest on only {len(dataset)} lesions (patients with a malignant one: {malignant}, with a benign "
                f"one: {benign}), which is too few to trust."
            )
        elif self.concepts and 0 < (annotated := len(dataset.annotated_patients)) < 2 * LEAST_POSITIVES:
            cautions.append(f"The concepts' scores rest on too few annotated patients to trust: {annotated}.")
        if self.chance_of_ranking("less") < SIGNIFICANCE:
            cautions.append("The diagnosis AUC is clearly below chance. Check that 1 means malignant in the manifest.")
        return cautions


def predictions_table(by_split: Mapping[str, Predictions]) -> str:
    return csv_text(*prediction_rows(by_split))


def prediction_rows(by_split: Mapping[str, Predictions]) -> tuple[list[str], list[dict[str, Any]]]:
    """The table's columns, and its rows."""
    concepts = next(iter(by_split.values())).concepts
    rows = [
        dict(zip([*concepts, "malignancy"], row, strict=True))
        | {"case_id": case.case_id, "split": split}
        | {NOTE_COLUMN: " ".join(case.notes), WARNING_COLUMN: " ".join(case.warnings)}
        for split, part in by_split.items()
        for case, row in zip(part.dataset.cases, part.logits.double().sigmoid().round(decimals=8).tolist(), strict=True)
    ]
    return ["case_id", "malignancy", *concepts, "split", NOTE_COLUMN, WARNING_COLUMN], rows


def fit_calibration(logits: Tensor, diagnoses: Tensor) -> tuple[float, float]:
    """Platt scaling: the scale and shift of the malignancy logit that undo what the class weights do to it."""
    x, y = logits.double().numpy(), diagnoses.numpy() == 1
    # Platt's softened targets keep the fit finite when the classes separate perfectly.
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))

    def cross_entropy(line: np.ndarray) -> float:
        calibrated = line[0] * x + line[1]
        return np.mean(np.logaddexp(0, calibrated) - targets * calibrated)

    scale, shift = minimize(cross_entropy, [1, 0], bounds=[(_LEAST_SCALE, None), (None, None)]).x
    return float(scale), float(shift)


def require_calibration_data(predictions: Predictions) -> None:
    """Refuse to recalibrate on too few lesions, or on labels that the model's scores say nothing of."""
    labels = predictions.dataset.labels
    malignant, benign = int(labels[:, -1].sum()), int((1 - labels[:, -1]).sum())
    if min(malignant, benign) < LEAST_POSITIVES:
        raise InputError(
            f"These lesions are {malignant} malignant and {benign} benign. Recalibrate on at least {LEAST_POSITIVES} "
            "of each; --split all takes every row."
        )
    if predictions.chance_of_ranking("greater") >= SIGNIFICANCE:
        auc = compute_diagnosis_auc(predictions.logits, labels)
        raise InputError(
            f"The diagnosis AUC on these {len(labels)} lesions is {auc:.2f}, which is not clearly above chance, so no "
            "recalibration can help. Check the positions, and that the labels are not swapped: 1 means malignant. If "
            "all is right, fine-tune with --init_from."
        )


def calibrate(network: HybridCBM, predictions: Predictions) -> Predictions:
    """Calibrate the network on its own predictions, and return those as it now gives them."""
    logits = predictions.logits.clone()
    uncalibrated = (logits[:, -1] - float(network.logit_shift)) / float(network.logit_scale)
    scale, shift = fit_calibration(uncalibrated, predictions.dataset.labels[:, -1])
    network.logit_scale.fill_(scale)
    network.logit_shift.fill_(shift)
    logits[:, -1] = scale * uncalibrated + shift
    return replace(predictions, logits=logits)
