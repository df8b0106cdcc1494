"""A study's test split and finished runs, scored on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cbm_components.bundle.metadata import METRICS, PREDICTIONS
from cbm_components.bundle.migration import read_metadata
from cbm_components.bundle.model_info import concept_term, stored_answer_weights
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import Partition, patients_with
from cbm_components.data.table import read_table
from cbm_components.data.task.definition import read_task
from cbm_components.errors import InputError
from cbm_components.files import read_json
from cbm_components.model.priors import ConceptPrior
from cbm_components.model.weights import read_tensors
from cbm_components.reporting.scores import LEAST_PATIENTS, Scores
from cbm_components.spelling import column_key
from cbm_components.study.design import Arm
from cbm_components.study.grid import Grid
from cbm_components.study.jobs import Job
from cbm_components.training.start import leakage_record_of
from cbm_components.training.statistics import Bootstrap, Estimate

LEAST_ANNOTATED = 2 * LEAST_PATIENTS  # test patients, for any concept score to have one
STORED_PRECISION = 1e-8  # of a run's table of predictions
_LEAST_LABELS = 100  # of a concept, in each diagnosis


def read_probabilities(path: Path, case_ids: Sequence[str], concepts: Sequence[str]) -> np.ndarray:
    """From a prediction table, an array of shape (cases, concepts + 1) with the malignancy last."""
    table = read_table(path, "case_id")
    columns = [*map(column_key, concepts), "malignancy"]
    if missing := [name for name in columns if name not in table.columns]:
        raise InputError(f"{path} lacks the columns {', '.join(missing)}. Give it one probability a concept.")
    rows = {row["case_id"]: row for row in table.rows.values()}
    if len(rows) < len(table.rows):
        raise InputError(f"{path} has a case_id twice. Give it one row a lesion.")
    probabilities = np.empty((len(case_ids), len(columns)))
    for index, case_id in enumerate(case_ids):
        if (row := rows.get(case_id) or rows.get(f"'{case_id}")) is None:  # as it is kept from being a formula
            raise InputError(f"{path} has no row for the test lesion {case_id!r}. Predict the whole test split.")
        cells = [row[name].replace(",", ".") if table.decimal_comma else row[name] for name in columns]
        try:
            probabilities[index] = cells
        except ValueError:
            probabilities[index] = np.nan
        if not ((probabilities[index] >= 0) & (probabilities[index] <= 1)).all():
            raise InputError(f"{path} has {cells} for {case_id!r}. Give probabilities from 0 to 1.")
    return probabilities


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fold models of one arm that have finished. As in the paper, their probabilities are averaged."""

    jobs: Sequence[Job]
    case_ids: Sequence[str]
    concepts: Sequence[str]

    @cached_property
    def metrics(self) -> list[dict[str, Any]]:
        return [read_json(job.folder / METRICS) for job in self.jobs]

    @cached_property
    def by_fold(self) -> np.ndarray:
        """Shape (folds, lesions, concepts + 1). A black box's concepts are NaN."""
        stack = np.full((len(self.jobs), len(self.case_ids), len(self.concepts) + 1), np.nan)
        for fold, job in zip(stack, self.jobs, strict=True):
            concepts = () if job.options["method"] == "blackbox" else self.concepts
            try:
                fold[:, -len(concepts) - 1 :] = read_probabilities(job.folder / PREDICTIONS, self.case_ids, concepts)
            except InputError as error:
                raise InputError(f"The {PREDICTIONS} of {job.folder} is damaged. Delete it to train again.") from error
        return stack

    @property
    def probabilities(self) -> np.ndarray:
        """Shape (lesions, concepts + 1), and all NaN if no fold has finished."""
        return self.by_fold.mean(axis=0) if self.jobs else np.full(self.by_fold.shape[1:], np.nan)

    @cached_property
    def heads(self) -> tuple[np.ndarray, np.ndarray]:
        """The calibrated diagnosis heads: weights of shape (folds, 1, concepts) and biases of shape (folds, 1)."""
        weights, biases = [], []
        for tensors in (read_tensors(job.weights) for job in self.jobs):
            weights.append(tensors["logit_scale"] * tensors["diagnosis_head.weight"])
            biases.append(tensors["logit_scale"] * tensors["diagnosis_head.bias"] + tensors["logit_shift"])
        return np.stack(weights).astype(float), np.stack(biases).astype(float)

    @cached_property
    def answer_weights(self) -> np.ndarray:
        """In the shape of the heads' weights."""
        stored = [stored_answer_weights(metrics, self.concepts) for metrics in self.metrics]
        return np.array([[[weights[name] for name in self.concepts]] for weights in stored])

    def mean_metric(self, section: str, name: str) -> float:
        """The mean over folds of one value in `metrics.json`, or NaN."""
        values = [metrics[section][name] for metrics in self.metrics if metrics[section][name] is not None]
        return float(np.mean(values)) if values else np.nan


class StudyScorer:
    """All that the tables are made from.

    Attributes:
        development: The diagnosed lesions outside the test split, with every label that they have.
        labels: The test split's, of shape (lesions, concepts + 1).
    """

    def __init__(self, grid: Grid, modality: str) -> None:
        self.grid, self.spec, self.modality = grid, grid.spec, modality
        cohort = grid.cohort.lesions
        self._labels_only = LesionDataset(cohort.cases, cohort.concepts, cohort.labels[:, :0], cohort.labels)
        self._start_record = leakage_record_of(grid.config.get("init_from"))
        self.partitions = cache(self._partitions)
        self.test = self.partitions(1)[0].test
        held_out = patients_with("test", self.partitions(1)[0].roles)
        self.development = self._labels_only.of_patients(cohort.patients - held_out).diagnosed()
        self.concepts = list(cohort.concepts)
        task, descriptions = (
            read_task(self.spec.bundle),
            read_metadata(self.spec.bundle).get("concept_descriptions", {}),
        )
        self.terms = {name: concept_term(name, task, modality, descriptions) for name in self.concepts}
        self.case_ids = [case.case_id for case in self.test.cases]
        self.labels = self.test.labels.double().numpy()
        self._ensembles: dict[tuple[Path, ...], Ensemble] = {}
        self._scores_of = cache(lambda ensemble: self.score(ensemble.probabilities))

    @cached_property
    def can_judge_concepts(self) -> bool:
        return len(self.test.annotated_patients) >= LEAST_ANNOTATED

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap([case.patient_id for case in self.test.cases], self.spec.bootstrap, self.spec.seed)

    def ensemble(self, arm: Arm) -> Ensemble:
        done = [job for job in self.grid.jobs_of(arm) if job.is_done]
        key = tuple(job.folder for job in done)
        return self._ensembles.setdefault(key, Ensemble(done, self.case_ids, self.concepts))

    def scores(self, arm: Arm) -> Scores:
        return self._scores_of(self.ensemble(arm))

    def score(self, probabilities: np.ndarray) -> Scores:
        return Scores(probabilities, self.labels, self.bootstrap, self.can_judge_concepts)

    def diagnosis_auc(self, malignancy: np.ndarray) -> Estimate:
        return self.bootstrap.auc(malignancy, self.labels[:, -1])

    @cached_property
    def diagnosis_only(self) -> Scores:
        """Each concept predicted by its training prevalence in the lesion's true diagnosis.

        Few training labels would often get a concept's direction wrong, and so make the line easy to beat. Such a
        concept's prevalence counts the test labels too.
        """
        train = self.development.labels
        is_enough = torch.stack([train[train[:, -1] == y, :-1].isfinite().sum(dim=0) >= _LEAST_LABELS for y in (0, 1)])
        of_train, of_all = (
            ConceptPrior.from_labels(part.labels, self.concepts).prevalence
            for part in (self.development, self._labels_only)
        )
        prevalence = of_train.where(is_enough.all(dim=0), of_all).double().numpy()
        concepts = np.where(np.isnan(prevalence).any(axis=0), 0.5, prevalence)[self.labels[:, -1].astype(int)]
        return self.score(np.column_stack([concepts, np.full(len(concepts), np.nan)]))

    @cached_property
    def vlm_probabilities(self) -> np.ndarray | None:
        path = self.spec.vlm_predictions
        return read_probabilities(path, self.case_ids, self.concepts) if path else None

    def annotated_patients(self, fraction: float) -> Sequence[int]:
        """In each fold, the training patients with a concept label left visible."""
        return [partition.counts()["annotated_patients"] for partition in self.partitions(fraction)]

    def mean_annotated_patients(self, fraction: float) -> int:
        return round(float(np.mean(self.annotated_patients(fraction))))

    def _partitions(self, fraction: float) -> list[Partition]:
        draw = {"cohort": self._labels_only, "seed": self.spec.seed, "annotation_fraction": fraction}
        return [Partition(fold=fold, start_record=self._start_record, **draw) for fold in range(self.spec.folds)]  # type: ignore[arg-type]
