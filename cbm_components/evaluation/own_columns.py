"""A manifest's cells as its user wrote them, before any task file translates them."""

from collections.abc import Sequence
from pathlib import Path

from cbm_components.data.manifest import read_own_table
from cbm_components.data.table import AMBIGUOUS_NUMBER
from cbm_components.data.task.definition import Task
from cbm_components.data.task.rules import value_key
from cbm_components.data.task.translation import translate
from cbm_components.data.terms import as_number
from cbm_components.errors import InputError, did_you_mean
from cbm_components.spelling import UNKNOWN, column_key

MOST_LEVELS = 12  # a column with more different numbers is a measure, and not a scale or a code
_BLANK = {*UNKNOWN, "not available", "not applicable"}


class OwnColumns:
    """Each method takes a column by any spelling of its name, and gives the cells of the rows with these `case_ids`."""

    def __init__(self, manifest: Path, task: Task) -> None:
        self.path, self._table = manifest, read_own_table(manifest, task)
        translated = translate(self._table, task, manifest, manifest.parent, [])
        whole = [(number, cells) for number, cells in translated.rows.items() if number not in translated.ragged]
        self._numbers = {cells.get("case_id"): number for number, cells in reversed(whole)}
        self._blank = set(map(value_key, (*_BLANK, *task.layout.blank)))
        self.names = list(map(self._table.spelling, self._table.columns))

    def name(self, column: str) -> str:
        """As the sheet spells it."""
        if column_key(column) not in self._table.columns:
            raise InputError(f"{self.path} has no column {column!r}. {did_you_mean(column, self.names)}")
        return self._table.spelling(column_key(column))

    def row_number(self, case_id: str) -> int:
        return self._numbers[case_id]

    def cells(self, column: str, case_ids: Sequence[str]) -> list[str]:
        key = column_key(column)
        return [self._table.rows[self._numbers[case_id]][key] for case_id in case_ids]

    def stated(self, column: str, case_ids: Sequence[str]) -> list[str]:
        """With a blank for each way of saying that a value is not known."""
        cells = self.cells(column, case_ids)
        blank = {cell for cell in set(cells) if value_key(cell) in self._blank}
        return ["" if cell in blank else cell for cell in cells]

    def numbers(self, column: str, cells: Sequence[str]) -> dict[str, float]:
        """The value of each of the column's `cells` that is a number."""
        if doubtful := self._table.ambiguous_numbers([column_key(column)]).intersection(cells):
            raise InputError(f"{self.path}, column {self.name(column)}: {min(doubtful)!r} {AMBIGUOUS_NUMBER}")
        found = {
            cell: as_number(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".").rstrip("% ")) for cell in set(cells)
        }
        return {
            cell: number / (100 if cell.endswith("%") else 1) for cell, number in found.items() if number is not None
        }
