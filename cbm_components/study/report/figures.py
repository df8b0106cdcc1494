"""The report's figures, each drawn from its table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbm_components.study.experiments import Rows
from cbm_components.study.report.cells import METHOD_NAMES, percent, stars
from cbm_components.training.statistics import Estimate

# Okabe and Ito's colors, which the color-blind can tell apart.
_BLUE, _ORANGE, _GREEN, _PINK, _GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"
_METHOD_COLORS = {"hybrid": _BLUE, "standard": _ORANGE, "blackbox": _GREY, "vlm": _PINK}
_PRIOR_COLORS = {"updated": _GREY, "data": _BLUE, "annotated": _GREEN, "manual": _PINK, "none": _ORANGE}
_DIAGNOSIS_ONLY = "Diagnosis alone"


def curve(rows: Rows, score: str, patients: dict[float, int], diagnosis_only: Estimate | None = None) -> Figure:
    """The paper's Figure 2 for `concept`, or Figure 3 for `diagnosis`."""
    figure, (axes,) = _figure()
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
        _level(axes, diagnosis_only, label=_DIAGNOSIS_ONLY, color=_GREY)
    _annotation_axis(axes, patients)
    return _finish(figure, "Mean concept AUC" if score == "concept" else "Diagnosis AUC")


def within_class(rows: Rows, patients: dict[float, int]) -> Figure:
    figure, panels = _figure(2)
    for axes, diagnosis in zip(panels, ("benign", "malignant"), strict=True):
        for index, (method, group) in enumerate(_groups(rows, "method").items()):
            if method in ("hybrid", "standard"):
                places = _places(group, patients) + 0.06 * index
                _points(axes, places, group, f"concept_auc_in_{diagnosis}", **_style(method))
        axes.axhline(0.5, color=_GREY, linestyle="--", label=_DIAGNOSIS_ONLY)
        axes.set_title(f"Among {diagnosis} lesions", fontsize="medium")
        _annotation_axis(axes, patients)
    return _finish(figure, "Mean concept AUC")


def sweep(rows: Rows, patients: dict[float, int], low_fractions: Sequence[float]) -> Figure:
    by_prior = _groups(rows, "prior")
    figure, panels = _figure(len(by_prior))
    for axes, (prior, prior_rows) in zip(panels, by_prior.items(), strict=True):
        for weight, group in _groups(prior_rows, "lambda_d").items():
            values = [row["concept_auc"].value for row in group]
            axes.plot(_places(group, patients), values, marker="o", markersize=4, label=f"λd = {weight:g}")
        if low := [list(patients).index(fraction) for fraction in low_fractions]:
            axes.axvspan(low[0] - 0.3, low[-1] + 0.3, color=_GREY, alpha=0.08, linewidth=0)
        axes.set_title(f"{prior.capitalize()} prior", fontsize="medium")
        _annotation_axis(axes, patients)
    return _finish(figure, "Mean concept AUC")


def priors(rows: Rows, patients: dict[float, int], diagnosis_only: Estimate) -> Figure:
    figure, (axes,) = _figure()
    for index, (prior, group) in enumerate(_groups(rows, "prior").items()):
        label = "No prior" if prior == "none" else f"{prior.capitalize()} prior"
        places = _places(group, patients) + 0.06 * index - 0.09
        _points(axes, places, group, "concept_auc", label=label, color=_PRIOR_COLORS[prior])
    _level(axes, diagnosis_only, label=_DIAGNOSIS_ONLY, color=_GREY)
    _annotation_axis(axes, patients)
    return _finish(figure, "Mean concept AUC")


def checks(rows: Rows, oracle: Estimate) -> Figure:
    figure, (axes,) = _figure()
    counts = [row["concepts_checked"] for row in rows]
    for policy, color in (("expected_effect", _BLUE), ("uncertainty", _GREEN), ("random", _ORANGE)):
        label = "At random" if policy == "random" else f"By {policy.replace('_', ' ')}"
        axes.plot(counts, [row[policy].value for row in rows], marker="o", markersize=4, label=label, color=color)
    _level(axes, oracle, label="The paper's oracle", color=_GREY)
    axes.set(xlabel="Checks for each lesion", xticks=counts[:: 1 + len(counts) // 20])
    return _finish(figure, "Diagnosis AUC")


def reliability(rows: Rows) -> Figure:
    figure, (axes,) = _figure()
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", label="Perfect")
    for method, group in _groups(rows, "method").items():
        points = np.array([(row["predicted"], row["observed"]) for row in group]).T
        axes.plot(*points, marker="o", markersize=4, **_style(method))
    axes.set(xlabel="Mean predicted malignancy", aspect="equal")
    return _finish(figure, "Share that is malignant")


def _figure(panels: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(7.5 if panels == 1 else 9.5, 3.9), layout="constrained")
    return figure, list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])


def _finish(figure: Figure, label: str) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.axes[0].set_ylabel(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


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
