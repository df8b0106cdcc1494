"""`cbm demo`."""

from argparse import Namespace

from cbm_components.cli.arguments import AddCommand, add_flag


def add_commands(add_command: AddCommand) -> None:
    demo = add_command("demo", help="adapt the nodule model to phantoms, and explain one")
    demo.add_argument("--output_dir", metavar="DIR", help="where the model goes (default: a new folder in runs)")
    add_flag(demo, "overwrite", "replace a run in that folder")
    demo.set_defaults(run=_demo)


def _demo(options: Namespace) -> None:
    from cbm_components.demo import run_demo

    run_demo(options.output_dir, overwrite=options.overwrite)
