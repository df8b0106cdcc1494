"""Time whole runs of `train.json` and `quick.json` beside `paper.json`, whose epochs are extrapolated from timed steps.

.venv/bin/python scripts/benchmark_recipes.py mass data/mass
"""

import argparse
import contextlib
import io
import tempfile
import time
from itertools import pairwise
from typing import Any

from ignite.engine import Events
from monai.bundle import ConfigWorkflow

from cbm_components.bundle.shipped import TASKS, shipped_bundle

TIMED_STEPS = 3


class TimedEnoughError(Exception):
    """Ends the paper's run without the scoring that ends a run."""


def open_workflow(task: str, overlays: list[str], folder: str, **settings: Any) -> ConfigWorkflow:
    configs = [str(shipped_bundle(task) / "configs" / name) for name in ("train.json", *overlays)]
    settings |= {"annotation_fraction": 0.1, "evaluate_test": False, "overwrite": True}
    workflow = ConfigWorkflow(configs, output_dir=folder, **settings)
    workflow.initialize()
    return workflow


def paper_seconds(task: str, lesions: int, folder: str) -> float:
    """The least that it can take: its earliest stop, with no reading or validation. It steps on phantoms."""
    workflow = open_workflow(task, ["paper.json"], folder, weights="random", phantoms=107, val_interval=1000)
    config, trainer, ends = workflow.parser, workflow.trainer, []

    def note_step() -> None:
        ends.append(time.perf_counter())
        if len(ends) > TIMED_STEPS:
            raise TimedEnoughError

    trainer.add_event_handler(Events.ITERATION_COMPLETED, note_step)
    batches = trainer.data_loader
    with contextlib.suppress(TimedEnoughError):
        trainer.run()
    fastest = min(later - earlier for earlier, later in pairwise(ends))
    epochs = config["selection_warmup"] + 1 + config["patience"]
    return epochs * lesions * fastest * len(batches) / len(batches.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("dataset_dir")
    options, seconds = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, overlays in (("train.json", []), ("quick.json", ["quick.json"])):
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                workflow = open_workflow(options.task, overlays, folder, dataset_dir=options.dataset_dir)
                workflow.run()
            seconds[name] = time.perf_counter() - start
        lesions = len(workflow.parser.get_parsed_content("train#dataset"))
        paper = paper_seconds(options.task, lesions, folder)
    print(f"paper.json  {paper:7.0f} s at least, extrapolated")
    for name, taken in seconds.items():
        print(f"{name}  {taken:7.0f} s, {paper / taken:.1f} times sooner")


if __name__ == "__main__":
    main()
