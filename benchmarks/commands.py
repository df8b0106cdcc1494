"""Time every command, each in a process of its own, on 100 of a cohort's training rows and on all of them.

python -m benchmarks.commands calc data/calc
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness.processes import CBM, RUN_BUNDLE, review_server, run_process
from benchmarks.harness.tasks import config_file, manifest_rows, task_parser, write_manifest
from benchmarks.harness.timing import Stopwatch, print_time
from cbm_components.files import json_text, write_text
from cbm_components.shipped import TASKS

API = """
import sys, cbm_components
cbm_components.reuse_freed_memory()
list(cbm_components.load_model(sys.argv[1]).explain_manifest("manifest.csv"))
"""
SMALL = 100


def commands_on_a_cohort(task: str) -> dict[str, list[object]]:
    def bundle_command(name: str, config: object, *more: str) -> list[object]:
        return [*RUN_BUNDLE, name, "--config_file", config, "--dataset_dir", ".", *more]

    return {
        "training": bundle_command("training", config_file(task, "train.json"), "--output_dir", "run"),
        "evaluation": bundle_command("evaluation", "run/configs/evaluate.json", "--split", "all"),
        "inference": bundle_command("inference", "run/configs/inference.json"),
        "cbm predict": [*CBM, "predict", "run", "."],
        "explain_manifest": [sys.executable, "-c", API, "run"],
        "cbm study": [*CBM, "study", "study.yaml"],
        "cbm export --check": [*CBM, "export", "run", "out", "--check", "."],
    }


def seconds_to_the_address(folder: Path) -> float:
    with ExitStack() as running, Stopwatch() as watch:
        running.enter_context(review_server("run", ".", folder))
    return watch.seconds


def main() -> None:
    parser = task_parser(__doc__)
    options = parser.parse_args()
    if options.task not in TASKS:
        parser.error(f"cbm new and cbm path take only {', '.join(TASKS)}. Give one of those as the task.")
    rows = [row for row in manifest_rows(options.dataset_dir) if row.get("split") != "test"]
    with tempfile.TemporaryDirectory() as scratch:
        new = ["new", options.task, "new", "--concepts", "a,b", "--label_meaning", "Cancer."]
        for words in (["--help"], ["path", options.task], new, ["export", options.task, "out"], ["demo"]):
            print_time(f"cbm {words[0]}", run_process([*CBM, *words], Path(scratch)).seconds)
        for count in sorted({min(SMALL, len(rows)), len(rows)}):
            folder, size = Path(scratch, str(count)), f"for {count} lesions"
            write_manifest(folder, rows[:count], rows[0].keys() - {"split"})
            write_text(folder / "study.yaml", json_text({"task": options.task, "dataset_dir": "."}))
            for name, command in commands_on_a_cohort(options.task).items():
                print_time(name, run_process(command, folder).seconds, size)
            print_time("cbm review", seconds_to_the_address(folder), size)


if __name__ == "__main__":
    main()
