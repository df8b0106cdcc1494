"""The study file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cbm_components.bundle.recipe import OPTIONS, PRIOR_SOURCES, TEXT_OPTIONS, Flag
from cbm_components.data.splits import FOLDS
from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.model.network import METHODS
from cbm_components.shipped import TASKS, find_bundle
from cbm_components.validation import NOTHING, Checked, as_list, choice, number, rule, whole
from cbm_components.yaml_files import read_yaml

EXPERIMENTS = ("curves", "drawings", "sweep", "priors", "ablations", "drift", "draws")
_OPTIONAL = ("settings", "vlm_predictions", "scheduler", "workers")
_MOST_VALUES = 50
# The options that the study sets for each run, and its key that decides each.
_NOT_SETTINGS = {
    **{name: name for name in ("dataset_dir", "output_dir", "prior", "seed")},
    **{"method": "methods", "annotation_fraction": "fractions", "fold": "folds", "annotation_seed": "draws"},
    **{"bundle_root": "task", "overwrite": "output_dir", "evaluate_test": "experiments"},
}


def _list(value: Any) -> Any:
    if not (isinstance(items := as_list(value), list) and 0 < len(items) <= _MOST_VALUES):
        raise ValueError(f"Give a list of 1 to {_MOST_VALUES} values, in square brackets.")
    return items


def _in_order(key: Callable[[Any], Any] = float) -> AfterValidator:
    def arrange(values: tuple) -> tuple:
        if len(set(values)) < len(values):
            raise ValueError("A value is repeated. Give each once, and write decimals with a point.")
        return tuple(sorted(values, key=key))

    return AfterValidator(arrange)


def _with_curves(named: tuple) -> tuple:
    return tuple(name for name in EXPERIMENTS if name in (*named, "curves") or "all" in named)


def _settings(value: Any) -> dict[str, Any]:
    """Overrides of the bundle's options. The bundle checks their names and values."""
    if not isinstance(value, dict):
        raise ValueError("Give options of the bundle beneath it, such as `epochs: 20`.")
    for name in value.keys() & _NOT_SETTINGS:
        raise ValueError(f"The study sets {name} itself. Remove it, and see the key {_NOT_SETTINGS[name]}.")
    return {name: item if name in (*TEXT_OPTIONS, "concepts") else _typed(item) for name, item in value.items()}


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    try:
        return json.loads(f"0{value}" if value.startswith(".") else value)
    except ValueError:
        return value


_LIST = BeforeValidator(_list)
_PATH = rule("Give one path.", convert=lambda text: Path(text).expanduser() if isinstance(text, str) else text)
_TASK = rule(
    lambda task: f"It is no task and no bundle's folder. {did_you_mean(str(task), TASKS)}",
    lambda task: task in TASKS or Path(task, "configs", "train.json").is_file(),
)
_PRIOR = rule(
    lambda prior: f"It is no prior and no file. {did_you_mean(str(prior), PRIOR_SOURCES)}",
    lambda prior: prior in PRIOR_SOURCES or Path(prior).is_file(),
    lambda prior: prior if prior in PRIOR_SOURCES else str(Path(str(prior)).resolve()),
)
_Fraction = Annotated[float, number("numbers from 0 to 1, such as 0.1 for 10%", lambda value: 0 <= value <= 1)]
_Weight = Annotated[float, number("numbers from 0 to 1000", lambda value: 0 <= value <= 1000)]


class Spec(Checked):
    """A study file's keys; see docs/studies.md."""

    task: Annotated[str, _TASK] = Field(description=f"Add `task:` with {', '.join(TASKS)} or a bundle's folder.")
    output_dir: Annotated[Path, _PATH]
    dataset_dir: Annotated[Path | None, _PATH] = None
    recipe: Annotated[str, choice("quick", "train", "full", "paper")] = "quick"
    methods: Annotated[tuple[Annotated[str, choice(*METHODS)], ...], _LIST, _in_order(METHODS.index)] = METHODS
    fractions: Annotated[tuple[_Fraction, ...], _LIST, _in_order()] = (0, 0.05, 0.1, 0.2, 0.5, 0.75, 1)
    folds: Annotated[int, whole(1, FOLDS)] = FOLDS
    experiments: Annotated[
        tuple[Annotated[str, choice("all", *EXPERIMENTS)], ...], _LIST, AfterValidator(_with_curves)
    ] = ("curves",)
    prior: Annotated[str, _PRIOR] = "updated"
    seed: Annotated[int, whole(0, 2**30)] = 0
    sweep_lambda_d: Annotated[tuple[_Weight, ...], _LIST, _in_order()] = (0, 0.3, 0.7, 1)
    draws: Annotated[int, whole(2, 100)] = 3
    bootstrap: Annotated[int, whole(100, 20_000)] = 2000
    settings: Annotated[dict[str, Any], BeforeValidator(_settings)] = Field(default_factory=dict)
    vlm_predictions: Annotated[Path | None, _PATH] = None
    keep_models: Flag = False
    scheduler: Annotated[str | None, rule("Give one address.")] = None
    workers: Annotated[int | None, whole(1, 256)] = None
    threads: Annotated[int, whole(1, 256)] = 1

    @model_validator(mode="before")
    @classmethod
    def _with_the_papers_prior(cls, keys: dict[str, Any]) -> dict[str, Any]:
        return {"prior": "data", **keys} if str(keys.get("recipe")).lower() == "paper" else keys

    @classmethod
    def unknown_key(cls, name: str) -> str:
        hint = "Put it under `settings:`." if name in OPTIONS.keys() - _NOT_SETTINGS else ""
        return (
            f"{name} is not a key of a study. {hint or did_you_mean(_NOT_SETTINGS.get(name, name), cls.model_fields)}"
        )

    @property
    def bundle(self) -> Path:
        return find_bundle(self.task).resolve()


def read_spec(path: Path, overrides: Mapping[str, str] | None = None) -> Spec:
    """Read a study file, or refuse it with every bad key at once. `overrides` take the place of its keys."""
    if not path.is_file():
        raise InputError(f"The study file {path} does not exist. Check the path.")
    if not isinstance(content := read_yaml(path), dict):
        raise InputError(f"{path} holds no keys. Start it with a line such as `task: lidc`.")
    given = {"output_dir": Path("runs", f"study-{path.stem}"), **content, **(overrides or {})}
    blank = [key for key, value in given.items() if value in ("", *NOTHING)]
    # A blank dataset_dir would stand for phantoms.
    refuse_all(path, [f"{key} is {given[key]!r}. Give one value." for key in blank if key.endswith("_dir")])
    return Spec.check({key: value for key, value in given.items() if key not in blank or key not in _OPTIONAL}, path)
