"""The lesions under review, and the part that each patient plays in retraining."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cbm_components.data.manifest import MANIFEST, Lesion, read_manifest
from cbm_components.data.splits import draw_folds, draw_test_patients
from cbm_components.data.table import read_table
from cbm_components.errors import InputError
from cbm_components.review.refusals import NotFoundError

MAX_LESIONS = 100_000


def find_manifest(data: Path) -> Path:
    manifest = data / MANIFEST if data.is_dir() else data
    if not manifest.is_file():
        raise InputError(f"The manifest {manifest} does not exist. Give a manifest, or the folder of {MANIFEST}.")
    return manifest.absolute()


def identity_of(lesion: Lesion) -> str:
    """What a review is about. It survives a move of the images, and not the reuse of a `case_id`."""
    # Many archives give every patient's file the same name.
    patient = [] if lesion.patient_id == lesion.case_id else [lesion.patient_id]
    return json.dumps([lesion.image.name, lesion.series_uid, lesion.center, lesion.box, *patient])


def is_about(identity: str, lesion: Lesion) -> bool:
    """A review that was made before the manifest named its patients still holds."""
    return identity in (identity_of(lesion), identity_of(replace(lesion, patient_id=lesion.case_id)))


def is_fully_labeled(lesion: Lesion) -> bool:
    return not any(map(math.isnan, lesion.labels[:-1]))


class Cohort:
    """A manifest, read once and never written.

    Attributes:
        has_diagnoses: Without them, lesions can be reviewed and exported, but not trained on.
        roles: `train`, `validation` or `test` for each patient, as training with this `seed` and `fold` draws them.
    """

    def __init__(self, manifest: Path, concepts: Sequence[str], *, seed: int, fold: int) -> None:
        self.manifest, self.concepts, self.seed, self.fold = manifest, list(concepts), seed, fold
        table = read_table(manifest, "case_id")
        if len(table.rows) > MAX_LESIONS:
            raise InputError(f"{manifest} has {len(table.rows):,} rows, over the limit of {MAX_LESIONS:,}. Split it.")
        self.has_diagnoses = any(cells.get("malignant") for cells in table.rows.values())
        self.lesions: dict[str, Lesion] = {}
        for lesion in read_manifest(manifest, concepts, labeled=self.has_diagnoses):
            cells = table.rows[lesion.row]  # without diagnoses these two go unread, but an export must keep them
            patient_id, split = cells.get("patient_id") or lesion.case_id, lesion.split or cells.get("split")
            self.lesions[lesion.case_id] = replace(lesion, patient_id=patient_id, split=split)
        self.roles = self._draw_roles()

    def __getitem__(self, case_id: str) -> Lesion:
        if case_id not in self.lesions:
            raise NotFoundError(f"No lesion is called {case_id!r:.200}. Give a case_id of the manifest.")
        return self.lesions[case_id]

    def with_role(self, *roles: str) -> list[Lesion]:
        return [lesion for lesion in self.lesions.values() if self.roles[lesion.patient_id] in roles]

    def _draw_roles(self) -> dict[str, str]:
        lesions = self.lesions.values()
        patients = {lesion.patient_id for lesion in lesions}
        if not self.has_diagnoses:
            return dict.fromkeys(patients, "train")
        if any(lesion.split for lesion in lesions):
            test = {lesion.patient_id for lesion in lesions if lesion.split == "test"}
        else:
            test = draw_test_patients(patients, self.seed)
        malignant = {lesion.patient_id for lesion in lesions if lesion.labels[-1]}
        folds = draw_folds({patient: patient in malignant for patient in patients - test}, self.seed)
        roles = {patient: "validation" if fold == self.fold else "train" for patient, fold in folds.items()}
        return roles | dict.fromkeys(test, "test")
