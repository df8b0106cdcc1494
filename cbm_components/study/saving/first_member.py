"""The first member as a whole bundle. The ensemble takes its configs, its backbone and its reference from that."""

import logging
from dataclasses import replace
from pathlib import Path

from cbm_components.bundle.metadata import METRICS, MODEL
from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.data.dataset import LesionDataset
from cbm_components.files import read_json
from cbm_components.model.weights import read_tensors
from cbm_components.study.jobs import Job
from cbm_components.training.run import TrainingRun
from cbm_components.training.train import open_training_config


def whole_bundle(job: Job, cohort: LesionDataset, scratch: Path) -> tuple[Path, LesionDataset]:
    """The run's folder, or `scratch` if it kept only its heads, and the study's `cohort` with its crops."""
    config = open_training_config(job.spec.bundle, job.spec.recipe, {**job.options, "output_dir": str(scratch)})
    # Before all else, so that a backbone with no published weights is drawn as it was for the features.
    network = None if job.weights == job.folder / MODEL else config["network"]
    cohort = cohort if cohort.images.numel() else _with_crops(cohort, config)
    if network is None:
        return job.folder, cohort
    network.load_state_dict(network.state_dict() | read_tensors(job.weights))
    config.provide("cohort", cohort)
    metrics, log = read_json(job.folder / METRICS), logging.getLogger(TrainingRun.__module__)
    was_disabled, log.disabled = log.disabled, True  # it would speak of one fold, and of the scratch folder
    try:
        config["training_run"].finish({name: metrics[name] for name in ("epochs_run", "epoch_kept")})
    finally:
        log.disabled = was_disabled
    return scratch, cohort


def _with_crops(cohort: LesionDataset, config: OpenConfig) -> LesionDataset:
    """The manifest's rows may have changed places since the features were stored."""
    read = config["cohort"]
    row_of = {case.case_id: row for row, case in enumerate(cohort.cases)}
    return replace(cohort.of_rows([row_of[case.case_id] for case in read.cases]), images=read.images)
