"""`cbm prepare`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path


def add_commands(add_command: Callable[..., ArgumentParser]) -> None:
    prepare = add_command("prepare", help="turn CBIS-DDSM's descriptions and crops into a manifest")
    prepare.add_argument("task", choices=("mass", "calc"))
    prepare.add_argument("source", metavar="SOURCE", type=Path, help="holds the case-description CSVs and crops/")
    prepare.add_argument("out", metavar="OUT", type=Path, help="receives manifest.csv, crops/ and exclusions.csv")
    prepare.set_defaults(run=_prepare)


def _prepare(options: Namespace) -> None:
    from cbm_components.data.collections.cbis_ddsm import EXCLUSIONS, prepare_cbis_ddsm
    from cbm_components.data.manifest import MANIFEST

    prepared = prepare_cbis_ddsm(options.task, options.source, options.out)
    print(f"Wrote {prepared.lesions} lesions to {options.out / MANIFEST}.")
    if prepared.excluded:
        print(
            f"Left out {prepared.excluded} that have no readable image; they are listed in {options.out / EXCLUSIONS}."
        )
