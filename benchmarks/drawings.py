"""Score each concept from drawings alone, with no real label or prior, on a cohort's training patients.

python -m benchmarks.drawings mass data/mass
"""

import torch

from benchmarks.cross_validation import concept_aucs, training_cohort
from benchmarks.harness.tasks import task_parser
from cbm_components import reuse_freed_memory
from cbm_components.model.inference import infer
from cbm_components.training.drawn import drawn_start
from cbm_components.training.heads import feature_scale
from cbm_components.training.train import open_training_config


def main() -> None:
    parser = task_parser(__doc__)
    options = parser.parse_args()
    reuse_freed_memory()
    config = open_training_config(options.task, "train", {"dataset_dir": str(options.dataset_dir)})
    if not (start := drawn_start(config.settings)):
        parser.error(f"No concept of {options.task} has a drawing.")
    cohort = training_cohort(config)
    features = infer(config["network"], cohort.images, amp=True, description="Embedding").features.mean(dim=1)
    mean, spread = feature_scale(features)
    scores = torch.nn.functional.pad((features - mean) / spread @ start.heads.T, (0, 1))
    names = ("mean", "mean in benign", "mean in malignant", *cohort.concepts)
    for name, auc in zip(names, concept_aucs(scores, cohort.labels), strict=True):
        print(f"{name:<28}{auc:.3f}")


if __name__ == "__main__":
    main()
