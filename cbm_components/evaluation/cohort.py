"""The lesions of a manifest that can test a model, and why each of the others cannot."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cbm_components.data.dataset import LesionDataset, crop_lesions
from cbm_components.data.manifest import BadRow, Lesion, Sheet, SheetRows, read_sheet, summarize
from cbm_components.data.reading import LesionReader
from cbm_components.data.table import Table
from cbm_components.errors import InputError, listed, nearest, refuse_all
from cbm_components.evaluation.request import Request
from cbm_components.explain.model import Model
from cbm_components.spelling import column_key

# Why a row is not scored, as it follows a count of rows that were left out.
CAUSES = {
    "task_file": "by the rules of the task file",
    "unreadable": "as unreadable",
    "seen": "of patients who trained or calibrated the model",
    "undiagnosed": "with no diagnosis",
}
_MOST_UNREADABLE = 0.2  # of the rows; the rest of such a cohort would not stand for it

logger = logging.getLogger(__name__)


class LeftOut(NamedTuple):
    """A row that is not scored, for one of `CAUSES`."""

    case_id: str
    cause: str
    detail: str = ""


@dataclass(frozen=True)
class Cohort:
    lesions: LesionDataset
    split: str
    left_out: Sequence[LeftOut] = ()

    @classmethod
    def select(cls, model: Model, every: LesionDataset, split: str, left_out: Sequence[LeftOut] = ()) -> "Cohort":
        """The split's lesions that have a diagnosis. A test split that the model has seen is refused."""
        lesions = model.bundle.select(every, split)
        patients = lesions.patients
        undiagnosed = [
            LeftOut(case.case_id, "undiagnosed")
            for case, is_blank in zip(every.cases, every.labels[:, -1].isnan().tolist(), strict=True)
            if is_blank and (split in ("all", case.split) or case.patient_id in patients)
        ]
        return cls(lesions, split, [*left_out, *undiagnosed])


def read_cohort(model: Model, manifest: Path, request: Request, cache_dir: str | Path | None) -> Cohort:
    """Unlike training, this goes on without a few rows that cannot be read, and without some concepts' columns."""
    concepts = model.bundle.training["recipe"]["concepts"]  # a black box, too, was trained on a table with these
    table = _with_every_concept(read_sheet(manifest, model.bundle.task, [*concepts, "malignant"]), concepts)
    lesions, bad_rows = _sound_rows(table, manifest, concepts, request.pixel_mm)
    split = request.split or ("test" if "split" in table.columns else None)
    if split == "test" and (tested := {lesion.patient_id for lesion in lesions if lesion.split == "test"}):
        lesions = [lesion for lesion in lesions if lesion.patient_id in tested]
        bad_rows = [bad for bad in bad_rows if table.rows[bad.row].get("split", "").lower() != "train"]
    _refuse_too_many(manifest, bad_rows, len(lesions) + len(bad_rows))
    every, bad_images = crop_lesions(manifest, lesions, concepts, LesionReader(model.preprocessing, cache_dir))
    bad_rows += bad_images
    _refuse_too_many(manifest, bad_rows, len(every) + len(bad_rows))
    for line in summarize(bad_rows):
        logger.warning("Left out: %s", line)
    left_out = [LeftOut("", "task_file", f"row {number}: {reason}") for number, reason in table.left_out.items()]
    left_out += [LeftOut(bad.case_id, "unreadable", bad.problem) for bad in bad_rows]
    if split is None and model.bundle.training["data_fingerprint"] in every.fingerprints:
        split = "test"  # its own cohort, of which it can tell the test patients even without its record
    if split is None:
        every, seen = _without_seen_patients(model, every)
        left_out += seen
    return Cohort.select(model, every, split or "all", left_out)


def _with_every_concept(table: Table, concepts: Sequence[str]) -> Table:
    """A concept with no column is blank. One whose column seems misspelt is left for the manifest's reader to name."""
    keys = list(map(column_key, concepts))
    spare = [name for name in table.columns if name not in keys]
    blank = [key for key in keys if key not in table.columns and not nearest(key, spare, similarity=0.85)]
    return table if blank == keys else replace(table, columns=[*table.columns, *blank])


def _sound_rows(
    table: Table, manifest: Path, concepts: Sequence[str], pixel_mm: float | None
) -> tuple[list[Lesion], list[BadRow]]:
    """A fault that spans rows, such as a patient on both sides of the split, is still refused."""

    def sheet_of(part: Table) -> Sheet:
        return Sheet(part, manifest, manifest.parent, concepts, True, pixel_mm)

    bad = {row.row: row for row in SheetRows(sheet_of(table), list(table.rows)) if isinstance(row, BadRow)}
    sound = {number: cells for number, cells in table.rows.items() if number not in bad}
    return sheet_of(replace(table, rows=sound, ragged={})).lesions() if sound else [], list(bad.values())


def _refuse_too_many(manifest: Path, bad_rows: Sequence[BadRow], total: int) -> None:
    if len(bad_rows) > _MOST_UNREADABLE * total:
        share = (
            f"{len(bad_rows):,} of {total:,} rows cannot be read, and at most {_MOST_UNREADABLE:.0%} may be left out"
        )
        refuse_all(f"{manifest} ({share})", summarize(bad_rows))


def _without_seen_patients(model: Model, every: LesionDataset) -> tuple[LesionDataset, list[LeftOut]]:
    if not (seen := model.bundle.leakage_record().known_patients(every.cases)):
        return every, []
    named = listed(sorted(map(repr, seen)))
    if seen == every.patients:
        raise InputError(
            f"Every patient here ({named}) trained or calibrated {model.bundle.root}, so none can test it. Give new "
            "patients, or pass --split all for scores that flatter the model."
        )
    logger.warning("Left out: %d patients who trained or calibrated the model (%s).", len(seen), named)
    left_out = [
        LeftOut(case.case_id, "seen", f"patient {case.patient_id}") for case in every.cases if case.patient_id in seen
    ]
    return every.of_rows([index for index, case in enumerate(every.cases) if case.patient_id not in seen]), left_out
