"""Packages that only an extra installs."""

from importlib.util import find_spec
from pathlib import Path

from cbm_components.errors import InputError


def require_package(name: str, extra: str, advice: str = "") -> Path:
    """The package's folder, found without importing it. `advice` ends the refusal."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(
            f"This needs {name}, which the extra {extra} installs. Repeat your install command with [{extra}]; "
            f"in a clone, that is: pip install --editable '.[{extra}]'" + (advice and f"\n{advice}")
        )
    return Path(spec.origin).parent
