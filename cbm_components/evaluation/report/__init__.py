"""An evaluation's page and figures."""

from typing import Any

from cbm_components.data.flags import flagged_rows
from cbm_components.evaluation.findings import Findings
from cbm_components.evaluation.output import FIGURES, REPORT
from cbm_components.evaluation.report.figures import draw
from cbm_components.evaluation.report.worst import worst_errors
from cbm_components.evaluation.wording import counted
from cbm_components.explain.wording import format_probability
from cbm_components.reporting.figures import as_svg
from cbm_components.reporting.page import render_page
from cbm_components.reporting.scores import LEAST_PATIENTS

_MOST_LISTED = 20
_RISKS_LISTED = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def report_files(findings: Findings, words: dict[str, Any]) -> dict[str, str]:
    """The text of each, by its path in the folder."""
    figures = {name: as_svg(figure) for name, figure in draw(findings).items()}
    page = render_page(
        __name__,
        t=findings.tables,
        words=words,
        figures=figures,
        model=findings.model.info,
        has_concepts=bool(findings.model.concepts),
        columns=[by.column for by in findings.plan.subgroups],
        flagged=flagged_rows(findings.predictions.dataset.warnings)[:_MOST_LISTED],
        errors=worst_errors(findings),
        risks=_RISKS_LISTED,
        least_patients=LEAST_PATIENTS,
        counted=counted,
        probability=format_probability,
    )
    return {FIGURES[name]: svg for name, svg in figures.items()} | {REPORT: page}
