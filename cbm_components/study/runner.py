"""`cbm study`, from the study file to the report."""

import math
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cbm_components.bundle.configs import prior_file
from cbm_components.bundle.metadata import MANUAL_PRIOR
from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.errors import InputError, first_line
from cbm_components.model.priors import read_partial_prior, read_prior
from cbm_components.progress import progress_bar
from cbm_components.spelling import command_line
from cbm_components.study.cohort import store_cohort
from cbm_components.study.design import Design
from cbm_components.study.experiments import select_lambda_d
from cbm_components.study.folder import (
    COHORT,
    REPORT,
    RUNS,
    claimed,
    record_finish,
    with_its_own_defaults,
    with_own_copies,
)
from cbm_components.study.grid import Grid, shared_options
from cbm_components.study.jobs import Job, carry_out, pilot
from cbm_components.study.report import write_report
from cbm_components.study.report.answer import shortage
from cbm_components.study.saving.choice import chosen_arm, lacks_backbones, name_of, offer
from cbm_components.study.saving.pooled_bundle import write_pooled_bundle
from cbm_components.study.scorer import StudyScorer
from cbm_components.study.spec import Spec
from cbm_components.study.workers import Workers, open_workers
from cbm_components.training.drawn import drawings_used
from cbm_components.training.train import open_training_config

_WIDTH = 100


def run_study(spec: Spec, *, dry_run: bool = False, command: str = "cbm study STUDY.yaml") -> None:
    """Train what is not yet trained, and write the report. If a run failed, raise `InputError` after that.

    `command` is the one that names this study, which the answer repeats.
    """
    spec = _checked(spec)
    with open_workers(spec) as workers, claimed(spec):
        scorer, design, _ = _open(spec)
        grid = scorer.grid
        if design.focus and (warning := shortage(scorer)):
            _say(textwrap.fill(warning, _WIDTH))
        _announce(grid, _with_likely_selection(scorer, design), workers)
        if dry_run:
            return
        failures = _train_all(grid.distinct_jobs(design.selection), workers, "Selecting lambda_d")
        lambda_d, selection = select_lambda_d(scorer, design)
        design = replace(design, lambda_d=lambda_d)
        jobs = grid.distinct_jobs(design.arms)
        failures |= _train_all([job for job in jobs if job.folder not in failures], workers, "Training")
        paragraphs = write_report(scorer, design, selection, failures)
        record_finish(spec, grid.cohort.path)
    saving = command_line([str(spec.output_dir / "model")])
    _answer(
        [*paragraphs, offer(grid, design)], f"  {command} --save_model {saving}", f"Report: {spec.output_dir / REPORT}"
    )
    if missing := sum(not job.is_done for job in jobs):
        raise InputError(
            f"{missing} of {len(jobs)} runs failed, as the report says. Run the study again to retry them."
        )


def save_model(spec: Spec, out: Path, method: str | None = None, fraction: float | None = None) -> None:
    """Write one model of the study as a bundle, by default the focus. Of the runs, it trains only what that lacks.

    A fold that fails is left out, as it is in the report, and `InputError` is raised once the bundle is written.
    """
    if out.exists():
        raise InputError(f"{out} exists. Give --save_model a new folder.")
    with claimed(spec := _checked(spec)):
        scorer, design, device = _open(spec)
        if chosen_arm(design, method, fraction).method == "hybrid":
            design = _with_selection(scorer, design)
        arm = chosen_arm(design, method, fraction)
        if lacks_backbones(scorer.grid, arm):
            raise InputError(
                f"The runs of {name_of(arm)} tune their backbones, and do not keep them. Set keep_models: true in the "
                "study file, and run this command again. It then trains that model's folds again."
            )
        jobs = scorer.grid.jobs_of(arm)
        failures = _train_missing(jobs, spec, "Training")
        if len(failures) == len(jobs):
            raise InputError(
                f"Every fold of {name_of(arm)} failed, so there is nothing to save. See {jobs[0].folder}.log."
            )
        paragraphs = write_pooled_bundle(scorer, arm, out, device)
    _answer([f"Saved {name_of(arm)}. {paragraphs[0]}", *paragraphs[1:]], f"Model: {out}")
    if failures:
        raise InputError(
            f"{len(failures)} of {len(jobs)} folds failed, and {out} pools the others. To retry them, run this command "
            "again with a new folder."
        )


def _checked(spec: Spec) -> Spec:
    if (earlier := with_its_own_defaults(spec)) != spec:
        _say(f"{spec.output_dir} keeps the defaults of the release that began it. For today's, give a new output_dir.")
    _check_files(earlier)
    return earlier


def _open(spec: Spec) -> tuple[StudyScorer, Design, str]:
    """Read the cohort of a study whose folder is claimed. The last is the device that this process is to use."""
    out, fixed = spec.output_dir.resolve(), with_own_copies(spec)
    with _options_as_settings():
        config = open_training_config(fixed.bundle, spec.recipe, shared_options(fixed))
        cohort = store_cohort(config, out / COHORT, keep_pixels=spec.keep_models)
    scorer = StudyScorer(Grid(fixed, config.settings.config, cohort, out / RUNS), config["preprocessing"].modality)
    return scorer, _design(scorer, config), config.settings.local.device


def _check_files(spec: Spec) -> None:
    """Refuse a wrong setting or prior before any image is read, and name the user's file, not the study's copy."""
    with _options_as_settings():
        settings = open_training_config(spec.bundle, spec.recipe, shared_options(spec)).settings
    concepts = settings.recipe.concepts
    drawings_used(settings)  # refuses a misspelt drawing
    for prior in dict.fromkeys(arm.prior for arm in Design(spec).arms if arm.method == "hybrid"):
        try:
            if path := prior_file(prior, spec.bundle):
                read_prior(path, concepts, 0.5)
            elif prior == "updated":
                read_partial_prior(spec.bundle / MANUAL_PRIOR, concepts)
        except InputError as error:
            if prior == spec.prior:
                raise
            raise InputError(
                f"{error}\nThe experiments sweep, priors and drift also try the bundle's manual prior. Write that file "
                "for your concepts, or leave them out."
            ) from error


@contextmanager
def _options_as_settings() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not re.search(r"--\w", str(error)):
            raise
        raise InputError(f"{error}\nIn a study file, an option is a key under `settings:`, with no --.") from error


def _design(scorer: StudyScorer, config: OpenConfig) -> Design:
    """The arms, once all that would spoil the report hours later has been refused."""
    spec = scorer.spec
    if scorer.test.labels[:, -1].unique().numel() < 2:
        raise InputError(
            f"The test split has {len(scorer.test)} lesions, and needs both benign and malignant ones. "
            "Mark more rows as test, or remove the split column to have it drawn."
        )
    recipe, ablates = config.settings.recipe, bool({"ablations", "drift"} & {*spec.experiments})
    if ablates and not (recipe.prior_init and recipe.lambda_r):
        raise InputError(
            "The ablations and drift experiments remove the prior start and the anchor, but prior_init or lambda_r "
            "has one off already. Drop that setting, or those experiments."
        )
    _ = scorer.vlm_probabilities
    unannotated = [fraction for fraction in (0, *spec.fractions, 1) if 0 in scorer.annotated_patients(fraction)]
    share = len(scorer.development.annotated_patients) / len(scorer.development.patients)
    # The heads of a random backbone are left to the epochs.
    fits_heads = ablates and (recipe.frozen or (recipe.fit_heads and config["network"].backbone.is_trained))
    needs_annotation = spec.prior == "updated" or "priors" in spec.experiments
    if needs_annotation:
        stated = read_partial_prior(spec.bundle / MANUAL_PRIOR, recipe.concepts)
        needs_annotation = bool(stated.isnan().all()) and not recipe.init_from
    design = Design(
        spec,
        unannotated,
        share,
        start_matters=not fits_heads,
        has_drawings=bool(drawings_used(config.settings)),
        needs_annotation=needs_annotation,
    )
    if not design.curves:
        raise InputError(
            f"At these fractions some fold has no annotation for the {spec.prior} prior to count. Add a larger one, "
            "or write a manual prior."
        )
    return design


def _with_likely_selection(scorer: StudyScorer, design: Design) -> Design:
    """Before the selection has run, any of its weights stands in for the winner: the runs are as many."""
    lambda_d, _ = select_lambda_d(scorer, design)
    if lambda_d is None and design.selection:
        lambda_d = design.selection[-1].lambda_d
    return replace(design, lambda_d=lambda_d)


def _with_selection(scorer: StudyScorer, design: Design) -> Design:
    """Selecting reads only scores, so `keep_models` is no reason to train the sweep again."""
    grid, spec = scorer.grid, scorer.spec.model_copy(update={"keep_models": False})
    scorer = StudyScorer(Grid(spec, grid.config, grid.cohort, grid.folder), scorer.modality)
    _train_missing(scorer.grid.distinct_jobs(design.selection), spec, "Selecting lambda_d")
    return replace(design, lambda_d=select_lambda_d(scorer, design)[0])


def _announce(grid: Grid, design: Design, workers: Workers) -> None:
    jobs = grid.distinct_jobs(design.arms)
    waiting = [job for job in jobs if not job.is_done]
    experiments = ", ".join(design.spec.experiments)
    _say(f"Runs in this study ({experiments}): {len(jobs)}. Done already: {len(jobs) - len(waiting)}.")
    if not waiting:
        return
    # Of the study's main runs, so that a refusal that all would meet is told once.
    seconds = _outcome(workers.executor.submit(pilot, grid.jobs_of(design.focus or design.arms[0])[0]))
    if isinstance(seconds, str):
        raise InputError(f"A trial of the first steps failed, so no run was started. {seconds}")
    at_once = workers.at_once()
    total = tqdm.format_interval(seconds * math.ceil(len(waiting) / at_once))
    _say(f"Estimated time for the other {len(waiting)}: {total}, at about {seconds:.1f} s a run and {at_once} at once.")


def _train_all(jobs: Sequence[Job], workers: Workers, description: str) -> dict[Path, str]:
    """Train the jobs that are not done, and return why each that failed did."""
    futures = {workers.executor.submit(carry_out, job): job for job in jobs if not job.is_done}
    failures = {}
    for future in progress_bar(description, as_completed(futures), total=len(futures), unit="run"):
        if reason := _outcome(future):
            failures[futures[future].folder] = reason
            _say(f"\n{futures[future].folder.name} failed: {reason}")
    return failures


def _train_missing(jobs: Sequence[Job], spec: Spec, description: str) -> dict[Path, str]:
    """With none missing it needs no worker, so a finished study outlives its cluster."""
    if all(job.is_done for job in jobs):
        return {}
    with open_workers(spec) as workers:
        return _train_all(jobs, workers, description)


def _outcome(future: Future) -> Any:
    """A worker's answer, or else a sentence on why it gave none."""
    if future.cancelled():
        raise InputError("The Dask scheduler has gone away. Start it, and run the study again to resume.")
    if error := future.exception():
        return f"Its worker stopped, perhaps for lack of memory ({first_line(error)}). Try fewer workers."
    return future.result()


def _answer(paragraphs: Sequence[str], *lines: str) -> None:
    print(*(textwrap.fill(paragraph, _WIDTH) for paragraph in paragraphs), *lines, sep="\n\n")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
