"""A cohort divided for one run."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch

from cbm_components.data.dataset import LesionDataset, LesionSummary
from cbm_components.data.flags import count_flagged
from cbm_components.data.leakage import EMPTY_RECORD, LeakageRecord, UnrecordedRun
from cbm_components.data.splits import (
    FOLDS,
    draw_annotated_patients,
    draw_test_patients,
    draw_validation_patients,
    malignancy_by_patient,
)
from cbm_components.errors import InputError, refuse_all

ROLES = ("train", "validation", "test")

logger = logging.getLogger(__name__)


def held_out_patients(cases: Sequence[LesionSummary], seed: int, record: LeakageRecord = EMPTY_RECORD) -> set[str]:
    """The test patients: as the manifest states them, or else drawn from those that no starting model has used."""
    if cases[0].split is None:
        return draw_test_patients({case.patient_id for case in cases} - record.known_patients(cases), seed)
    return {case.patient_id for case in cases if case.split == "test"}


def draw_roles(
    cases: Sequence[LesionSummary],
    diagnoses: Sequence[float],
    *,
    seed: int,
    fold: int,
    record: LeakageRecord = EMPTY_RECORD,
) -> dict[str, str]:
    """Each patient's part in a run, one of `ROLES`. The run starts from a model that has used those lesions."""
    test = held_out_patients(cases, seed, record)
    everyone = malignancy_by_patient([case.patient_id for case in cases], diagnoses)
    others = {patient: kind for patient, kind in everyone.items() if patient not in test}
    validation = draw_validation_patients(
        others, seed, fold, trained=record.trained_patients(cases, diagnoses), known=record.known_patients(cases)
    )
    roles = {case.patient_id: "train" for case in cases}
    return roles | dict.fromkeys(validation, "validation") | dict.fromkeys(test, "test")


def patients_with(role: str, roles: dict[str, str]) -> set[str]:
    return {patient for patient in roles if roles[patient] == role}


class Partition:
    """Training, validation and test patients, with the concept labels of some training patients hidden.

    Args:
        cohort: Every lesion.
        fold: Which fifth of the patients outside the test split validates.
        seed: Decides the folds, the annotation draw and, unless the manifest states it, the test split.
        annotation_fraction: The share of training patients who keep whatever concept labels they have.
        annotation_seed: Draws other annotated patients within the same folds. By default it is `seed`.
        start_record: The starting model's record. No patient who trained that model validates, whatever `fold` says.

    Attributes:
        train: What the network learns from: hidden labels are NaN, like blank ones.
        unhidden_labels: The labels of `train` before hiding, for the `data` prior alone.
        roles: Each patient's part, one of `ROLES`.
        record: That of the model which this run makes.
    """

    def __init__(
        self,
        *,
        cohort: LesionDataset,
        fold: int = 0,
        seed: int = 0,
        annotation_fraction: float = 1,
        annotation_seed: int | None = None,
        start_record: LeakageRecord = EMPTY_RECORD,
    ) -> None:
        if fold not in range(FOLDS) or not 0 <= annotation_fraction <= 1:
            raise InputError(
                f"fold is {fold} and annotation_fraction is {annotation_fraction}. Use 0 to {FOLDS - 1}, and 0 to 1."
            )
        self.draw = {"annotation_fraction": annotation_fraction, "fold": fold, "seed": seed}
        if annotation_seed is not None:
            self.draw["annotation_seed"] = annotation_seed
        self.fingerprint = cohort.fingerprint
        knows_some = bool(start_record.among(cohort.cases))
        self.roles = draw_roles(cohort.cases, cohort.diagnoses, seed=seed, fold=fold, record=start_record)
        train, validation, test = (cohort.of_patients(patients_with(role, self.roles)) for role in ROLES)
        self.validation, self.test = validation.diagnosed(), test.diagnosed()
        if undiagnosed := int(cohort.labels[:, -1].isnan().sum()):
            logger.info(
                "%d lesions have no diagnosis. The %d of training patients train their concepts, and none is scored.",
                undiagnosed,
                int(train.labels[:, -1].isnan().sum()),
            )
        if cohort.cases[0].split is None:
            logger.info(
                "The manifest has no split column: drew %d of %d patients for test%s.",
                len(test.patients),
                len(self.roles),
                ", and none whom the model in --init_from knows" if knows_some else "",
            )
        self._refuse_repeats_in_test(train, start_record)
        if start_record.unrecorded:
            self._check_against(start_record.unrecorded, cohort)
        is_as_dealt = not knows_some or self.roles == draw_roles(cohort.cases, cohort.diagnoses, seed=seed, fold=fold)
        self._require_both_diagnoses(train, fold, is_as_dealt, start_record)
        if not is_as_dealt:
            logger.info(
                "Validating on %d patients who never trained the model in --init_from, in place of fold %d.",
                len(self.validation.patients),
                fold,
            )
        if start_record.is_a_guess(cohort.cases) and start_record.among(self.validation.cases):
            logger.warning(
                "The model in --init_from is of release 0.3.0 or before and has no predictions.csv, so some validation "
                "patients may have trained it. Restore that file, or give every lesion that the model has seen."
            )
        if annotation_fraction < 1 and start_record.among(train.cases):
            logger.warning("The model in --init_from may have learned the labels that --annotation_fraction hides.")
        self.record = start_record.after_run(train.cases, self.validation.cases)

        annotated = draw_annotated_patients(
            train.patients, annotation_fraction, seed if annotation_seed is None else annotation_seed
        )
        visible = train.labels.clone()
        visible[torch.tensor([case.patient_id not in annotated for case in train.cases]), :-1] = torch.nan
        self.train = replace(train, labels=visible)
        self.unhidden_labels = train.labels

    def counts(self) -> dict[str, int]:
        """How much the network learns from."""
        return {
            "lesions": len(self.train),
            "patients": len(self.train.patients),
            "annotated_lesions": int(self.train.is_annotated.sum()),
            "annotated_patients": len(self.train.annotated_patients),
            "flagged_lesions": count_flagged(self.train.warnings.values()),
        }

    def _refuse_repeats_in_test(self, train: LesionDataset, start_record: LeakageRecord) -> None:
        learned = {case.content: case.case_id for case in (*train.cases, *self.validation.cases)}
        refuse_all(
            "The manifest",
            [
                f"the test lesion {case.case_id!r} has the image and position of the training lesion "
                f"{learned[case.content]!r}. Remove one, or give both one patient_id and split."
                for case in self.test.cases
                if case.content in learned
            ],
        )
        if repeats := start_record.among(self.test.cases):
            raise InputError(
                f"{len(repeats)} test lesions, such as {start_record.describe(repeats[0])}, trained or validated the "
                "model in --init_from, so they are no test. Mark their patients as train in the manifest's split "
                "column."
            )

    def _check_against(self, start: UnrecordedRun, cohort: LesionDataset) -> None:
        if start.data_fingerprint not in cohort.fingerprints:
            logger.warning(
                "The model in --init_from has no run.json, so it cannot tell which lesions trained it. Make sure that "
                "none of them is in this cohort, or the scores will flatter it."
            )
        elif (start.seed, start.fold) != (self.draw["seed"], self.draw["fold"]):
            raise InputError(
                "The model in --init_from was trained on this very cohort, so another draw would score it on its own "
                f"training patients. Pass --seed {start.seed} --fold {start.fold}."
            )

    def _require_both_diagnoses(self, train: LesionDataset, fold: int, is_as_dealt: bool, start: LeakageRecord) -> None:
        if all({0, 1} <= set(part.diagnoses) for part in (train, self.validation)):
            return
        patients = [case.patient_id for case in (*train.cases, *self.validation.cases)]
        kinds = list(malignancy_by_patient(patients, train.diagnoses + self.validation.diagnoses).values())
        malignant, benign = kinds.count(True), kinds.count(False)
        if is_as_dealt or min(malignant, benign) < FOLDS:
            raise InputError(
                f"Outside the test split, {malignant} patients have a malignant lesion and {benign} have none, so "
                f"fold {fold} lacks a diagnosis. Give at least {FOLDS} patients of each kind."
            )
        remedy = "Add new patients or that model's validation patients to the manifest, or train without --init_from."
        if not (start.untrained or start.earlier):
            remedy = "It pools a study's folds. Add new patients to the manifest, or run the study again on this one."
        raise InputError(
            f"Outside the test split, every patient with {'no' if 1 in self.validation.diagnoses else 'a'} malignant "
            f"lesion trained the model in --init_from, so none of them can validate. {remedy}"
        )
