"""The bundles that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped_bundle(name: str) -> Path:
    """A bundle's folder: beside the package in a clone, inside it in a wheel."""
    is_clone = (_PACKAGE.parent / "pyproject.toml").is_file()
    return (_PACKAGE.parent if is_clone else _PACKAGE) / "bundles" / name
