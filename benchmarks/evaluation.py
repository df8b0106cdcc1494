"""Time an evaluation beyond its predictions, beside the same intervals from a loop over scikit-learn.

python -m benchmarks.evaluation

The predictions are random numbers in the shape of the `mass` model's. Ours is all of `cbm evaluate` with `--by` and
`--compare`, up to the written page and figures. The loop gets only the main scores, and draws and writes nothing. It
runs a few of the resamples, and its time is scaled up to all.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from benchmarks.harness.timing import Stopwatch, print_time
from cbm_components.data.dataset import LesionDataset, LesionSummary
from cbm_components.evaluation.cohort import Cohort
from cbm_components.evaluation.findings import Findings, Plan
from cbm_components.evaluation.own_columns import OwnColumns
from cbm_components.evaluation.request import Request
from cbm_components.evaluation.run import describe, write_results
from cbm_components.evaluation.units import RESAMPLES
from cbm_components.explain.model import Model, load_model
from cbm_components.files import csv_text, write_text
from cbm_components.training.predictions import Predictions

LOOPED = 20  # resamples
SITES = 4


def random_predictions(model: Model, lesions: int, rng: np.random.Generator) -> Predictions:
    """Two lesions a patient, one in thirty flagged, with labels that the probabilities foretell."""
    concepts = torch.from_numpy(rng.normal(-1, 2, (lesions, len(model.concepts)))).float()
    with torch.no_grad():
        logits = torch.column_stack([concepts, model.network.diagnose(concepts.sigmoid())])
    labels = torch.from_numpy(rng.random(logits.shape) < expit(logits.numpy())).float()
    cases = [
        LesionSummary(f"c{row}", f"p{row // 2}", None, f"c{row}", False, warnings=("Unusual.",) * (row % 30 == 0))
        for row in range(lesions)
    ]
    images = torch.zeros(1, 1, *model.preprocessing.shape).expand(lesions, -1, -1, -1)
    return Predictions(LesionDataset(cases, model.concepts, images, labels), model.concepts, logits, images[:, 0, 0])


def ours(model: Model, predictions: Predictions, manifest: Path) -> float:
    request = Request(
        model="mass", data=str(manifest), out=str(manifest.with_name("out")), by=["site"], compare="score"
    )
    plan = Plan(request, Cohort(predictions.dataset, "all"), OwnColumns(manifest, model.bundle.task))
    findings = Findings(model, plan, predictions)
    write_results(findings, metrics := describe(findings))
    return metrics["report"]["diagnosis"]["auc"]


def looped_scores(predicted: np.ndarray, labels: np.ndarray, sites: np.ndarray, rival: np.ndarray) -> list[float]:
    malignancy, diagnoses = predicted[:, -1], labels[:, -1]
    scores = [roc_auc_score(diagnoses, malignancy), roc_auc_score(diagnoses, rival)]
    scores += [brier_score_loss(diagnoses, malignancy), *confusion_matrix(diagnoses, malignancy >= 0.5).flat]
    scores.append(LogisticRegression(C=np.inf).fit(logit(malignancy)[:, None], diagnoses).coef_.item())
    scores += [roc_auc_score(diagnoses[sites == site], malignancy[sites == site]) for site in range(SITES)]
    for among in (diagnoses >= 0, diagnoses == 0, diagnoses == 1):
        scores += map(roc_auc_score, labels[among].T[:-1], predicted[among].T[:-1])
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lesions", type=int, default=10_000, help="an even number")
    lesions, rng, model = parser.parse_args().lesions, np.random.default_rng(0), load_model("mass", "cpu")
    predictions = random_predictions(model, lesions, rng)
    predicted, labels = expit(predictions.logits.double().numpy()), predictions.dataset.labels.numpy()
    sites, rival = rng.integers(SITES, size=lesions), rng.integers(1, 5, size=lesions) + labels[:, -1]
    rows = [{"case_id": f"c{row}", "site": sites[row], "score": rival[row]} for row in range(lesions)]
    with tempfile.TemporaryDirectory() as folder:
        write_text(manifest := Path(folder, "manifest.csv"), csv_text(list(rows[0]), rows))
        with Stopwatch() as whole:
            auc = ours(model, predictions, manifest)
    with Stopwatch() as loop:
        for _ in range(LOOPED):
            drawn = np.arange(lesions).reshape(-1, 2)[rng.integers(lesions // 2, size=lesions // 2)].ravel()
            looped_scores(predicted[drawn], labels[drawn], sites[drawn], rival[drawn])
    scale = RESAMPLES / LOOPED
    print_time("the loop", scale * loop.seconds, f"({scale * loop.cpu_seconds:.1f} s of CPU), from {LOOPED} resamples")
    print_time("ours", whole.seconds, f"({whole.cpu_seconds:.1f} s of CPU)", baseline=scale * loop.seconds)
    print(f"The AUCs differ by {abs(auc - looped_scores(predicted, labels, sites, rival)[0]):.6f}.")


if __name__ == "__main__":
    main()
