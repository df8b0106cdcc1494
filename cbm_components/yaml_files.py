"""YAML files that people write by hand."""

from pathlib import Path
from typing import Any

import yaml

from cbm_components.errors import InputError

MAX_BYTES = 1_000_000


class _TextLoader(yaml.BaseLoader):
    """Reads every scalar as text, so that a concept may be named `no`, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """The file's lists, mappings and text. The caller makes numbers, since YAML would turn `007` into 7."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for YAML. Is it the right file?")
    try:
        with path.open("rb") as file:
            return yaml.load(file, Loader=_TextLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct that line.") from error
