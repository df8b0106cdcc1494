"""Arguments that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError


def add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="lidc, mass, calc or the folder of a trained bundle")


def add_overwrite(command: ArgumentParser, meaning: str) -> None:
    """`--overwrite true`, as the bundles' configs spell it, or the bare flag."""
    command.add_argument(
        "--overwrite", metavar="true", type=_boolean, nargs="?", const=True, default=False, help=meaning
    )


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() == "true"
