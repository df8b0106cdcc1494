"""An Excel workbook's cells, as text."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import openpyxl

from cbm_components.errors import InputError, first_line

MAX_UNPACKED_BYTES = 250_000_000
MAX_CELLS = 10_000_000
_CHOSEN_SHEET = "manifest"


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], within_rows: int) -> list[list[str]]:
    """The rows of the visible sheet that has a header `within_rows` of its top, or else of the first sheet."""
    with _opened(path, cached_values=False) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tops = {sheet: [list(map(_text, row)) for row in islice(_rows(path, sheet), within_rows)] for sheet in sheets}
        headers = {sheet: header for sheet in sheets if (header := next(filter(is_header, tops[sheet]), None))}
        fitting = [sheet for sheet in headers if not any(_explains(tops[sheet], names) for names in headers.values())]
        fitting = [sheet for sheet in fitting if sheet.title.strip().lower() == _CHOSEN_SHEET] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"{path} has a table in each of the sheets {', '.join(repr(sheet.title) for sheet in fitting)}. "
                f"Put all rows in one, and name it {_CHOSEN_SHEET}."
            )
        sheet = (fitting or sheets)[0]
        records, formulas = [], []
        for row in _rows(path, sheet):
            records.append([_text(cell) for cell in row])
            formulas.append([index for index, cell in enumerate(row) if cell.data_type == "f"])
    if any(formulas):
        # Read second, since among the values alone a formula that was never calculated looks like a blank cell.
        with _opened(path, cached_values=True) as book:
            for record, indices, row in zip(records, formulas, _rows(path, book[sheet.title]), strict=True):
                for index in indices:
                    record[index] = _result(path, row[index])
    return records


def _explains(top: list[list[str]], header: list[str]) -> bool:
    """Whether these rows are a data dictionary, in which that header's names run down a column."""
    return any(len({*column} & {*header} - {""}) > 2 for column in zip_longest(*top))


@contextmanager
def _opened(path: Path, *, cached_values: bool) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes, the limit. Save it as CSV.")
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions, which hold no values
            closing(openpyxl.load_workbook(path, read_only=True, data_only=cached_values, keep_links=False)) as book,
        ):
            yield book
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({first_line(error)}). Save it again as .xlsx, with no "
            "password, or as CSV."
        ) from error


def _rows(path: Path, sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state too small a range, which would drop rows
    cells = 0
    for row in sheet.iter_rows():
        if (cells := cells + max(len(row), 1)) > MAX_CELLS:
            raise InputError(f"{path} spans over {MAX_CELLS:,} cells, the limit. Delete unused rows and columns.")
        yield row


def _result(path: Path, formula: Any) -> str:
    if formula.value is None and formula.data_type == "n":
        raise InputError(
            f"{path}: the formula in cell {formula.coordinate} was never calculated. Open the file in Excel or "
            "LibreOffice, and save it."
        )
    return _text(formula)


def _text(cell: Any) -> str:
    """What the cell shows, except that a number is not rounded for display."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        digits = f"{value:.15g}"  # all that Excel keeps
        is_padded = digits.isdecimal() and set(cell.number_format) == {"0"}
        return digits.zfill(len(cell.number_format)) if is_padded else digits
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value).strip()
