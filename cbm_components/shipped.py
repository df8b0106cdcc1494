"""The bundles that come with the package."""

from pathlib import Path

from cbm_components.errors import InputError

COLLECTIONS = ("lidc", "mass", "calc")  # the tasks whose data must be prepared, and which have zero-shot prompts
TASKS = (*COLLECTIONS, "ultrasound")
TASKS_OF_MODALITY = {"CT": ("lidc",), "MG": ("mass", "calc"), "US": ("ultrasound",)}
KINDS = (*TASKS, "picture", "volume")  # of a task that `cbm new` starts
BUNDLES = (*TASKS, "vlm_zeroshot")

_PACKAGE = Path(__file__).parent


def shipped_bundle(name: str) -> Path:
    """A bundle's folder: inside the package in a wheel, beside it in a clone."""
    return (_PACKAGE if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent) / "bundles" / name


def find_bundle(model: str | Path) -> Path:
    """The folder that a user means: a task's name stands for its shipped bundle."""
    if model in TASKS:
        return shipped_bundle(str(model))
    if not Path(model, "configs").is_dir():
        raise InputError(f"The model {str(model)!r} is not a bundle's folder. Give the --output_dir of a training run.")
    return Path(model)
