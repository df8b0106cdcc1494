"""The first member as a whole bundle. The ensemble takes its configs, its backbone and its reference from that."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.data.dataset import LesionDataset
from cbm_components.model.weights import read_tensors
from cbm_components.study.jobs import Job
from cbm_components.training.train import open_training_config


def whole_bundle(job: Job, cohort: LesionDataset, scratch: Path) -> tuple[Path, LesionDataset]:
    """Its folder, and the study's `cohort` with its crops. A frozen run is finished again, in `scratch`."""
    config = open_training_config(job.spec.bundle, job.spec.recipe, {**job.options, "output_dir": str(scratch)})
    if not config.settings.recipe.frozen:
        return job.folder, cohort
    network = config["network"]  # before all else, so that a random backbone is drawn as it was for the features
    network.load_state_dict(network.state_dict() | read_tensors(job.weights))
    with _without_logs():
        config.provide("cohort", cohort := cohort if cohort.images.numel() else _with_crops(cohort, config))
        run = config["training_run"]
        run.reads_negatives = True
        run.finish({})
    return scratch, cohort


@contextmanager
def _without_logs() -> Iterator[None]:
    """They would repeat the study's flags, and speak of one fold and of the scratch folder."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _with_crops(cohort: LesionDataset, config: OpenConfig) -> LesionDataset:
    """The manifest's rows may have changed places since the features were stored."""
    read = config["cohort"]
    row_of = {case.case_id: row for row, case in enumerate(cohort.cases)}
    return replace(cohort.of_rows([row_of[case.case_id] for case in read.cases]), images=read.images)
