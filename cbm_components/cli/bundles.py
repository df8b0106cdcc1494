"""`cbm path` and `cbm new`: the bundles that come with the package, wherever it is installed."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from cbm_components.bundle.shipped import BUNDLES, TASKS, shipped_bundle
from cbm_components.cli.arguments import comma_separated


def add_commands(add_command: Callable[..., ArgumentParser]) -> None:
    path = add_command("path", help="print the folder of an included bundle")
    path.add_argument("bundle", choices=BUNDLES)
    path.set_defaults(run=lambda options: print(shipped_bundle(options.bundle)))

    new = add_command(
        "new",
        help="start a task of your own, with other concepts",
        description="Write an untrained bundle with the recipe of an included task, and a manual prior to fill in.",
    )
    add = new.add_argument
    add("task", choices=TASKS, help="whose images are most like yours: CT, or masses or specks in pictures")
    add("folder", metavar="DIR", type=Path, help="a new folder, whose name becomes the bundle's")
    add("--concepts", metavar="NAME,...", type=comma_separated, required=True, help="your manifest's concept columns")
    add("--label_meaning", metavar="TEXT", required=True, help="what malignant means in your cohort, as a sentence")
    new.set_defaults(run=_new)


def _new(options: Namespace) -> None:
    from cbm_components.bundle.metadata import MANUAL_PRIOR
    from cbm_components.bundle.new_task import write_task

    folder = options.folder
    write_task(folder, options.task, options.concepts, options.label_meaning)
    config = shlex.quote(str(folder / "configs" / "train.json"))
    print(
        f"Wrote the bundle {folder}. Fill in {folder / MANUAL_PRIOR}, then train:",
        f"python -m monai.bundle run training --config_file {config} --prior manual --dataset_dir DIR",
        sep="\n",
    )
