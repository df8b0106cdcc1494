"""An evaluation's folder, its `metrics.json` and its tables."""

import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbm_components.bundle.metadata import METRICS, PREDICTIONS, RECORD
from cbm_components.errors import InputError
from cbm_components.evaluation.findings import Findings
from cbm_components.explain.model import Model
from cbm_components.files import csv_text, json_text, write_text
from cbm_components.reporting.cells import flattened
from cbm_components.spelling import column_key
from cbm_components.training.predictions import Predictions, prediction_rows

REPORT = "report.html"
LEFT_OUT = "left_out.csv"
FIGURES = {name: f"figures/{name}.svg" for name in ("roc", "calibration", "net_benefit", "subgroups", "concepts")}
_FILES = (METRICS, PREDICTIONS, REPORT, LEFT_OUT, *FIGURES.values())
_OTHER_RESULTS = {RECORD: "a trained run", "study.json": "a study"}
_OWN_PREFIX = "manifest_"

logger = logging.getLogger(__name__)


def check_folder(out: Path, manifest: Path | None, *, overwrite: bool) -> None:
    """Before any work, so that none is in vain."""
    existing = next(folder for folder in (out / "figures", *(out.absolute() / "figures").parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write in {out}, since {existing} is no writable folder. Choose another folder.")
    for path in filter(Path.exists, (out / name for name in _FILES)):
        if manifest and path.samefile(manifest):
            raise InputError(f"The results would replace the manifest, {path}. Choose another folder for them.")
        if not overwrite:
            raise InputError(f"{path} exists. Choose another folder for the results, or pass --overwrite true.")
    for mark, kind in _OTHER_RESULTS.items():
        if (out / mark).exists():
            raise InputError(f"{out} holds {kind}, whose own scores would be lost. Choose another folder.")


def write_folder(out: Path, files: Mapping[str, str]) -> None:
    """What an earlier evaluation wrote goes first, so that a full disk leaves no mixture of two."""
    for name in _FILES:
        (out / name).unlink(missing_ok=True)
    for name, text in files.items():
        write_text(out / name, text)


def scores_of(identity: dict[str, Any], model: Model, split: str, predictions: Predictions) -> dict[str, Any]:
    """The keys that `metrics.json` shares with a training run's."""
    scores = predictions.scores(model.info.threshold)
    return {**identity, "trained_on_phantoms": model.bundle.metadata["trained_on_phantoms"], split: scores}


def print_metrics(metrics: dict[str, Any], split: str) -> str:
    sys.stdout.write(text := json_text(metrics))
    if caution := metrics[split]["caution"]:
        logger.warning("These scores: %s", caution)
    return text


def plain(tables: Any) -> Any:
    """As JSON can hold them, with each estimate under the names that a study's tables give it."""
    if isinstance(tables, dict):
        return flattened({name: plain(value) for name, value in tables.items()})
    return list(map(plain, tables)) if isinstance(tables, list) else tables


def predictions_csv(findings: Findings) -> str:
    """A run's table, then the labels and pooled scores that were used, and then the manifest's own columns."""
    plan, dataset = findings.plan, findings.predictions.dataset
    names, rows = prediction_rows({plan.cohort.split: findings.predictions})
    columns = {name: [row[name] for row in rows] for name in names}
    added: dict[str, list] = {
        "patient_id": [case.patient_id for case in dataset.cases],
        "malignant": list(map(int, dataset.diagnoses)),
    }
    if len(plan.lesions) < len(rows):
        added["pooled_malignancy"] = findings.lesions.malignancy[plan.lesions.owners].round(8).tolist()
    if plan.units is plan.patients:
        added["patient_malignancy"] = findings.sample.malignancy[plan.units.owners].round(8).tolist()
    columns |= {name: cells for name, cells in added.items() if name not in columns}
    order = list(range(len(rows)))
    if own := plan.own:
        _add_own(columns, {name: own.cells(name, plan.case_ids) for name in own.names})
        order.sort(key=lambda row: own.row_number(plan.case_ids[row]))
    return csv_text(list(columns), ({name: cells[row] for name, cells in columns.items()} for row in order))


def _add_own(columns: dict[str, list], own: Mapping[str, list[str]]) -> None:
    """A column with a name of ours gets a prefix, unless it also has the same cells."""
    ours = {column_key(name): name for name in columns}
    taken = {*ours, *map(column_key, own)}
    for name, cells in own.items():
        if column_key(name) in ours:
            if name in columns and cells == list(map(str, columns[name])):
                continue
            while column_key(name) in taken:
                name = _OWN_PREFIX + name
            taken.add(column_key(name))
        columns[name] = cells
