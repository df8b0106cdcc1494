"""Whether a folder that a command is given stands for a manifest."""

import sys
from pathlib import Path

from cbm_components.data.manifest import find_manifest, manifest_in_folder, read_case_table
from cbm_components.data.task.definition import read_task
from cbm_components.errors import InputError
from cbm_components.shipped import find_bundle


def manifest_for(folder: Path, model: str, otherwise: str) -> Path | None:
    """The one of that name, or else its only table. Downloads come with a table of their own, which is no manifest."""
    if not folder.is_dir():
        return None
    if named := manifest_in_folder(folder):
        return named
    try:
        table = find_manifest(folder)
    except InputError:
        return None
    task = read_task(find_bundle(model))
    try:
        read_case_table(table, task)
    except InputError as error:
        print(f"{otherwise}, since its table is no manifest: {error}", file=sys.stderr)
        return None
    return table
