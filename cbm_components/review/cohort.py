"""The lesions under review, and the part that each patient plays in retraining."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbm_components import __version__
from cbm_components.data.dataset import LesionSummary, series_in_headers, series_uids_of
from cbm_components.data.images import image_digest
from cbm_components.data.leakage import EMPTY_RECORD, LeakageRecord
from cbm_components.data.manifest import BadRow, Lesion, Sheet, read_sheet
from cbm_components.data.partition import draw_roles, held_out_patients
from cbm_components.data.reading import at_position, position_of, read_rows
from cbm_components.data.table import Table
from cbm_components.data.task.definition import NO_TASK, Task
from cbm_components.data.views import group_views
from cbm_components.errors import InputError, NotFoundError
from cbm_components.files import digest
from cbm_components.progress import progress_bar
from cbm_components.review.cache import changed_at, kept
from cbm_components.review.folder import ListedImage
from cbm_components.spelling import UNKNOWN

MAX_LESIONS = 100_000
_DIGESTS = "image_digests.json"
_POSITIONS = "mask_positions.json"


def identity_of(lesion: Lesion) -> str:
    """What a review is about. It survives a move of the images, and not the reuse of a `case_id`."""
    # Many archives give every patient's file the same name.
    patient = [] if lesion.patient_id == lesion.case_id else [lesion.patient_id]
    return json.dumps([*lesion.identity(lesion.image.name, lesion.series_uid), *patient])


def is_about(identity: str, lesion: Lesion) -> bool:
    """A review that was made before the manifest named its patients still holds."""
    return identity in (identity_of(lesion), identity_of(replace(lesion, patient_id=lesion.case_id)))


def is_fully_labeled(lesion: Lesion) -> bool:
    return not any(map(math.isnan, lesion.labels[:-1]))


class Cohort:
    """A manifest, read at the start and never written, or the `images` in a folder. `Places` applies readers' marks.

    The concepts, seed, fold and record are those of the model that retraining starts from. The folder `cache` keeps the
    images' digests and the masks' positions for the next start. `locate` takes a lesion's position from its mask, so
    that a review is of a place, whichever file marks it.

    The rows that are views of one lesion are one *case*, which goes by the `case_id` of the first.

    Attributes:
        lesions: The rows, by `case_id`. It is replaced whole on each change, since other threads may be reading it.
        images: By its name, each image of a folder, as a row with no position.
        removed: The rows and images that a reader has marked as no lesion.
        unnamed: The rows whose patient is not known. Each stands for a patient of its own here, but not in an export.
        former: For a row that has marks, its identity in each place that it has been in.
        roles: `train`, `validation` or `test` for each patient, as training on an export draws them.
        known: The patients who trained or calibrated the model.
    """

    def __init__(
        self,
        data: Path,
        concepts: Sequence[str],
        *,
        seed: int,
        fold: int,
        record: LeakageRecord = EMPTY_RECORD,
        cache: Path | None = None,
        pixel_mm: float | None = None,
        locate: Callable[[Lesion], Lesion] | None = None,
        task: Task = NO_TASK,
        images: Sequence[ListedImage] = (),
    ) -> None:
        self.data, self.concepts, self.seed, self.task = data, list(concepts), seed, task
        self.folder = data if images else data.parent
        self.lesions: dict[str, Lesion] = {}
        self.removed: set[str] = set()
        self.former: dict[str, set[str]] = {}
        self.known: set[str] = set()
        self.descriptions = {image.name: image.description for image in images}
        self.images = {image.name: self._as_row(image, pixel_mm) for image in images}
        self.unnamed = {image.name for image in images if not image.patient_id}
        if not images:
            self._read_manifest(pixel_mm)
        if locate and (masked := [lesion for lesion in self.lesions.values() if lesion.mask]):
            self.lesions |= {lesion.case_id: lesion for lesion in _located(masked, locate, cache)}
        ids = {name: (self.patient_of(lesion), lesion.lesion_id) for name, lesion in self.lesions.items()}
        self._views = {name: names for names in group_views(ids) for name in names}
        self.roles = {lesion.patient_id: "train" for lesion in self.lesions.values()}
        self.has_diagnoses = any(not math.isnan(lesion.labels[-1]) for lesion in self.lesions.values())
        self._draw = fold, record, cache
        if self.has_diagnoses:
            self.known = record.known_patients(self._divide())

    def __getitem__(self, case_id: str) -> Lesion:
        if case_id not in self.lesions:
            remedy = (
                "Add a lesion to that image first." if case_id in self.images else "Give a case_id of the datastore."
            )
            raise NotFoundError(f"No lesion is called {case_id!r:.200}. {remedy}")
        return self.lesions[case_id]

    def find(self, name: str) -> Lesion:
        """A row, or an image."""
        return self.images[name] if name in self.images else self[name]

    def view_ids(self, case_id: str) -> tuple[str, ...]:
        """The rows of a row's case."""
        return self._views.get(case_id) or (case_id,)

    def views(self, case_id: str) -> list[Lesion]:
        return list(map(self.find, self.view_ids(case_id)))

    def case_of(self, case_id: str) -> str:
        return self.view_ids(case_id)[0]

    def cases(self) -> list[str]:
        """Those that are marked as no lesion too."""
        return [name for name in self.lesions if self.case_of(name) == name]

    def kept(self) -> list[Lesion]:
        return [lesion for lesion in self.lesions.values() if lesion.case_id not in self.removed]

    def with_role(self, *roles: str) -> list[Lesion]:
        return [lesion for lesion in self.kept() if self.roles[lesion.patient_id] in roles]

    def patient_of(self, lesion: Lesion) -> str:
        return "" if lesion.case_id in self.unnamed else lesion.patient_id

    def holds(self, identity: str, case_id: str) -> bool:
        """Whether what was stored under that identity is about today's row."""
        if case_id not in self.lesions:
            return False
        return identity in self.former.get(case_id, ()) or is_about(identity, self.lesions[case_id])

    def divide_again(self) -> None:
        """Marks can change the folds that training draws, as when a patient's one lesion is none."""
        if self.has_diagnoses and self.former and self.kept():
            self._divide()

    def _as_row(self, image: ListedImage, pixel_mm: float | None) -> Lesion:
        names: dict[str, Any] = {"case_id": image.name, "patient_id": image.patient_id or image.name}
        labels = (math.nan,) * (len(self.concepts) + 1)
        return Lesion(image.path, series_uid=image.series_uid, pixel_mm=pixel_mm, labels=labels, **names)

    def _read_manifest(self, pixel_mm: float | None) -> None:
        table = read_sheet(self.data, self.task, [*self.concepts, "malignant"])
        if len(table.rows) > MAX_LESIONS:
            raise InputError(f"{self.data} has {len(table.rows):,} rows, over the limit of {MAX_LESIONS:,}. Split it.")
        has_diagnoses = any(cells.get("malignant", "").lower() not in UNKNOWN for cells in table.rows.values())
        labeled = table if has_diagnoses else _with_patients(table)
        for lesion in Sheet(labeled, self.data, self.folder, self.concepts, True, pixel_mm).lesions():
            cells = table.rows[lesion.row]
            # Without diagnoses the split goes unchecked, but an export must keep it.
            self.lesions[lesion.case_id] = replace(lesion, split=lesion.split or cells.get("split"))
            if not cells.get("patient_id"):
                self.unnamed.add(lesion.case_id)

    def _divide(self) -> list[LesionSummary]:
        """Give each patient a role, and each lesion a split, so that an export states the one that was used here."""
        (fold, record, cache), lesions = self._draw, self.kept()
        summaries = _summaries(lesions, cache) if record.used else {}
        cases = [
            summaries.get(one.case_id) or LesionSummary(one.case_id, one.patient_id, one.split, "", False)
            for one in lesions
        ]
        if cases[0].split is None:
            test = held_out_patients(cases, self.seed, record)
            cases = [replace(case, split="test" if case.patient_id in test else "train") for case in cases]
            self.lesions = {case.case_id: replace(self[case.case_id], split=case.split) for case in cases}
        diagnoses = [lesion.labels[-1] for lesion in lesions]
        self.roles = self.roles | draw_roles(cases, diagnoses, seed=self.seed, fold=fold, record=record)
        return cases


def _with_patients(table: Table) -> Table:
    """Lesions that nobody has diagnosed are divided into no splits, so each may stand for a patient of its own."""
    rows = {
        number: {name: cell for name, cell in cells.items() if name != "split"}
        | {"patient_id": cells.get("patient_id") or cells.get("case_id", ""), "malignant": ""}
        for number, cells in table.rows.items()
    }
    return replace(table, columns=list(dict.fromkeys([*table.columns, "patient_id", "malignant", "split"])), rows=rows)


def _summaries(lesions: Sequence[Lesion], cache: Path | None) -> dict[str, LesionSummary]:
    """By `case_id`, what a model would recognize each lesion by, where its image can be read."""
    summaries = {}
    with kept(cache, _DIGESTS) as known:
        for one in progress_bar("Finding the lesions that the model knows", lesions, unit="lesion"):
            key = digest([str(one.image), one.series_uid, changed_at(one.image), "series"])[:20]
            with suppress(InputError, OSError):  # the reader is told on opening it
                if key not in known:
                    known[key] = image_digest(one.image, one.series_uid), sorted(series_in_headers(one.image))
                content, series = one.content(known[key][0]), series_uids_of(one, set(known[key][1]))
                summary = LesionSummary(one.case_id, one.patient_id, one.split, content, False, series_uids=series)
                summaries[one.case_id] = summary
    return summaries


def _located(lesions: Sequence[Lesion], locate: Callable[[Lesion], Lesion], cache: Path | None) -> list[Lesion]:
    """Those whose masks can be read. Of any other, the reader is told on opening it."""
    with kept(cache, _POSITIONS) as positions:

        def recall(lesion: Lesion) -> Lesion:
            files = [(str(path), changed_at(path)) for path in (lesion.image, lesion.mask) if path]
            if (key := lesion.crop_key(__version__, files, lesion.series_uid)[:20]) not in positions:
                positions[key] = position_of(locate(lesion))
            return at_position(lesion, positions[key])

        results = progress_bar("Reading masks", read_rows(recall, lesions), total=len(lesions), unit="mask")
        return [result for result in results if not isinstance(result, BadRow)]
