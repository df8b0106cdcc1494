"""Put a finished run's model into one of the project's bundles, with its backbone in half precision.

.venv/bin/python scripts/ship.py runs/lidc lidc --public_patients data/lidc
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from cbm_components import load_cohort
from cbm_components.bundle.configs import with_trained_model
from cbm_components.bundle.metadata import FORMAT_VERSION, METADATA, MODEL, NEW_IDENTITY, RECORD, REFERENCE
from cbm_components.bundle.trained import PUBLIC_SERIES, TrainedBundle
from cbm_components.data.collections.lidc_annotations import read_scans
from cbm_components.data.leakage import LeakageRecord
from cbm_components.files import json_text, read_json, write_text
from cbm_components.model.weights import read_tensors, save_tensors
from cbm_components.shipped import TASKS, shipped_bundle


def with_patients(record: LeakageRecord, run: TrainedBundle, dataset_dir: Path) -> LeakageRecord:
    cohort = load_cohort(dataset_dir=dataset_dir, concepts=run.training["concepts"], preprocessing=run.build()[1])
    known = record.known_patients(cohort.cases)
    untrained = known - record.trained_patients(cohort.cases, cohort.diagnoses)
    return replace(record, used=record.used | known, untrained=record.untrained | untrained)


def write_record(record: LeakageRecord, run: TrainedBundle, task: str) -> None:
    """For `lidc`, with every series of its patients, by which they are known in LUNA16 and in DICOM headers."""
    scans = read_scans() if task == "lidc" else []
    series = dict(sorted((scan.series_uid, scan.patient_id) for scan in scans if scan.patient_id in record.used))
    content = {"format_version": FORMAT_VERSION, **record.as_record(), PUBLIC_SERIES: series}
    write_text(run.shipped_record, json_text(content))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument(
        "--public_patients",
        type=Path,
        metavar="DATASET_DIR",
        help="also record this manifest's training patients, whose identifiers any copy of the collection shares",
    )
    options = parser.parse_args()
    run, out = TrainedBundle(options.run), shipped_bundle(options.task)
    inference = read_json(out / "configs" / "inference.json")
    if with_trained_model(inference, read_json(run.root / "configs" / "train.json")) != inference:
        parser.error(f"{run.root} has another network or crop than the configs in {out}. Change those first.")

    if (record := run.leakage_record()).earlier:
        parser.error(f"{run.root / RECORD} has no untrained_lesions. Train it again with this release.")
    if options.public_patients:
        record = with_patients(record, run, options.public_patients)
    tensors = read_tensors(run.root / MODEL)
    # The heads weigh features against large means, so they keep their precision.
    halved = {key: value.half() for key, value in tensors.items() if key.startswith("backbone.model.")}
    save_tensors(tensors | halved, out / MODEL)
    shutil.copyfile(run.root / REFERENCE, out / REFERENCE)
    ours = read_json(out / METADATA)
    write_text(out / METADATA, json_text(run.metadata | {key: ours[key] for key in NEW_IDENTITY}))
    write_record(record, run, options.task)


if __name__ == "__main__":
    main()
