"""The values that each top-level option of a bundle may take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from cbm_components.data.manifest import COLUMNS
from cbm_components.data.splits import FOLDS
from cbm_components.model.backbones.base import OWN_BACKBONES
from cbm_components.model.network import METHODS, VIEWS
from cbm_components.spelling import column_key

PRIOR_SOURCES = ("data", "annotated", "manual")
SCHEDULES = ("one_cycle", "plateau")
SPLITS = ("test", "validation", "all")

_NOTHING = ("null", "none", "None")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Option:
    """A rule for one option.

    Attributes:
        expected: Completes "Use ...".
        accepts: Tests a value after `convert`.
        convert: Undoes what the command line did to the value.
        is_text: Whether the value is taken exactly as it was typed.
    """

    expected: str
    accepts: Callable[[Any], object]
    convert: Callable[[Any], Any] = lambda value: value
    is_text: bool = False


def is_deferred(value: Any) -> bool:
    """Whether MONAI takes the value for an expression, a reference or a macro."""
    return isinstance(value, str) and value.startswith(("$", "@", "%"))


def _number(expected: str, accepts: Callable[[float], bool]) -> Option:
    return Option(expected, lambda value: type(value) in (int, float) and math.isfinite(value) and accepts(value))


def _or_null(option: Option, expected: str | None = None) -> Option:
    return Option(
        expected or f"{option.expected}, or null",
        lambda value: value is None or option.accepts(value),
        lambda value: None if value in _NOTHING else option.convert(value),
        option.is_text,
    )


def _whole(least: int, most: int = 2**31 - 1) -> Option:
    return Option(
        f"a whole number from {least} to {most}",
        lambda value: type(value) is int and least <= value <= most,
        lambda value: int(value) if isinstance(value, str) and value.isdecimal() else value,  # `01` arrives as text
    )


def _choice(*choices: Any) -> Option:
    return Option(
        f"one of {', '.join(map(str, choices))}", lambda value: type(value) is type(choices[0]) and value in choices
    )


def _text(expected: str, accepts: Callable[[str], object] = bool, *, optional: bool = False) -> Option:
    option = Option(
        expected,
        lambda value: isinstance(value, str) and accepts(value),
        lambda value: str(value) if isinstance(value, Path | torch.device) else value,
        is_text=True,
    )
    return _or_null(option, expected) if optional else option


def _as_names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return list(value) if isinstance(value, tuple) else value


def _are_concepts(names: Any) -> bool:
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return False
    return 0 < len(names) == len(set(map(column_key, names)) - {"", "malignancy", *COLUMNS})


def _is_device(name: str) -> bool:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return name in ("cpu", *gpus) or (name == "cuda" and bool(gpus))


BOOLEAN = Option(
    "true or false", lambda value: type(value) is bool, lambda value: _BOOLEANS.get(str(value).lower(), value)
)
_FOLDER = _text("a folder's path", lambda path: path and not Path(path).is_file(), optional=True)
_POSITIVE = _number("a number above 0", lambda value: value > 0)
_WEIGHT = _number("a number of at least 0", lambda value: value >= 0)
_BELOW_ONE = _number("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)
_RATE = _number("a number above 0 and at most 1, such as 1e-4", lambda value: 0 < value <= 1)

OPTIONS = {
    "bundle_root": _FOLDER,
    "dataset_dir": _FOLDER,
    "output_dir": _FOLDER,
    "recalibrate_to": _FOLDER,
    "cache_dir": _FOLDER,
    "standard_model": _text("the folder of a trained standard CBM", optional=True),
    "encoder": _text("mammo_clip_b5, mammo_clip_b2 or ct_clip", optional=True),
    "presentation": _text("lesion or whole"),
    **dict.fromkeys(
        ("checkpoint", "vocabulary", "prompts"),
        _text("the path of a file that exists", lambda path: Path(path).is_file(), optional=True),
    ),
    "phantoms": _whole(20, 100_000),
    "concepts": Option(
        f"a list of different names, none of them malignancy or {', '.join(COLUMNS)}", _are_concepts, _as_names
    ),
    "label_meaning": _text("a sentence in quotation marks"),
    "cohort_label_meaning": _text("a sentence in quotation marks", optional=True),
    "method": _choice(*METHODS),
    "prior": _text(
        f"{', '.join(PRIOR_SOURCES)} or the path of a YAML file that exists",
        lambda prior: prior in PRIOR_SOURCES or Path(prior).is_file(),
    ),
    "annotation_fraction": _number("a fraction from 0 to 1, such as 0.1 for 10%", lambda value: 0 <= value <= 1),
    "fold": _whole(0, FOLDS - 1),
    "seed": _whole(0),
    "annotation_seed": _or_null(_whole(0)),
    "split": _choice(*SPLITS),
    "device": _text("cpu, or cuda or cuda:N for a GPU that this machine has", _is_device),
    "backbone": _text(f"{', '.join(OWN_BACKBONES)}, densenet121 or a timm model's name"),
    "weights": _text("default, random or a file's path"),
    "init_from": _text("lidc, mass, calc or the folder of a trained bundle", optional=True),
    "image_size": _whole(16, 2048),
    "crop_mm": _POSITIVE,
    "specks": _BELOW_ONE,
    "spatial_dims": _choice(2, 3),
    "views": _choice(*VIEWS),
    "dropout": _BELOW_ONE,
    "epochs": _whole(1, 100_000),
    "batch_size": _whole(2, 65_536),
    "annotated_per_batch": _whole(0, 65_536),
    "learning_rate": _RATE,
    "head_learning_rate": _RATE,
    "diagnosis_learning_rate": _or_null(_RATE),
    "weight_decay": _WEIGHT,
    "schedule": _choice(*SCHEDULES),
    "lambda_c": _WEIGHT,
    "lambda_d": _WEIGHT,
    "lambda_r": _WEIGHT,
    "lambda_t": _WEIGHT,
    "shrinkage": _POSITIVE,
    "prior_coupling": _BELOW_ONE,
    "val_interval": _whole(1, 100_000),
    "checkpoint_interval": _whole(1, 100_000),
    "selection_warmup": _or_null(_whole(0, 100_000)),
    "patience": _or_null(_whole(1, 100_000)),
    **dict.fromkeys(("overwrite", "amp", "prior_init", "evaluate_test", "frozen"), BOOLEAN),
    **dict.fromkeys(("fit_heads", "sum_cells", "turned_views"), BOOLEAN),
}
