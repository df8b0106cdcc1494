"""Who has been sent whose answers. It is what makes a read blind, or not."""

import threading

from cbm_components.review.cohort import Cohort
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import Sight


class Sights:
    """Whoever has seen the answers for one view of a lesion has seen them for all."""

    def __init__(self, cohort: Cohort, store: ReviewStore) -> None:
        self.cohort, self.store = cohort, store
        self._by_case: dict[str, frozenset[tuple[str, str]]] = {}
        self._lock = threading.Lock()
        for sight in store.all(Sight):
            self._keep(sight.case_id, sight.reader, sight.shown)

    def note(self, case_id: str, reader: str, shown: str) -> None:
        """Call this before sending a reader any answer that is not their own."""
        with self._lock:
            if (reader, shown) not in self.of(case_id):
                self.store.add(*(Sight(view, reader, shown) for view in self.cohort.view_ids(case_id)))
                self._keep(case_id, reader, shown)

    def of(self, case_id: str) -> frozenset[tuple[str, str]]:
        """Each reader who was sent answers for the case, and whose those were."""
        return self._by_case.get(self.cohort.case_of(case_id), frozenset())

    def has_seen(self, case_id: str, reader: str) -> bool:
        return any(name == reader for name, _ in self.of(case_id))

    def _keep(self, case_id: str, reader: str, shown: str) -> None:
        self._by_case[self.cohort.case_of(case_id)] = self.of(case_id) | {(reader, shown)}
