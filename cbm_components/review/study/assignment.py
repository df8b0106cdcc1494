"""The running study: every reader reads the same cases, each in an order of their own."""

import threading

from cbm_components.errors import ConflictError, InputError, did_you_mean
from cbm_components.files import digest
from cbm_components.review.annotations import Annotations
from cbm_components.review.readers import name_key
from cbm_components.review.store.records import Assignment

DESIGNS = {
    "blind_first": "Each case blind, and then again with the model",
    "blind": "Blind only",
    "assisted": "With the model only",
}
BLIND, ASSISTED, DONE = "blind", "assisted", "done"


class Study:
    """`assignment` is None unless a study is running."""

    def __init__(self, annotations: Annotations) -> None:
        self.annotations, self.cohort = annotations, annotations.cohort
        self._lock = threading.Lock()
        self._follow(next(reversed(annotations.store.all(Assignment)), None))

    def start(
        self, design: str, reader: str, *, seed: int = 0, count: int | None = None, needs_estimate: bool = True
    ) -> None:
        """With a `count`, that many cases are drawn now. Without, lesions that are added later join the study."""
        if design not in DESIGNS:
            raise InputError(f"There is no design {design!r:.80}. {did_you_mean(design, DESIGNS)}")
        with self._lock:
            if self.assignment:
                raise ConflictError(f"A study is running, since {self.assignment.saved_at}. End it first.")
            cases = sorted(self.cases(), key=lambda case: digest(["study", seed, case]))
            if count and count > len(cases):
                raise InputError(
                    f"The study is to have {count:,} lesions, but there are {len(cases):,}. Ask for fewer."
                )
            self._store(Assignment(design, reader, seed, cases[:count] if count else None, needs_estimate))

    def end(self, reader: str) -> None:
        with self._lock:
            if self.assignment:
                self._store(Assignment(None, reader))

    def cases(self) -> list[str]:
        """The study's, or with no study all. One that is marked as no lesion drops out."""
        cases = self.cohort.cases()
        return [case for case in cases if case not in self.cohort.removed and (not self._drawn or case in self._drawn)]

    def order_for(self, reader: str) -> list[str]:
        start = digest([self.assignment and self.assignment.seed, name_key(reader)])
        return sorted(self.cases(), key=lambda case: digest(start + case))

    def includes(self, case_id: str) -> bool:
        is_drawn = not self._drawn or self.cohort.case_of(case_id) in self._drawn
        return bool(self.assignment) and is_drawn and case_id in self.cohort.lesions

    def stage(self, case_id: str, reader: str) -> str | None:
        """Which read the reader owes: `BLIND`, `ASSISTED` or, with none, `DONE`. None outside the study."""
        if not (assignment := self.assignment) or not self.includes(case_id):
            return None
        reads = self.annotations.reads(case_id, reader)
        is_handed_in = bool(reads.last and reads.last.finished)
        if assignment.design == BLIND:
            return DONE if is_handed_in else BLIND
        if is_handed_in and not reads.is_blind:
            return DONE
        # Whoever has seen the model's answers cannot give a blind read any more.
        is_past_blind = is_handed_in or not self.annotations.is_blind(case_id, reader)
        return ASSISTED if assignment.design == ASSISTED or is_past_blind else BLIND

    def allows_model(self, case_id: str, reader: str | None) -> bool:
        """A request that names no reader could come from any."""
        if not (assignment := self.assignment) or not self.includes(case_id):
            return True
        return reader is not None and assignment.design != BLIND and self.stage(case_id, reader) != BLIND

    def allows_others(self, case_id: str, reader: str | None) -> bool:
        """The other readers' answers are for those who are done with the case, and for a lead, who reads none."""
        if not self.includes(case_id):
            return True
        return reader is not None and (self.stage(case_id, reader) == DONE or reader not in self.annotations.last_saved)

    def require_estimate(self, case_id: str, malignancy: float | None) -> None:
        if self.assignment and self.assignment.needs_estimate and self.includes(case_id) and malignancy is None:
            raise InputError("This study asks for your estimate of malignancy. Give it before you finish the read.")

    def _store(self, assignment: Assignment) -> None:
        self.annotations.store.add(assignment)
        self._follow(assignment)

    def _follow(self, assignment: Assignment | None) -> None:
        self._drawn = set(map(self.cohort.case_of, (assignment and assignment.cases) or ()))
        self.assignment = assignment if assignment and assignment.design else None
