"""Paths of a machine, in text that is about to leave it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Prose has slashes too, as in "mg /kg/day", so there a path must start at a folder that machines really have.
_USUAL_ROOTS = ("home", "Users", "Volumes", "mnt", "media", "data", "scratch", "srv", "tmp", "var", "opt", "root")
_ELSEWHERE = r"file://|~/|[A-Za-z]:[\\/](?=\w)|(?<!:)(?://|\\\\)[\w.-]+[\\/]"
_WHOLE_SETTING = re.compile(r"/[^/]+/.*")


def local_paths(name: Path, content: bytes) -> list[str]:
    """Each absolute path in the file. JSON is read first, since its escapes would hide some and look like others."""
    roots = "|".join(map(re.escape, {*_USUAL_ROOTS, *(entry.name for entry in Path("/").glob("*"))}))
    pattern = re.compile(rf"""(?<![\w/])(?:/(?:{roots})/|{_ELSEWHERE})[^\s"'`)*>|]*""")
    texts = _strings(json.loads(content)) if name.suffix == ".json" else [content.decode(errors="replace")]
    return [path for text in texts for path in ([text] if _WHOLE_SETTING.fullmatch(text) else pattern.findall(text))]


def _strings(content: Any) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict | list):
        for part in [*content, *content.values()] if isinstance(content, dict) else content:
            yield from _strings(part)
