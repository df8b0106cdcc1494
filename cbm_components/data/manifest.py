"""`manifest.csv`: one lesion a row."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from cbm_components.data.table import Table, read_table
from cbm_components.errors import InputError, nearest, refuse_all
from cbm_components.spelling import ANSWERS, column_key

MANIFEST = "manifest.csv"
CENTER = ("x", "y", "z")
BOX = ("x0", "y0", "x1", "y1")
COLUMNS = ("case_id", "patient_id", "image", *CENTER, "series_uid", *BOX, "pixel_mm", "malignant", "split")

_UNKNOWN = {"", "n/a", "#n/a", "na", "nan", "null", "unknown"}
_DIAGNOSES = {"benign": 0.0, "malignant": 1.0}
_POSITION_WORD = r"(coord|cent(er|re|roid)|pos|loc|lps|ras|world|mm|px|b?box|roi|min|max|[12]|_)*"
_LIKE_A_POSITION = re.compile(rf"{_POSITION_WORD}([xyz]|left|top|right|bottom){_POSITION_WORD}")

T = TypeVar("T")


@dataclass(frozen=True)
class Lesion:
    """One row of a manifest.

    Attributes:
        row: Its number, as a spreadsheet shows it.
        center: In DICOM patient coordinates (LPS, mm).
        box: Left, top, right and bottom, in pixels; right and bottom are exclusive.
        labels: The concepts and then the diagnosis, NaN where not known.
        pixel_mm: A picture's pixel width, in place of its file's. The crop that reads it checks it.
    """

    row: int
    case_id: str
    patient_id: str
    image: Path
    center: tuple[float, ...] | None = None
    box: tuple[float, ...] | None = None
    split: str | None = None
    labels: tuple[float, ...] = ()
    series_uid: str | None = None
    pixel_mm: float | None = None


@dataclass(frozen=True)
class BadRow:
    """A row of a manifest that cannot be used. `problem` names the row, the cell and the remedy."""

    row: int
    case_id: str
    problem: str


def find_manifest(data: Path) -> Path:
    """The manifest that a command is given, as its file or as its folder."""
    manifest = data / MANIFEST if data.is_dir() else data
    if not manifest.is_file():
        raise InputError(f"The manifest {manifest} does not exist. Give a manifest, or the folder of {MANIFEST}.")
    return manifest.absolute()


def read_manifest(path: str | Path, concepts: Sequence[str], *, labeled: bool = True) -> list[Lesion]:
    """Read a manifest, or refuse it with a list of every bad cell.

    Args:
        path: The CSV file.
        concepts: The concept columns to read. A manifest with none of them is a cohort with no annotation.
        labeled: Whether to read patients, labels and the split. Prediction needs none of them.
    """
    path = Path(path)
    table = _read_header(path, concepts, labeled)
    refuse_all(path, list(table.ragged.values()))
    rows = [_Row(table, number) for number in table.rows]
    lesions = [row.lesion(path.parent, concepts, labeled) for row in rows]
    first_rows: dict[str, int] = {}
    repeats = [problem for lesion in lesions for problem in _repeated_name(lesion, first_rows)]
    refuse_all(path, [*(problem for row in rows for problem in row.problems), *repeats, *_split_conflicts(lesions)])
    return lesions


class ManifestRows:
    """A manifest's rows for prediction, each of which is a lesion or else fails alone."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._table = _read_header(self.path, (), labeled=False)

    def __len__(self) -> int:
        return len(self._table.rows)

    def __iter__(self) -> Iterator[Lesion | BadRow]:
        first_rows: dict[str, int] = {}
        for number, cells in self._table.rows.items():
            if problem := self._table.ragged.get(number):
                yield BadRow(number, cells.get("case_id", ""), problem)
                continue
            row = _Row(self._table, number)
            lesion = row.lesion(self.path.parent, (), labeled=False)
            problems = [*row.problems, *_repeated_name(lesion, first_rows)]
            yield BadRow(number, lesion.case_id, " ".join(problems)) if problems else lesion


def _read_header(path: Path, concepts: Sequence[str], labeled: bool) -> Table:
    if not path.is_file():
        raise InputError(f"{path} does not exist. --dataset_dir takes the folder that holds {MANIFEST}.")
    table = read_table(path, "case_id", keep_ragged=True)
    refuse_all(path, _header_problems(table, concepts, labeled))
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add one row a lesion.")
    return table


def _header_problems(table: Table, concepts: Sequence[str], labeled: bool) -> list[str]:
    columns = table.columns
    concepts = [column_key(concept) for concept in concepts]
    spare = [column for column in columns if column not in (*COLUMNS, *concepts)]
    wanted = ["image"]
    for group in (CENTER, BOX):
        if any(name in columns for name in group):
            wanted += group
    if labeled:
        wanted += ["patient_id", "malignant"]
        if any(name in columns or nearest(name, spare, similarity=0.85) for name in concepts):
            wanted += concepts
    problems = []
    positions = [name for name in spare if _LIKE_A_POSITION.fullmatch(name)]
    if len(positions) >= len(CENTER) and not {*CENTER, *BOX} & set(columns):
        # Passing over these would take the whole image for the lesion.
        problems.append(
            f"the columns {', '.join(positions)} look like the lesion's position. Rename them to x, y and z (LPS, mm) "
            "or to x0, y0, x1 and y1 (pixels), or remove them if each image is already a crop."
        )
    if labeled and "split" not in columns:
        # Passing over a split under another name would train on the user's test rows.
        problems += [
            f"the column {name} looks like the split. Rename it to split, or remove it to have one drawn."
            for name in spare
            if {"train", "test"} <= {row[name].lower().removesuffix("ing") for row in table.rows.values()}
        ]
    for name in wanted:
        if name not in columns:
            remedy = "Add it; its cells may be blank." if name in concepts else "Add it."
            if match := nearest(name, spare):
                remedy = f"If that is the column {match}, rename it. Otherwise: {remedy}"
            problems.append(f"the column {name} is missing. {remedy}")
    return problems


class _Row:
    """Reads one row's cells, and notes each bad one instead of stopping at it."""

    def __init__(self, table: Table, number: int) -> None:
        self.number = number
        self.cells = table.rows[number]
        self.decimal_comma = table.decimal_comma
        self.problems: list[str] = []

    def lesion(self, folder: Path, concepts: Sequence[str], labeled: bool) -> Lesion:
        case_id = self._text("case_id", "Give each lesion a name of its own.")
        image = self._image(folder)
        center, box = self._coordinates(CENTER), self._box()
        series = self.cells.get("series_uid", "")
        series_uid = None if series.lower() in _UNKNOWN else series
        pixel_mm = None if math.isnan(width := self._number("pixel_mm")) else width
        if not labeled:
            unknown = (math.nan,) * (len(concepts) + 1)
            return Lesion(self.number, case_id, "", image, center, box, None, unknown, series_uid, pixel_mm)
        patient_id = self._text("patient_id", "Name the patient: splits and folds go by patient.")
        labels = (*(self._concept(column_key(concept)) for concept in concepts), self._diagnosis())
        return Lesion(self.number, case_id, patient_id, image, center, box, self._split(), labels, series_uid, pixel_mm)

    def _check(self, column: str, value: T, is_good: Callable[[T], object], remedy: str) -> T:
        if not is_good(value):
            cell = self.cells.get(column, "")
            found = f"{cell!r:.200}" if cell else "the blank cell"
            self.problems.append(f"row {self.number}, column {column}: {found} {remedy}")
        return value

    def _text(self, column: str, remedy: str) -> str:
        return self._check(column, self.cells[column], bool, f"needs a value. {remedy}")

    def _number(self, column: str) -> float:
        """The cell's number: NaN if it is unknown, infinity if it is no number."""
        cell = self.cells.get(column, "").lower().replace("\N{MINUS SIGN}", "-")
        if cell in _UNKNOWN:
            return math.nan
        if column == "malignant" and cell in _DIAGNOSES:
            return _DIAGNOSES[cell]
        if cell in ANSWERS and column not in (*CENTER, *BOX):
            return ANSWERS[cell]
        try:
            return float(cell.replace(",", ".") if self.decimal_comma else cell)
        except ValueError:
            return math.inf

    def _image(self, folder: Path) -> Path:
        path = folder / self.cells["image"].replace("\\", "/")
        remedy = f"names no file. Give the image's path, relative to {folder}."
        # Unlike Path.exists, this also answers for a name that is too long.
        return self._check("image", path, lambda path: self.cells["image"] and os.path.exists(path), remedy)  # noqa: PTH110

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

    def _concept(self, column: str) -> float:
        remedy = "is not from 0 to 1. Use 1 for present, 0 for absent, or leave it blank if not annotated."
        return self._check(column, self._number(column), lambda value: math.isnan(value) or 0 <= value <= 1, remedy)

    def _diagnosis(self) -> float:
        remedy = "is not a diagnosis. Use 1 for malignant or 0 for benign, or remove the row."
        return self._check("malignant", self._number("malignant"), lambda value: value in (0, 1), remedy)

    def _split(self) -> str | None:
        if "split" not in self.cells:
            return None
        remedy = "is not a split. Use train or test in every row; validation patients are drawn from train."
        return self._check("split", self.cells["split"].lower(), lambda split: split in ("train", "test"), remedy)


def _repeated_name(lesion: Lesion, first_rows: dict[str, int]) -> Iterator[str]:
    first = first_rows.setdefault(lesion.case_id, lesion.row)
    if lesion.case_id and first != lesion.row:
        yield (
            f"row {lesion.row}, column case_id: {lesion.case_id!r} is also in row {first}. "
            "Give each lesion a name of its own."
        )


def _split_conflicts(lesions: Sequence[Lesion]) -> list[str]:
    problems = []
    patients: dict[str, dict[str | None, int]] = defaultdict(dict)
    for lesion in lesions:
        patients[lesion.patient_id].setdefault(lesion.split, lesion.row)
    for patient, rows in patients.items():
        if patient and "train" in rows and "test" in rows:
            problems.append(
                f"row {rows['test']}, column split: patient {patient!r} is in test here and in train in row "
                f"{rows['train']}. Put all of a patient's lesions on one side."
            )
    return problems
