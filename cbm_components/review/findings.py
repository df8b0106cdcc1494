"""What the served model makes of every lesion: worked out once, in the background, and kept for the next start."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from cbm_components import __version__
from cbm_components.data.manifest import BadRow, Lesion
from cbm_components.errors import InputError
from cbm_components.files import digest, replacing
from cbm_components.review.cache import changed_at
from cbm_components.review.cohort import Cohort
from cbm_components.review.served import ServedModel

_BATCH_SIZE = 12  # small, since closing waits for one


class Described(NamedTuple):
    """One entry for each row that can be read. Of any other, the reader is told on opening it."""

    cases: np.ndarray
    warnings: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray


class Findings:
    """Of the rows that `cohort` has when this is made. `warnings` fills when `describe` has run."""

    def __init__(self, cohort: Cohort, served: ServedModel, cache: Path) -> None:
        self.cohort, self.served, self.cache = cohort, served, cache
        self.rows = dict(cohort.lesions)
        self.warnings: dict[str, str] = {}
        self.count = 0
        self.closing = threading.Event()
        self._described: Described | None = None
        self._lock = threading.Lock()

    def describe(self) -> Described:
        """It takes as long as predicting the whole cohort, but only once. It is empty if closed first."""
        with self._lock:
            if self._described is None:
                self._described = Described(*(self._recall_or_predict() or [np.array([])] * 4))
                self.warnings = dict(
                    zip(self._described.cases.tolist(), self._described.warnings.tolist(), strict=True)
                )
            return self._described

    def all_warnings(self) -> dict[str, str]:
        """By row, with those that were added or moved since. It waits until the model has been shown every one."""
        self.describe()
        warnings = dict(self.warnings)
        for row in self.cohort.kept():
            if (earlier := self.rows.get(row.case_id)) is None or earlier.identity() != row.identity():
                try:
                    warnings[row.case_id] = " ".join(self.served.explain(row).warnings)
                except InputError:
                    warnings.pop(row.case_id, None)
        return warnings

    def _recall_or_predict(self) -> Sequence[Any]:
        rows: list[Lesion] = list(self.rows.values())
        keys = [one.crop_key(one.case_id, one.image.name, one.series_uid, changed_at(one.image)) for one in rows]
        path = self.cache / f"{digest([__version__, self.served.id, keys])[:16]}.npz"
        with suppress(OSError, EOFError, ValueError, BadZipFile), np.load(path) as stored:
            return list(stored.values())
        found = []
        for result in self.served.model.explain_rows(rows, batch_size=_BATCH_SIZE):
            if self.closing.is_set():
                return ()
            if not isinstance(result, BadRow):
                found.append((result.case_id, " ".join(result.warnings), [*result.predicted.values()], result.features))
            self.count += 1
        if columns := [np.array(column) for column in zip(*found, strict=True)]:
            with suppress(InputError), replacing(path, sync=False) as partial:
                np.savez(partial, *columns)
        return columns
