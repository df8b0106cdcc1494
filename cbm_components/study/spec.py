"""The study file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cbm_components.bundle.options import BOOLEAN, OPTIONS, PRIOR_SOURCES
from cbm_components.bundle.shipped import TASKS, shipped_bundle
from cbm_components.data.splits import FOLDS
from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.model.network import METHODS
from cbm_components.yaml_files import read_yaml

EXPERIMENTS = ("curves", "sweep", "priors", "ablations", "drift", "draws")
RECIPES = ("quick", "train", "paper")
_NOTHING = ("", "null", "~")
_OPTIONAL = ("settings", "vlm_predictions", "scheduler", "workers")
_MOST_VALUES = 50
# The study sets these for each run.
_NOT_SETTINGS = {
    **{name: name for name in ("dataset_dir", "output_dir", "prior", "seed")},
    **{"method": "methods", "annotation_fraction": "fractions", "fold": "folds", "annotation_seed": "draws"},
    **{"bundle_root": "task", "overwrite": "output_dir", "evaluate_test": "experiments"},
}


@dataclass(frozen=True)
class Spec:
    """A study file's keys; see docs/studies.md."""

    task: str
    output_dir: Path
    dataset_dir: Path | None = None
    recipe: str = "quick"
    methods: Sequence[str] = METHODS
    fractions: Sequence[float] = (0, 0.05, 0.1, 0.2, 0.5, 0.75, 1)
    folds: int = FOLDS
    experiments: Sequence[str] = ("curves",)
    prior: str = "data"
    seed: int = 0
    sweep_lambda_d: Sequence[float] = (0, 0.3, 0.7, 1)
    draws: int = 3
    bootstrap: int = 2000
    settings: Mapping[str, Any] = field(default_factory=dict)
    vlm_predictions: Path | None = None
    keep_models: bool = False
    scheduler: str | None = None
    workers: int | None = None
    threads: int = 1

    @property
    def bundle(self) -> Path:
        return (shipped_bundle(self.task) if self.task in TASKS else Path(self.task)).resolve()

    @property
    def config_files(self) -> list[str]:
        return [str(self.bundle / "configs" / f"{name}.json") for name in dict.fromkeys(["train", self.recipe])]


def read_spec(path: Path, overrides: Mapping[str, str] | None = None) -> Spec:
    """Read a study file, or refuse it with every bad key at once. `overrides` take the place of its keys."""
    if not path.is_file():
        raise InputError(f"The study file {path} does not exist. Check the path.")
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no keys. Start it with a line such as `task: lidc`.")
    values, problems = {}, []
    for key, text in {**content, **(overrides or {})}.items():
        if key not in _READERS:
            hint = "Put it under `settings:`." if key in OPTIONS.keys() - _NOT_SETTINGS else ""
            problems.append(
                f"{key} is not a key of a study. {hint or did_you_mean(_NOT_SETTINGS.get(key, key), _READERS)}"
            )
            continue
        try:
            if text not in _NOTHING or key not in _OPTIONAL:
                values[key] = _READERS[key](text)
        except InputError as error:
            problems.append(f"{key} is {text!r:.100}. {error}")
    if "task" not in content:
        problems.append(f"task is missing. Add `task:` with {', '.join(TASKS)} or a bundle's folder.")
    refuse_all(path, problems)
    spec = Spec(**{"output_dir": Path("runs", f"study-{path.stem}"), **values})
    missing = [name for name in spec.config_files if not Path(name).is_file()]
    refuse_all(path, [f"the recipe {spec.recipe} needs {name}, which is missing. Use another." for name in missing])
    return spec


def _text(value: Any) -> str:
    if not isinstance(value, str) or value in _NOTHING:
        raise InputError("Give one value.")
    return value


def _task(value: Any) -> str:
    if _text(value) not in TASKS and not Path(value, "configs", "train.json").is_file():
        raise InputError(f"It is no task and no bundle's folder. {did_you_mean(value, TASKS)}")
    return value


def _prior(value: Any) -> str:
    if _text(value) not in PRIOR_SOURCES and not Path(value).is_file():
        raise InputError(f"It is no prior and no file. {did_you_mean(value, PRIOR_SOURCES)}")
    return value if value in PRIOR_SOURCES else str(Path(value).resolve())


def _choice(choices: Sequence[str]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if _text(value).lower() not in choices:
            raise InputError(did_you_mean(value, choices))
        return value.lower()

    return read


def _number(kind: Callable[[str], Any], least: float, most: float, example: str = "") -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            if least <= (number := kind(_text(value))) <= most:
                return number
        except ValueError:
            pass
        raise InputError(f"Use {'a whole number' if kind is int else 'numbers'} from {least} to {most}{example}.")

    return read


def _several(read_one: Callable[[Any], Any], order: Callable[[Any], Any] = float) -> Callable[[Any], tuple]:
    def read(value: Any) -> tuple:
        items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
        if not (isinstance(items, list) and 0 < len(items) <= _MOST_VALUES):
            raise InputError(f"Give a list of 1 to {_MOST_VALUES} values, in square brackets.")
        values = list(map(read_one, items))
        if len(set(values)) < len(values):
            raise InputError("A value is repeated. Give each once, and write decimals with a point.")
        return tuple(sorted(values, key=order))

    return read


def _experiments(value: Any) -> Sequence[str]:
    named = _several(_choice(("all", *EXPERIMENTS)), str)(value)
    return tuple(name for name in EXPERIMENTS if name in (*named, "curves") or "all" in named)


def _boolean(value: Any) -> bool:
    if not BOOLEAN.accepts(answer := BOOLEAN.convert(value)):
        raise InputError("Use true or false.")
    return answer


def _settings(value: Any) -> dict[str, Any]:
    """Overrides of the bundle's options. The bundle checks their names and values."""
    if not isinstance(value, dict):
        raise InputError("Give options of the bundle beneath it, such as `epochs: 20`.")
    for name in value.keys() & _NOT_SETTINGS:
        raise InputError(f"The study sets {name} itself. Remove it, and see the key {_NOT_SETTINGS[name]}.")
    is_text = {name for name, option in OPTIONS.items() if option.is_text} | {"concepts"}
    return {name: setting if name in is_text else _typed(setting) for name, setting in value.items()}


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    try:
        return json.loads(f"0{value}" if value.startswith(".") else value)
    except ValueError:
        return value


def _path(value: Any) -> Path:
    return Path(_text(value)).expanduser()


_READERS: dict[str, Callable[[Any], Any]] = {
    "task": _task,
    "dataset_dir": _path,
    "output_dir": _path,
    "recipe": _choice(RECIPES),
    "methods": _several(_choice(METHODS), METHODS.index),
    "fractions": _several(_number(float, 0, 1, ", such as 0.1 for 10%")),
    "folds": _number(int, 1, FOLDS),
    "experiments": _experiments,
    "prior": _prior,
    "seed": _number(int, 0, 2**30),
    "sweep_lambda_d": _several(_number(float, 0, 1000)),
    "draws": _number(int, 2, 100),
    "bootstrap": _number(int, 100, 20_000),
    "settings": _settings,
    "vlm_predictions": _path,
    "keep_models": _boolean,
    "scheduler": _text,
    "workers": _number(int, 1, 256),
    "threads": _number(int, 1, 256),
}
