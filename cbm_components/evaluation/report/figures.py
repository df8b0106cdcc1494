"""An evaluation's figures, each about as wide as a journal's column, which is also a phone's width."""

import textwrap
from itertools import groupby

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from cbm_components.evaluation.findings import Findings
from cbm_components.reporting.cells import Rows, with_interval
from cbm_components.reporting.figures import BLUE, GREEN, GREY, ORANGE, calibration_curve, finish, new_figure
from cbm_components.training.statistics import Estimate

_SIZE = (3.9, 4.5)
_LONGEST_LINE = 22
_MORE = "\N{HORIZONTAL ELLIPSIS}"


def draw(findings: Findings) -> dict[str, Figure]:
    tables, drawn = findings.tables, {}
    with rc_context({"text.parse_math": False, "font.size": 9}):  # a user's $ is no formula
        if findings.has_both_diagnoses:
            drawn["roc"], drawn["calibration"] = _roc(findings), _calibration(tables["reliability"])
            drawn["net_benefit"] = _net_benefit(tables["net_benefit"])
        if groups := [row for row in tables["subgroups"] if row["auc"].is_defined]:
            drawn["subgroups"] = _forest(groups, "group", tables["diagnosis"]["auc"])
        if concepts := [row for row in tables["concepts"] if row["auc"].is_defined]:
            drawn["concepts"] = _forest(concepts, "concept")
    return drawn


def _roc(findings: Findings) -> Figure:
    figure, (axes,) = new_figure(size=_SIZE)
    sample, overall, comparator = findings.sample, findings.tables["diagnosis"], findings.plan.comparator
    curves = [("Model", BLUE, sample.malignancy, overall["auc"])]
    if comparator and (comparison := findings.tables["comparison"])["column_auc"].is_defined:
        if comparison["without_a_score"]:
            shared = np.where(np.isnan(comparator.scores), np.nan, sample.malignancy)
            curves.append(("Model, where both score", GREEN, shared, comparison["model_auc"]))
        # Matplotlib keeps a label that starts with _ out of the legend.
        name = textwrap.fill(_printable(comparator.column).lstrip("_"), _LONGEST_LINE, max_lines=2, placeholder=_MORE)
        curves.append((name, ORANGE, comparator.scores, comparison["column_auc"]))
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for name, color, scores, auc in curves:
        known = ~np.isnan(scores)
        axes.plot(
            *roc_curve(sample.diagnoses[known], scores[known])[:2], color=color, label=f"{name}: {with_interval(auc)}"
        )
    point = 1 - overall["specificity"].value, overall["sensitivity"].value
    axes.plot(*point, "o", color=BLUE, label="At the model's threshold")
    axes.set(xlabel="1 \N{MINUS SIGN} specificity", aspect="equal")
    return finish(figure, "Sensitivity")


def _calibration(bins: Rows) -> Figure:
    figure, (axes,) = new_figure(size=_SIZE)
    lows, highs = np.array([row["observed"].interval for row in bins]).T
    axes.vlines([row["predicted"] for row in bins], lows, highs, color=BLUE, linewidth=1, alpha=0.7)
    points = [row | {"observed": row["observed"].value} for row in bins]
    return calibration_curve(figure, [(points, {"label": "Model", "color": BLUE})])


def _net_benefit(rows: Rows) -> Figure:
    figure, (axes,) = new_figure(size=_SIZE)
    risks, everyone = ([row[name] for row in rows] for name in ("risk", "acting_on_all"))
    axes.plot(risks, [row["net_benefit"].value for row in rows], color=BLUE, label="Acting on the model")
    axes.fill_between(
        risks, *np.array([row["net_benefit"].interval for row in rows]).T, color=BLUE, alpha=0.15, linewidth=0
    )
    axes.plot(risks, everyone, color=ORANGE, label="Acting on all")
    axes.axhline(0, color=GREY, linestyle=":", label="Acting on none")
    top = 1.2 * max(everyone[0], rows[0]["net_benefit"].value, 0.01)
    axes.set(xlabel="Risk from which one would act", ylim=(-0.25 * top, top))
    return finish(figure, "Net benefit")


def _forest(rows: Rows, label: str, overall: Estimate | None = None) -> Figure:
    """A line for each row's AUC, under the name of its `column` if it has one."""
    lines: list[tuple[str, dict | None]] = []
    for column, group in groupby(rows, lambda row: row.get("column")):
        lines += [(column, None)] if column else []
        lines += [(row[label], row) for row in group]
    names = [textwrap.fill(_printable(name), _LONGEST_LINE, max_lines=3, placeholder=_MORE) for name, _ in lines]
    tallest = max(name.count("\n") for name in names) + 1
    figure, (axes,) = new_figure(size=(4.6, 1.2 + (0.1 + 0.14 * tallest) * len(lines)))
    axes.set_yticks(range(len(lines)), names)
    for place, ((_, row), name) in enumerate(zip(lines, axes.get_yticklabels(), strict=True)):
        if row is None:
            name.set_fontweight("bold")
            continue
        axes.hlines(place, *row["auc"].interval, color=BLUE, linewidth=1)
        axes.plot(
            row["auc"].value, place, "o", color=BLUE, markersize=5, fillstyle="none" if row["is_small"] else "full"
        )
    if any(row["is_small"] for row in rows):
        axes.plot([], [], "o", color=BLUE, markersize=5, fillstyle="none", label="Too small for an interval")
    axes.axvline(0.5, color=GREY, linestyle=":")
    if overall:
        axes.axvline(overall.value, color=GREY, linestyle="--", label="Whole cohort")
    axes.set(xlabel="AUC", ylim=(len(lines) - 0.5, -0.5))
    axes.set_xlim(right=1.02)
    return finish(figure, "")


def _printable(text: str) -> str:
    """A user's text, without what XML cannot hold."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
