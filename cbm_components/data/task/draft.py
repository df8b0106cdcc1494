"""A first task file for a sheet, from its column names and the values in them."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PureWindowsPath
from statistics import median
from typing import Any

import yaml

from cbm_components.data.columns import BOX, CENTER, LESION_ID
from cbm_components.data.table import Table, read_table
from cbm_components.data.task.draft_concepts import Column, draft_concepts
from cbm_components.data.task.rules import as_number, value_key
from cbm_components.errors import InputError, did_you_mean, listed, refuse_all
from cbm_components.spelling import column_key

_STUDY_ID = "study_?id"  # a participant in a trial, but one examination in radiology
# For each field, what its column may be called, the likeliest first.
_NAMES = {
    "patient_id": (
        "patient_?(id)?",
        "(subject|participant)_?id|subject|pid|mrn",
        ".*(patient|subject|participant).*(id|no|nr|number)",
        _STUDY_ID,
    ),
    "mask_label": ("(mask|segment|roi)_?(label|number|value|index)",),
    "mask": ("mask", r".*(mask|segmentation|outline|contour|rtstruct).*|(seg|roi)(_.*)?"),
    "series_uid": ("series_?(instance_?)?uid",),
    "image": ("image", r"(.*_)?(image|img|picture|photo|scan|volume|dicom|file|path).*"),
    "case_id": ("case_?id", "(lesion|nodule|finding|case|sample|image)_?(id|no|nr|number)?|id"),
    "pixel_mm": (r".*(pixel|px).*(size|spacing|width|mm|cm|um).*|(mm|cm|um)_per_(pixel|px)",),
    "split": ("split", "set|subset|partition|.*_(split|set)"),
    **{name: (name,) for name in CENTER},
    **{name: (name, f"(b?box_)?{name[0]}_?{'min' if name[1] == '0' else 'max'}") for name in BOX},
}
_DIAGNOSIS_NAME = re.compile(r"malignant|.*(malignan|diagnos|patholog|histolog|cancer|outcome).*|label|class|target")
_MALIGNANT = re.compile(r"(malign.*|m|cancer|carcinoma|positive|pos|yes|true|1)")
_BENIGN = re.compile(r"(benign.*|b|no_cancer|non_?malignant|negative|neg|no|false|0)")
_NO_LESION = {"normal", "no_lesion", "no_finding"}
_FILES_SAMPLED, _MOST_FOLDERS = 20, 2000
_LEAST_PIXEL_MM = 0.02  # of a radiological image, so that a smaller number is in centimeters

_DOUBT_START, _DOUBT_INDENT = "# Check: ", "#   "
_HEADER = """\
# How a sheet becomes lesions, diagnoses and concepts. A blank cell is not annotated, and an unlisted value is an error.
# Each concept reads its column by `present` values, by a threshold such as `at_least: 3`, or by `grades`.
# Give it a `description` for reports to show. Delete those that cannot be seen in the image: a word that is listed
# under `values`, and that no concept has as `present`, is an absence.
"""


@dataclass
class Draft:
    """A task file's `content`, with the guesses in it that its user must check."""

    content: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def text(self) -> str:
        indents: dict[str, Any] = {"initial_indent": _DOUBT_START, "subsequent_indent": _DOUBT_INDENT}
        doubts = "".join(textwrap.fill(doubt, 120, **indents) + "\n" for doubt in self.doubts)
        return (
            _HEADER + doubts + yaml.dump(self.content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
        )


def without_doubts(task_file: bytes) -> bytes:
    """Without the draft's guesses, which quote cells of the sheet, such as a patient's file."""
    return re.sub(rf"(?m)^{_DOUBT_START}.*\n(?:{_DOUBT_INDENT}.*\n)*".encode(), b"", task_file)


class _Dumper(yaml.SafeDumper):
    """A list stays on one line, and none is written as a reference to another."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))


def draft_task(path: Path, wanted: Sequence[str] = ()) -> Draft:
    """Draft the task file of the sheet at `path`, with concepts from the `wanted` columns, or else all that suit."""
    table = read_table(path, "image", is_key=re.compile("|".join((*_NAMES["image"], *_NAMES["case_id"]))).fullmatch)
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add one row a lesion.")
    spare = {name: Column.of(table, name) for name in table.columns}
    names = [column.name for column in spare.values()]
    missing = [name for name in wanted if column_key(name) not in spare]
    refuse_all(path, [f"there is no column {name}. {did_you_mean(name, names)}" for name in missing])
    chosen = [spare.pop(key) for key in dict.fromkeys(map(column_key, wanted))]

    draft = Draft()
    fields = _take_fields(spare, path)
    draft.content["columns"] = _columns(fields, table, draft.doubts, path)
    _find_images(draft, fields, path.parent)
    _take_diagnosis(draft, spare, path)
    keys, doubts = draft_concepts(chosen or list(spare.values()), is_chosen=bool(chosen))
    if "concepts" not in keys:
        raise InputError(
            f"{path}: none of the columns {listed([column.name for column in spare.values()], 30)} looks like a "
            "concept. Name the concepts' columns with --concepts; their cells may be blank."
        )
    draft.content |= keys
    draft.doubts += doubts
    return draft


def _take_fields(spare: dict[str, Column], path: Path) -> dict[str, Column]:
    fields = {}
    for name, patterns in _NAMES.items():
        for pattern in patterns:
            fitting = [key for key in spare if re.fullmatch(pattern, key) and _suits(name, spare[key], key)]
            if fitting and name not in fields:
                fields[name] = spare.pop(max(fitting, key=lambda key: spare[key].counts.total()))
    if "image" not in fields:
        raise InputError(f"{path} has no column that names each lesion's image file. Add one, and call it image.")
    return fields


def _suits(name: str, column: Column, key: str) -> bool:
    if key == name:
        return True
    if name in ("image", "mask"):
        is_path = [bool(re.search(r"[/\\]|\.[A-Za-z]\w{1,4}$", cell)) for cell in column.counts]
        return 2 * sum(is_path) > len(is_path)
    if name == "split":
        return {"train", "test"} <= {cell.lower() for cell in column.counts}
    if name == "pixel_mm":
        return bool(column.counts) and None not in map(as_number, column.counts)
    return bool(column.counts)


def _columns(fields: Mapping[str, Column], table: Table, doubts: list[str], path: Path) -> dict[str, Any]:
    columns: dict[str, Any] = {name: column.name for name, column in fields.items()}
    marks = [name for name in ("image", "mask", "mask_label", *CENTER, *BOX) if name in fields]
    options = [["case_id"], ["patient_id", "case_id"], *(marks[:count] for count in range(1, len(marks) + 1))]
    for names in (names for names in options if all(name in fields for name in names)):
        ids = [tuple(cells[column_key(columns[name])] for name in names) for cells in table.rows.values()]
        if len(set(ids)) == len(ids) and all(map(all, ids)):
            columns["case_id"] = [fields[name].name for name in names] if len(names) > 1 else fields[names[0]].name
            break
    else:
        raise InputError(f"{path} has no column that tells its rows apart. Add case_id, with a name for each lesion.")
    if "patient_id" not in fields or re.fullmatch(_STUDY_ID, column_key(fields["patient_id"].name)):
        columns.setdefault("patient_id", fields.get("case_id", fields["image"]).name)
        doubts.append(
            f"No column names the patient, so each {columns['patient_id']} is taken for one. If a patient has several, "
            "give the right column for patient_id, or the scores will flatter the model."
        )
    has_views = "patient_id" in fields and "case_id" in fields and "case_id" not in names
    if has_views and column_key(fields["case_id"].name) == LESION_ID:
        columns[LESION_ID] = fields["case_id"].name
        doubts.append(
            f"A patient's rows with one {columns[LESION_ID]} are taken for views of one lesion, and pooled. If they "
            "are not, give lesion_id the columns of case_id."
        )
    if column := fields.get("pixel_mm"):
        unit = re.search(r"(?<![a-z])(mm|cm|um)(?![a-z])", column.name.lower())
        widths = [width for cell in column.counts if (width := as_number(cell))]
        guess = "cm" if widths and median(widths) < _LEAST_PIXEL_MM else "mm"
        columns[f"pixel_{unit[1] if unit else guess}"] = columns.pop("pixel_mm")
        if not unit:
            doubts.append(f"{column.name} is taken to be in {guess}. Its key may be pixel_mm, pixel_cm or pixel_um.")
    return dict(sorted(columns.items(), key=lambda item: not item[0].endswith("_id")))


def _find_images(draft: Draft, fields: Mapping[str, Column], folder: Path) -> None:
    """Look for the files in the folders beneath the sheet, and skip the rows that lack theirs."""
    found = {}
    for name in (name for name in ("image", "mask") if name in fields):
        cells = [PureWindowsPath(cell).as_posix() for cell in fields[name].counts]
        inner = (path for depth in ("*/", "*/*/") for path in sorted(islice(folder.glob(depth), _MOST_FOLDERS)))
        sample = cells[:: max(1, len(cells) // _FILES_SAMPLED)]
        counts = {path: sum((path / cell).exists() for cell in sample) for path in (folder, *inner)}
        best = max(counts, key=lambda path: (counts[path], name in path.name.lower()))
        found[name] = best = folder if counts[best] <= counts[folder] else best
        if best != (found["image"] if name == "mask" else folder):
            draft.content[f"{name}_folder"] = best.relative_to(folder).as_posix()
        absent = [cell for cell in cells if not (best / cell).exists()] if name == "image" else []
        if absent and len(absent) < len(cells):
            draft.content["skip_missing_images"] = True
            draft.doubts.append(f"The rows of {len(absent):,} missing images, such as {absent[0]}, are left out.")
        elif absent:
            draft.doubts.append(f"No image, such as {absent[0]}, was found near the sheet. Give the image_folder.")


def _take_diagnosis(draft: Draft, spare: dict[str, Column], path: Path) -> None:
    def sides(column: Column) -> list[list[str]]:
        return [[cell for cell in column.counts if side.fullmatch(value_key(cell))] for side in (_MALIGNANT, _BENIGN)]

    def is_diagnosis(key: str) -> bool:
        found = sides(spare[key])
        in_words = any("malign" in cell.lower() for cell in found[0])
        return key == "malignant" or (all(found) and (in_words or bool(_DIAGNOSIS_NAME.fullmatch(key))))

    fitting = sorted(filter(is_diagnosis, spare), key=lambda key: (key != "malignant", len(spare[key].counts)))
    if not fitting:
        raise InputError(
            f"{path} has no column that says benign or malignant. Call the diagnosis's column malignant; the draft "
            "then lists its values for you to assign."
        )
    column = spare.pop(fitting[0])
    malignant, benign = sides(column)
    others = [cell for cell in column.counts if cell not in (*malignant, *benign)]
    if normal := [cell for cell in others if value_key(cell) in _NO_LESION]:
        draft.content["leave_out"] = {column.name: normal}
    if (unplaced := [cell for cell in others if cell not in normal]) and all(map(as_number, unplaced)):
        malignant, benign, unplaced = [], [], list(column.counts)  # a rating, of which 1 is hardly malignant
    if unplaced:
        draft.doubts.append(
            f"Under diagnosis, list these values as malignant, benign or blank: {listed(unplaced, 30)}."
        )
    values = {"malignant": malignant, "benign": benign, "blank": sorted(column.blanks)}
    draft.content["diagnosis"] = {
        "column": column.name,
        **({k: v for k, v in values.items() if v} if malignant else {}),
    }
