"""Score `train.json` on the test split, with no annotation and with three draws of 10% of the patients annotated.

python -m benchmarks.few_annotations mass data/mass
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.tasks import task_parser
from cbm_components import LesionDataset, reuse_freed_memory
from cbm_components.bundle.metadata import PREDICTIONS
from cbm_components.reporting.cells import with_interval
from cbm_components.study.scorer import Scores, read_probabilities
from cbm_components.training.statistics import Bootstrap
from cbm_components.training.train import open_training_config, run_training

DRAWS: dict[float, list[dict[str, int]]] = {0: [{}], 0.1: [{}, {"annotation_seed": 1}, {"annotation_seed": 2}]}
AT_THE_END_ONLY = 1000  # validation steers nothing in this recipe


def score_run(task: str, recipe: str, cohort: LesionDataset, options: dict[str, Any]) -> tuple[Scores, dict | None]:
    """The test scores of each view alone, and those of `metrics.json` with a lesion's views pooled."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {**options, "output_dir": folder, "val_interval": AT_THE_END_ONLY}
        run = run_training(task, recipe, settings, cohort=cohort, heads_only=True)
        test = run.partition.test
        found = read_probabilities(Path(folder, PREDICTIONS), [case.case_id for case in test.cases], test.concepts)
    bootstrap = Bootstrap([case.patient_id for case in test.cases])
    return Scores(found, test.labels.numpy(), bootstrap, True), run.metrics["test"].get("pooled_views")


def print_scores(fraction: float, runs: list[Scores], pooled: list[dict]) -> None:
    bootstrap, mean = runs[0].bootstrap, runs[0].bootstrap.mean_of_all
    print(f"{fraction:.0%} annotated, {len(runs)} draw(s)")
    for name in ("diagnosis_auc", "concept_auc"):
        each = [getattr(run, name) for run in runs]
        print(f"  {name}: {with_interval(mean(each))}; by draw", *(f"{auc.value:.3f}" for auc in each))
        if pooled:
            print(f"  {name}, views pooled: {np.mean([scores[name] for scores in pooled]):.3f}")
    for index, kind in enumerate(("benign", "malignant")):
        within = mean([bootstrap.mean_of_defined(run.concept_aucs_within[index]) for run in runs])
        print(f"  concept_auc among {kind} lesions: {within.value:.3f}", flush=True)


def main() -> None:
    parser = task_parser(__doc__)
    parser.add_argument("--recipe", default="train")
    options = parser.parse_args()
    reuse_freed_memory()
    cohort = open_training_config(options.task, options.recipe, {"dataset_dir": str(options.dataset_dir)})["cohort"]
    for fraction, draws in DRAWS.items():
        results = [
            score_run(options.task, options.recipe, cohort, {"annotation_fraction": fraction, **draw}) for draw in draws
        ]
        print_scores(fraction, [scores for scores, _ in results], [pooled for _, pooled in results if pooled])


if __name__ == "__main__":
    main()
