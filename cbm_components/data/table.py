"""CSV files as spreadsheets save them."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cbm_components.errors import InputError, refuse_all
from cbm_components.spelling import column_key

MAX_BYTES = 100_000_000
_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    """Rows of stripped text, by the row number that a spreadsheet shows and then by `column_key`.

    Attributes:
        ragged: What is wrong with each row whose cells do not line up with the header.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    decimal_comma: bool
    ragged: dict[int, str]


def read_table(path: Path, key_column: str, *, keep_ragged: bool = False) -> Table:
    """Read a CSV file, whose header is the first row that holds `key_column`. Empty rows are skipped."""
    text = _read_text(path)
    delimiter, header_number = _find_header(path, text, key_column)
    records: list[list[str]] = []
    try:
        # Strict, or a stray quote would swallow every row after it.
        for record in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True):
            records.append([cell.strip() for cell in record])
    except csv.Error as error:
        raise InputError(f"{path}, row {len(records) + 1}: {error}. Check its quotation marks.") from error

    header = [column_key(name) for name in records[header_number - 1]]
    columns = [name for name in header if name]
    problems = [f"the column {name} appears {n} times. Keep one." for name, n in Counter(columns).items() if n > 1]
    named_width = max(index for index, name in enumerate(header, 1) if name)
    rows, ragged = {}, {}
    for number, record in enumerate(records[header_number:], header_number + 1):
        if not any(record):
            continue
        if len(record) < named_width or any(record[len(header) :]):
            ragged[number] = (
                f"row {number} has {len(record)} cells, and the header has {len(header)}. Give it one cell a column, "
                f"blank ones too, and put quotation marks around a cell that holds {delimiter!r}."
            )
        rows[number] = dict(zip(header, record, strict=False))
    refuse_all(path, problems if keep_ragged else [*problems, *ragged.values()])
    return Table(columns, rows, delimiter == ";", ragged)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a table. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _find_header(path: Path, text: str, key_column: str) -> tuple[str, int]:
    lines = text.split("\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS]
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            names = [column_key(name.strip(' "')) for name in line.split(delimiter)]
            if key_column in names and len(names) > 1:
                return delimiter, number
    raise InputError(
        f"{path} has no header with the column {key_column}; it starts with {lines[0][:100]!r}. "
        "Name the columns in the first row, separated by commas, semicolons or tabs."
    )
