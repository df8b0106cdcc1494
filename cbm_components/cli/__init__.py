"""The `cbm` command. Each subcommand imports what it needs when it runs, so that `cbm --help` is instant."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from cbm_components import __version__
from cbm_components.cli import bundles, collections, demo, evaluate, importing, predict, review, study
from cbm_components.errors import exit_on_refusal
from cbm_components.model.allocator import reuse_freed_memory


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    # pydicom warns of harmless deviations from the standard, and quotes the header's values as it does.
    warnings.filterwarnings("ignore", module="pydicom")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # as the files are, whatever the locale
    reuse_freed_memory()
    with exit_on_refusal():
        options.run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cbm",
        description="Malignancy through radiological concepts. For research use only.",
        epilog='To train: python -m monai.bundle run training --config_file "$(cbm path lidc)/configs/train.json"',
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, predict, evaluate, review, study, bundles, collections, importing):
        module.add_commands(partial(commands.add_parser, allow_abbrev=False))
    return parser
