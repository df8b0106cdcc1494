"""Arguments that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from cbm_components.shipped import TASKS

AddCommand = Callable[..., ArgumentParser]
ALLOW_FLAGGED = "allow_flagged", "go on though many lesions are flagged as doubtful input"


def add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=f"{', '.join(TASKS)} or the folder of a trained bundle")


def add_flag(command: ArgumentParser, name: str, meaning: str) -> None:
    """`--name true`, as the bundles' configs spell it, or the bare flag."""
    command.add_argument(f"--{name}", metavar="true", type=_boolean, nargs="?", const=True, default=False, help=meaning)


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() == "true"
