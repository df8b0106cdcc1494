"""The `cbm` command. Each subcommand imports what it needs, so that `cbm --help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cbm_components import __version__
from cbm_components.errors import find_refusal


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
    except Exception as error:
        if refusal := find_refusal(error):
            sys.exit(f"error: {refusal}")
        raise


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cbm",
        description="Malignancy through radiological concepts. For research use only.",
        epilog="To train: python -m monai.bundle run training --config_file bundles/lidc/configs/train.json",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train a nodule model on phantoms and explain a few")
    demo.add_argument("--output_dir", metavar="DIR", help="where the model goes (default: a new folder in runs)")
    demo.add_argument("--overwrite", choices=("true", "false"), default="false", help="replace a run in that folder")
    demo.set_defaults(run=_demo)

    prepare = commands.add_parser("prepare", help="turn CBIS-DDSM's descriptions and crops into a manifest")
    prepare.add_argument("task", choices=("mass", "calc"))
    prepare.add_argument("source", metavar="SOURCE", type=Path, help="holds the case-description CSVs and crops/")
    prepare.add_argument("out", metavar="OUT", type=Path, help="receives manifest.csv, crops/ and exclusions.csv")
    prepare.set_defaults(run=_prepare)
    return parser


def _demo(options: argparse.Namespace) -> None:
    from cbm_components.demo import run_demo

    run_demo(options.output_dir, overwrite=options.overwrite == "true")


def _prepare(options: argparse.Namespace) -> None:
    from cbm_components.data.cbis_ddsm import EXCLUSIONS, prepare_cbis_ddsm
    from cbm_components.data.manifest import MANIFEST

    prepared = prepare_cbis_ddsm(options.task, options.source, options.out)
    print(f"Wrote {prepared.lesions} lesions to {options.out / MANIFEST}.")
    if prepared.excluded:
        print(
            f"Left out {prepared.excluded} that have no readable image; they are listed in {options.out / EXCLUSIONS}."
        )
