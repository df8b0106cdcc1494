"""Time a study's bootstrap of one AUC beside a loop over scikit-learn's `roc_auc_score`, on the same resamples.

python -m benchmarks.bootstrap
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness.timing import Stopwatch, print_time
from cbm_components.training.statistics import Bootstrap

RESAMPLES = 2000
LESIONS = (378, 3780)


def compare(lesions: int) -> None:
    rng = np.random.default_rng(0)
    patients, labels = rng.integers(lesions // 2, size=lesions).astype(str).tolist(), rng.integers(2, size=lesions)
    scores = labels + rng.normal(size=lesions)
    with Stopwatch() as at_once:
        bootstrap = Bootstrap(patients, RESAMPLES)
        ours = bootstrap.auc(scores, labels).values[1:]
    resamples = [np.repeat(np.arange(lesions), times) for times in bootstrap.weights.T[1:].astype(int)]
    with Stopwatch() as loop:
        theirs = [roc_auc_score(labels[rows], scores[rows]) for rows in resamples]
    print_time("the loop", loop.seconds, f"for {lesions} lesions")
    print_time("ours", at_once.seconds, "with drawing the resamples", baseline=loop.seconds)
    print(f"They differ by at most {np.abs(ours - theirs).max():.0e}.")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for lesions in LESIONS:
        compare(lesions)


if __name__ == "__main__":
    main()
