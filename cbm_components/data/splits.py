"""Seeded draws of patients: the test split, the five folds, and who is annotated.

Each draw ranks patients by a hash of the seed and their identifier. It is therefore the same whatever the order of
the rows, the version of NumPy, or the concept labels.
"""

import math
from collections.abc import Iterable, Mapping

from cbm_components.files import digest

FOLDS = 5
TEST_SHARE = 0.2


def draw_test_patients(patients: Iterable[str], seed: int) -> set[str]:
    """About a fifth of the patients. Each is drawn alone, so that none changes sides when the cohort grows."""
    return {patient for patient in patients if _lot(patient, "test", seed) < TEST_SHARE}


def draw_folds(has_malignancy: Mapping[str, bool], seed: int) -> dict[str, int]:
    """Each patient's fold. Patients with and without a malignant lesion are both spread evenly."""
    ranked = sorted(has_malignancy, key=lambda patient: (has_malignancy[patient], _lot(patient, "fold", seed)))
    return {patient: rank % FOLDS for rank, patient in enumerate(ranked)}


def draw_annotated_patients(patients: Iterable[str], fraction: float, seed: int) -> set[str]:
    """The nearest whole number of patients, and at least one unless `fraction` is 0. Smaller draws lie in larger."""
    ranked = sorted(set(patients), key=lambda patient: _lot(patient, "annotation", seed))
    return set(ranked[: max(math.floor(fraction * len(ranked) + 0.5), fraction > 0)])


def _lot(patient: str, purpose: str, seed: int) -> float:
    """A number in [0, 1)."""
    return int(digest([purpose, seed, patient])[:13], 16) / 16**13
