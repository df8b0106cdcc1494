"""The bundle zip, which holds the model and nothing of the cohort or the machine that trained it."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from cbm_components.bundle.configs import LOCAL_DEFAULTS
from cbm_components.bundle.metadata import MANUAL_PRIOR, METADATA, METRICS, MODEL, REFERENCE
from cbm_components.bundle.migration import upgrade_config
from cbm_components.data.task.definition import DIAGNOSIS, TASK, read_task
from cbm_components.data.task.draft import without_doubts
from cbm_components.errors import refuse_all
from cbm_components.files import file_digest, json_text, read_json
from cbm_components.shipped import COLLECTIONS, TASKS
from cbm_components.spelling import column_key
from cbm_components.yaml_files import read_yaml

_OVERLAYS = ("paper", "quick", "full", "scratch")
_CONFIGS = [Path("configs", f"{name}.json") for name in ("train", "evaluate", "inference", *_OVERLAYS)]
_PROMPTS = [Path("configs", "prompts", f"{task}.yaml") for task in COLLECTIONS]
_TEXTS = [*map(Path, ("LICENSE", METRICS, "configs/logging.conf", "docs/README.md", "docs/data_license.txt"))]
_WEIGHTS = [MODEL, REFERENCE]
# A list of what goes in, not of what stays out: a user may have put anything into the folder.
_SHARED = [METADATA, *_CONFIGS, MANUAL_PRIOR, TASK, *_PROMPTS, *_TEXTS, *_WEIGHTS]
_FOLDER_SETTINGS = ("dataset_dir", "output_dir", "cache_dir", "bundle_root")

# Prose has slashes too, as in "mg /kg/day", so there a path must start at a folder that machines really have.
_USUAL_ROOTS = ("home", "Users", "Volumes", "mnt", "media", "data", "scratch", "srv", "tmp", "var", "opt", "root")
_ELSEWHERE = r"file://|~/|[A-Za-z]:[\\/](?=\w)|(?<!:)(?://|\\\\)[\w.-]+[\\/]"
_WHOLE_SETTING = re.compile(r"/[^/]+/.*")


def shared_files(bundle: Path, metadata: dict[str, Any]) -> dict[Path, bytes]:
    """The content of each file of the zip, by its path in the bundle. A local path in any of them is refused."""
    files = {name: (bundle / name).read_bytes() for name in _SHARED if (bundle / name).is_file()}
    files[METADATA] = json_text(metadata).encode()
    for name in files.keys() & _CONFIGS:
        if (portable := _portable(upgrade_config(config := read_json(bundle / name), name.name))) != config:
            files[name] = json_text(portable).encode()
    if TASK in files:
        task = _portable_task(bundle)
        rewritten = task and yaml.safe_dump(task, allow_unicode=True, sort_keys=False).encode()
        files[TASK] = rewritten or without_doubts(files[TASK])
    found = [(name, path) for name in files if name not in _WEIGHTS for path in local_paths(name, files[name])]
    refuse_all(bundle, [f"{name.as_posix()} holds the local path {path}. Take it out." for name, path in found])
    return files


def left_out(bundle: Path) -> list[str]:
    """What the bundle's folder holds besides the shared files."""
    folders = {name.parent for name in _SHARED}
    entries = {path.relative_to(bundle) for folder in folders for path in (bundle / folder).glob("*")}
    return sorted(entry.as_posix() for entry in entries - folders - set(_SHARED))


def write_zip(path: Path, name: str, files: dict[Path, bytes]) -> None:
    """Write `files` under one top folder, as `monai.bundle.download` needs. The same files give the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for inner, content in files.items():
            entry = zipfile.ZipInfo(f"{name}/{inner.as_posix()}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)


def checksum_line(path: Path, file_name: str) -> bytes:
    """As `sha256sum --check` reads it."""
    return f"{file_digest(path)}  {file_name}\n".encode()


def _portable(config: dict[str, Any]) -> dict[str, Any]:
    """With the folders as a new bundle has them, also where a component was given one directly."""

    def inner(part: Any) -> Any:
        if not isinstance(part, dict):
            return [*map(inner, part)] if isinstance(part, list) else part
        given = [key for key in _FOLDER_SETTINGS if isinstance(part.get(key), str) and part[key][:1] not in "@$"]
        return {key: f"@{key}" if key in given else inner(value) for key, value in part.items()}

    return {key: LOCAL_DEFAULTS.get(key, inner(value)) for key, value in without_local_start(config).items()}


def _portable_task(bundle: Path) -> dict[str, Any] | None:
    """Without a folder of this machine, or a list of rows that may name patients. None if it has neither."""
    task, content = read_task(bundle), read_yaml(bundle / TASK)
    labels = set(map(task.source, (DIAGNOSIS, *task.concepts)))
    by_label = {name: list(cells) for name, cells in task.layout.leave_out.items() if column_key(name) in labels}
    local = {key for key in ("image_folder", "mask_folder") if Path(getattr(task.layout, key)).is_absolute()}
    if by_label.keys() == task.layout.leave_out.keys() and not local:
        return None
    return {key: value for key, value in content.items() if key not in local} | {"leave_out": by_label}


def without_local_start(values: dict[str, Any]) -> dict[str, Any]:
    """A config or a recipe that names no folder or file to start from, since the receiver does not have it."""
    local = {"init_from": None} if values.get("init_from") not in TASKS else {}
    fresh = local | ({"weights": "default"} if values.get("weights") != "random" else {})
    return {key: fresh.get(key, value) for key, value in values.items()}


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
