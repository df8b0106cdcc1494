"""The lesions that a model has used. None of them may test it, and none that trained it may validate it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cbm_components.data.dataset import LesionSummary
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
class LeakageRecord:
    """The lesions that a model has used, by their `Location.content` and, if public, by their `patient_id` too.

    Attributes:
        used: What trained, validated or recalibrated the model, or one that it started from.
        untrained: The part of that which trained none of them.
        earlier: Set for a record of release 0.3.0 or before, which has no `untrained`.
        unrecorded: Set if there is no record.
        patient_of_series: The public patient of each series UID. LUNA16 holds scans of LIDC-IDRI under these alone.
    """

    used: frozenset[str] = frozenset()
    untrained: frozenset[str] = frozenset()
    earlier: EarlierRun | None = None
    unrecorded: UnrecordedRun | None = None
    patient_of_series: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def among(self, cases: Sequence[LesionSummary]) -> list[LesionSummary]:
        return [case for case in cases if self._names([case]) & self.used]

    def describe(self, case: LesionSummary) -> str:
        """Its name in a message, with the public patient whom its row does not name."""
        others = sorted(self._public_patients(case) & self.used - {case.patient_id})
        return f"{case.case_id!r} (a scan of {others[0]})" if others else repr(case.case_id)

    def known_patients(self, cases: Sequence[LesionSummary]) -> set[str]:
        return {case.patient_id for case in self.among(cases)}

    def trained_patients(self, cases: Sequence[LesionSummary], diagnoses: Sequence[float]) -> set[str]:
        """The patients with a lesion that trained the model."""
        known = self.among(cases)
        if not self.earlier:
            trained = self.used - self.untrained
            return {case.patient_id for case in known if self._names([case]) & trained}
        if validated := self.earlier.validation_cases:
            return {case.patient_id for case in known if case.case_id not in validated}
        # Dealt again among the lesions that it knows, the folds come out as they did, however the cohort has grown.
        patients = {case.patient_id for case in known}
        kinds = malignancy_by_patient([case.patient_id for case in cases], diagnoses)
        folds = draw_folds({patient: kinds[patient] for patient in patients & kinds.keys()}, self.earlier.seed)
        return {patient for patient in patients if folds.get(patient) != self.earlier.fold}

    def is_a_guess(self, cases: Sequence[LesionSummary]) -> bool:
        """Whether `trained_patients` must deal the folds again without all who were in them."""
        return bool(self.earlier and not self.earlier.validation_cases and self.used - self._names(cases))

    def after_run(self, train: Sequence[LesionSummary], validation: Sequence[LesionSummary]) -> "LeakageRecord":
        """The record of a model that starts from this one. None of `validation` may have trained this one."""
        untrained = self.untrained | {case.content for case in validation} | (self.used & self._names(validation))
        used = self.used | {case.content for case in (*train, *validation)}
        return LeakageRecord(used, untrained - self._names(train), patient_of_series=self.patient_of_series)

    def after_recalibration(self, cases: Sequence[LesionSummary]) -> "LeakageRecord":
        new = {case.content for case in cases} - self.used
        return replace(self, used=self.used | new, untrained=self.untrained | new, unrecorded=None)

    def as_record(self) -> dict[str, Any]:
        """Its keys in `run.json`."""
        untrained = {} if self.earlier else {"untrained_lesions": sorted(self.untrained)}
        return {"seen_lesions": sorted(self.used), **untrained}

    def _public_patients(self, case: LesionSummary) -> set[str]:
        uids = {case.patient_id, *case.series_uids}
        return {self.patient_of_series[uid] for uid in uids if uid in self.patient_of_series}

    def _names(self, cases: Sequence[LesionSummary]) -> set[str]:
        return {name for case in cases for name in (case.content, case.patient_id, *self._public_patients(case))}


EMPTY_RECORD = LeakageRecord()
