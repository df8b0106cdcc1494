"""Time whole runs of `train.json` and `quick.json` beside `paper.json`, whose epochs are extrapolated from timed steps.

python -m benchmarks.recipes mass data/mass
"""

import contextlib
import tempfile
from typing import Any

from ignite.engine import Events

from benchmarks.harness.tasks import task_parser
from benchmarks.harness.timing import Laps, Stopwatch, print_time
from cbm_components import reuse_freed_memory
from cbm_components.training.train import open_training_config, run_training

TIMED_STEPS = 3
PHANTOMS = 107  # 64 of them train, which is two whole batches


class TimedEnoughError(Exception):
    """Ends the paper's run without the scoring that ends a run."""


def paper_seconds(task: str, lesions: int, settings: dict[str, Any]) -> float:
    """The least that it can take: its earliest stop, with no reading or validation. It steps on phantoms."""
    settings = {**settings, "weights": "random", "phantoms": PHANTOMS, "val_interval": 1000}
    config, steps = open_training_config(task, "paper", settings), Laps()

    def note_step() -> None:
        steps.note()
        if len(steps.seconds) == TIMED_STEPS:
            raise TimedEnoughError

    trainer, batches = config["train#trainer"], config["train#dataloader"]
    trainer.add_event_handler(Events.ITERATION_COMPLETED, note_step)
    with contextlib.suppress(TimedEnoughError):
        trainer.run()
    epochs = config["selection_warmup"] + 1 + config["patience"]
    return epochs * lesions * min(steps.seconds) * len(batches) / len(batches.dataset)


def main() -> None:
    options, seconds = task_parser(__doc__).parse_args(), {}
    reuse_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        settings = {"annotation_fraction": 0.1, "evaluate_test": False, "output_dir": folder, "overwrite": True}
        for recipe in ("train", "quick"):
            with Stopwatch() as watch:
                run = run_training(options.task, recipe, {**settings, "dataset_dir": str(options.dataset_dir)})
            seconds[recipe] = watch.seconds
        with Stopwatch() as undrawn:
            run_training(options.task, "train", {**settings, "dataset_dir": str(options.dataset_dir), "drawings": None})
        paper = paper_seconds(options.task, len(run.partition.train), settings)
    print_time("paper.json", paper, "at least, extrapolated")
    for recipe, taken in seconds.items():
        print_time(f"{recipe}.json", taken, baseline=paper)
    print_time("train.json, no drawings", undrawn.seconds, baseline=paper)


if __name__ == "__main__":
    main()
