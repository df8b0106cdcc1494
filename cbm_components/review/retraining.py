"""Retraining runs: one at a time, each in a process and a numbered folder of its own."""

import os
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbm_components.errors import ConflictError, InputError, NotFoundError
from cbm_components.files import json_text, read_json, write_text
from cbm_components.review.annotations import Annotations
from cbm_components.review.export import write_manifest, write_prior
from cbm_components.review.served import ServedModel
from cbm_components.review.store import now

JOB = "job.json"
PROGRESS = "progress.json"
OUTCOME = "outcome.json"
BUNDLE = "bundle"
LOG = "log.txt"


def next_number(folder: Path) -> int:
    """One more than the highest that names a folder in `folder`."""
    return max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=0) + 1


class Retraining:
    """Every run starts from `original` and takes all reviews so far, so that no run depends on another."""

    def __init__(self, folder: Path, annotations: Annotations, original: ServedModel, epochs: int | None) -> None:
        self.folder, self.annotations, self.original, self.epochs = folder, annotations, original, epochs
        jobs = [read_json(path) for path in folder.glob(f"*/{JOB}")]
        self.runs = sorted(job["run"] for job in jobs if job["original"] == original.id)
        self._process: subprocess.Popen | None = None
        self._lock = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, reader: str, served: ServedModel) -> int:
        cohort = self.annotations.cohort
        if not (cohort.has_diagnoses and cohort.with_role("train")):
            raise InputError(
                f"{cohort.manifest} has no training rows with a diagnosis. Give it the columns patient_id and "
                "malignant, and rows outside the test split. Then start the server again."
            )
        with self._lock:
            if self.is_running:
                raise ConflictError(f"Run {self.runs[-1]} is still training. Wait for it, or cancel it.")
            run = next_number(self.folder)
            folder = self.folder / str(run)
            self._write_data(folder)
            job = {
                "run": run,
                "reader": reader,
                "start_ts": now(),
                "reviewed_lesions": len(self.annotations.current),
                "original": self.original.id,
                "compared_with": served.id,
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
            self.runs.append(run)
            return run

    def cancel(self) -> None:
        with self._lock:
            if self._process and self.is_running:
                self._process.kill()
                self._process.wait()
                if not (outcome := self.folder / str(self.runs[-1]) / OUTCOME).exists():
                    write_text(outcome, json_text({"status": "STOPPED", "end_ts": now()}))

    def status(self, run: int) -> dict[str, Any]:
        """A run in MONAI Label's terms: its `status` is RUNNING, DONE, STOPPED or ERROR."""
        if run not in self.runs:
            raise NotFoundError(f"There is no run {run} of this model. The runs are {self.runs}.")
        folder = self.folder / str(run)
        with self._lock:
            is_running = self.is_running and run == self.runs[-1]
        progress = read_json(folder / PROGRESS) if (folder / PROGRESS).exists() else {"stage": "Starting", "share": 0}
        if is_running:
            outcome = {"status": "RUNNING", "details": [progress["stage"]]}
        elif (folder / OUTCOME).exists():
            outcome = read_json(folder / OUTCOME)
        else:
            outcome = {"status": "ERROR", "details": [f"It was interrupted; see {folder / LOG}. Start it again."]}
        return {"id": str(run), **read_json(folder / JOB), "progress": progress, "details": [], **outcome}

    def _write_data(self, folder: Path) -> None:
        """No test patient goes in. Nor does a lone correction validate: it would count against the served model."""
        annotations, cohort = self.annotations, self.annotations.cohort
        lesions = [
            *map(annotations.labeled, cohort.with_role("train")),
            *map(annotations.completely_read, cohort.with_role("validation")),
        ]
        write_manifest(folder, cohort, [replace(lesion, split="train") for lesion in lesions], {})
        write_prior(folder, annotations, self.original.model.bundle)
