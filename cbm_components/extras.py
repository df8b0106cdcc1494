"""Packages that only an extra installs."""

from importlib.util import find_spec
from pathlib import Path

from cbm_components.errors import InputError


def require_package(name: str, extra: str) -> Path:
    """The package's folder, found without importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(
            f"This needs {name}, which the extra {extra} installs. In your clone of the project, run: "
            f".venv/bin/python -m pip install --editable '.[{extra}]'"
        )
    return Path(spec.origin).parent
