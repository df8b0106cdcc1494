"""A table's values, as CSV has them and as a reader sees them."""

import math
from typing import Any

from cbm_components.files import csv_text
from cbm_components.training.statistics import Estimate

Rows = list[dict[str, Any]]

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_NOTHING = "\N{EN DASH}"
_HEADINGS = {
    "lambda_d": "λd",
    "l2": "L2 drift",
    "relative_l2": "Relative drift",
    "sd": "SD",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "common_concept_auc": "Common concepts' AUC",
    "concept_gain_over_diagnosis_only": "Above diagnosis alone",
    "diagnosis_gain_over_blackbox": "Diagnosis gain over black box",
}
METHOD_NAMES = {"hybrid": "Hybrid CBM", "standard": "Standard CBM", "blackbox": "Black box", "vlm": "Zero-shot VLM"}


def as_csv(rows: Rows) -> str:
    flat = list(map(flattened, rows))
    order = list(dict.fromkeys(name for row in rows for name in row))
    present = {name for row in flat for name in row}
    columns = [f"{name}{end}" for name in order for end in ("", "_low", "_high", "_p") if f"{name}{end}" in present]
    return csv_text(columns, [{name: row.get(name) for name in columns} for row in flat])


def flattened(row: dict[str, Any]) -> dict[str, Any]:
    """An estimate becomes its value and the columns `_low` and `_high`, and a difference also `_p`."""
    return {column: _rounded(cell) for name, value in row.items() for column, cell in _expand(name, value)}


def heading(column: str) -> str:
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize().replace("auc", "AUC").replace("Auc", "AUC")


def shown(column: str, value: Any) -> str:
    if isinstance(value, Estimate):
        return with_interval(value) + stars(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return _NOTHING
    if column in ("fraction", "relative_l2", "risk"):
        return percent(value)
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:g}" if column == "lambda_d" else f"{value:z.3f}"
    return METHOD_NAMES[value] if column == "method" else heading(value) if column == "score" else str(value)


def with_interval(estimate: Estimate) -> str:
    if not estimate.is_defined:
        return _NOTHING
    value = _number(estimate.value, estimate.is_difference)
    if not estimate.has_interval:
        return value
    low, high = (_number(end, estimate.is_difference) for end in estimate.interval)
    return f"{value} ({low} to {high})"


def _number(value: float, is_signed: bool) -> str:
    """A verdict hangs on the side of zero, so a tiny number gets the decimals that show its side, or else no sign."""
    decimals = next((count for count in (3, 4, 5) if round(value, count)), None)
    return f"{value:{'+' * is_signed}.{decimals}f}" if decimals else "0.000"


def verdict(difference: Estimate, better: str, worse: str, unclear: str) -> str:
    low, high = difference.interval
    return better if low > 0 else worse if high < 0 else unclear


def stars(estimate: Estimate | None) -> str:
    if estimate is None or not estimate.is_difference:
        return ""
    return next((mark for level, mark in _STARS if estimate.p_value < level), "")


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _expand(name: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, Estimate):
        return [(name, value)]
    low, high = value.interval
    return [
        (name, value.value),
        (f"{name}_low", low),
        (f"{name}_high", high),
        *[(f"{name}_p", value.p_value)] * value.is_difference,
    ]


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else round(float(value), 6)
    return value
