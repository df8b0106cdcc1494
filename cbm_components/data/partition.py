"""A cohort divided for one run."""

import logging
from collections.abc import Collection
from dataclasses import replace

import torch

from cbm_components.data.dataset import LesionDataset
from cbm_components.data.splits import FOLDS, draw_annotated_patients, draw_folds, draw_test_patients
from cbm_components.errors import InputError, refuse_all

logger = logging.getLogger(__name__)


def held_out_patients(cohort: LesionDataset, seed: int) -> set[str]:
    """The test patients: as the manifest states them, or else drawn from the seed."""
    if cohort.cases[0].split is None:
        drawn = draw_test_patients(cohort.patients, seed)
        logger.info(
            "The manifest has no split column: drew %d of %d patients for test.", len(drawn), len(cohort.patients)
        )
        return drawn
    return {case.patient_id for case in cohort.cases if case.split == "test"}


class Partition:
    """Training, validation and test patients, with the concept labels of some training patients hidden.

    Args:
        cohort: Every lesion.
        fold: Which fifth of the patients outside the test split validates.
        seed: Decides the folds, the annotation draw and, unless the manifest states it, the test split.
        annotation_fraction: The share of training patients who keep whatever concept labels they have.
        annotation_seed: Draws other annotated patients within the same folds. By default it is `seed`.
        seen_before: What the starting model has learned from; see `LesionDataset.cases_among`.

    Attributes:
        train: What the network learns from: hidden labels are NaN, like blank ones.
        unhidden_labels: The labels of `train` before hiding, for the `data` prior alone.
        seen_lesions: The `Case.content` of every training and validation lesion.
    """

    def __init__(
        self,
        *,
        cohort: LesionDataset,
        fold: int = 0,
        seed: int = 0,
        annotation_fraction: float = 1,
        annotation_seed: int | None = None,
        seen_before: Collection[str] = (),
    ) -> None:
        if fold not in range(FOLDS) or not 0 <= annotation_fraction <= 1:
            raise InputError(
                f"fold is {fold} and annotation_fraction is {annotation_fraction}. Use 0 to {FOLDS - 1}, and 0 to 1."
            )
        test_patients = held_out_patients(cohort, seed)
        has_malignancy = dict.fromkeys(cohort.patients - test_patients, False)
        for case, diagnosis in zip(cohort.cases, cohort.labels[:, -1].tolist(), strict=True):
            if diagnosis and case.patient_id in has_malignancy:
                has_malignancy[case.patient_id] = True
        folds = draw_folds(has_malignancy, seed)
        validation_patients = {patient for patient in folds if folds[patient] == fold}

        self.draw = {"annotation_fraction": annotation_fraction, "fold": fold, "seed": seed}
        if annotation_seed is not None:
            self.draw["annotation_seed"] = annotation_seed
        self.fingerprint = cohort.fingerprint
        self.test = cohort.of_patients(test_patients)
        self.validation = cohort.of_patients(validation_patients)
        train = cohort.of_patients(folds.keys() - validation_patients)
        if any(part.labels[:, -1].unique().numel() < 2 for part in (train, self.validation)):
            malignant = sum(has_malignancy.values())
            raise InputError(
                f"Outside the test split, {malignant} patients have a malignant lesion and {len(folds) - malignant} "
                f"have none, so fold {fold} lacks a diagnosis. Give at least {FOLDS} patients of each kind."
            )

        seen = {case.content: case.case_id for part in (train, self.validation) for case in part.cases}
        refuse_all(
            "The manifest",
            [
                f"the test lesion {case.case_id!r} has the image and position of the training lesion "
                f"{seen[case.content]!r}. Remove one, or give both one patient_id and split."
                for case in self.test.cases
                if case.content in seen
            ],
        )
        if repeats := self.test.cases_among(seen_before):
            raise InputError(
                f"{len(repeats)} test lesions, such as {repeats[0]!r}, trained or validated the model in --init_from, "
                "so they are no test. Take their patients out of the test split."
            )
        if repeats := self.validation.cases_among(seen_before):
            logger.warning(
                "%d validation lesions, such as %r, trained or validated the model in --init_from. Unless it had this "
                "data, fold and seed, they flatter the validation scores and the calibration.",
                len(repeats),
                repeats[0],
            )
        if annotation_fraction < 1 and train.cases_among(seen_before):
            logger.warning("The model in --init_from may have learned the labels that --annotation_fraction hides.")
        self.seen_lesions = sorted({*seen, *seen_before})

        annotated = draw_annotated_patients(
            train.patients, annotation_fraction, seed if annotation_seed is None else annotation_seed
        )
        visible = train.labels.clone()
        visible[torch.tensor([case.patient_id not in annotated for case in train.cases]), :-1] = torch.nan
        self.train = replace(train, labels=visible)
        self.unhidden_labels = train.labels

    def counts(self) -> dict[str, int]:
        """How much the network learns from."""
        is_annotated = self.train.is_annotated.tolist()
        annotated = [case for case, kept in zip(self.train.cases, is_annotated, strict=True) if kept]
        return {
            "lesions": len(self.train),
            "patients": len(self.train.patients),
            "annotated_lesions": len(annotated),
            "annotated_patients": len({case.patient_id for case in annotated}),
        }
