"""`cbm import`."""

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from cbm_components.cli.arguments import AddCommand, add_flag
from cbm_components.spelling import command_line


def add_commands(add_command: AddCommand) -> None:
    command = add_command(
        "import",
        help="turn Slicer markups, detections, or the tables of LUNA16 or VinDr-Mammo into a manifest",
        description="Reads 3D Slicer's .mrk.json and .fcsv, the JSON of MONAI's lung_nodule_ct_detection, LUNA16's "
        "annotations.csv and VinDr-Mammo's finding_annotations.csv.",
        epilog="Example: cbm import nodules.mrk.json --images scan.zip --output manifest.csv",
    )
    add = command.add_argument
    add("files", metavar="FILE", type=Path, nargs="+", help="one or more files of one tool")
    add("--images", metavar="DIR", type=Path, required=True, help="the folder that holds the images, or the one scan")
    add("--output", metavar="FILE.csv", type=Path, required=True, help="the manifest to write")
    add("--min_score", metavar="SCORE", type=_score, help="detections: only those with at least this score")
    add("--coordinates", type=str.upper, choices=("LPS", "RAS"), help="detections: their system (default: LPS)")
    add("--findings", choices=("mass", "calc"), help="VinDr-Mammo: masses (the default) or calcifications")
    add_flag(command, "overwrite", "replace files that exist")
    command.set_defaults(run=_import)


def _score(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a score from 0 to 1, such as 0.5")


def _import(options: Namespace) -> None:
    from cbm_components.importing.findings import Choices
    from cbm_components.importing.manifest import exclusions_of, import_manifest

    output, choices = options.output, Choices(options.min_score, options.coordinates, options.findings)
    imported = import_manifest(options.files, options.images, output, choices, overwrite=options.overwrite)
    print(f"Wrote {imported.lesions:,} of {imported.lesions + len(imported.left_out):,} lesions to {output}.")
    for file, scan in imported.assumed.items():
        print(f"Took {scan} for {file}, since no scan has that file's name.")
    for line in imported.omissions():
        print(line)
    if imported.left_out:
        print(f"Each is listed with its reason in {exclusions_of(output)}.")
    print("Next:", command_line(["cbm", "predict", imported.task, str(output)]))
