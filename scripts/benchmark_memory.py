"""Peak memory of an epoch on a cohort, and on ten times its rows. It reads Linux's /proc.

.venv/bin/python scripts/benchmark_memory.py mass data/mass
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cbm_components.bundle.shipped import TASKS, shipped_bundle
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.table import read_table
from cbm_components.files import csv_text, write_text

# The network's own memory does not depend on the cohort, so a small one saves time.
SETTINGS = ["--backbone=small_cnn", "--epochs=1", "--views=1", "--evaluate_test=false"]


def write_repeated(source: Path, out: Path, times: int) -> int:
    table = read_table(source / MANIFEST, "case_id")
    rows = [
        {**row, **{name: f"{row[name]}-{copy}" for name in ("case_id", "patient_id")}, "image": source / row["image"]}
        for copy in range(times)
        for row in table.rows.values()
    ]
    write_text(out / MANIFEST, csv_text(list(rows[0]), rows))
    return len(rows)


def peak_megabytes(command: list[str]) -> float:
    """Of the memory that the system cannot take back, which leaves out pages mapped to files."""
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        if held := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = max(peak, int(held[1]))
        time.sleep(0.05)
    if process.returncode:
        sys.exit("Training failed.")
    return peak * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("dataset_dir", type=Path)
    options = parser.parse_args()
    config = shipped_bundle(options.task) / "configs" / "train.json"
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            lesions = write_repeated(options.dataset_dir.resolve(), Path(folder), times)
            paths = [f"--config_file={config}", f"--dataset_dir={folder}", f"--output_dir={folder}/run"]
            peak = peak_megabytes([sys.executable, "-m", "monai.bundle", "run", "training", *paths, *SETTINGS])
        print(f"{lesions:>7,} lesions  {peak:6,.0f} MB")


if __name__ == "__main__":
    main()
