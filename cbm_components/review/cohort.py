"""The lesions under review, and the part that each patient plays in retraining."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbm_components import __version__
from cbm_components.data.dataset import LesionSummary, series_in_headers, series_uids_of
from cbm_components.data.images import image_digest, image_files
from cbm_components.data.leakage import EMPTY_RECORD, LeakageRecord
from cbm_components.data.manifest import BadRow, Lesion, Sheet, read_sheet
from cbm_components.data.partition import draw_roles, held_out_patients
from cbm_components.data.reading import at_position, position_of, read_rows
from cbm_components.data.table import Table
from cbm_components.data.task.definition import NO_TASK, Task
from cbm_components.errors import InputError, NotFoundError
from cbm_components.files import digest, json_text, read_json, write_text
from cbm_components.progress import progress_bar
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


def changed_at(image: Path) -> int | None:
    """Stands in for a digest, which would mean reading every image at each start."""
    try:
        return max(file.stat().st_mtime_ns for file in image_files(image))
    except (InputError, OSError):
        return None


class Cohort:
    """A manifest, read at the start and never written.

    The concepts, seed, fold and record are those of the model that retraining starts from. The folder `cache` keeps the
    images' digests and the masks' positions for the next start. `locate` takes a lesion's position from its mask, so
    that a review is of a place, whichever file marks it.

    Attributes:
        has_diagnoses: Without them, lesions can be reviewed and exported, but not trained on.
        roles: `train`, `validation` or `test` for each patient, as training on an export draws them.
    """

    def __init__(
        self,
        manifest: Path,
        concepts: Sequence[str],
        *,
        seed: int,
        fold: int,
        record: LeakageRecord = EMPTY_RECORD,
        cache: Path | None = None,
        pixel_mm: float | None = None,
        locate: Callable[[Lesion], Lesion] | None = None,
        task: Task = NO_TASK,
    ) -> None:
        self.manifest, self.concepts, self.seed, self.task = manifest, list(concepts), seed, task
        table = read_sheet(manifest, task, [*concepts, "malignant"])
        if len(table.rows) > MAX_LESIONS:
            raise InputError(f"{manifest} has {len(table.rows):,} rows, over the limit of {MAX_LESIONS:,}. Split it.")
        self.has_diagnoses = any(cells.get("malignant", "").lower() not in UNKNOWN for cells in table.rows.values())
        labeled = table if self.has_diagnoses else _with_patients(table)
        self.lesions = {
            # Without diagnoses the split goes unchecked, but an export must keep it.
            lesion.case_id: replace(lesion, split=lesion.split or table.rows[lesion.row].get("split"))
            for lesion in Sheet(labeled, manifest, manifest.parent, concepts, True, pixel_mm).lesions()
        }
        if locate and (masked := [lesion for lesion in self.lesions.values() if lesion.mask]):
            self.lesions |= {lesion.case_id: lesion for lesion in _located(masked, locate, cache)}
        self.roles = {lesion.patient_id: "train" for lesion in self.lesions.values()}
        if self.has_diagnoses:
            self._divide(fold, record, cache)

    def __getitem__(self, case_id: str) -> Lesion:
        if case_id not in self.lesions:
            raise NotFoundError(f"No lesion is called {case_id!r:.200}. Give a case_id of the manifest.")
        return self.lesions[case_id]

    def with_role(self, *roles: str) -> list[Lesion]:
        return [lesion for lesion in self.lesions.values() if self.roles[lesion.patient_id] in roles]

    def _divide(self, fold: int, record: LeakageRecord, cache: Path | None) -> None:
        """Give each patient a role, and each lesion a split, so that an export states the one that was used here."""
        lesions = list(self.lesions.values())
        summaries = _summaries(lesions, cache) if record.used else {}
        cases = [
            summaries.get(one.case_id) or LesionSummary(one.case_id, one.patient_id, one.split, "", False)
            for one in lesions
        ]
        if cases[0].split is None:
            test = held_out_patients(cases, self.seed, record)
            cases = [replace(case, split="test" if case.patient_id in test else "train") for case in cases]
            self.lesions = {case.case_id: replace(self[case.case_id], split=case.split) for case in cases}
        self.roles = draw_roles(
            cases, [lesion.labels[-1] for lesion in lesions], seed=self.seed, fold=fold, record=record
        )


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
    with _kept(cache, _DIGESTS) as known:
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
    with _kept(cache, _POSITIONS) as positions:

        def recall(lesion: Lesion) -> Lesion:
            files = [(str(path), changed_at(path)) for path in (lesion.image, lesion.mask) if path]
            if (key := lesion.crop_key(__version__, files, lesion.series_uid)[:20]) not in positions:
                positions[key] = position_of(locate(lesion))
            return at_position(lesion, positions[key])

        results = progress_bar("Reading masks", read_rows(recall, lesions), total=len(lesions), unit="mask")
        return [result for result in results if not isinstance(result, BadRow)]


@contextmanager
def _kept(cache: Path | None, name: str) -> Iterator[dict[str, Any]]:
    """What an earlier start worked out. Whatever the block adds is kept for the next."""
    known: dict[str, Any] = {}
    with suppress(InputError):  # absent or damaged is a miss
        known = read_json(cache / name) if cache else {}
    count = len(known)
    yield known
    if cache and len(known) > count:
        with suppress(InputError):  # a store that cannot be written is refused by its own name
            write_text(cache / name, json_text(known))
