"""A lab's own sheet as a manifest's table, by way of a task file. The sheet's file is never changed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import cache, partial
from pathlib import Path

from cbm_components.data.columns import BOX, CENTER, LESION_ID, MASK
from cbm_components.data.table import AMBIGUOUS_NUMBER, Fault, Table, bad_cell
from cbm_components.data.task.definition import DIAGNOSIS, PIXEL_UNITS, Task
from cbm_components.data.task.rules import Rule, value_key
from cbm_components.errors import InputError, did_you_mean, nearest, refuse_all
from cbm_components.spelling import UNKNOWN, column_key

logger = logging.getLogger(__name__)

_Cells = dict[str, str]


def translate(table: Table, task: Task, path: Path, folder: Path, labels: Sequence[str]) -> Table:
    """The table with the manifest's columns, and each of `labels` from 0 to 1. What the task does not map is kept.

    `path` names the sheet in messages, and the paths in its cells start from `folder`.
    """
    fields = {name: list(map(column_key, sources)) for name, sources in task.layout.columns.items()}
    # Otherwise it is a manifest in our own terms, such as an export of reviews.
    is_own_sheet = fields.get("image", ["image"])[0] in table.columns
    present = {name: sources for name, sources in fields.items() if set(sources) <= set(table.columns)}
    if not is_own_sheet:  # its own patient_id stands, whatever other columns it has
        present = {name: sources for name, sources in present.items() if _field(name) not in table.columns}
    else:
        missing = _missing_fields(table, task, fields.keys() - present.keys() - {LESION_ID}, bool(labels))
        refuse_all(path, [*missing, *_misspelt_leave_out(table, task)])
        for problem in _missing_fields(table, task, (fields.keys() - present.keys()) & {LESION_ID}, bool(labels)):
            logger.warning("%s: every row is taken for a lesion, since %s", path.name, problem)
    foreign = {task.source(name) for name in task.concepts} - set(map(column_key, task.concepts))
    if foreign and not fields and foreign.isdisjoint(table.columns):  # so `pathology` in it is a note of its own
        task = replace(task, diagnosis=Rule())
    sources = {name: source for name in map(column_key, labels) if (source := _source_of(name, task, table))}

    rows = {number: dict(cells) for number, cells in table.rows.items()}
    whole = {number: cells for number, cells in table.rows.items() if number not in table.ragged}
    spellings, faults = dict(table.spellings), defaultdict[int, list[Fault]](list)
    for name, columns in present.items():
        field = _field(name)
        spellings[field] = " and ".join(map(table.spelling, columns))
        for number, cells in whole.items():
            joined = "_".join(parts) if all(parts := [cells[column] for column in columns]) else ""
            rows[number][field] = _in_mm(joined, PIXEL_UNITS[name]) if PIXEL_UNITS.get(name) else joined
    for name, source in sources.items():
        spellings[name], read = table.spelling(source), cache(_reader(name, source, task, table))
        for number, cells in whole.items():
            rows[number][name], cause = read(cells[source])
            if cause and (fault := bad_cell(number, spellings[name], cells[source], cause)) not in faults[number]:
                faults[number].append(fault)
    for name in {*map(column_key, labels)} - sources.keys():
        spellings[name] = task.rule(name).column or name

    left_out = {}
    if is_own_sheet:
        _add_folders([rows[number] for number in whole], task, folder)
        reason_in = partial(_reason_to_leave_out, task=task, table=table, folder=folder)
        left_out = {number: reason for number in whole if (reason := reason_in(whole[number], rows[number]))}
    added = [*map(_field, present), *sources]
    used = {*sources.values(), *(column for columns in present.values() for column in columns)}
    columns = list(dict.fromkeys([*added, *(name for name in table.columns if name not in used)]))
    kept = {number: cells for number, cells in rows.items() if number not in left_out}
    return replace(table, columns=columns, rows=kept, spellings=spellings, faults=dict(faults), left_out=left_out)


def _field(name: str) -> str:
    return "pixel_mm" if name in PIXEL_UNITS else name


def _missing_fields(table: Table, task: Task, missing: set[str], labeled: bool) -> list[str]:
    """A field that went unread would pass for a row with no mask, or a cohort with no split."""
    stands_in = {*table.columns, *(() if labeled else ("patient_id", "split"))}
    if {"x", "x0", "mask"} & {*table.columns}:  # it places its lesions in another way
        stands_in |= {*CENTER, *BOX, *MASK}
    return [
        f"the column {source}, which the task file gives for {name}, is missing. "
        f"{did_you_mean(source, map(table.spelling, table.columns))}"
        for name in sorted(missing)
        if _field(name) not in stands_in
        for source in task.layout.columns[name]
        if column_key(source) not in table.columns
    ]


def _misspelt_leave_out(table: Table, task: Task) -> list[str]:
    """A sheet need not have such a column, but one that is nearly there would keep rows that were meant to go."""
    return [
        f"the column {name}, which the task file gives under leave_out, is missing. Did you mean "
        f"{table.spelling(match)}?"
        for name in task.layout.leave_out
        if column_key(name) not in table.columns and (match := nearest(column_key(name), table.columns, similarity=0.9))
    ]


def _source_of(name: str, task: Task, table: Table) -> str | None:
    """A column that holds the label as a manifest does comes before the one that its rule reads."""
    plain, source = column_key(task.plain_column(name)), task.source(name)
    is_another_source = plain != source and plain in map(task.source, (DIAGNOSIS, *task.concepts))
    candidates = [source, plain] if is_another_source else [plain, source]
    return next((column for column in candidates if column in table.columns), None)


def _reader(name: str, source: str, task: Task, table: Table) -> Callable[[str], tuple[str, str]]:
    """From a cell to the manifest's cell, and what is wrong with it."""
    rule = task.rule(name)
    grades = {column_key(grade): str(round(level, 6)) for grade, level in rule.answers if grade[0].isalpha()}
    blank = set(map(value_key, (*task.layout.blank, *rule.blank)))
    ambiguous = table.ambiguous_numbers([source]) if rule.limits else set()

    def read(cell: str) -> tuple[str, str]:
        if source != task.source(name):
            return grades.get(column_key(cell), cell), ""
        if rule.is_plain:  # the manifest's reader checks it
            return "" if value_key(cell) in blank else cell, ""
        if cell in ambiguous:
            return "", AMBIGUOUS_NUMBER
        try:
            return "" if (label := task.label(name, cell)) is None else str(label), ""
        except InputError as error:
            return "", str(error)

    return read


def _in_mm(cell: str, power: int) -> str:
    with suppress(InvalidOperation):  # the manifest's reader names a cell that is no number
        return f"{Decimal(cell.replace(',', '.')).scaleb(power):.9f}"
    return cell


def _add_folders(rows: Sequence[_Cells], task: Task, folder: Path) -> None:
    """A sheet that has no such folder beside it gives its own paths."""
    layout = task.layout
    for column, inner in (("image", layout.image_folder), ("mask", layout.mask_folder or layout.image_folder)):
        if inner and (folder / (inner := inner.replace("\\", "/"))).is_dir():
            for cells in rows:
                if cells.get(column, "").lower() not in UNKNOWN:
                    cells[column] = str(Path(inner, cells[column].replace("\\", "/")))


def _reason_to_leave_out(own: _Cells, translated: _Cells, *, task: Task, table: Table, folder: Path) -> str:
    for column, values in task.layout.leave_out.items():
        if (cell := own.get(column_key(column))) and value_key(cell) in map(value_key, values):
            return f"{table.spelling(column_key(column))} is {cell!r:.60}"
    if task.layout.skip_missing_images:
        image = translated["image"].replace("\\", "/")
        return "" if image and (folder / image).exists() else "the image is missing"
    return ""
