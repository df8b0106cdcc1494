"""Seeded draws of patients: the test split, the five folds, and who is annotated.

Each draw ranks patients by a hash of the seed and their identifier. It is therefore the same whatever the order of
the rows, the version of NumPy, or the concept labels.
"""

import math
from collections.abc import Collection, Iterable, Mapping

from cbm_components.files import digest

FOLDS = 5
TEST_SHARE = 0.2


def draw_test_patients(patients: Iterable[str], seed: int) -> set[str]:
    """About a fifth of the patients. Each is drawn alone, so that none changes sides when the cohort grows."""
    return {patient for patient in patients if _lot(patient, "test", seed) < TEST_SHARE}


def malignancy_by_patient(patients: Iterable[str], diagnoses: Iterable[float]) -> dict[str, bool]:
    """Whether each patient has a malignant lesion, from each lesion's patient and diagnosis.

    A patient with no known diagnosis is left out, and so is dealt into no fold.
    """
    found: dict[str, bool] = {}
    for patient, diagnosis in zip(patients, diagnoses, strict=True):
        if not math.isnan(diagnosis):
            found[patient] = found.get(patient, False) or diagnosis == 1
    return found


def draw_folds(has_malignancy: Mapping[str, bool], seed: int) -> dict[str, int]:
    """Each patient's fold. Patients with and without a malignant lesion are both spread evenly."""
    ranked = sorted(has_malignancy, key=lambda patient: (has_malignancy[patient], _lot(patient, "fold", seed)))
    return {patient: rank % FOLDS for rank, patient in enumerate(ranked)}


def draw_validation_patients(
    has_malignancy: Mapping[str, bool], seed: int, fold: int, *, trained: Collection[str], known: Collection[str]
) -> set[str]:
    """The fold, or as many others of each diagnosis where a starting model knows some of the patients.

    Those who `trained` that model never validate, and the rest of the `known` come before new patients.
    """
    drawn = {patient for patient, number in draw_folds(has_malignancy, seed).items() if number == fold}
    ranked = sorted(
        (patient for patient in has_malignancy if patient not in trained),
        key=lambda patient: (patient not in known, patient not in drawn, _lot(patient, "fold", seed)),
    )
    chosen: set[str] = set()
    for kind in (False, True):
        everyone = {patient for patient in has_malignancy if has_malignancy[patient] == kind}
        candidates = [patient for patient in ranked if patient in everyone]
        places, staying = len(everyone & drawn), sum(patient in known for patient in candidates)
        # Folds differ in size by one, which is no reason to give up a patient. A recalibration leaves far more.
        if places < staying <= math.ceil(len(everyone) / FOLDS):
            places = staying
        chosen.update(candidates[:places])
    return chosen


def draw_annotated_patients(patients: Iterable[str], fraction: float, seed: int) -> set[str]:
    """The nearest whole number of patients, and at least one unless `fraction` is 0. Smaller draws lie in larger."""
    ranked = sorted(set(patients), key=lambda patient: _lot(patient, "annotation", seed))
    return set(ranked[: max(math.floor(fraction * len(ranked) + 0.5), fraction > 0)])


def _lot(patient: str, purpose: str, seed: int) -> float:
    """A number in [0, 1)."""
    return int(digest([purpose, seed, patient])[:13], 16) / 16**13
