"""`cbm review`."""

import math
import socket
import sys
from argparse import ArgumentTypeError, Namespace
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from cbm_components.cli.arguments import ALLOW_FLAGGED, AddCommand, add_flag, add_model
from cbm_components.cli.folders import manifest_for
from cbm_components.data.manifest import find_manifest
from cbm_components.errors import InputError
from cbm_components.extras import require_package

_LOOPBACK = "127.0.0.1"
_INSTALL_MONAI_LABEL = "pip install --no-deps monailabel==0.8.5"


def add_commands(add_command: AddCommand) -> None:
    review = add_command(
        "review",
        help="read, correct and retrain in a browser, on a MONAI Label server",
        description=f"Serve a model and its images on {_LOOPBACK}. The page is at /review. For research use only.",
    )
    add_model(review)
    add = review.add_argument
    add("data", metavar="DATA", type=Path, help="a manifest (CSV or .xlsx) or its folder, or a folder of images")
    add("--port", type=partial(_whole, 0, 65_535), default=8000, help="default: 8000; 0 takes any free one")
    add("--store", metavar="DIR", type=Path, help="where reviews are kept (default: reviews, in the data's folder)")
    add("--epochs", metavar="N", type=partial(_whole, 1, 100_000), help="for retraining (default: the bundle's)")
    add(
        "--export", metavar="DIR", type=Path, help="write a manifest and the readers' tables there, and start no server"
    )
    add("--pixel_mm", metavar="MM", type=_width, help="a pixel's width, for each row that states none")
    add_flag(review, *ALLOW_FLAGGED)
    review.set_defaults(run=_review)


def _whole(least: int, most: int, text: str) -> int:
    if not (text.isdecimal() and least <= int(text) <= most):
        raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
    return int(text)


def _width(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of millimeters above 0, such as 0.07")


def _review(options: Namespace) -> None:
    data = _find_data(options.data, options.model)
    store = options.store or (data if data.is_dir() else data.parent) / "reviews"
    if not options.export:
        _serve(options, data, store)
        return
    from cbm_components.review.workspace import export_store

    summary, exported = export_store(options.model, data, store, options.export, options.pixel_mm)
    print(summary, f"Exported to {options.export}: {', '.join(exported.files)}.", sep="\n", file=sys.stderr)
    if exported.command:
        print("To train on it:", file=sys.stderr)
        print(exported.command)
    else:
        print("Its manifest cannot train a model yet:", *exported.missing, sep="\n  ", file=sys.stderr)


def _find_data(data: Path, model: str) -> Path:
    """A manifest, or a folder that has none."""
    if not data.is_dir():
        return find_manifest(data)
    return (manifest_for(data, model, "The folder's images are listed") or data).absolute()


def _serve(options: Namespace, data: Path, store: Path) -> None:
    require_package("passlib", "review", f"Then run: {_INSTALL_MONAI_LABEL}")
    if not find_spec("monailabel"):
        raise InputError(f"cbm review needs MONAI Label, without its own requirements. Run: {_INSTALL_MONAI_LABEL}")
    try:
        listener = socket.create_server((_LOOPBACK, options.port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on port {options.port}: {cause}. Choose another --port.") from error
    with listener:
        # Inherited by each connection. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from cbm_components.review.server import create_server
        from cbm_components.review.workspace import Workspace

        settings = {name: getattr(options, name) for name in ("epochs", "pixel_mm", "allow_flagged")}
        with closing(Workspace(options.model, data, store, **settings)) as workspace:
            server = create_server(workspace)
            print(workspace.summary(), file=sys.stderr)
            if workspace.served.run:
                print(f"Serving the accepted retraining in {workspace.served.root}.", file=sys.stderr)
            print(f"Open http://{_LOOPBACK}:{listener.getsockname()[1]}/review", flush=True)
            server.run([listener])
