"""One evaluation from start to end, for `cbm evaluate`, for Python and for `evaluate.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import METRICS, PREDICTIONS
from cbm_components.bundle.recipe import Options
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.flags import check_flags
from cbm_components.data.manifest import find_manifest
from cbm_components.data.task.definition import Task, read_task
from cbm_components.evaluation import output, wording
from cbm_components.evaluation.advice import recalibration_advice
from cbm_components.evaluation.cohort import Cohort, LeftOut, read_cohort
from cbm_components.evaluation.findings import Findings, Plan
from cbm_components.evaluation.own_columns import OwnColumns
from cbm_components.evaluation.request import Request, column_names
from cbm_components.explain.model import Model, load_model
from cbm_components.files import csv_text, json_text
from cbm_components.shipped import find_bundle
from cbm_components.training.predictions import Predictions
from cbm_components.training.recalibration import write_recalibrated


def evaluate(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    by: str | Sequence[str] | None = None,
    per: str = "lesion",
    compare: str | None = None,
    split: str | None = None,
    recalibrate_to: str | Path | None = None,
    cohort_label_meaning: str | None = None,
    pixel_mm: float | None = None,
    cache_dir: str | Path | None = None,
    device: str | None = None,
    allow_flagged: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`cbm evaluate`: write the report, its figures and its tables into `out`, and return what `metrics.json` holds."""
    given = {"split": split, "pixel_mm": pixel_mm, "cache_dir": cache_dir, "recalibrate_to": recalibrate_to}
    options = Options.check({name: value for name, value in given.items() if value is not None}, "evaluate", "--")
    request = Request(
        model=str(model),
        data=str(data),
        out=str(Path(out)),
        split=split,
        by=column_names(by),
        per=per,
        compare=compare,
        pixel_mm=options.pixel_mm,
        allow_flagged=allow_flagged,
        overwrite=overwrite,
        recalibrate_to=options.recalibrate_to,
        label_meaning=cohort_label_meaning,
    )
    own = _check(request, read_task(find_bundle(model)))
    loaded = load_model(model, device)
    cohort = read_cohort(loaded, find_manifest(data), request, cache_dir)
    findings = _predict(loaded, Plan(request, cohort, own))
    metrics = describe(findings)
    write_results(findings, metrics)
    return metrics


def write_evaluation(
    *,
    model: Model,
    cohort: LesionDataset,
    split: str = "test",
    batch_size: int = 32,
    allow_flagged: bool = False,
    output_dir: str | None = None,
    overwrite: bool = False,
    recalibrate_to: str | None = None,
    label_meaning: str | None = None,
    dataset_dir: str | None = None,
    pixel_mm: float | None = None,
    by: str | Sequence[str] | None = None,
    per: str = "lesion",
    compare: str | None = None,
) -> None:
    """Print a split's scores as JSON. With `output_dir`, also write there all that `cbm evaluate` does.

    With `recalibrate_to`, also write there a copy of the bundle that is calibrated on these lesions, whose label means
    `label_meaning`. The scores are those of the bundle as it was. `dataset_dir` is the manifest that `cohort` was read
    from, for its own columns, and `pixel_mm` what it was read with.
    """
    request = Request(
        model=str(model.bundle.root),
        data=dataset_dir and str(dataset_dir),
        out=output_dir and str(output_dir),
        split=split,
        by=column_names(by),
        per=per,
        compare=None if compare is None else str(compare),
        pixel_mm=pixel_mm,
        allow_flagged=allow_flagged,
        overwrite=overwrite,
        recalibrate_to=recalibrate_to,
        label_meaning=label_meaning,
    )
    own = _check(request, model.bundle.task)
    findings = _predict(model, Plan(request, Cohort.select(model, cohort, split), own), batch_size)
    metrics = describe(findings)
    output.print_metrics(metrics, split)  # first, so that a full disk does not cost the result
    write_results(findings, metrics)


def describe(findings: Findings) -> dict[str, Any]:
    """What `metrics.json` holds."""
    model, request, advice = findings.model, findings.plan.request, recalibration_advice(findings)
    cautions, last = wording.cautions(findings), advice.reason
    if request.recalibrate_to:
        last = f"A recalibrated copy is in {request.recalibrate_to}. These scores are those of the model as it was."
    words = {
        "cautions": cautions,
        "summary": [*cautions, *wording.summary(findings), last],
        "methods": wording.methods(findings),
        "recalibration": {**advice._asdict(), "command": request.recalibration_command if advice.is_advised else None},
    }
    scores = output.scores_of(model.bundle.identity, model, findings.plan.cohort.split, findings.predictions)
    return scores | {"report": words | output.plain(findings.tables)}


def write_results(findings: Findings, metrics: dict[str, Any]) -> None:
    if not (out := findings.plan.request.out):
        return
    from cbm_components.evaluation.report import report_files  # Matplotlib is slow to import

    files = {PREDICTIONS: output.predictions_csv(findings), METRICS: json_text(metrics)}
    if left_out := findings.plan.cohort.left_out:
        files[output.LEFT_OUT] = csv_text(LeftOut._fields, (row._asdict() for row in left_out))
    output.write_folder(Path(out), files | report_files(findings, metrics["report"]))


def _check(request: Request, task: Task) -> OwnColumns | None:
    manifest = find_manifest(request.data) if request.data else None
    if request.out:
        output.check_folder(Path(request.out), manifest, overwrite=request.overwrite)
    if not manifest:
        return None
    own = OwnColumns(manifest, task)
    for column in request.columns:
        own.name(column)
    return own


def _predict(model: Model, plan: Plan, batch_size: int = 32) -> Findings:
    request = plan.request
    predictions = Predictions.of(model.network, plan.cohort.lesions, "Predicting", batch_size).flagged_by(
        model.outliers
    )
    check_flags(
        predictions.dataset.warnings, allow_flagged=request.allow_flagged, calibrated_on=model.info.calibration_lesions
    )
    if request.recalibrate_to:
        write_recalibrated(Path(request.recalibrate_to), model, predictions, request.label_meaning)
    return Findings(model, plan, predictions)
