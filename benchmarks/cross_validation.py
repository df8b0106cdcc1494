"""Cross-validate a recipe over a cohort's training patients, beside its baselines. The test split is never read.

python -m benchmarks.cross_validation ultrasound data/ultrasound --recipe train --fractions 0,0.1,1 --repeats 2
"""

import contextlib
import io
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.tasks import task_parser
from cbm_components import LesionDataset, reuse_freed_memory
from cbm_components.bundle.metadata import PREDICTIONS
from cbm_components.bundle.monai_adapter import OpenConfig
from cbm_components.data.splits import FOLDS
from cbm_components.data.table import read_table
from cbm_components.study.design import TEACHERS, Arm
from cbm_components.training.heads import with_features
from cbm_components.training.metrics import compute_concept_aucs, mean_of_defined
from cbm_components.training.train import open_training_config, run_training


def training_cohort(config: OpenConfig) -> LesionDataset:
    """The lesions with a diagnosis, outside any test split that the manifest states. None is then drawn for test."""
    cohort = config["cohort"].diagnosed()
    kept = cohort.of_rows([row for row, case in enumerate(cohort.cases) if case.split != "test"])
    return replace(kept, cases=[replace(case, split="train") for case in kept.cases])


def out_of_fold(task: str, recipe: str, cohort: LesionDataset, options: dict[str, Any]) -> tuple[Tensor, np.ndarray]:
    """Each lesion's probabilities from the model that validated on it, and the folds' mean diagnosis and concept AUC.

    Each fold is calibrated on its own lesions, which would flatter a diagnosis AUC over all folds together. A concept
    AUC over all folds together has enough lesions for rare concepts, but counts the models' offsets against them.
    """
    by_case, aucs = {}, []
    for fold in range(FOLDS):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            of_fold = {**options, "fold": fold, "output_dir": folder, "allow_flagged": True}
            run = run_training(task, recipe, of_fold, cohort=cohort, heads_only=True)
            for row in read_table(Path(folder, PREDICTIONS), "case_id").rows.values():
                by_case[row["case_id"]] = [float(row[name]) for name in (*cohort.concepts, "malignancy")]
        aucs.append([run.metrics["validation"][name] for name in ("diagnosis_auc", "concept_auc")])
    return torch.tensor([by_case[case.case_id] for case in cohort.cases]), np.mean(aucs, axis=0)


def concept_aucs(scores: Tensor, labels: Tensor) -> list[float]:
    """The mean over concepts, in all lesions, in the benign and in the malignant, and then each concept's."""
    each = compute_concept_aucs(scores, labels)
    within = [compute_concept_aucs(scores[kept], labels[kept]) for kept in (labels[:, -1] == 0, labels[:, -1] == 1)]
    return [*map(mean_of_defined, (each, *within)), *each]


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--fractions", default="0,0.05,0.1,0.2,0.5,1")
    parser.add_argument("--taught_by", default=",".join(TEACHERS), help=f"some of: {', '.join(TEACHERS)}")
    parser.add_argument("--repeats", type=int, default=1, help="each deals other folds and annotated patients")
    parser.add_argument("--first_seed", type=int, default=0)
    options = parser.parse_args()
    reuse_freed_memory()
    config = open_training_config(options.task, options.recipe, {"dataset_dir": str(options.dataset_dir)})
    cohort = training_cohort(config)
    if config.settings.recipe.frozen:
        cohort = with_features(cohort, config["network"])

    print("taught_by,fraction,diagnosis,concepts_by_fold,concepts,in_benign,in_malignant", *cohort.concepts, sep=",")
    for fraction, name in product(map(float, options.fractions.split(",")), options.taught_by.split(",")):
        arm, rows = replace(Arm("hybrid", fraction), **TEACHERS[name]), []
        for seed in range(options.first_seed, options.first_seed + options.repeats):
            scores, by_fold = out_of_fold(options.task, options.recipe, cohort, {**arm.options(seed), "seed": seed})
            rows.append([*by_fold, *concept_aucs(scores, cohort.labels)])
        print(name, fraction, *(f"{auc:.3f}" for auc in np.mean(rows, axis=0)), sep=",", flush=True)


if __name__ == "__main__":
    main()
