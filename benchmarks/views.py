"""What pooling a lesion's views does to a model's AUCs and to its calibration."""

import argparse

import numpy as np
from scipy.special import expit

from cbm_components import load_cohort, load_model
from cbm_components.data.views import view_indices
from cbm_components.model.pooling import pool_logits
from cbm_components.study.scorer import Scores
from cbm_components.training.predictions import Predictions, fit_calibration
from cbm_components.training.statistics import Bootstrap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset_dir")
    parser.add_argument("--split", default="validation")
    options = parser.parse_args()
    model = load_model(options.model)
    cohort = load_cohort(dataset_dir=options.dataset_dir, concepts=model.concepts, preprocessing=model.preprocessing)
    rows = model.bundle.select(cohort, options.split)
    single, lesions = Predictions.of(model.network, rows, "Predicting").logits.double(), view_indices(rows.cases)
    print(f"{len(rows)} rows, of which {sum(map(len, lesions))} are views of {len(lesions)} lesions")
    bootstrap, labels, scores = Bootstrap([case.patient_id for case in rows.cases]), rows.labels.double().numpy(), []
    for name, logits in (("single view", single), ("pooled", pool_logits(single, lesions))):
        scores.append(Scores(expit(logits.numpy()), labels, bootstrap, has_concept_intervals=True))
        slope, shift = fit_calibration(logits[:, -1], rows.labels[:, -1])
        mean = scores[-1].probabilities[:, -1].mean()
        print(f"{name}: calibration slope {slope:.2f} and shift {shift:+.2f}; mean {mean:.3f} for {rows.base_rate:.3f}")
    for name in ("diagnosis_auc", "concept_auc", "brier_score"):
        before, after = (getattr(one, name) for one in scores)
        change = after - before
        print(f"{name}: {before.value:.3f} to {after.value:.3f}, {change.value:+.3f} {np.round(change.interval, 3)}")


if __name__ == "__main__":
    main()
