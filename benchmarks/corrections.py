"""Cross-validate what a reader's answers do to the diagnosis, with a manifest's labels as the reader.

python -m benchmarks.corrections mass data/mass

The test split is left out. Each fifth of the other patients is scored by a whole run on the rest, which has its own
validation fold. The reader answers in the advised order. The erring reader gives another answer one time in ten.
"""

import contextlib
import gc
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.harness.tasks import task_parser
from cbm_components import read_task, reuse_freed_memory
from cbm_components.bundle.metadata import HEADS
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import held_out_patients
from cbm_components.data.splits import FOLDS, draw_folds, malignancy_by_patient
from cbm_components.data.terms import Term
from cbm_components.explain.questions import open_questions
from cbm_components.reporting.correction import after_each_check
from cbm_components.shipped import find_bundle
from cbm_components.study.cohort import store_cohort
from cbm_components.study.jobs import Job
from cbm_components.study.scorer import Ensemble
from cbm_components.training.predictions import fit_calibration
from cbm_components.training.train import open_training_config, run_training

ERROR_RATE = 0.1
ERRING_READERS = 5
SHOWN_CHECKS = [0, 1, 3, -1]


def outer_folds(cohort: LesionDataset, seeds: int, folds: int) -> Iterator[tuple[int, int, LesionDataset]]:
    """The cohort without its test split, in which each fold in turn is marked as the test."""
    cohort = cohort.of_patients(cohort.patients - held_out_patients(cohort.cases, 0)).diagnosed()
    kinds = malignancy_by_patient([case.patient_id for case in cohort.cases], cohort.diagnoses)
    for seed in range(seeds):
        fold_of = draw_folds(kinds, seed)
        for fold in range(folds):
            cases = [replace(c, split="test" if fold_of[c.patient_id] == fold else "train") for c in cohort.cases]
            yield seed, fold, replace(cohort, cases=cases)


def with_errors(truth: np.ndarray, terms: Mapping[str, Term], rng: np.random.Generator) -> np.ndarray:
    """Some answers are exchanged for any other answer to their question."""
    answers, names = truth.copy(), list(terms)
    for question in open_questions(dict.fromkeys(terms, 0.5), terms):
        columns = [names.index(name) for name in question.concepts]
        choices = np.array([[outcome.values[name] for name in question.concepts] for outcome in question.outcomes])
        right = np.abs(truth[:, None, columns] - choices).sum(axis=-1).argmin(axis=1)
        wrong = choices[(right + rng.integers(1, len(choices), len(truth))) % len(choices)]
        answers[:, columns] = np.where(rng.random((len(truth), 1)) < ERROR_RATE, wrong, truth[:, columns])
    return np.where(np.isnan(truth), np.nan, answers)


def auc_of_true_concepts(cohort: LesionDataset) -> float:
    labels, is_test = cohort.labels.numpy(), np.array([case.split == "test" for case in cohort.cases])
    concepts = np.where(np.isnan(labels), np.nanmean(labels[~is_test], axis=0), labels)[:, :-1]
    head = LogisticRegression(max_iter=1000).fit(concepts[~is_test], labels[~is_test, -1])
    return roc_auc_score(labels[is_test, -1], head.decision_function(concepts[is_test]))


def readings(task: str, recipe: str, cohort: LesionDataset, options: dict[str, Any]) -> Iterator[tuple]:
    """Train once. For each rule and reader, the diagnoses and the malignancies of shape (checks + 1, lesions)."""
    with contextlib.redirect_stderr(io.StringIO()):
        run = run_training(task, recipe, options, cohort=cohort, heads_only=True)
    test, folder, rng = run.partition.test, run.folder.path, np.random.default_rng([options["seed"], options["fold"]])
    job = cast(Job, SimpleNamespace(folder=folder, weights=folder / HEADS, options=run.metrics))
    terms = dict(zip(test.concepts, map(read_task(find_bundle(task)).term, test.concepts), strict=True))
    truth, diagnoses = test.labels[:, :-1].double().numpy(), test.labels[:, -1].numpy()
    readers = [("right", truth), *(("erring", with_errors(truth, terms, rng)) for _ in range(ERRING_READERS))]
    for rule in ("evidence", "replace"):
        model = Ensemble([job], [case.case_id for case in test.cases], test.concepts)
        if rule == "replace":
            vars(model)["answer_weights"] = np.ones_like(model.answer_weights)
        for reader, answers in readers:
            yield rule, reader, diagnoses, np.array([*after_each_check(model, answers, terms, "expected effect", rng)])


def summary(folds: Sequence[tuple[np.ndarray, np.ndarray]]) -> str:
    """Scores are means over folds. The calibration line is fitted to all of them together."""
    aucs = np.mean([[roc_auc_score(diagnoses, step) for step in steps] for diagnoses, steps in folds], axis=0)
    briers = np.mean([((steps - diagnoses) ** 2).mean(axis=1) for diagnoses, steps in folds], axis=0)
    setbacks = (np.maximum.accumulate(aucs) - aucs).max(), (briers - np.minimum.accumulate(briers)).max()
    diagnoses, steps = (torch.from_numpy(np.concatenate(part, axis=-1)) for part in zip(*folds, strict=True))
    lines = ("{:5.2f} {:+.2f}".format(*fit_calibration(steps[step].logit(1e-12), diagnoses)) for step in (0, -1))
    columns = (" ".join(f"{value:.3f}" for value in values) for values in (aucs[SHOWN_CHECKS], briers[SHOWN_CHECKS]))
    return " | ".join([*columns, "{:.4f} {:.4f}".format(*setbacks), " -> ".join(lines)])


def measure(task: str, recipe: str, cohort: LesionDataset, fractions: Sequence[float], seeds: int, folds: int) -> None:
    print("AUC, then Brier score, after 0, 1, 3 and all checks | worst setback of each | calibration slope and shift")
    with TemporaryDirectory() as folder:
        for fraction in fractions:
            found = defaultdict(list)
            options = {"annotation_fraction": fraction, "corrections": "evidence", "evaluate_test": True}
            options |= {"output_dir": folder, "overwrite": True, "allow_flagged": True}
            for seed, fold, part in outer_folds(cohort, seeds, folds):
                for rule, reader, *scores in readings(task, recipe, part, options | {"seed": seed, "fold": fold}):
                    found[rule, reader].append(tuple(scores))
            for (rule, reader), results in found.items():
                print(f"{fraction:4.0%} {rule:8} {reader:6} {summary(results)}", flush=True)
    auc = np.mean([auc_of_true_concepts(part) for *_, part in outer_folds(cohort, seeds, folds)])
    print(f"A head on the true concepts: AUC {auc:.3f}")


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--fractions", type=float, nargs="+", default=[1, 0.1, 0])
    parser.add_argument("--seeds", type=int, default=2, help="each deals the patients into other folds")
    parser.add_argument("--folds", type=int, default=FOLDS, choices=range(1, FOLDS + 1), help="how many are scored")
    options = parser.parse_args()
    reuse_freed_memory()
    gc.freeze()  # or each full collection would walk the libraries' objects
    config = open_training_config(options.task, options.recipe, {"dataset_dir": str(options.dataset_dir)})
    with TemporaryDirectory() as folder:
        cohort = store_cohort(config, Path(folder), keep_pixels=False).lesions
        measure(options.task, options.recipe, cohort, options.fractions, options.seeds, options.folds)


if __name__ == "__main__":
    main()
