"""Every work-around for MONAI's bundle runner.

It tells a config nothing about itself, accepts any override, distorts values on the command line, and wraps each
refusal in a traceback.
"""

import copy
import inspect
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Real
from os import PathLike
from pathlib import Path
from pydoc import locate
from typing import Any

import numpy as np
import torch
from monai.bundle import ConfigComponent, ConfigParser, ConfigWorkflow

from cbm_components.bundle.configs import Config, Settings
from cbm_components.bundle.metadata import check_format_version
from cbm_components.bundle.migration import runnable_config, upgrade_config
from cbm_components.bundle.overrides import checked_values
from cbm_components.bundle.recipe import LocalOptions, Recipe
from cbm_components.errors import InputError, did_you_mean, exit_on_refusal, find_refusal
from cbm_components.model.allocator import reuse_freed_memory

_RUN_IDS = ("training", "evaluation", "inference", "run")
_RUNNER_IDS = ("imports", "initialize", "finalize", "save_execute_config", *_RUN_IDS)
_INTERRUPTED = "Interrupted. A training run resumes when the same command is run again."


class OpenConfig:
    """A bundle's config files with `overrides`, checked as on the command line. A part is built when asked for."""

    def __init__(self, files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
        for name, value in overrides.items():
            _require_storable(name, value)
        runner_log = logging.getLogger(ConfigWorkflow.__module__)  # it writes to stdout
        was_disabled, runner_log.disabled = runner_log.disabled, True
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                workflow = ConfigWorkflow(list(map(str, files)), logging_file=False, **overrides)
        except (KeyError, IndexError, ValueError) as error:
            ids = ", ".join(name for name in overrides if "#" in name or "::" in name)
            remedy = f"Check that it has the ids in {ids}, or use its top-level options." if ids else "Check its JSON."
            raise InputError(f"{files[0]} cannot be read with its overlays and options ({error}). {remedy}") from error
        finally:
            runner_log.disabled = was_disabled
        with _unwrapping():
            workflow.initialize()
            self.settings = _settings_of(workflow.parser)
        self._parser = workflow.parser

    def __getitem__(self, config_id: str) -> Any:
        with _unwrapping():
            return self._parser.get_parsed_content(config_id)

    def build(self, config_id: str, **arguments: Any) -> Any:
        """A component, with more arguments than its config gives it."""
        with _unwrapping():
            return self._parser.get_parsed_content(config_id, instantiate=False).instantiate(**arguments)

    def provide(self, config_id: str, part: object) -> None:
        """Use a part that is built already. The config stays as it is, and so does the one that a run stores."""
        self._parser.ref_resolver.resolved_content[config_id] = part


def _require_storable(name: str, value: Any) -> None:
    """A run stores its config, and would store an object as its description."""
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _require_storable(name, part)
    elif not isinstance(value, str | Real | np.generic | PathLike | torch.device | None):
        raise InputError(
            f"{name} holds a {type(value).__name__}, which a trained model's config cannot store. "
            """Name its class and arguments instead, as {"_target_": "my_module.MyClass", ...}."""
        )


def build_parts(config: Config, *config_ids: str) -> list[Any]:
    parser = ConfigParser(config)
    with _unwrapping():
        return [parser.get_parsed_content(config_id) for config_id in config_ids]


def check_settings(base_file: str) -> None:
    """Refuse a misspelt or out-of-range setting, and undo what the command line does to one, such as `--amp false`.

    Call it first in a config's `initialize`, with the name of that config's file. What the file does not define is an
    override, and must be referred to by something or be an argument of its component.
    """
    workflow = _running_workflow()
    if _is_command_line():  # then this is the first that the process runs of ours
        reuse_freed_memory()
        workflow.run = exit_on_refusal(_INTERRUPTED)(workflow.run)  # type: ignore[method-assign]
    with _as_a_command():
        parser, path = workflow.parser, Path(workflow.config_root_path, base_file)
        config, metadata = _config_of(parser), parser.get("_meta_", {})
        check_format_version(metadata, path.with_name("metadata.json"))
        # `run train` names a section: the runner would build all of it, run nothing, and report success.
        if workflow.run_id not in parser or workflow.run_id in ("train", "validate", "evaluator"):
            offered = [run_id for run_id in _RUN_IDS if run_id in config]
            raise InputError(f"This config has no {workflow.run_id!r} to run. {did_you_mean(workflow.run_id, offered)}")
        base = ConfigParser.load_config_file(path) if path.is_file() else {}
        config, base = runnable_config(config, path), upgrade_config(base, base_file)
        runner_ids = (*_RUNNER_IDS, workflow.run_id, workflow.init_id, workflow.final_id)
        values = checked_values(config, base, typed=_as_typed(), runner_ids=runner_ids, arguments_of=_arguments_of)
    parser.set({**config, "_meta_": metadata})
    parser.update(values)
    parser.parse(reset=True)


def bundle_root() -> str:
    """The folder of the running bundle, whatever the working directory."""
    return str(_running_workflow().config_root_path.resolve().parent)


def running_settings() -> Settings:
    """Those of the training config that is being run."""
    return _settings_of(_find_on_stack(ConfigParser))


def _settings_of(parser: ConfigParser) -> Settings:
    def values_of(kind: Any) -> Any:
        given = {name: parser.get_parsed_content(name) for name in kind.model_fields if name in parser}
        return kind.check(given, "The configuration", "--")

    return Settings(_config_of(parser), values_of(Recipe), values_of(LocalOptions))


def _config_of(parser: ConfigParser) -> Config:
    return {key: copy.deepcopy(value) for key, value in parser.get().items() if key != "_meta_"}


def _running_workflow() -> ConfigWorkflow:
    workflow = _find_on_stack(ConfigWorkflow)
    # The runner takes a stray word for the id of `initialize`, and would then skip that and all its checks.
    if "initialize" in workflow.parser and workflow.init_id not in workflow.parser:
        with _as_a_command():
            raise InputError(
                f"The word {workflow.init_id!r} belongs to no option. Give several values as one quoted list, "
                """such as --config_file "['train.json','paper.json']"."""
            )
    return workflow


def _find_on_stack(kind: type) -> Any:
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    if frame is None:
        raise InputError(f"This config is not being run by a MONAI {kind.__name__}. Set bundle_root to its bundle.")
    return frame.f_locals["self"]


def _as_typed() -> dict[str, str]:
    """Each option's text on the command line. The runner reads `2024_01` as a number, and `a#b` as `a`."""
    typed = {}
    for word, following in zip(sys.argv, [*sys.argv[1:], "--"], strict=True) if _is_command_line() else ():
        flag, has_value, value = word.partition("=")
        if flag.startswith("--") and (has_value or not following.startswith("--")):
            typed[flag[2:].replace("-", "_")] = value if has_value else following
    return typed


def _arguments_of(component: Config) -> list[str] | None:
    target = locate(ConfigComponent(component).resolve_module_name())
    parameters = inspect.signature(target).parameters.values() if callable(target) else None
    if parameters is None or any(item.kind == item.VAR_KEYWORD for item in parameters):
        return None
    return [*(item.name for item in parameters), *sorted(ConfigComponent.non_arg_keys)]


def _is_command_line() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__"


def _as_a_command() -> AbstractContextManager:
    return exit_on_refusal(_INTERRUPTED) if _is_command_line() else nullcontext()


@contextmanager
def _unwrapping() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if refusal := find_refusal(error):
            raise refusal from None
        raise
