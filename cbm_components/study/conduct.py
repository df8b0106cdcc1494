"""`cbm study`, from the study file to the report."""

import math
import sys
import textwrap
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from cbm_components.errors import InputError, first_line
from cbm_components.progress import progress_bar
from cbm_components.study.cohort import store_cohort
from cbm_components.study.design import Design
from cbm_components.study.evidence import Evidence
from cbm_components.study.experiments import select_lambda_d
from cbm_components.study.folder import COHORT, REPORT, RUNS, claimed
from cbm_components.study.grid import Grid, shared_overrides
from cbm_components.study.jobs import Job, open_workflow, pilot, train
from cbm_components.study.report import write_report
from cbm_components.study.spec import Spec
from cbm_components.study.workers import Workers, open_workers


def conduct(spec: Spec, *, dry_run: bool = False) -> None:
    """Train what is not yet trained, and write the report. If a run failed, raise `InputError` after that."""
    recipe = open_workflow(spec.config_files, shared_overrides(spec)).parser
    with open_workers(spec) as workers, claimed(spec):
        out = spec.output_dir.resolve()
        torch.manual_seed(spec.seed)  # a frozen backbone may have random weights
        grid = Grid(spec, recipe, store_cohort(recipe, out / COHORT, keep_pixels=spec.keep_models), out / RUNS)
        evidence = Evidence(grid)
        design = _design(evidence)
        _announce(grid, _with_likely_selection(evidence, design), workers)
        if dry_run:
            return
        failures = _train_all(grid.distinct_jobs(design.selection), workers, "Selecting lambda_d")
        lambda_d, selection = select_lambda_d(evidence, design)
        design = replace(design, lambda_d=lambda_d)
        jobs = grid.distinct_jobs(design.arms)
        failures |= _train_all([job for job in jobs if job.folder not in failures], workers, "Training")
        paragraphs = write_report(evidence, design, selection, failures)
    print(
        *(textwrap.fill(paragraph, 100) for paragraph in paragraphs), f"Report: {spec.output_dir / REPORT}", sep="\n\n"
    )
    if missing := sum(not job.is_done for job in jobs):
        raise InputError(
            f"{missing} of {len(jobs)} runs failed, as the report says. Run the study again to retry them."
        )


def _design(evidence: Evidence) -> Design:
    """The arms, once all that would spoil the report hours later has been refused."""
    spec = evidence.spec
    if evidence.test.labels[:, -1].unique().numel() < 2:
        raise InputError(
            f"The test split has {len(evidence.test)} lesions, and needs both benign and malignant ones. "
            "Mark more rows as test, or remove the split column to have it drawn."
        )
    _ = evidence.vlm_probabilities
    design = Design(spec, [0, *(fraction for fraction in spec.fractions if 0 in evidence.annotated_patients(fraction))])
    if not design.curves:
        raise InputError("At these fractions some fold has no annotation for the annotated prior. Add a larger one.")
    return design


def _with_likely_selection(evidence: Evidence, design: Design) -> Design:
    """Before the selection has run, any of its weights stands in for the winner: the runs are as many."""
    lambda_d, _ = select_lambda_d(evidence, design)
    return replace(
        design, lambda_d=design.selection[-1].lambda_d if design.selection and lambda_d is None else lambda_d
    )


def _announce(grid: Grid, design: Design, workers: Workers) -> None:
    jobs = grid.distinct_jobs(design.arms)
    waiting = [job for job in jobs if not job.is_done]
    _say(f"The study has {len(jobs)} runs ({', '.join(design.spec.experiments)}); {len(jobs) - len(waiting)} are done.")
    if not waiting:
        return
    # Of the study's main runs, so that a refusal that all would meet is told once.
    seconds = workers.executor.submit(pilot, grid.jobs_of(design.focus or design.arms[0])[0]).result()
    if isinstance(seconds, str):
        raise InputError(seconds)
    at_once = workers.at_once()
    total = tqdm.format_interval(seconds * math.ceil(len(waiting) / at_once))
    _say(f"Estimated time for the other {len(waiting)}: {total}, at about {seconds:.1f} s a run and {at_once} at once.")


def _train_all(jobs: Sequence[Job], workers: Workers, description: str) -> dict[Path, str]:
    """Train the jobs that are not done, and return why each that failed did."""
    futures = {workers.executor.submit(train, job): job for job in jobs if not job.is_done}
    failures = {}
    for future in progress_bar(description, as_completed(futures), total=len(futures), unit="run"):
        error, job = future.exception(), futures[future]
        if (
            reason := f"Its worker stopped, perhaps for lack of memory ({first_line(error)})."
            if error
            else future.result()
        ):
            failures[job.folder] = reason
            _say(f"\n{job.folder.name} failed: {reason}")
    return failures


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
