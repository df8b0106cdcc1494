"""The scores of one set of predictions, each on the same resamples of patients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbm_components.model.priors import PRESENT_ABOVE
from cbm_components.training.statistics import Bootstrap, Estimate

COMMON_FROM = 10  # test positives
LEAST_PATIENTS = 10  # with a label, and without, for its AUC to have an interval
_BINS = 10
_LEAST_A_BIN = 20


@dataclass(frozen=True)
class Scores:
    """One set of test predictions, scored. Both arrays have the shape (lesions, concepts + 1)."""

    probabilities: np.ndarray
    labels: np.ndarray
    bootstrap: Bootstrap
    has_concept_intervals: bool

    @cached_property
    def diagnosis_auc(self) -> Estimate:
        return self.bootstrap.auc(self.probabilities[:, -1], self.labels[:, -1])

    @cached_property
    def concept_aucs(self) -> list[Estimate]:
        return self._concept_aucs(self.labels)

    @cached_property
    def concept_auc(self) -> Estimate:
        return self.bootstrap.mean_of_defined(self.concept_aucs)

    @property
    def common_concept_auc(self) -> Estimate:
        is_common = (self.labels[:, :-1] > PRESENT_ABOVE).sum(axis=0) >= COMMON_FROM
        return self.bootstrap.mean_of_defined(
            auc for auc, keep in zip(self.concept_aucs, is_common, strict=True) if keep
        )

    @cached_property
    def concept_aucs_within(self) -> list[list[Estimate]]:
        """Among benign lesions, and among malignant. There the diagnosis tells nothing, so 0.5 is inference alone."""
        return [
            self._concept_aucs(np.where(self.labels[:, -1:] == diagnosis, self.labels, np.nan)) for diagnosis in (0, 1)
        ]

    @property
    def brier_score(self) -> Estimate:
        return self.bootstrap.average((self.probabilities[:, -1] - self.labels[:, -1]) ** 2)

    def concept_cells(self, index: int, patients: np.ndarray) -> dict[str, Estimate]:
        """One concept's AUCs. Each has an interval only if enough of the lesions' `patients` have it, and lack it."""
        labels, diagnoses, cells = self.labels[:, index], self.labels[:, -1], {}
        for column, aucs, among in (
            ("auc", self.concept_aucs, True),
            ("auc_in_benign", self.concept_aucs_within[0], diagnoses == 0),
            ("auc_in_malignant", self.concept_aucs_within[1], diagnoses == 1),
        ):
            is_enough = fewest_patients(patients, np.where(among, labels, np.nan)) >= LEAST_PATIENTS
            cells[column] = aucs[index] if is_enough else aucs[index].without_interval()
        return cells

    def _concept_aucs(self, labels: np.ndarray) -> list[Estimate]:
        aucs = [self.bootstrap.auc(*pair) for pair in zip(self.probabilities.T[:-1], labels.T[:-1], strict=True)]
        return aucs if self.has_concept_intervals else [auc.without_interval() for auc in aucs]


def fewest_patients(patients: np.ndarray, labels: np.ndarray) -> int:
    """Those with a lesion that has the label, or those with one that lacks it, whichever are fewer."""
    return min(len(np.unique(patients[side])) for side in (labels > PRESENT_ABOVE, labels <= PRESENT_ABOVE))


def calibration_bins(predicted: np.ndarray) -> list[np.ndarray]:
    """The lesions in each of some bins of equal count, from the lowest prediction up."""
    count = min(int(np.clip(len(predicted) // _LEAST_A_BIN, 2, _BINS)), len(predicted))
    return np.array_split(np.argsort(predicted), count)
