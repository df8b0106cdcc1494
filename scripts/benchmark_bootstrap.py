"""Time a study's bootstrap of one AUC beside a loop over scikit-learn's `roc_auc_score`, on the same resamples.

.venv/bin/python scripts/benchmark_bootstrap.py
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score

from cbm_components.study.statistics import Bootstrap

RESAMPLES = 2000


def compare(lesions: int) -> None:
    rng = np.random.default_rng(0)
    patients, labels = rng.integers(lesions // 2, size=lesions).astype(str).tolist(), rng.integers(2, size=lesions)
    scores = labels + rng.normal(size=lesions)

    start = time.perf_counter()
    bootstrap = Bootstrap(patients, RESAMPLES)
    ours = bootstrap.auc(scores, labels).values[1:]
    fast = time.perf_counter() - start

    resamples = [np.repeat(np.arange(lesions), times) for times in bootstrap.weights.T[1:].astype(int)]
    start = time.perf_counter()
    theirs = [roc_auc_score(labels[rows], scores[rows]) for rows in resamples]
    slow = time.perf_counter() - start
    print(
        f"{lesions} lesions: the loop {slow:.2f} s, ours {fast:.3f} s with drawing the resamples, {slow / fast:.0f} "
        f"times as fast. They differ by at most {np.abs(ours - theirs).max():.0e}."
    )


if __name__ == "__main__":
    for count in (378, 3780):
        compare(count)
