"""The check that a bundle runs before any work, since MONAI accepts every override in silence."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser, ReferenceResolver

from cbm_components.bundle.configs import own_cohort
from cbm_components.bundle.metadata import check_format_version
from cbm_components.bundle.options import BOOLEAN, OPTIONS, Option, is_deferred
from cbm_components.bundle.runner import as_typed, running_workflow
from cbm_components.errors import InputError, did_you_mean, nearest, refuse_all

_RUN_IDS = ("training", "evaluation", "inference", "run")
# Read by the runner itself, so nothing in a config refers to them.
_RUNNER_IDS = {"_meta_", "imports", "initialize", "finalize", "save_execute_config", *_RUN_IDS}


def check_settings(base_file: str) -> None:
    """Refuse a misspelt or out-of-range setting, and mend what the command line distorts, such as `--amp false`.

    Call it first in a config's `initialize`.

    Args:
        base_file: The name of the config that calls this. What that file does not define is an override, and must
            be referred to by something or be an argument of its component.
    """
    workflow = running_workflow()
    parser, configs = workflow.parser, Path(workflow.config_root_path)
    config = parser.get()
    check_format_version(config.get("_meta_", {}), configs / "metadata.json")
    # `run train` names a section: the runner would build all of it, run nothing, and report success.
    if workflow.run_id not in parser or workflow.run_id in ("train", "validate", "evaluator"):
        offered = [run_id for run_id in _RUN_IDS if run_id in config]
        raise InputError(f"This config has no {workflow.run_id!r} to run. {did_you_mean(workflow.run_id, offered)}")

    base = ConfigParser.load_config_file(configs / base_file) if (configs / base_file).is_file() else {}
    if config.get("cohort") == base.get("cohort"):  # a model that a study kept, up to release 0.3.0
        config |= own_cohort(base)
    base |= own_cohort(base)
    used = {*_RUNNER_IDS, workflow.run_id, workflow.init_id, workflow.final_id, *references(config)}
    problems = [*_override_problems(config, base, used), *_option_problems(config)]
    refuse_all("The configuration", problems)
    parser.parse(reset=True)


def references(config: Any) -> set[str]:
    """The ids that a piece of config refers to with `@`."""
    if isinstance(config, str):
        return set(ReferenceResolver.match_refs_pattern(config))
    parts = config.values() if isinstance(config, dict) else config if isinstance(config, list) else []
    return {name for part in parts for name in references(part)}


def _override_problems(config: Any, base: Any, used: set[str], path: tuple[str, ...] = ()) -> Iterator[str]:
    """Find keys that nothing reads. On the way, turn the text `false` into a boolean where `base` has one."""
    if isinstance(config, list) and isinstance(base, list):
        for index, (item, base_item) in enumerate(zip(config, base, strict=False)):
            yield from _override_problems(item, base_item, used, (*path, str(index)))
    if not (isinstance(config, dict) and isinstance(base, dict)):
        return
    for key, value in config.items():
        name = "::".join([*path, key])
        if key in base:
            if isinstance(base[key], bool):
                config[key] = BOOLEAN.convert(value)
            if key not in OPTIONS or path:
                yield from _replacement_problems(config, key, base[key], "--" + "#".join([*path, key]))
            yield from _override_problems(value, base[key], used, (*path, key))
        elif not any(f"{reference}::".startswith(f"{name}::") for reference in used):
            known = _arguments(config) if "_target_" in config else [name for name in base if path or name in OPTIONS]
            if known is not None and key not in (*known, *ConfigComponent.non_arg_keys):
                prefix = "--" + "".join(f"{part}#" for part in path)
                yield f"{prefix}{key} is not a setting. {did_you_mean(key, known, prefix)}"


def _replacement_problems(config: dict[str, Any], key: str, original: Any, flag: str) -> Iterator[str]:
    """Test a plain value that took the place of a component, or of a reference to an option."""
    value = config[key]
    if not isinstance(value, str | int | float) or is_deferred(value):
        return
    if isinstance(original, str) and original.startswith("@") and (option := OPTIONS.get(original[1:])):
        yield from _value_problems(config, key, option, flag)
    elif isinstance(original, dict) or (is_deferred(original) and "#" not in flag):
        hint = f" Did you mean --{match}?" if (match := nearest(key, OPTIONS)) else ""
        yield f"{flag} is a component, and cannot be {value!r}. Set one of its arguments, as {flag}#NAME.{hint}"


def _value_problems(
    config: dict[str, Any], key: str, option: Option, flag: str, typed: str | None = None
) -> Iterator[str]:
    """Store one value in its proper type, and test it. `typed` is its text on the command line, if known."""
    config[key] = option.convert(typed if option.is_text and typed is not None else config[key])
    if not option.accepts(config[key]):
        yield f"{flag} is {config[key] if typed is None else typed!r}. Use {option.expected}."


def _arguments(component: dict[str, Any]) -> list[str] | None:
    """The arguments that a component takes, or None if it may take any."""
    target = locate(ConfigComponent(component).resolve_module_name())
    if not callable(target):
        return None
    parameters = inspect.signature(target).parameters
    return None if any(item.kind == item.VAR_KEYWORD for item in parameters.values()) else list(parameters)


def _option_problems(config: dict[str, Any]) -> Iterator[str]:
    """Test each option's value, and store it in its proper type."""
    for name, option in OPTIONS.items():
        if name not in config or is_deferred(config[name]):
            continue
        yield from _value_problems(config, name, option, f"--{name}", as_typed(name))
    if config.get("patience") and config.get("selection_warmup") is None:
        yield "--patience needs --selection_warmup: without it the last epoch is kept. Pass --selection_warmup 0."
