"""The report's figures, each drawn from its table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbm_components.reporting.cells import METHOD_NAMES, Rows, percent, stars
from cbm_components.reporting.figures import BLUE, GREEN, GREY, ORANGE, PINK, calibration_curve, finish, new_figure
from cbm_components.training.statistics import Estimate

_METHOD_COLORS = {"hybrid": BLUE, "standard": ORANGE, "blackbox": GREY, "vlm": PINK}
_PRIOR_COLORS = {"updated": GREY, "data": BLUE, "annotated": GREEN, "manual": PINK, "none": ORANGE}
_DIAGNOSIS_ONLY = "Diagnosis alone"


def curve(rows: Rows, score: str, patients: dict[float, int], diagnosis_only: Estimate | None = None) -> Figure:
    """The paper's Figure 2 for `concept`, or Figure 3 for `diagnosis`."""
    figure, (axes,) = new_figure()
    for index, (method, group) in enumerate(_groups(rows, "method").items()):
        if method in ("blackbox", "vlm"):
            _level(axes, group[0][f"{score}_auc"], **_style(method))
            continue
        places = _places(group, patients)
        _points(axes, places + 0.06 * index, group, f"{score}_auc", **_style(method))
        for place, row in zip(places, group, strict=True):
            if mark := stars(row[f"{score}_gain_over_standard"]):
                axes.annotate(mark, (place, row[f"{score}_auc"].interval[1]), ha="center", va="bottom")
    if diagnosis_only:
        _level(axes, diagnosis_only, label=_DIAGNOSIS_ONLY, color=GREY)
    _annotation_axis(axes, patients)
    return finish(figure, "Mean concept AUC" if score == "concept" else "Diagnosis AUC")


def within_class(rows: Rows, patients: dict[float, int]) -> Figure:
    figure, panels = new_figure(2)
    for axes, diagnosis in zip(panels, ("benign", "malignant"), strict=True):
        for index, (method, group) in enumerate(_groups(rows, "method").items()):
            if method in ("hybrid", "standard"):
                places = _places(group, patients) + 0.06 * index
                _points(axes, places, group, f"concept_auc_in_{diagnosis}", **_style(method))
        axes.axhline(0.5, color=GREY, linestyle="--", label=_DIAGNOSIS_ONLY)
        axes.set_title(f"Among {diagnosis} lesions", fontsize="medium")
        _annotation_axis(axes, patients)
    return finish(figure, "Mean concept AUC")


def sweep(rows: Rows, patients: dict[float, int], low_fractions: Sequence[float]) -> Figure:
    by_prior = _groups(rows, "prior")
    figure, panels = new_figure(len(by_prior))
    for axes, (prior, prior_rows) in zip(panels, by_prior.items(), strict=True):
        for weight, group in _groups(prior_rows, "lambda_d").items():
            values = [row["concept_auc"].value for row in group]
            axes.plot(_places(group, patients), values, marker="o", markersize=4, label=f"λd = {weight:g}")
        if low := [list(patients).index(fraction) for fraction in low_fractions]:
            axes.axvspan(low[0] - 0.3, low[-1] + 0.3, color=GREY, alpha=0.08, linewidth=0)
        axes.set_title(f"{prior.capitalize()} prior", fontsize="medium")
        _annotation_axis(axes, patients)
    return finish(figure, "Mean concept AUC")


def priors(rows: Rows, patients: dict[float, int], diagnosis_only: Estimate) -> Figure:
    figure, (axes,) = new_figure()
    for index, (prior, group) in enumerate(_groups(rows, "prior").items()):
        label = "No prior" if prior == "none" else f"{prior.capitalize()} prior"
        places = _places(group, patients) + 0.06 * index - 0.09
        _points(axes, places, group, "concept_auc", label=label, color=_PRIOR_COLORS[prior])
    _level(axes, diagnosis_only, label=_DIAGNOSIS_ONLY, color=GREY)
    _annotation_axis(axes, patients)
    return finish(figure, "Mean concept AUC")


def checks(rows: Rows, oracle: Estimate) -> Figure:
    figure, (axes,) = new_figure()
    counts = [row["concepts_checked"] for row in rows]
    for policy, color in (("expected_effect", BLUE), ("uncertainty", GREEN), ("random", ORANGE)):
        label = "At random" if policy == "random" else f"By {policy.replace('_', ' ')}"
        axes.plot(counts, [row[policy].value for row in rows], marker="o", markersize=4, label=label, color=color)
    _level(axes, oracle, label="The paper's oracle", color=GREY)
    axes.set(xlabel="Checks for each lesion", xticks=counts[:: 1 + len(counts) // 20])
    return finish(figure, "Diagnosis AUC")


def reliability(rows: Rows) -> Figure:
    figure, _ = new_figure()
    return calibration_curve(figure, [(group, _style(method)) for method, group in _groups(rows, "method").items()])


def _groups(rows: Rows, column: str) -> dict[Any, Rows]:
    return {key: [row for row in rows if row[column] == key] for key in dict.fromkeys(row[column] for row in rows)}


def _places(rows: Rows, patients: dict[float, int]) -> np.ndarray:
    return np.array([list(patients).index(row["fraction"]) for row in rows], dtype=float)


def _annotation_axis(axes: Axes, patients: dict[float, int]) -> None:
    """Evenly spaced, so that the scarce end has room."""
    axes.set_xticks(range(len(patients)), [f"{count}\n{percent(fraction)}" for fraction, count in patients.items()])
    axes.set(xlabel="Annotated patients, and the share drawn", xlim=(-0.4, len(patients) - 0.6))


def _style(method: str) -> dict[str, Any]:
    return {"label": METHOD_NAMES[method], "color": _METHOD_COLORS[method]}


def _points(axes: Axes, places: np.ndarray, rows: Rows, column: str, *, label: str, color: str) -> None:
    lows, highs = np.array([row[column].interval for row in rows]).T
    axes.vlines(places, lows, highs, color=color, linewidth=1, alpha=0.7)
    axes.plot(places, [row[column].value for row in rows], marker="o", markersize=4, label=label, color=color)


def _level(axes: Axes, estimate: Estimate, *, label: str, color: str) -> None:
    if estimate.is_defined:
        axes.axhline(estimate.value, linestyle="--", label=label, color=color)
    if estimate.has_interval:
        axes.axhspan(*estimate.interval, color=color, alpha=0.1, linewidth=0)
