"""Time every command, each in a process of its own, on 100 of a cohort's training rows and on all of them.

.venv/bin/python scripts/benchmark_commands.py calc data/calc
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from cbm_components.bundle.shipped import TASKS, shipped_bundle
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.table import read_table
from cbm_components.files import csv_text, json_text

CBM = [str(Path(sys.executable).with_name("cbm"))]
RUN = [sys.executable, "-m", "monai.bundle", "run"]
API = "import sys, cbm_components as c; list(c.load_model(sys.argv[1]).explain_manifest('manifest.csv'))"
SMALL = 100


def seconds(command: Sequence[object], folder: Path) -> float:
    """To the end, or for a server to its address."""
    start = time.perf_counter()
    words = list(map(str, command))
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        if any(line.startswith(b"Open http") for line in process.stdout):
            process.kill()
        elif process.wait():
            raise subprocess.CalledProcessError(process.returncode, words)
    return time.perf_counter() - start


def commands_on_a_cohort(task: str) -> dict[str, list[object]]:
    training, here = shipped_bundle(task) / "configs" / "train.json", ["--dataset_dir", "."]
    return {
        "training": [*RUN, "training", "--config_file", training, *here, "--output_dir", "run"],
        "evaluation": [*RUN, "evaluation", "--config_file", "run/configs/evaluate.json", *here, "--split", "all"],
        "inference": [*RUN, "inference", "--config_file", "run/configs/inference.json", *here],
        "cbm predict": [*CBM, "predict", "run", "."],
        "explain_manifest": [sys.executable, "-c", API, "run"],
        "cbm study": [*CBM, "study", "study.yaml"],
        "cbm review": [*CBM, "review", "run", ".", "--port", 0],
        "cbm export --check": [*CBM, "export", "run", "out", "--check", "."],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("dataset_dir", type=Path)
    options = parser.parse_args()
    table = read_table(options.dataset_dir / MANIFEST, "case_id")
    rows = [row for row in table.rows.values() if row.get("split") != "test"]
    rows = [{**row, "image": options.dataset_dir.resolve() / row["image"]} for row in rows]
    with tempfile.TemporaryDirectory() as scratch:
        new = ["new", options.task, "new", "--concepts", "a,b", "--label_meaning", "Cancer."]
        for words in (["--help"], ["path", options.task], new, ["export", options.task, "out"], ["demo"]):
            print(f"cbm {words[0]:<16} {seconds([*CBM, *words], Path(scratch)):6.1f} s", flush=True)
        for count in (SMALL, len(rows)):
            (folder := Path(scratch, str(count))).mkdir(exist_ok=True)
            columns = [name for name in table.columns if name != "split"]
            (folder / MANIFEST).write_text(csv_text(columns, rows[:count]), encoding="utf-8")
            (folder / "study.yaml").write_text(json_text({"task": options.task, "dataset_dir": "."}))
            for name, command in commands_on_a_cohort(options.task).items():
                print(f"{name:<20} {seconds(command, folder):6.1f} s for {count} lesions", flush=True)


if __name__ == "__main__":
    main()
