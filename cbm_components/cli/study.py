"""`cbm study`."""

from argparse import Namespace
from pathlib import Path

from cbm_components.cli.arguments import ALLOW_FLAGGED, AddCommand, add_flag
from cbm_components.errors import InputError
from cbm_components.spelling import command_line

_OVERRIDES = {
    "dataset_dir": ("DIR", "the folder of manifest.csv"),
    "output_dir": ("DIR", "where the runs and the report go"),
    "scheduler": ("ADDRESS", "a running Dask scheduler, such as tcp://10.0.0.1:8786"),
    "workers": ("N", "how many runs train at once on this machine"),
}


def add_commands(add_command: AddCommand) -> None:
    study = add_command(
        "study",
        help="train a grid of models, and report what annotations and priors buy",
        description="Run a study file. Run it again to resume. An option takes the place of the file's key.",
    )
    study.add_argument("file", metavar="STUDY.yaml", type=Path)
    for name, (metavar, meaning) in _OVERRIDES.items():
        study.add_argument(f"--{name}", metavar=metavar, help=meaning)
    add_flag(study, *ALLOW_FLAGGED)
    instead = study.add_mutually_exclusive_group()
    instead.add_argument("--dry_run", action="store_true", help="count the runs and estimate the time, then stop")
    instead.add_argument(
        "--save_model", metavar="DIR", type=Path, help="write one model's folds as one bundle, and no report"
    )
    study.add_argument(
        "--method", help="of the model to save: hybrid, standard or blackbox; by default the report's focus"
    )
    study.add_argument(
        "--fraction", type=float, help="of the model to save, such as 0.1; by default the report's focus"
    )
    study.set_defaults(run=_study)


def _study(options: Namespace) -> None:
    if not options.save_model and (options.method or options.fraction is not None):
        raise InputError("--method and --fraction choose the model for --save_model. Add that option, or drop them.")
    from cbm_components.study.spec import read_spec

    spec = read_spec(options.file, {name: text for name in _OVERRIDES if (text := getattr(options, name)) is not None})
    if options.allow_flagged:
        spec = spec.model_copy(update={"settings": {**spec.settings, "allow_flagged": True}})
    from cbm_components.study.runner import run_study, save_model

    if options.save_model:
        save_model(spec, options.save_model, options.method, options.fraction)
    else:
        run_study(spec, dry_run=options.dry_run, command=_command(options))


def _command(options: Namespace) -> str:
    """With the options that decide which runs it finds."""
    words = ["cbm", "study", str(options.file)]
    for name in ("dataset_dir", "output_dir"):
        words += [f"--{name}", folder] if (folder := getattr(options, name)) else []
    return command_line(words + ["--allow_flagged", "true"] * bool(options.allow_flagged))
