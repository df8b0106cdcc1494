"""The look of every figure."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbm_components.reporting.cells import Rows

# Okabe and Ito's colors, which the color-blind can tell apart.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"
_LEAST_WIDTH_FOR_A_SIDE_LEGEND = 6  # inches


def new_figure(panels: int = 1, size: tuple[float, float] | None = None) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=size or (7.5 if panels == 1 else 9.5, 3.9), layout="constrained")
    return figure, list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])


def finish(figure: Figure, label: str) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    figure.axes[0].set_ylabel(label)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        is_wide = figure.get_figwidth() >= _LEAST_WIDTH_FOR_A_SIDE_LEGEND
        figure.legend(handles, labels, loc="outside right center" if is_wide else "outside lower center", frameon=False)
    return figure


def calibration_curve(figure: Figure, curves: Iterable[tuple[Rows, dict[str, Any]]]) -> Figure:
    """Each curve is its bins' `predicted` and `observed` malignancy, and its style."""
    (axes,) = figure.axes
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="Perfect")
    for bins, style in curves:
        axes.plot(*np.array([(row["predicted"], row["observed"]) for row in bins]).T, marker="o", markersize=4, **style)
    axes.set(xlabel="Mean predicted malignancy", aspect="equal")
    return finish(figure, "Share that is malignant")


def as_svg(figure: Figure) -> str:
    """The same text for the same figure. Its words stay words, so the viewer's own fonts draw any script."""
    svg = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cbm"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
