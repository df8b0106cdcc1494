"""Simulate the review loop, with a manifest's labels as the reader, and compare the annotation strategies.

python -m benchmarks.annotation_order lidc=data/lidc mass=data/mass calc=data/calc

Each loop starts from the bundle's manual prior and no annotation. A round annotates the patients that the strategy
picks with the last round's model, and trains the quick recipe with `--prior annotated` and no drawings.
It scores validation folds.
"""

import argparse
import contextlib
import gc
import io
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from cbm_components import reuse_freed_memory
from cbm_components.data.dataset import LesionDataset
from cbm_components.data.partition import Partition
from cbm_components.data.splits import FOLDS
from cbm_components.files import read_json, write_text
from cbm_components.review.strategies import STRATEGIES, rank_patients
from cbm_components.study.cohort import store_cohort
from cbm_components.training.train import open_training_config, run_training

FRACTIONS = (0.025, 0.05, 0.1)
COLORS = dict(zip(STRATEGIES, ("#555555", "#D55E00", "#0072B2", "#009E73"), strict=True))
Row = dict[str, Any]


def cohort_without(cohort: LesionDataset, hidden: set[str]) -> LesionDataset:
    """The cohort, less the concept labels of the `hidden` patients."""
    labels = cohort.labels.clone()
    labels[torch.tensor([case.patient_id in hidden for case in cohort.cases]), :-1] = torch.nan
    return replace(cohort, labels=labels)


class Loop:
    """One task and seed. The seed also picks the validation fold."""

    def __init__(self, task: str, dataset_dir: str, folder: Path, seed: int) -> None:
        config = open_training_config(task, "quick", {"dataset_dir": dataset_dir})
        self.task, self.seed = task, seed
        self.cohort = store_cohort(config, folder / "cohort", keep_pixels=False).lesions
        self.lesions = Partition(cohort=self.cohort, fold=seed % FOLDS, seed=seed).train
        self.options = {
            "seed": seed,
            "fold": seed % FOLDS,
            "annotation_fraction": 1,  # `cohort_without` hides the labels
            "evaluate_test": False,
            "output_dir": str(folder / "run"),
            "overwrite": True,
        }

    def train(self, annotated: set[str]) -> tuple[Row, np.ndarray, np.ndarray]:
        """The scores, and the training lesions' concept probabilities and features."""
        cohort = cohort_without(self.cohort, self.lesions.patients - annotated)
        options = {**self.options, "drawings": None, "prior": "annotated" if annotated else "manual"}
        with contextlib.redirect_stderr(io.StringIO()):
            run = run_training(self.task, "quick", options, cohort=cohort, heads_only=True)
        network, metrics = run.network.eval(), run.metrics
        with torch.no_grad():
            features = network.embed(self.lesions[:]["image"])
            probabilities = network.classify(features)[:, :-1].sigmoid()
        scores = {**metrics["train"], "concept_auc": metrics["validation"]["concept_auc"]}
        return scores, probabilities.numpy(), features.mean(dim=1).numpy()

    def rows(self) -> Iterator[Row]:
        start = self.train(set())
        patients = [case.patient_id for case in self.lesions.cases]
        for strategy in STRATEGIES:
            scores, probabilities, features = start
            annotated: set[str] = set()
            yield {"strategy": strategy, "fraction": 0, **scores}
            for fraction in FRACTIONS:
                ranked = rank_patients(strategy, patients, probabilities, features, annotated, self.seed)
                annotated |= set(ranked[: round(fraction * len(set(patients))) - len(annotated)])
                scores, probabilities, features = self.train(annotated)
                yield {"strategy": strategy, "fraction": fraction, **scores}


def column(rows: list[Row], strategy: str, fraction: float, name: str = "concept_auc") -> np.ndarray:
    return np.array([row[name] for row in rows if (row["strategy"], row["fraction"]) == (strategy, fraction)])


def mean_and_error(values: np.ndarray) -> str:
    return f"{values.mean():+.3f} ± {values.std(ddof=1) / len(values) ** 0.5:.3f}"


def print_table(task: str, rows: list[Row]) -> None:
    print(f"\n{task}: AUC at 2.5, 5, 10% | 5% - random 10% | gain over random, all rounds | patients, lesions at 5%")
    random = np.mean([column(rows, "random", fraction) for fraction in FRACTIONS], axis=0)
    for strategy in STRATEGIES:
        aucs = np.array([column(rows, strategy, fraction) for fraction in FRACTIONS])
        print(
            f"{strategy:<20}" + " ".join(f"{auc:.3f}" for auc in aucs.mean(axis=1)),
            mean_and_error(column(rows, strategy, 0.05) - column(rows, "random", 0.1)),
            mean_and_error(aucs.mean(axis=0) - random),
            ", ".join(f"{column(rows, strategy, 0.05, f'annotated_{x}').mean():.0f}" for x in ("patients", "lesions")),
            sep=" | ",
        )


def draw(results: dict[str, list[Row]], path: Path) -> None:
    figure = Figure(figsize=(3.2 * len(results), 3.5), layout="constrained")
    for axes, (task, rows) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        patients = [column(rows, "random", fraction, "annotated_patients").mean() for fraction in (0, *FRACTIONS)]
        for strategy, color in COLORS.items():
            means = [column(rows, strategy, fraction).mean() for fraction in (0, *FRACTIONS)]
            axes.plot(patients, means, marker="o", markersize=4, color=color, label=strategy)
        axes.axhline(column(rows, "random", 0.1).mean(), linestyle="--", color="#999999", label="random at 10%")
        axes.set(title=task, xlabel="Annotated patients", xticks=np.round(patients))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Mean concept AUC, validation")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASK=DATASET_DIR")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/annotation"), help="finished loops are reused")
    options = parser.parse_args()
    reuse_freed_memory()
    gc.freeze()  # or each full collection would walk the libraries' objects
    results: dict[str, list[Row]] = {}
    for task, _, dataset_dir in (text.partition("=") for text in options.tasks):
        results[task] = []
        for seed in range(options.seeds):
            if not (path := options.output_dir / f"{Path(task).name}-{seed}.json").exists():
                write_text(path, json.dumps({"rows": list(Loop(task, dataset_dir, options.output_dir, seed).rows())}))
            results[task] += read_json(path)["rows"]
        print_table(task, results[task])
    print_table("all tasks", [row for rows in results.values() for row in rows])
    draw(results, options.output_dir / "annotation-curve.svg")


if __name__ == "__main__":
    main()
