"""`cbm new`: an untrained bundle with the recipe for a kind of image, and the user's concepts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from cbm_components.bundle.configs import is_deferred
from cbm_components.bundle.metadata import MANUAL_PRIOR, METADATA, NEW_IDENTITY, network_data_format
from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.bundle.recipe import Recipe
from cbm_components.bundle.templates import template_configs, template_modality, template_source
from cbm_components.data.task.definition import TASK, read_task
from cbm_components.data.task.draft import Draft
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import json_text, new_folder, read_json, write_bytes, write_text
from cbm_components.shipped import shipped_bundle

_INHERITED = (
    "schema",
    "monai_version",
    "pytorch_version",
    "numpy_version",
    "required_packages_version",
    "intended_use",
    "references",
    "format_version",
)
_COPIED = ("LICENSE", "configs/logging.conf")
_TASKS_CONCEPTS = "$@task.concept_names"
_PRIOR_HEADER = """\
# For each concept, the share of benign and of malignant lesions that show it, from 0 to 1: such as 0.05 and 0.4.
# Take them from the literature or from your own experience. A reason is optional.
"""
_DATA_LICENSE = """\
This bundle holds no images. Before you share a model, state here where its cohort is from, and under what terms.
If it was fine-tuned, add the credit in the data_license.txt of the model that it started from.

The default backbone is the first half of ConvNeXt-T (Liu et al., 2022), from timm's convnext_tiny.in12k_ft_in1k
by Ross Wightman, which is under the Apache License 2.0 and was trained on ImageNet.
"""


def write_task(folder: Path, kind: str, draft: Draft, label_meaning: str) -> None:
    """Write the bundle, with none of a shipped task's weights, scores or credit."""
    concepts, meaning = list(draft.content["concepts"]), label_meaning.strip()
    code = [text for text in (*concepts, meaning) if is_deferred(text)]
    problems = [f"a MONAI config would take {text!r} for code. Start it with a letter." for text in code]
    refuse_all("cbm new", [*problems, *Recipe.attempt({"concepts": concepts, "label_meaning": meaning}, "--")[1]])
    if folder.exists():
        raise InputError(f"{folder} exists. Give a new folder.")
    source, settings = shipped_bundle(template_source(kind)), {"concepts": _TASKS_CONCEPTS, "label_meaning": meaning}
    with new_folder(folder) as copy:
        for name in _COPIED:
            write_bytes(copy / name, (source / name).read_bytes())
        for file_name, config in template_configs(kind).items():
            own = {key: settings.get(key, value) for key, value in config.items()}
            write_text(copy / "configs" / file_name, json_text(own))
        write_text(copy / TASK, draft.text())
        read_task(copy)
        write_text(
            copy / METADATA, json_text(_metadata(read_json(source / METADATA), kind, folder.name, concepts, meaning))
        )
        write_text(copy / MANUAL_PRIOR, _blank_prior(concepts))
        write_text(copy / "docs" / "data_license.txt", _DATA_LICENSE)
        card = f"# {folder.name}\n\n{RESEARCH_ONLY}\n\nNot trained yet. Each training run writes its own model card.\n"
        write_text(copy / "docs" / "README.md", card)


def plain_draft(concepts: Sequence[str]) -> Draft:
    """For a manifest that holds these concepts under their own names."""
    Recipe.check({"concepts": concepts}, "cbm new", "--")
    return Draft({"concepts": {name: {"description": ""} for name in concepts}})


def _metadata(shipped: dict[str, Any], kind: str, name: str, concepts: list[str], meaning: str) -> dict[str, Any]:
    return {
        **{key: shipped[key] for key in _INHERITED},
        "name": name,
        **NEW_IDENTITY,
        "task": "Malignancy through radiological concepts",
        "description": "A prior-guided hybrid concept bottleneck model",
        "label_meaning": meaning,
        "network_data_format": network_data_format(concepts, template_modality(kind)),
    }


def _blank_prior(concepts: Sequence[str]) -> str:
    keys = (yaml.safe_dump([name], allow_unicode=True, width=float("inf"))[2:].strip() for name in concepts)
    return (
        _PRIOR_HEADER + "concepts:\n" + "".join(f"  {key}:\n    benign:\n    malignant:\n    reason:\n" for key in keys)
    )
