"""3D Slicer's markups: `.mrk.json`, as its schema 1.0.3 defines it, and the older `.fcsv`."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cbm_components.errors import InputError
from cbm_components.importing.findings import Cells, Choices, Finding, Findings, center_cells
from cbm_components.importing.parsing import Number, NumberReader, read_json_as, read_utf8

_UNITS_A_MM = {"mm": 1, "um": 1000}
_NOT_PLACED = "It was never placed, or was skipped. Place it in Slicer."
# Slicer reads these by position, and its `# columns` line does not name the last.
_FCSV_COLUMNS = ("id", "x", "y", "z", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc", "node", "status")
_FCSV_PLACED = ("", "2")
_FCSV_SYSTEMS = {"RAS": "RAS", "0": "RAS", "LPS": "LPS", "1": "LPS"}


def _point_or_none(value: Any) -> Any:
    """A point that is not placed has "" or nulls for its position."""
    return None if value in ("", [], [None] * 3) else value


def _unit_code(value: Any) -> Any:
    """A unit may come as its code, coding scheme and meaning."""
    return value[0] if isinstance(value, list) and value else value


_Position = Annotated[tuple[Number, Number, Number] | None, BeforeValidator(_point_or_none)]


@dataclass
class _Point:
    label: str = ""
    description: str = ""
    position: _Position = None
    status: Annotated[str, Field(alias="positionStatus")] = "defined"


@dataclass
class _Markup:
    type: str
    name: str = ""
    system: Annotated[Literal["LPS", "RAS"], Field(alias="coordinateSystem")] = "LPS"
    units: Annotated[Literal["mm", "um"], BeforeValidator(_unit_code), Field(alias="coordinateUnits")] = "mm"
    center: _Position = None
    size: _Position = None
    points: Annotated[list[_Point], Field(alias="controlPoints")] = field(default_factory=list)


@dataclass
class _MarkupsFile:
    markups: list[_Markup]


def read_markups(path: Path, _: Choices) -> Findings:
    markups = read_json_as(_MarkupsFile, path).markups
    return Findings([one for number, markup in enumerate(markups, 1) for one in _findings(path, number, markup)])


def _findings(path: Path, number: int, markup: _Markup) -> Iterator[Finding]:
    if markup.type == "Fiducial":
        points = {f"markup {number}, point {index}": point for index, point in enumerate(markup.points, 1)}
    elif markup.type == "ROI":
        points = {f"markup {number}": _center_of(markup)}
    else:
        problem = f"It is a markup of the type {markup.type:.40}. Mark the lesion with a point or an ROI."
        yield _finding(path, f"markup {number}", {}, markup.name, "", problem)
        return
    for place, point in points.items():
        position = point.position if point.status == "defined" else None
        cells = center_cells(position, markup.system, _UNITS_A_MM[markup.units]) if position else {}
        yield _finding(path, place, cells, point.label, point.description)


def _center_of(roi: _Markup) -> _Point:
    """A box that was never drawn has a center too, but no size."""
    first = roi.points[0] if roi.points else _Point()
    center = roi.center or (first.position if len(roi.points) == 1 else None)
    is_drawn = roi.size is None or any(roi.size)
    return _Point(roi.name or first.label, first.description, center if is_drawn else None, first.status)


def read_fcsv(path: Path, _: Choices) -> Findings:
    text = read_utf8(path)
    stated = re.search(r"^#\s*CoordinateSystem\s*=(.*)", text, re.MULTILINE)
    if not (system := stated and _FCSV_SYSTEMS.get(stated[1].strip())):
        found = f"the CoordinateSystem {stated[1].strip()!r:.40}" if stated else "no CoordinateSystem"
        raise InputError(f"{path} states {found}, and LPS or RAS is needed. Save it again in Slicer, as .mrk.json.")
    numbers, findings = NumberReader(path), Findings()
    records = csv.reader(io.StringIO(text), strict=True)
    try:
        for record in records:
            if not any(record) or record[0].startswith("#"):
                continue
            cells, row = dict(zip(_FCSV_COLUMNS, record, strict=False)), records.line_num
            is_placed = cells.get("status", "").strip() in _FCSV_PLACED
            center = center_cells(numbers.read(row, cells, "xyz"), system) if is_placed else {}
            findings.wanted.append(_finding(path, f"row {row}", center, cells.get("label", ""), cells.get("desc", "")))
    except csv.Error as error:
        raise InputError(f"{path}, row {records.line_num}: {error}. Check its quotation marks.") from error
    numbers.refuse_faults()
    return findings


def _finding(path: Path, place: str, center: Cells, label: str, description: str, problem: str = "") -> Finding:
    """A markup does not name its scan, so its own file stands for that."""
    place += f" ({label!r:.100})" if label else ""
    others: Cells = {"label": label, "description": description}
    return Finding(path, place, str(path), center, others, "" if center else problem or _NOT_PLACED)
