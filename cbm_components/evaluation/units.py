"""What counts once in a score: a lesion with all its views, or a patient with all their lesions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbm_components.data.dataset import LesionSummary
from cbm_components.data.views import view_indices
from cbm_components.reporting.scores import LEAST_PATIENTS, fewest_patients
from cbm_components.training.statistics import Bootstrap, Estimate

RESAMPLES = 2000


class Units:
    """Rows in groups. `owners` holds each row's unit, and `first_rows` each unit's first row."""

    def __init__(self, keys: Sequence[object] | np.ndarray) -> None:
        _, self.first_rows, self.owners = np.unique(np.asarray(keys), return_index=True, return_inverse=True)

    @classmethod
    def lesions(cls, cases: Sequence[LesionSummary]) -> "Units":
        keys = np.arange(len(cases))
        for views in view_indices(cases):
            keys[list(views)] = views[0]
        return cls(keys)

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        return np.split(np.argsort(self.owners, kind="stable"), np.cumsum(np.bincount(self.owners))[:-1])

    def highest(self, values: np.ndarray) -> np.ndarray:
        """Of each unit's rows that are not NaN."""
        found = np.full((len(self), *values.shape[1:]), np.nan)
        np.fmax.at(found, self.owners, values)
        return found

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of each unit's rows that are not NaN."""
        counts = np.bincount(self.owners, ~np.isnan(values))
        return np.bincount(self.owners, np.nan_to_num(values)) / np.where(counts, counts, np.nan)


@dataclass(frozen=True)
class Sample:
    """Units to score, with the patient, the predicted malignancy and the diagnosis of each."""

    patients: np.ndarray
    malignancy: np.ndarray
    diagnoses: np.ndarray
    bootstrap: Bootstrap

    @classmethod
    def of(cls, units: Units, patients: np.ndarray, malignancy: np.ndarray, diagnoses: np.ndarray) -> "Sample":
        """From a value for each row. A unit is as malignant as its most malignant row."""
        patients = patients[units.first_rows]
        return cls(
            patients, units.highest(malignancy), units.highest(diagnoses), Bootstrap(patients.tolist(), RESAMPLES)
        )

    def __len__(self) -> int:
        return len(self.patients)

    def where(self, kept: np.ndarray) -> "Sample":
        if kept.all():
            return self
        return Sample(self.patients[kept], self.malignancy[kept], self.diagnoses[kept], self.bootstrap.of_rows(kept))

    @cached_property
    def is_small(self) -> bool:
        return fewest_patients(self.patients, self.diagnoses) < LEAST_PATIENTS

    @property
    def counts(self) -> dict[str, int]:
        return {"count": len(self), "malignant": int(self.diagnoses.sum()), "patients": len(np.unique(self.patients))}

    def auc(self, scores: np.ndarray | None = None) -> Estimate:
        """Of the malignancy, or of other scores for the same units."""
        return self.trusted(self.bootstrap.auc(self.malignancy if scores is None else scores, self.diagnoses))

    def trusted(self, estimate: Estimate) -> Estimate:
        return estimate.without_interval() if self.is_small else estimate
