"""Access to MONAI's bundle runner, which tells a config nothing about itself."""

import copy
import inspect
import sys
from types import TracebackType
from typing import Any

from monai.bundle import ConfigWorkflow

from cbm_components.errors import InputError, find_refusal


def running_workflow() -> ConfigWorkflow:
    """The workflow that is evaluating the expression that called this."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    if frame is None:
        raise InputError("This config is not being run by a MONAI ConfigWorkflow. Set bundle_root to its bundle.")
    workflow = frame.f_locals["self"]
    if _is_command_line():
        sys.excepthook = _report_briefly
    # The runner takes a stray word for the id of `initialize`, and would then skip that and all its checks.
    if "initialize" in workflow.parser and workflow.init_id not in workflow.parser:
        raise InputError(
            f"The word {workflow.init_id!r} belongs to no option. Give several values as one quoted list, "
            """such as --config_file "['train.json','paper.json']"."""
        )
    return workflow


def bundle_root() -> str:
    """The folder of the running bundle, whatever the working directory."""
    return str(running_workflow().config_root_path.resolve().parent)


def running_config() -> dict[str, Any]:
    """The running config, with its overlays and overrides and without its metadata."""
    return {key: copy.deepcopy(value) for key, value in running_workflow().parser.get().items() if key != "_meta_"}


def as_typed(option: str) -> str | None:
    """An option's text on the command line. The runner reads `2024_01` as a number, and `a#b` as `a`."""
    if not _is_command_line():
        return None
    typed = None
    for word, following in zip(sys.argv, [*sys.argv[1:], "--"], strict=True):
        flag, has_value, value = word.partition("=")
        if flag.startswith("--") and flag[2:].replace("-", "_") == option:
            typed = value if has_value else None if following.startswith("--") else following
    return typed


def _is_command_line() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__"


def _report_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if refusal := find_refusal(error):
        print(f"error: {refusal}", file=sys.stderr)
    elif isinstance(error, KeyboardInterrupt):
        print("Interrupted. A training run resumes when the same command is run again.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
