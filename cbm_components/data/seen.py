"""What a model has seen: no test may hold it, and no validation the part that trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cbm_components.data.dataset import Case
from cbm_components.data.splits import draw_folds, malignancy_by_patient


@dataclass(frozen=True)
class EarlierRun:
    """What is left to tell a run's validation patients by, where its record does not name them.

    Attributes:
        validation_cases: The `case_id` of each, if the run has kept its predictions.
    """

    seed: int
    fold: int
    validation_cases: frozenset[str] = frozenset()


@dataclass(frozen=True)
class UnrecordedRun:
    """All that a model without its record, such as an exported one, says of its lesions."""

    data_fingerprint: str
    seed: int
    fold: int


@dataclass(frozen=True)
class SeenLesions:
    """A model's record. It names a lesion by its `Case.content` and, in a public collection, by its `patient_id` too.

    Attributes:
        seen: What trained, validated or recalibrated the model, or one that it started from.
        untrained: The part of that which trained none of them.
        earlier: Set for a record of release 0.3.0 or before, which has no `untrained`.
        unrecorded: Set if there is no record.
    """

    seen: frozenset[str] = frozenset()
    untrained: frozenset[str] = frozenset()
    earlier: EarlierRun | None = None
    unrecorded: UnrecordedRun | None = None

    def among(self, cases: Sequence[Case]) -> list[Case]:
        return [case for case in cases if _names([case]) & self.seen]

    def known_patients(self, cases: Sequence[Case]) -> set[str]:
        return {case.patient_id for case in self.among(cases)}

    def trained_patients(self, cases: Sequence[Case], diagnoses: Sequence[float]) -> set[str]:
        """The patients with a lesion that trained the model."""
        known = self.among(cases)
        if not self.earlier:
            trained = self.seen - self.untrained
            return {case.patient_id for case in known if _names([case]) & trained}
        if validated := self.earlier.validation_cases:
            return {case.patient_id for case in known if case.case_id not in validated}
        # Dealt again among the lesions that it knows, the folds come out as they did, however the cohort has grown.
        patients = {case.patient_id for case in known}
        kinds = malignancy_by_patient([case.patient_id for case in cases], diagnoses)
        folds = draw_folds({patient: kinds[patient] for patient in patients}, self.earlier.seed)
        return {patient for patient in patients if folds[patient] != self.earlier.fold}

    def is_a_guess(self, cases: Sequence[Case]) -> bool:
        """Whether `trained_patients` must deal the folds again without all who were in them."""
        return bool(self.earlier and not self.earlier.validation_cases and self.seen - _names(cases))

    def after_run(self, train: Sequence[Case], validation: Sequence[Case]) -> "SeenLesions":
        """The record of a model that starts from this one. None of `validation` may have trained this one."""
        untrained = self.untrained | {case.content for case in validation} | (self.seen & _names(validation))
        return SeenLesions(self.seen | {case.content for case in (*train, *validation)}, untrained - _names(train))

    def after_recalibration(self, cases: Sequence[Case]) -> "SeenLesions":
        new = {case.content for case in cases} - self.seen
        return SeenLesions(self.seen | new, self.untrained | new, self.earlier)

    def as_record(self) -> dict[str, Any]:
        """Its keys in `run.json`."""
        untrained = {} if self.earlier else {"untrained_lesions": sorted(self.untrained)}
        return {"seen_lesions": sorted(self.seen), **untrained}


NOTHING_SEEN = SeenLesions()


def _names(cases: Sequence[Case]) -> set[str]:
    return {name for case in cases for name in (case.content, case.patient_id)}
