"""Which rows are views of one lesion: those of one patient that share a `lesion_id`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from cbm_components.errors import listed

MOST_VIEWS = 16

logger = logging.getLogger(__name__)

K = TypeVar("K")
Ids = Mapping[K, tuple[str, str]]  # each row's `patient_id` and `lesion_id`, either of which may be empty


class Row(Protocol):
    """A `Lesion`, or a `LesionSummary`."""

    @property
    def case_id(self) -> str: ...
    @property
    def patient_id(self) -> str: ...
    @property
    def lesion_id(self) -> str: ...


def group_views(ids: Ids[K]) -> list[tuple[K, ...]]:
    """The rows of each lesion that has several views, in their order."""
    return [rows for rows in _sharing(ids) if len(rows) <= MOST_VIEWS]


def view_indices(rows: Sequence[Row]) -> list[tuple[int, ...]]:
    """For each lesion that has several views, where they are in `rows`."""
    return group_views({index: (row.patient_id, row.lesion_id) for index, row in enumerate(rows)})


def other_views(rows: Iterable[Row]) -> dict[str, tuple[str, ...]]:
    """By `case_id`, those of the other views of a row's lesion. A row that is a lesion by itself has no entry."""
    lesions = group_views({row.case_id: (row.patient_id, row.lesion_id) for row in rows})
    return {case: tuple(other for other in cases if other != case) for cases in lesions for case in cases}


def log_doubtful_views(name: str, ids: Ids[int], diagnoses: Mapping[int, float]) -> None:
    """Nothing is refused, since a manifest may have a `lesion_id` that was written to mean something else."""
    lesions = group_views(ids)
    doubts = {
        f"over {MOST_VIEWS} rows share a lesion_id, which is too many for views, so each is a lesion by itself": [
            rows for rows in _sharing(ids) if len(rows) > MOST_VIEWS
        ],
        "no patient_id is given, so all rows with one lesion_id are pooled as views of one lesion": [
            rows for rows in lesions if not ids[rows[0]][0]
        ],
        "views of one lesion differ in their diagnosis, and each keeps its own": [
            rows for rows in lesions if {0, 1} <= set(map(diagnoses.get, rows))
        ],
    }
    for doubt, found in doubts.items():
        if found:
            numbers = listed([number for rows in found for number in rows])
            remedy = "Give each lesion an id of its own, or rename the column if it means something else."
            logger.warning("%s: %s (rows %s). %s", name, doubt, numbers, remedy)


def _sharing(ids: Ids[K]) -> list[tuple[K, ...]]:
    # Where patients are named, the ids may start from 1 in each, so a row with no patient could be anyone's.
    has_patients = any(patient and lesion for patient, lesion in ids.values())
    rows = defaultdict(list)
    for row, (patient, lesion) in ids.items():
        if lesion and (patient or not has_patients):
            rows[patient, lesion].append(row)
    return [tuple(found) for found in rows.values() if len(found) > 1]
