"""The manifest: one lesion, or one view of a lesion, a row."""

import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cbm_components.data.columns import BOX, CENTER, COLUMNS, LESION_ID, MASK
from cbm_components.data.location import Location
from cbm_components.data.patient_ids import mangled_ids
from cbm_components.data.table import (
    AMBIGUOUS_NUMBER,
    TABLE_SUFFIXES,
    Fault,
    Table,
    bad_cell,
    read_table,
    summarize_faults,
)
from cbm_components.data.views import group_views, log_doubtful_views
from cbm_components.errors import InputError, listed, nearest, refuse_all
from cbm_components.spelling import ANSWERS, UNKNOWN, column_key

if TYPE_CHECKING:
    from cbm_components.data.task.definition import Task

MANIFEST = "manifest.csv"

_NAMES = (MANIFEST, "manifest.xlsx", "manifest.tsv", "manifest.txt")
_MEASURES = (*CENTER, *BOX, "pixel_mm")
_MOST_COLUMNS_LISTED = 30
_DIAGNOSES = {"benign": 0.0, "malignant": 1.0}
_POSITION_WORD = r"(coord|cent(er|re|roid)|pos|loc|lps|ras|world|mm|px|b?box|roi|min|max|[12]|_)*"
_PACKED_POSITION = re.compile(r"[\[(]?-?[\d.]+(, ?-?[\d.]+){2,3}[\])]?")
_LIKE_A_POSITION = re.compile(rf"{_POSITION_WORD}([xyz]|left|top|right|bottom){_POSITION_WORD}")

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Lesion(Location):
    """One row of a manifest.

    Attributes:
        row: Its number, as a spreadsheet shows it.
        labels: The concepts and then the diagnosis, NaN where not known.
        lesion_id: Shared with the other views of its lesion, within its patient. See `data.views`.
        looked_at: In an explanation, the nodule's center that the model found from `center` and was given (LPS, mm).
    """

    row: int = 0
    case_id: str = ""
    patient_id: str = ""
    split: str | None = None
    labels: tuple[float, ...] = ()
    lesion_id: str = ""
    looked_at: tuple[float, ...] | None = None


@dataclass(frozen=True)
class BadRow:
    """A row of a manifest that cannot be used. `problem` names the row, the cell and the remedy.

    Attributes:
        faults: The parts of `problem`, by which `summarize` groups rows.
    """

    row: int
    case_id: str
    problem: str
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(cls, case_id: str, *faults: Fault) -> "BadRow":
        return cls(faults[0].row, case_id, " ".join(map(str, faults)), faults)


def summarize(results: Iterable[object]) -> list[str]:
    """One line for each cause among the bad rows in `results`, however many fail for it."""
    bad_rows = (result for result in results if isinstance(result, BadRow))
    return summarize_faults(fault for bad in bad_rows for fault in bad.faults or [Fault(bad.row, bad.problem)])


def manifest_in_folder(folder: str | Path) -> Path | None:
    return next((path for name in _NAMES if (path := Path(folder, name)).is_file()), None)


def find_manifest(data: str | Path) -> Path:
    """The manifest that a command is given, as its file or as its folder."""
    data = Path(data)
    manifest = (manifest_in_folder(data) or _only_table(data) or data / MANIFEST) if data.is_dir() else data
    if not manifest.is_file():
        raise InputError(
            f"The manifest {manifest} does not exist. Give a manifest's file, or a folder with one of "
            f"{', '.join(_NAMES)}."
        )
    return manifest.absolute()


def _only_table(folder: Path) -> Path | None:
    # Excel keeps a lock file, named ~$..., beside a workbook that is open.
    tables = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in {*TABLE_SUFFIXES} - {".txt"}]
    return tables[0] if len(tables) == 1 else None


def read_manifest(
    path: str | Path,
    concepts: Sequence[str],
    *,
    labeled: bool = True,
    pixel_mm: float | None = None,
    task: "Task | None" = None,
) -> list[Lesion]:
    """Read a manifest, or refuse it with one line for each column and cause.

    Args:
        path: A CSV file or a workbook, or its folder.
        concepts: The concept columns to read. A manifest with none of them is a cohort with no annotation.
        labeled: Whether to read patients, labels and the split. Prediction needs none of them.
        pixel_mm: For the rows that state none.
        task: From `read_task`, for a sheet with columns and values of its own.
    """
    return Sheet.of_file(path, concepts, labeled, pixel_mm, task).lesions()


def read_case_table(path: Path, task: "Task | None") -> Table:
    """A table with the column that names the lesions, though perhaps with no row."""
    key = task.layout.columns.get("case_id", ["case_id"])[0] if task else "case_id"
    return read_table(path, key, keep_ragged=True, is_key="case_id".__eq__)


def read_own_table(path: Path, task: "Task | None") -> Table:
    """A file's table as its user wrote it."""
    table = read_case_table(path, task)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add one row a lesion.")
    return table


def read_sheet(path: Path, task: "Task | None", labels: Sequence[str]) -> Table:
    """A file's table in the manifest's terms, with these concepts and `malignant` translated if they are asked for."""
    table = read_own_table(path, task)
    if task:
        from cbm_components.data.task.translation import translate  # pydantic would slow `cbm --help`

        table = translate(table, task, path, path.parent, labels)
    rows_by_reason = defaultdict(list)
    for number, reason in table.left_out.items():
        rows_by_reason[reason].append(number)
    counts = "; ".join(f"{len(rows):,} where {reason} (rows {listed(rows)})" for reason, rows in rows_by_reason.items())
    if not table.rows:
        raise InputError(f"{path}: the task file leaves out every row: {counts}. Check its image_folder and leave_out.")
    if counts:
        logger.warning("The task file leaves out rows of %s: %s.", path.name, counts)
    return table


class SheetRows:
    """The rows with these `numbers`, for prediction. Each is a lesion or else fails alone."""

    def __init__(self, sheet: "Sheet", numbers: Sequence[int]) -> None:
        self.sheet, self.numbers, self.path = sheet, numbers, sheet.path

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Lesion | BadRow]:
        return map(self.read, self.numbers)

    def read(self, number: int) -> Lesion | BadRow:
        table = self.sheet.table
        if reason := table.left_out.get(number):
            return BadRow(number, "", f"The task file leaves out this row, since {reason}.")
        if number in table.ragged:
            return BadRow.of(table.rows[number].get("case_id", ""), table.ragged[number])
        lesion, faults = self.sheet.read(number)
        return BadRow.of(lesion.case_id, *faults) if faults else lesion


class ManifestRows(SheetRows):
    """Those of a manifest's file. See `read_manifest`."""

    def __init__(self, path: str | Path, pixel_mm: float | None = None, task: "Task | None" = None) -> None:
        sheet = Sheet.of_file(path, (), False, pixel_mm, task)
        super().__init__(sheet, list(sheet.table.rows))


class Sheet:
    """A table with a sound header, and what can be told of a row only from the others.

    `path` names it in messages, and the paths in its cells start from `folder`.
    """

    def __init__(
        self, table: Table, path: Path, folder: Path, concepts: Sequence[str], labeled: bool, pixel_mm: float | None
    ) -> None:
        self.table, self.path, self.folder, self.labeled, self.pixel_mm = table, path, folder, labeled, pixel_mm
        self.concepts = [column_key(concept) for concept in concepts]
        self.unread = [name for name in table.columns if name not in (*COLUMNS, *MASK, LESION_ID, *self.concepts)]
        refuse_all(self.path, _header_problems(table, self.concepts, self.unread, labeled))
        self._whole_rows = {number: cells for number, cells in table.rows.items() if number not in table.ragged}
        self._first_rows = {cells["case_id"]: number for number, cells in reversed(self._whole_rows.items())}
        self._unplaced = self._shared_images()

    @classmethod
    def of_file(
        cls, path: str | Path, concepts: Sequence[str], labeled: bool, pixel_mm: float | None, task: "Task | None"
    ) -> "Sheet":
        path = Path(path) if Path(path).is_file() else find_manifest(path)
        table = read_sheet(path, task, [*concepts, "malignant"] if labeled else [])
        return cls(table, path, path.parent, concepts, labeled, pixel_mm)

    def lesions(self) -> list[Lesion]:
        """Every row, or else a refusal with one line for each column and cause."""
        refuse_all(self.path, summarize_faults(self.table.ragged.values()))
        lesions, faults = [], []
        for lesion, found in map(self.read, self.table.rows):
            lesions.append(lesion)
            faults += found
        if self.labeled:
            faults += [*mangled_ids(self.table), *_split_conflicts(lesions)]
        refuse_all(self.path, summarize_faults(faults))
        if self.labeled and self.concepts and self.unread and not {*self.concepts} & {*self.table.columns}:
            # Drawings and a manual prior train without annotations, so nothing later would tell.
            logger.warning(
                "%s has no column for any concept, such as %s, so no lesion counts as annotated. If the annotations "
                "are among %s, name their columns in the task file.",
                self.path.name,
                self.table.spelling(self.concepts[0]),
                listed([self.table.spelling(name) for name in self.unread], _MOST_COLUMNS_LISTED),
            )
        log_doubtful_views(self.path.name, self.view_ids, {lesion.row: lesion.labels[-1] for lesion in lesions})
        return lesions

    def find_views(self) -> dict[int, tuple[int, ...]]:
        """For each row whose lesion has several views, the rows of them all, good or bad."""
        log_doubtful_views(self.path.name, self.view_ids, {})
        return {number: rows for rows in group_views(self.view_ids) for number in rows}

    @cached_property
    def view_ids(self) -> dict[int, tuple[str, str]]:
        """The `patient_id` and `lesion_id` of each row that states the latter."""
        if LESION_ID not in self.table.columns or LESION_ID in self.concepts:
            return {}
        return {
            number: (cells.get("patient_id", ""), lesion_id)
            for number, cells in self.table.rows.items()
            if (lesion_id := _stated(cells, LESION_ID))
        }

    def read(self, number: int) -> tuple[Lesion, list[Fault]]:
        row = _Row(self, number)
        lesion = row.lesion()
        if lesion.case_id and (first := self._first_rows[lesion.case_id]) != number:
            row.note("case_id", f"is also in row {first}. Give each lesion a name of its own.")
        if number in self._unplaced:
            row.faults.append(self._unplaced[number])
        return lesion, row.faults

    @cached_property
    def ambiguous_numbers(self) -> set[str]:
        return self.table.ambiguous_numbers(_MEASURES)

    def _shared_images(self) -> dict[int, Fault]:
        """Rows that share an image and give no position would all be the same crop."""
        places = [column for column in (*CENTER, *BOX, "mask") if column in self.table.columns]
        sharing, is_any_placed = defaultdict(list), False
        for number, cells in self._whole_rows.items():
            if any(cells[column].lower() not in UNKNOWN for column in places):
                is_any_placed = True
            elif cells["image"]:
                image = os.path.normpath(self.folder / cells["image"].replace("\\", "/"))
                sharing[os.path.normcase(image), _stated(cells, "series_uid")].append(number)
        groups = [numbers for numbers in sharing.values() if len(numbers) > 1]
        remedy = (
            "Give each lesion's x, y and z (LPS, mm), its x0, y0, x1 and y1 (pixels) or its mask, or remove the "
            "repeated rows."
        )
        if self.unread:
            remedy += f" These columns were not read: {listed(self.unread, _MOST_COLUMNS_LISTED)}."
        faults = {}
        for first, *others in groups:
            for number in (first, *others):
                cause = f"is also in row {others[0] if number == first else first}, and neither gives a position."
                faults[number] = bad_cell(number, "image", self._whole_rows[number]["image"], f"{cause} {remedy}")
        if not is_any_placed and any(map(self._differ_in_unread_numbers, groups)):
            # Those may be the positions, and then the rows with an image to themselves are wrong too.
            refuse_all(self.path, summarize_faults(faults.values()))
        return faults

    def _differ_in_unread_numbers(self, numbers: Sequence[int]) -> bool:
        unread = (" ".join(self._whole_rows[number][column] for column in self.unread) for number in numbers)
        return len({tuple(re.findall(r"-?\d+", text)) for text in unread}) > 1


def _stated(cells: dict[str, str], column: str) -> str | None:
    cell = cells.get(column, "")
    return None if cell.lower() in UNKNOWN else cell


def _header_problems(table: Table, concepts: Sequence[str], spare: Sequence[str], labeled: bool) -> list[str]:
    columns = table.columns
    wanted = ["case_id", "image"]
    for group in (CENTER, BOX):
        if any(name in columns for name in group):
            wanted += group
    if labeled:
        wanted += ["patient_id", "malignant"]
        if any(name in columns or nearest(name, spare, similarity=0.85) for name in concepts):
            wanted += concepts
    problems = []
    positions = [name for name in spare if _LIKE_A_POSITION.fullmatch(name)]
    first = next(iter(table.rows.values()), {})
    if len(positions) < 2 or set(positions) == {"left", "right"}:  # these may be sides
        positions = []
    positions += [name for name in spare if _PACKED_POSITION.fullmatch(first.get(name, ""))]
    if positions and not {*CENTER, *BOX, "mask"} & set(columns):
        # Passing over these would take the whole image for the lesion.
        problems.append(
            f"the columns {', '.join(positions)} look like the lesion's position. Rename them to x, y and z (LPS, mm) "
            "or to x0, y0, x1 and y1 (pixels), map them to those in the task file, or remove them if each image is "
            "already a crop."
        )
    if labeled and "split" not in columns:
        # Passing over a split under another name would train on the user's test rows.
        problems += [
            f"the column {name} looks like the split. Rename it to split, or remove it to have one drawn."
            for name in spare
            if {"train", "test"} <= {row.get(name, "").lower().removesuffix("ing") for row in table.rows.values()}
        ]
    for name in wanted:
        if name not in columns:
            remedy = "Add it; its cells may be blank." if name in concepts else "Add it."
            remedy += " For a picture, give a box as x0, y0, x1 and y1 instead." * (name == "z")
            if match := nearest(name, spare):
                remedy = f"If that is the column {match}, rename it. Otherwise: {remedy}"
            problems.append(f"the column {table.spelling(name)} is missing. {remedy}")
    return list(dict.fromkeys(problems))


class _Row:
    """Reads one row's cells, and notes each bad one instead of stopping at it."""

    def __init__(self, sheet: Sheet, number: int) -> None:
        self.sheet, self.number = sheet, number
        self.cells = sheet.table.rows[number]
        self.faults = list(sheet.table.faults.get(number, ()))

    def lesion(self) -> Lesion:
        case_id = self._text("case_id", "Give each lesion a name of its own.")
        image = self._file("image", os.path.exists)
        center, box = self._coordinates(CENTER), self._box()
        series_uid, pixel_mm = _stated(self.cells, "series_uid"), self._pixel_mm()
        unknown = (math.nan,) * (len(self.sheet.concepts) + 1)
        # Tables often list a mask beside the position that was taken from it.
        mask, label = (None, None) if center or box else self._mask()
        place = image, center, box, series_uid, pixel_mm, mask, label
        patient, lesion_id = self.sheet.view_ids.get(self.number, ("", ""))
        lesion = Lesion(
            *place, row=self.number, case_id=case_id, patient_id=patient, labels=unknown, lesion_id=lesion_id
        )
        if not self.sheet.labeled:
            return lesion
        patient_id = self._text("patient_id", "Name the patient: splits and folds go by patient.")
        labels = (*map(self._concept, self.sheet.concepts), self._diagnosis())
        return replace(lesion, patient_id=patient_id, labels=labels, split=self._split(labels[-1]))

    def note(self, column: str, cause: str) -> None:
        # A column that is spelt as ours, but for case and spaces, keeps our name.
        name = spelt if column_key(spelt := self.sheet.table.spelling(column)) != column else column
        if all(fault.column != name for fault in self.faults):
            self.faults.append(bad_cell(self.number, name, self.cells.get(column, ""), cause))

    def _check(self, column: str, value: T, is_good: Callable[[T], object], remedy: str) -> T:
        if not is_good(value):
            self.note(column, remedy)
        return value

    def _text(self, column: str, remedy: str) -> str:
        return self._check(column, self.cells[column], bool, f"needs a value. {remedy}")

    def _number(self, column: str) -> float:
        """The cell's number: NaN if it is unknown, infinity if it is no number."""
        cell = self.cells.get(column, "").lower().replace("\N{MINUS SIGN}", "-")
        if cell in UNKNOWN:
            return math.nan
        if column == "malignant" and cell in _DIAGNOSES:
            return _DIAGNOSES[cell]
        if column not in _MEASURES:
            if cell in ANSWERS:
                return ANSWERS[cell]
        elif self.cells[column] in self.sheet.ambiguous_numbers:
            self.note(column, AMBIGUOUS_NUMBER)
            return math.inf
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return math.inf

    def _file(self, column: str, exists: Callable[[Path], bool]) -> Path:
        """`exists` is one of os.path's, which unlike Path's also answer for a name that is too long."""
        path = self.sheet.folder / self.cells[column].replace("\\", "/")
        remedy = f"names no file. Give the {column}'s path, relative to {self.sheet.folder.absolute()}."
        return self._check(column, path, lambda path: self.cells[column] and exists(path), remedy)

    def _mask(self) -> tuple[Path | None, str | None]:
        mask, label = (None if column in self.sheet.concepts else _stated(self.cells, column) for column in MASK)
        if label and not mask:
            self.note("mask_label", "is given without a mask. Give the mask's path too, or leave both blank.")
        return self._file("mask", os.path.isfile) if mask else None, label

    def _coordinates(self, columns: Sequence[str]) -> tuple[float, ...] | None:
        values = {column: self._number(column) for column in columns}
        if all(map(math.isnan, values.values())):
            return None
        remedy = f"is not a number such as 12.5. Fill in all of {', '.join(columns)}, or none."
        return tuple(self._check(column, value, math.isfinite, remedy) for column, value in values.items())

    def _box(self) -> tuple[float, ...] | None:
        box = self._coordinates(BOX)
        if box and all(map(math.isfinite, box)):
            self._check("x1", box, lambda box: box[2] - box[0] >= 1, "is not right of x0. Give the box's right edge.")
            self._check("y1", box, lambda box: box[3] - box[1] >= 1, "is not below y0. Give the box's lower edge.")
        return box

    def _pixel_mm(self) -> float | None:
        if math.isnan(width := self._number("pixel_mm")):
            return self.sheet.pixel_mm
        remedy = "is not a positive number. Give a pixel's width in mm, such as 0.07, or leave it blank."
        return self._check("pixel_mm", width, lambda width: 0 < width < math.inf, remedy)

    def _concept(self, column: str) -> float:
        remedy = "is not from 0 to 1. Use 1 for present, 0 for absent, or leave it blank if not annotated."
        return self._check(column, self._number(column), lambda value: math.isnan(value) or 0 <= value <= 1, remedy)

    def _diagnosis(self) -> float:
        remedy = "is not a diagnosis. Use 1 for malignant or 0 for benign, or leave it blank if not known."
        value = self._number("malignant")
        return self._check("malignant", value, lambda value: value in (0, 1) or math.isnan(value), remedy)

    def _split(self, diagnosis: float) -> str | None:
        if "split" not in self.cells:
            return None
        if math.isnan(diagnosis) and not self.cells["split"]:  # it goes with its patient
            return ""
        remedy = "is not a split. Use train or test in every row; validation patients are drawn from train."
        return self._check("split", self.cells["split"].lower(), lambda split: split in ("train", "test"), remedy)


def _split_conflicts(lesions: Sequence[Lesion]) -> Iterator[Fault]:
    patients: dict[str, dict[str | None, int]] = defaultdict(dict)
    for lesion in lesions:
        patients[lesion.patient_id].setdefault(lesion.split, lesion.row)
    for patient, rows in patients.items():
        if patient and "train" in rows and "test" in rows:
            cause = f"is in test here and in train in row {rows['train']}. Put all of a patient's lesions on one side."
            yield Fault(rows["test"], cause, "split", f"patient {patient!r}")
