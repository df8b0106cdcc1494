"""One training run, as a worker carries it out: the bundle's own workflow, with overrides."""

import contextlib
import gc
import io
import logging
import threading
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ignite.engine import Events
from monai.bundle import ConfigWorkflow

from cbm_components import __version__
from cbm_components.bundle.metadata import HEADS, METRICS, MODEL, PREDICTIONS
from cbm_components.errors import InputError, find_refusal, first_line
from cbm_components.files import write_text

_PILOT_SECONDS = 1.5
_PILOT_WARMUP_STEPS = 2
# torch's random generator belongs to the process, so runs in two threads of one worker would disturb each other.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Job:
    """All that a worker needs. `folder` is named after everything that decides the result."""

    folder: Path
    config_files: Sequence[str]
    overrides: Mapping[str, Any]
    threads: int
    keeps_model: bool
    version: str = __version__

    @property
    def weights(self) -> Path:
        return self.folder / (MODEL if self.keeps_model or (self.folder / MODEL).exists() else HEADS)

    @property
    def is_done(self) -> bool:
        return all(path.exists() for path in (self.folder / METRICS, self.folder / PREDICTIONS, self.weights))

    @property
    def error_log(self) -> Path:
        return self.folder.with_suffix(".log")


def open_workflow(config_files: Sequence[str], overrides: Mapping[str, Any]) -> ConfigWorkflow:
    """The bundle's training workflow, with its settings checked and nothing built yet."""
    with _without_notices():
        workflow = ConfigWorkflow(list(config_files), logging_file=False, **overrides)
    workflow.initialize()
    return workflow


def train(job: Job) -> str | None:
    """Train, and return why that failed, if it did."""
    printed = io.StringIO()
    try:
        with _running(job, printed):
            if not job.is_done:  # a scheduler repeats the work of a worker that it has lost
                _open(job).run()
    except Exception as error:  # whatever it is, the other runs go on
        write_text(job.error_log, printed.getvalue() + traceback.format_exc())
        return _reason(error)
    job.error_log.unlink(missing_ok=True)
    return None


class _TimedEnoughError(Exception):
    """Ends a pilot without the scoring that ends a run."""


def pilot(job: Job) -> float | str:
    """The seconds that the job would take, from a few timed steps, or else why it fails."""
    times: list[float] = []

    def note_step() -> None:
        times.append(time.perf_counter())
        if len(times) > _PILOT_WARMUP_STEPS and (times[-1] - times[0] > _PILOT_SECONDS or len(times) >= steps):
            raise _TimedEnoughError

    try:
        with _running(job, io.StringIO()), TemporaryDirectory() as folder:
            trainer = _open(replace(job, folder=Path(folder))).trainer
            steps = trainer.state.max_epochs * trainer.state.epoch_length
            trainer.add_event_handler(Events.ITERATION_COMPLETED, note_step)
            start = time.perf_counter()
            with contextlib.suppress(_TimedEnoughError):
                trainer.run()
    except Exception as error:  # as in a run
        return _reason(error)
    if not times:  # fitting the heads was the whole run
        return 0.5 + time.perf_counter() - start
    timed = times[_PILOT_WARMUP_STEPS - 1 :] if len(times) > _PILOT_WARMUP_STEPS else times
    # Building the workflow and scoring at the end cost about an epoch and half a second.
    step = (timed[-1] - timed[0]) / max(len(timed) - 1, 1)
    return 0.5 + times[0] - start + (steps + trainer.state.epoch_length) * step


def _reason(error: BaseException) -> str:
    if refusal := find_refusal(error):
        return str(refusal)
    while error.__cause__:  # MONAI's own message only says which part of the config it was at
        error = error.__cause__
    return f"{type(error).__name__}: {first_line(error)}"


def _open(job: Job) -> ConfigWorkflow:
    return open_workflow(job.config_files, {**job.overrides, "output_dir": str(job.folder), "overwrite": True})


@contextlib.contextmanager
def _running(job: Job, printed: io.StringIO) -> Iterator[None]:
    if job.version != __version__:
        raise InputError(f"A worker has cbm-components {__version__}, and the study {job.version}. Install the same.")
    with _ONE_AT_A_TIME, _without_notices(), contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        _spare_the_libraries_collection()
        torch.set_num_threads(job.threads)  # sums round differently with another number of threads
        yield


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """Each of hundreds of runs would repeat the same ones, and MONAI logs to the stdout that it found on import."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)


@cache
def _spare_the_libraries_collection() -> None:
    """Or each full garbage collection would walk all their objects, which takes longer than a quick run's epoch."""
    gc.freeze()
