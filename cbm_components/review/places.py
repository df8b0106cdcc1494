"""Where readers say that lesions are: those that they add, move, or find to be no lesion."""

import itertools
import math
import os
import re
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbm_components.data.images import SUFFIXES
from cbm_components.data.manifest import Lesion
from cbm_components.data.reading import at_position, position_of
from cbm_components.errors import InputError
from cbm_components.review.cohort import MAX_LESIONS, Cohort, identity_of, is_about
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import Mark

ADDED, MOVED, NO_LESION, RESTORED = "added", "moved", "no lesion", "restored"

_SAME_POINT_MM = 3
_SAME_BOX_SHARE = 0.7  # of their union
_NEAR_MM = 15
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, '.dcm', '.dicom', '.zip')))})$", re.IGNORECASE)


def bare_name(name: str) -> str:
    return _SUFFIX.sub("", name)


def is_near(one: Lesion, other: Lesion) -> bool:
    """Whether two places on an image may be one lesion. An image that is cut to its lesion is that all over."""
    if one.center and other.center:
        return math.dist(one.center, other.center) <= _NEAR_MM
    return _overlap(one.box, other.box) > 0 if one.box and other.box else True


def _is_same(one: Lesion, other: Lesion) -> bool:
    if one.center and other.center:
        return math.dist(one.center, other.center) <= _SAME_POINT_MM
    return bool(one.box and other.box and _overlap(one.box, other.box) >= _SAME_BOX_SHARE)


def _overlap(one: Sequence[float], other: Sequence[float]) -> float:
    shared = math.prod(max(0, min(one[k + 2], other[k + 2]) - max(one[k], other[k])) for k in (0, 1))
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - shared)


class Places:
    """Applies the store's marks to `cohort`, and adds to both.

    Attributes:
        revision: How many marks there are, by which a page knows that its list is out of date.
        set_aside: The added lesions whose images are gone.
    """

    def __init__(self, cohort: Cohort, store: ReviewStore) -> None:
        self.cohort, self.store = cohort, store
        self.set_aside: set[str] = set()
        self.lock = threading.RLock()
        self._history: dict[str, list[Mark]] = {}
        self._on_image: dict[tuple[Path, str | None], list[str]] = defaultdict(list)
        for lesion in cohort.lesions.values():
            self._on_image[_key(lesion)].append(lesion.case_id)
        self.revision = len(marks := store.all(Mark))
        if marks:
            self._replay(marks)

    def history(self, case_id: str) -> list[Mark]:
        return self._history.get(case_id, [])

    def on_image(self, row: Lesion) -> list[Lesion]:
        """Every lesion on the image of `row`, be that a lesion or an image."""
        return [self.cohort[case_id] for case_id in self._on_image.get(_key(row), ())]

    def add(self, place: Lesion, reader: str) -> str:
        """`place` is any row of the image, at the new position. A second click finds the first."""
        with self.lock:
            if there := next((lesion for lesion in self.on_image(place) if _is_same(lesion, place)), None):
                return there.case_id
            if len(self.cohort.lesions) >= MAX_LESIONS:
                raise InputError(f"This review has the limit of {MAX_LESIONS:,} lesions. Start another --store.")
            if place.case_id in self.cohort.images:
                self.set_removed(place.case_id, False, reader)
            self._mark(ADDED, [self._added_to(place, self._new_name(place))], reader)
            return self._on_image[_key(place)][-1]

    def move(self, place: Lesion, reader: str) -> None:
        with self.lock:
            self._mark(MOVED, [place], reader)

    def set_removed(self, case_id: str, is_removed: bool, reader: str) -> None:
        """Of a case with all its views, or of an image."""
        with self.lock:
            if (case_id in self.cohort.removed) != is_removed:
                self._mark(NO_LESION if is_removed else RESTORED, self.cohort.views(case_id), reader)

    def _new_name(self, place: Lesion) -> str:
        """Never one that the store has used, whatever became of its lesion."""
        cohort = self.cohort
        image = next((name for name, one in cohort.images.items() if _key(one) == _key(place)), place.image.name)
        names = (f"{bare_name(image)}-{number}" for number in itertools.count(1))
        taken = {*self.store.names(), *cohort.lesions, *cohort.images}
        return next(name for name in names if name not in taken)

    def _added_to(self, row: Lesion, case_id: str) -> Lesion:
        """It has the image's patient and split, and none of another lesion's labels."""
        if not (patient := self.cohort.patient_of(row)):
            self.cohort.unnamed.add(case_id)
        labels = (math.nan,) * len(row.labels)
        return replace(row, case_id=case_id, patient_id=patient or case_id, labels=labels, lesion_id="", row=0)

    def _mark(self, action: str, rows: Sequence[Lesion], reader: str) -> None:
        marks = []
        for row in rows:
            earlier = self.history(row.case_id)
            first = row if action == ADDED else self.cohort.find(row.case_id)
            place = {"image": self._path_of(row), **position_of(row)}
            origin = earlier[0].origin if earlier else identity_of(first)
            marks.append(Mark(row.case_id, action, place, origin, identity_of(row), reader))
        self.store.add(*marks)
        lesions = dict(self.cohort.lesions)
        for row, mark in zip(rows, marks, strict=True):
            self._apply(row, [*self.history(row.case_id), mark], lesions)
        self.revision += len(marks)

    def _replay(self, marks: Sequence[Mark]) -> None:
        """A manifest that was exported from this store has the added lesions as rows, and the moved in their places."""
        cohort, lesions = self.cohort, dict(self.cohort.lesions)
        images = {(self._path_of(row), row.series_uid): row for row in (*lesions.values(), *cohort.images.values())}
        histories = defaultdict(list)
        for mark in marks:
            histories[mark.case_id, mark.origin].append(mark)
        for (case_id, origin), history in histories.items():
            first, last = history[0], history[-1]
            image = images.get((first.place["image"], first.place["series_uid"]))
            if row := lesions.get(case_id) or cohort.images.get(case_id):
                if any(is_about(identity, row) for identity in (origin, *(mark.lesion for mark in history))):
                    is_moved = any(mark.action == MOVED for mark in history)
                    self._apply(moved_to(row, last.place) if is_moved else row, history, lesions)
            elif first.action == ADDED and image:
                self._apply(self._added_to(moved_to(image, last.place), case_id), history, lesions)
            elif first.action == ADDED and last.action != NO_LESION:
                self.set_aside.add(case_id)

    def _apply(self, row: Lesion, history: list[Mark], lesions: dict[str, Lesion]) -> None:
        cohort, case_id = self.cohort, row.case_id
        self._history[case_id] = history
        (cohort.removed.add if history[-1].action == NO_LESION else cohort.removed.discard)(case_id)
        if case_id in cohort.images:
            return
        cohort.former[case_id] = {history[0].origin, *(mark.lesion for mark in history)}
        cohort.roles.setdefault(row.patient_id, "train")
        is_new, lesions[case_id] = case_id not in lesions, row
        cohort.lesions = lesions
        if is_new:
            self._on_image[_key(row)].append(case_id)

    def _path_of(self, row: Lesion) -> str:
        """From the data's folder, so that the marks survive a move of it."""
        is_on_the_drive = row.image.drive == self.cohort.folder.drive
        return Path(os.path.relpath(row.image, self.cohort.folder) if is_on_the_drive else row.image).as_posix()


def moved_to(row: Lesion, position: Mapping[str, Any]) -> Lesion:
    return replace(at_position(row, {**position, "series_uid": row.series_uid}), mask=None, mask_label=None)


def _key(row: Lesion) -> tuple[Path, str | None]:
    return row.image, row.series_uid
