"""A study's tables, figures and self-contained HTML page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cbm_components.data.flags import flagged_rows
from cbm_components.files import replacing, write_text
from cbm_components.reporting import cells
from cbm_components.reporting.cells import Rows
from cbm_components.reporting.figures import as_svg
from cbm_components.reporting.page import render_page
from cbm_components.reporting.scores import COMMON_FROM
from cbm_components.study import experiments, model_tables
from cbm_components.study.design import Design
from cbm_components.study.folder import FIGURES, REPORT, RESULTS, TABLES
from cbm_components.study.report import answer, figures
from cbm_components.study.saving.choice import offer
from cbm_components.study.scorer import StudyScorer
from cbm_components.study.views import pooled_views

_TABLES = (
    *("gains", "drawings", "selection", "sweep", "sweep_summary", "priors", "ablations", "drift", "draws"),
    *("draw_spread", "concepts", "reliance", "oracle", "checks", "reliability", "pooled_views", "runs", "flagged"),
)
_FIGURES = ("concept_auc", "diagnosis_auc", "within_class", "sweep", "priors", "checks", "reliability")


def write_report(scorer: StudyScorer, design: Design, selection: Rows, failures: Mapping[Path, str]) -> list[str]:
    """Write everything into the study's folder, and return the answer's paragraphs."""
    out, results = design.spec.output_dir, experiments.curves(scorer, design)
    tables: dict[str, Rows] = {name: [] for name in _TABLES} | _tables(scorer, design, results)
    tables |= {"selection": selection, "runs": _runs(scorer, design, failures)}
    tables["flagged"] = flagged_rows(scorer.grid.cohort.lesions.warnings)
    drawn = _figures(scorer, design, results, tables)
    paragraphs = answer.answer(scorer, design, results, tables)

    # What an earlier study wrote and this one does not is removed, or it would pass for a current result.
    for name, rows in tables.items():
        (out / TABLES / f"{name}.csv").unlink(missing_ok=True)
        if rows:
            write_text(out / TABLES / f"{name}.csv", cells.as_csv(rows))
    for name in _FIGURES:
        (out / FIGURES / f"{name}.pdf").unlink(missing_ok=True)
        if name in drawn:
            with replacing(out / FIGURES / f"{name}.pdf") as partial:
                drawn[name].savefig(partial, format="pdf")
    write_text(out / RESULTS, cells.as_csv(results))

    page = render_page(
        __name__,
        answer=paragraphs,
        offer=offer(scorer.grid, design),
        tables={**tables, "results": results},
        figures={name: as_svg(figure) for name, figure in drawn.items()},
        missing=[row for row in tables["runs"] if row["status"] != "done"],
        spec=design.spec,
        design=design,
        scorer=scorer,
        config=scorer.grid.config,
        common_from=COMMON_FROM,
    )
    write_text(out / REPORT, page)
    return paragraphs


def _tables(scorer: StudyScorer, design: Design, results: Rows) -> dict[str, Rows]:
    tables = {make.__name__: make(scorer, design) for make in experiments.COMPARISONS}
    tables["draw_spread"] = experiments.draw_spread(tables["draws"])
    tables["pooled_views"] = pooled_views(scorer, design)
    focus = design.focus
    if focus:
        tables["gains"] = answer.marginal_gains([row for row in results if row["method"] == focus.method])
    if focus and scorer.ensemble(focus).jobs:
        examine = (model_tables.concepts, model_tables.reliance, model_tables.oracle, model_tables.checks)
        folds = {"folds": len(scorer.ensemble(focus).jobs)}
        tables |= {make.__name__: [row | folds for row in make(scorer, focus)] for make in examine}
    fraction = focus.fraction if focus else design.spec.fractions[0]
    arms = [arm for arm in design.curves.values() if arm.fraction == fraction and scorer.ensemble(arm).jobs]
    return tables | {"reliability": model_tables.reliability(scorer, arms)}


def _runs(scorer: StudyScorer, design: Design, failures: Mapping[Path, str]) -> Rows:
    rows = []
    for job in scorer.grid.distinct_jobs(design.arms):
        config: dict[str, Any] = {**scorer.grid.config, **job.options}
        is_hybrid = config["method"] == "hybrid"
        row = {"run": job.folder.name, "method": config["method"], "fraction": config["annotation_fraction"]}
        row |= {name: config[name] if is_hybrid else None for name in ("prior", "lambda_d", "lambda_r", "prior_init")}
        row |= {"prior": row["prior"] and Path(row["prior"]).name, "annotation_seed": config["annotation_seed"]}
        row["drawings"] = config["drawings"] if is_hybrid else None
        status = "done" if job.is_done else failures.get(job.folder, "Its files are gone.")
        rows.append(row | {"fold": config["fold"], "status": status})
    return rows


def _figures(scorer: StudyScorer, design: Design, results: Rows, tables: Mapping[str, Rows]) -> dict[str, Figure]:
    patients = {fraction: scorer.mean_annotated_patients(fraction) for fraction in design.spec.fractions}
    line = scorer.diagnosis_only.concept_auc
    drawn = {"diagnosis_auc": figures.curve(results, "diagnosis", patients)}
    if design.focus and line.is_defined:
        drawn["concept_auc"] = figures.curve(results, "concept", patients, line)
        drawn["within_class"] = figures.within_class(results, patients)
    if tables["sweep"] and line.is_defined:
        drawn["sweep"] = figures.sweep(tables["sweep"], patients, design.low_fractions)
    if tables["priors"] and line.is_defined:
        drawn["priors"] = figures.priors(tables["priors"], patients, line)
    if tables["checks"]:
        drawn["checks"] = figures.checks(tables["checks"], tables["oracle"][-1]["diagnosis_auc"])
    if tables["reliability"]:
        drawn["reliability"] = figures.reliability(tables["reliability"])
    return drawn
