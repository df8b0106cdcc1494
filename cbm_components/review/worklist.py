"""The order in which cases are offered outside a study, and who is reading which."""

import itertools
import threading
import time
from pathlib import Path

import numpy as np

from cbm_components.errors import NotFoundError, did_you_mean
from cbm_components.review.annotations import Annotations
from cbm_components.review.cohort import is_fully_labeled
from cbm_components.review.findings import Findings
from cbm_components.review.served import ServedModel
from cbm_components.review.strategies import STRATEGIES, rank_patients, shuffled

_CLAIM_SECONDS = 600
_TRAINING_PATIENTS_A_VALIDATION_ONE = 4


class Worklist:
    """Orders for one model. A strategy that needs its features goes in random order until a thread has them all.

    The folder `cache` keeps the features for the next start.
    """

    def __init__(self, annotations: Annotations, served: ServedModel, cache: Path) -> None:
        self.annotations, self.cohort, self.served = annotations, annotations.cohort, served
        self.findings = Findings(self.cohort, served, cache)
        self._orders: dict[str, list[str]] = {}
        self._claims: dict[str, tuple[str, float]] = {}
        self._left: dict[str, list[str]] = {}
        self._lock = threading.Lock()
        self._ranker = threading.Thread(target=self._rank)

    def order(self, strategy: str) -> list[str]:
        """Every case. Those that were added since the order was made come last."""
        if strategy not in STRATEGIES:
            raise NotFoundError(f"There is no strategy {strategy!r:.80}. {did_you_mean(strategy, STRATEGIES)}")
        with self._lock:
            if "random" not in self._orders:
                patients = [lesion.patient_id for lesion in self.cohort.with_role("train")]
                self._orders["random"] = self._arrange(shuffled(patients, self.cohort.seed))
            if self._ranker.ident is None:
                self._ranker.start()
        order = self._orders.get(strategy, self._orders["random"])
        return list(dict.fromkeys([*order, *self.cohort.cases()])) if self.cohort.former else order

    def progress(self, strategy: str) -> float:
        """How far the strategy's own order has come. At 1 it is the one in use."""
        return 1 if strategy in ("random", *self._orders) else self.findings.count / (len(self.findings.rows) + 1)

    def next_for(self, reader: str, strategy: str, after: str | None = None) -> str | None:
        """The first case that nobody has reviewed or just been given, or else one that `reader` has not completed.

        With `after`, its patient is finished first, and the cases that the reader has left unread wait till last.
        """
        cohort, reviews = self.cohort, self.annotations.reviews
        order, time_now = self.order(strategy), time.monotonic()
        after, patient = (cohort.case_of(after), cohort[after].patient_id) if after else (None, None)
        earlier = [case for case in self._left.get(reader, ()) if case != after and case not in cohort.removed]
        self._left[reader] = [*earlier, after] if after else []
        completed = self.annotations.completed[reader]
        passed = {*self._left[reader], *cohort.removed}
        same = [cohort.case_of(name) for name, row in cohort.lesions.items() if row.patient_id == patient]
        cases = [case for case in (*same, *order) if case not in completed and case not in passed]

        def is_free(case: str) -> bool:
            holder, since = self._claims.get(case, (reader, 0))
            return not reviews(case) and (holder == reader or time_now - since > _CLAIM_SECONDS)

        unread = (case for case in (*cases, *earlier) if reader not in reviews(case))
        begun = (case for case in (*cases, *earlier) if case not in completed)
        if chosen := next(itertools.chain(filter(is_free, cases), unread, begun), None):
            self._claims[chosen] = (reader, time_now)
        return chosen

    def close(self) -> None:
        self.findings.closing.set()
        if self._ranker.is_alive():
            self._ranker.join()

    def _rank(self) -> None:
        cases, _, probabilities, features = self.findings.describe()
        patients = np.array([self.cohort[case_id].patient_id for case_id in cases.tolist()])
        if not (trains := np.array([self.cohort.roles[patient] == "train" for patient in patients])).any():
            self._orders |= dict.fromkeys(STRATEGIES, self._orders["random"])
            return
        patients, probabilities, features = patients[trains], probabilities[trains], features[trains]
        labeled = set(patients.tolist()) - self._lacking_labels()
        # A cohort with all its labels is being read again, and is ranked as if it had none.
        annotated = self._begun() | (set() if labeled.issuperset(patients) else labeled)
        for strategy in STRATEGIES.keys() - {"random"}:
            ranked = rank_patients(strategy, patients.tolist(), probabilities, features, annotated, self.cohort.seed)
            self._orders[strategy] = self._arrange(ranked)

    def _begun(self) -> set[str]:
        return {self.cohort[case_id].patient_id for case_id in list(self.annotations.current)}

    def _lacking_labels(self) -> set[str]:
        return {lesion.patient_id for lesion in self.cohort.lesions.values() if not is_fully_labeled(lesion)}

    def _arrange(self, ranked: list[str]) -> list[str]:
        """Begun patients, then the ranked with validation patients among them, the labeled, and last the test split."""
        cases, begun, lacking = self.cohort.cases(), self._begun(), self._lacking_labels()
        roles = dict(self.cohort.roles)  # after the cases, since a reader may be adding one

        def group(patient: str) -> tuple[bool, ...]:
            return patient not in begun, roles[patient] == "test", patient not in lacking

        patients = list(dict.fromkeys([*ranked, *shuffled(roles, self.cohort.seed)]))
        counters = {(group(patient), roles[patient]): itertools.count(1) for patient in patients}
        places = {}
        for patient in patients:
            pace = _TRAINING_PATIENTS_A_VALIDATION_ONE if roles[patient] == "validation" else 1
            places[patient] = (group(patient), pace * next(counters[group(patient), roles[patient]]), pace)
        return sorted(cases, key=lambda case: places[self.cohort[case].patient_id])
