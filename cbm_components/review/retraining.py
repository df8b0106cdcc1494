"""Retraining runs: one at a time, each in a process and a numbered folder of its own."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbm_components.errors import ConflictError, InputError, NotFoundError
from cbm_components.files import json_text, read_json, write_text
from cbm_components.review.annotations import Annotations
from cbm_components.review.export import write_manifest, write_prior
from cbm_components.review.served import ServedModel
from cbm_components.review.store import ReviewStore
from cbm_components.review.store.records import Decision, Run, now

RETRAINED = "retrained"
JOB = "job.json"
PROGRESS = "progress.json"
OUTCOME = "outcome.json"
BUNDLE = "bundle"
LOG = "log.txt"

logger = logging.getLogger(__name__)


def next_number(folder: Path) -> int:
    """One more than the highest that names a folder in `folder`."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=0) + 1


def accepted_model(store: ReviewStore, original: ServedModel) -> ServedModel:
    """The retraining that was last accepted, or `original` if none was or its bundle is gone."""
    run = next((run for run, is_accepted in reversed(store.decisions(original.id)) if is_accepted), 0)
    try:
        return open_run(store, original, run)
    except InputError as error:
        logger.warning("Retraining %d was accepted, but the original model is served. %s", run, error)
        return original


def open_run(store: ReviewStore, original: ServedModel, run: int) -> ServedModel:
    if not run:
        return original
    if not (bundle := store.path.parent / RETRAINED / str(run) / BUNDLE).is_dir():
        raise NotFoundError(f"Its bundle {bundle} is missing. Restore that, or train again.")
    return ServedModel(bundle, run, original.reader)


class Retraining:
    """Every run starts from `original` and takes all reviews so far, so that no run depends on another.

    A run's folder may be deleted at any time. The run is then gone, but its number is never given again.
    """

    def __init__(self, annotations: Annotations, original: ServedModel, epochs: int | None) -> None:
        self.annotations, self.store, self.original, self.epochs = annotations, annotations.store, original, epochs
        self.folder = self.store.path.parent / RETRAINED
        self._process: subprocess.Popen | None = None
        self._job: dict[str, Any] = {}  # that of `_process`
        self._lock = threading.Lock()
        if (last := next_number(self.folder) - 1) > self._last_number():  # an earlier release noted none
            self.store.add(Run(last))

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def jobs(self) -> dict[int, dict[str, Any]]:
        """By run, oldest first."""
        found = [*map(_read_if_there, self.folder.glob(f"*/{JOB}")), self._job if self.is_running else {}]
        ours = (job for job in found if job.get("original") == self.original.id)
        return {job["run"]: job for job in sorted(ours, key=lambda job: job["run"])}

    def start(self, reader: str, served: ServedModel) -> int:
        cohort = self.annotations.cohort
        if not (cohort.has_diagnoses and cohort.with_role("train")):
            remedy = (
                "Export them, fill in the columns patient_id and malignant, and train on that manifest."
                if cohort.images
                else "Give it the columns patient_id and malignant, and rows outside the test split. Then start the "
                "server again."
            )
            raise InputError(f"{cohort.data} has no training rows with a diagnosis. {remedy}")
        with self._lock:
            if self.is_running:
                raise ConflictError(f"Run {self._job['run']} is still training. Wait for it, or cancel it.")
            self.store.add(Run(run := max(self._last_number() + 1, next_number(self.folder))))
            folder = self.folder / str(run)
            self._write_data(folder)
            job = {
                "run": run,
                "reader": reader,
                "start_ts": now(),
                "reviewed_lesions": len(self.annotations.current),
                "original": self.original.id,
                "compared_with": served.id,
                # A model recognizes a lesion by its position, so it would take these for new.
                "moved_patients": sorted({cohort[name].patient_id for name in cohort.former} & cohort.known),
            }
            write_text(folder / JOB, json_text(job))
            # -P, so that no file in the working directory can stand in for a library.
            command = [sys.executable, "-P", "-m", "cbm_components.review.retraining_job"]
            with (folder / LOG).open("wb") as log:
                self._process = subprocess.Popen(
                    [*command, folder, self.original.root, served.root, str(self.epochs or ""), str(os.getpid())],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # Out of the reach of Ctrl-C, on POSIX and on Windows. Each ignores the other's way.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            self._job = job
            return run

    def cancel(self) -> None:
        with self._lock:
            if self._process and self.is_running:
                self._process.kill()
                self._process.wait()
                if not (outcome := self.folder / str(self._job["run"]) / OUTCOME).exists():
                    write_text(outcome, json_text({"status": "STOPPED", "end_ts": now()}))

    def status(self, run: int) -> dict[str, Any]:
        """A run in MONAI Label's terms: its `status` is RUNNING, DONE, STOPPED or ERROR."""
        with self._lock:
            is_running, jobs = self.is_running and run == self._job["run"], self.jobs()
        if run not in jobs:
            raise NotFoundError(f"There is no run {run} of this model. The runs are {list(jobs)}.")
        folder = self.folder / str(run)
        progress = _read_if_there(folder / PROGRESS) or {"stage": "Starting", "share": 0}
        running: dict[str, Any] = {"status": "RUNNING", "details": [progress["stage"]]}
        interrupted = {"status": "ERROR", "details": [f"It was interrupted; see {folder / LOG}. Start it again."]}
        outcome = running if is_running else _read_if_there(folder / OUTCOME) or interrupted
        can_serve = outcome["status"] == "DONE" and (folder / BUNDLE).is_dir()
        return {"id": str(run), **jobs[run], "progress": progress, "details": [], **outcome, "can_serve": can_serve}

    def _last_number(self) -> int:
        return max([0, *(one.run for one in self.store.all(Run)), *(one.run for one in self.store.all(Decision))])

    def _write_data(self, folder: Path) -> None:
        """No test patient goes in. Nor does a lone correction validate: it would count against the served model."""
        annotations, cohort = self.annotations, self.annotations.cohort
        cohort.divide_again()
        lesions = [
            *map(annotations.labeled, cohort.with_role("train")),
            *map(annotations.completely_read, cohort.with_role("validation")),
        ]
        write_manifest(folder, cohort, [replace(lesion, split="train") for lesion in lesions], {})
        write_prior(folder, annotations, self.original.model.bundle)


def _read_if_there(path: Path) -> dict[str, Any]:
    with suppress(InputError):
        return read_json(path)
    return {}
