"""A table's values, as CSV has them and as a reader sees them."""

import math
from typing import Any

from cbm_components.files import csv_text
from cbm_components.study.experiments import Rows
from cbm_components.training.statistics import Estimate

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
_NOTHING = "\N{EN DASH}"
_HEADINGS = {
    "lambda_d": "λd",
    "l2": "L2 drift",
    "relative_l2": "Relative drift",
    "sd": "SD",
    "common_concept_auc": "Common concepts' AUC",
    "concept_gain_over_diagnosis_only": "Above diagnosis alone",
    "diagnosis_gain_over_blackbox": "Diagnosis gain over black box",
}
METHOD_NAMES = {"hybrid": "Hybrid CBM", "standard": "Standard CBM", "blackbox": "Black box", "vlm": "Zero-shot VLM"}


def as_csv(rows: Rows) -> str:
    """An estimate becomes its value and the columns `_low` and `_high`, and a difference also `_p`."""
    flat = [dict(item for name, value in row.items() for item in _expand(name, value)) for row in rows]
    order = list(dict.fromkeys(name for row in rows for name in row))
    present = {name for row in flat for name in row}
    columns = [f"{name}{end}" for name in order for end in ("", "_low", "_high", "_p") if f"{name}{end}" in present]
    return csv_text(columns, [{name: _rounded(row.get(name)) for name in columns} for row in flat])


def heading(column: str) -> str:
    return _HEADINGS.get(column) or column.replace("_", " ").capitalize().replace("auc", "AUC").replace("Auc", "AUC")


def shown(column: str, value: Any) -> str:
    if isinstance(value, Estimate):
        return with_interval(value) + stars(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return _NOTHING
    if column in ("fraction", "relative_l2"):
        return percent(value)
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:g}" if column == "lambda_d" else f"{value:.3f}"
    return METHOD_NAMES[value] if column == "method" else heading(value) if column == "score" else str(value)


def with_interval(estimate: Estimate) -> str:
    if not estimate.is_defined:
        return _NOTHING
    form = "+.3f" if estimate.is_difference else ".3f"
    if not estimate.has_interval:
        return f"{estimate.value:{form}}"
    low, high = estimate.interval
    return f"{estimate.value:{form}} ({low:{form}} to {high:{form}})"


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
