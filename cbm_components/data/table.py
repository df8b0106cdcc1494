"""Tables as spreadsheets save them, and what is wrong in their rows, told once for each cause."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cbm_components.errors import InputError, listed, refuse_all
from cbm_components.files import without_apostrophe
from cbm_components.spelling import column_key

# Numbers and quoted text are what differs between rows that fail for one cause.
_PARTICULARS = re.compile(r"""-?\d[\d.,]*|(?<!\w)('.*?'|".*?")(?!\w)""")

_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
AMBIGUOUS_NUMBER = "may have a thousands separator or three decimals. Remove the one, or add a fourth."

MAX_BYTES = 100_000_000
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
# With those that are not read, so that they get a table's remedy and not an image's.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_UNREAD_WORKBOOKS)

# What Excel writes in the West. Among all code pages, a few accented names are too little to choose by.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 20


class Fault(NamedTuple):
    """A bad cell, as `found` and then `cause` with its remedy. Without a column, `cause` is the whole message."""

    row: int
    cause: str
    column: str = ""
    found: str = ""

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column}: {self.found} {self.cause}" if self.column else self.cause


def bad_cell(row: int, column: str, cell: str, cause: str) -> Fault:
    return Fault(row, cause, column, f"{cell!r:.200}" if cell else "the blank cell")


def summarize_faults(faults: Iterable[Fault]) -> list[str]:
    """One line for each column and cause: how many rows, the first of them, their values, and the first in full."""
    groups = defaultdict(list)
    for fault in faults:
        groups[fault.column, _PARTICULARS.sub("", fault.cause)].append(fault)
    return [_summary(group) if len(group) > 1 else str(group[0]) for group in groups.values()]


def _summary(alike: Sequence[Fault]) -> str:
    values = list(dict.fromkeys(fault.found for fault in alike))
    found = f", with {listed(values)}" if len(values) > 1 else ""
    return f"{len(alike):,} rows ({listed([fault.row for fault in alike])}) fail alike{found}. The first is {alike[0]}"


@dataclass(frozen=True)
class Table:
    """Rows of stripped text, by the row number that a spreadsheet shows and then by `column_key`.

    Attributes:
        decimal_comma: Whether the delimiter is that of the languages that write one.
        ragged: What is wrong with each row whose cells do not line up with the header.
        spellings: The sheet's own name for each column.
        faults, left_out: By row, what a task file found wrong, and why it took a row out of `rows`.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    decimal_comma: bool
    ragged: dict[int, Fault]
    spellings: dict[str, str] = field(default_factory=dict)
    faults: dict[int, list[Fault]] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)

    def spelling(self, column: str) -> str:
        return self.spellings.get(column, column)

    def ambiguous_numbers(self, columns: Sequence[str]) -> set[str]:
        """The cells like 1,234 whose mark is not the decimal one, as the other cells or else the delimiter tell."""
        whole_rows = (row for number, row in self.rows.items() if number not in self.ragged)
        cells = {row.get(column, "") for row in whole_rows for column in columns}
        signed = {cell: cell.replace("\N{MINUS SIGN}", "-") for cell in cells}
        doubtful = {cell: match[1] for cell in cells if (match := _MAYBE_THOUSANDS.fullmatch(signed[cell]))}
        marks = {match[1] for cell in cells - doubtful.keys() if (match := _DECIMAL.fullmatch(signed[cell]))}
        return {cell for cell, mark in doubtful.items() if mark not in (marks or {"," if self.decimal_comma else "."})}


def read_table(
    path: Path, key_column: str, *, keep_ragged: bool = False, is_key: Callable[[str], object] = lambda name: False
) -> Table:
    """Read a table, whose header is the first row with `key_column` or another key. Empty rows are skipped."""

    def is_header(record: list[str]) -> bool:
        names = [column_key(name) for name in record if name.strip()]
        return len(names) > 1 and (column_key(key_column) in names or any(map(is_key, names)))

    records, delimiter = _read_records(path, is_header)
    header_number = next((n for n, record in enumerate(records[:_MOST_TITLE_ROWS], 1) if is_header(record)), None)
    if header_number is None:
        start = next((delimiter.join(record) if delimiter else record for record in records if any(record)), "")
        raise InputError(
            f"{path} has no header with the column {key_column}; it starts with {start!r:.100}. Name the columns in "
            f"the first row{', separated by commas, semicolons or tabs' if delimiter else ' of a visible sheet'}."
        )
    header = [column_key(name) for name in records[header_number - 1]]
    columns = [name for name in header if name]
    problems = [f"the column {name} appears {n} times. Keep one." for name, n in Counter(columns).items() if n > 1]
    named_width = max(index for index, name in enumerate(header, 1) if name)
    rows, ragged = {}, {}
    for number, record in enumerate(records[header_number:], header_number + 1):
        if not any(record):
            continue
        if not delimiter:  # a sheet's cells cannot shift, and its rows end at their last value
            record += [""] * (len(header) - len(record))
        elif len(record) < named_width or any(record[len(header) :]):
            ragged[number] = Fault(
                number,
                f"row {number} has {len(record)} cells, and the header has {len(header)}. Give it one cell a column, "
                f"blank ones too, and put quotation marks around a cell that holds {delimiter!r}.",
            )
        rows[number] = dict(zip(header, map(without_apostrophe, record), strict=False))
    refuse_all(path, problems if keep_ragged else [*problems, *summarize_faults(ragged.values())])
    return Table(columns, rows, delimiter == ";", ragged, dict(zip(header, records[header_number - 1], strict=True)))


def _read_records(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[list[list[str]], str]:
    """Every row's cells, and their delimiter, which a workbook lacks."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD_WORKBOOKS:
        raise InputError(f"{path} is a {suffix} spreadsheet, which is not read. Save it as .xlsx or as CSV.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a table. Split it.")
        if suffix in _WORKBOOKS:
            from cbm_components.data.workbook import read_sheet

            return read_sheet(path, is_header, _MOST_TITLE_ROWS), ""
        return _read_delimited(path, is_header)
    except (UnicodeError, LookupError) as error:
        raise InputError(f'{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it again as "CSV UTF-8".') from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _read_text(path: Path) -> str:
    import chardet

    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(str(encoding))


def _read_delimited(path: Path, is_header: Callable[[list[str]], bool]) -> tuple[list[list[str]], str]:
    lines = io.StringIO(_read_text(path), newline="")

    def parsed(delimiter: str, *, strict: bool) -> Iterator[list[str]]:
        lines.seek(0)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def shows_header(delimiter: str) -> bool:
        with suppress(csv.Error):
            return any(map(is_header, islice(parsed(delimiter, strict=False), _MOST_TITLE_ROWS)))
        return False

    delimiter = next(filter(shows_header, _DELIMITERS), _DELIMITERS[0])
    records: list[list[str]] = []
    try:
        # Strict, or a stray quote would swallow every row after it.
        for record in parsed(delimiter, strict=True):
            records.append([cell.strip() for cell in record])
    except csv.Error as error:
        raise InputError(f"{path}, row {len(records) + 1}: {error}. Check its quotation marks.") from error
    return records, delimiter
