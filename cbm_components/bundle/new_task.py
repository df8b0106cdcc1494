"""`cbm new`: an untrained bundle with a shipped task's recipe and the user's concepts."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from cbm_components.bundle import blueprint
from cbm_components.bundle.configs import source_files
from cbm_components.bundle.facts import RESEARCH_ONLY
from cbm_components.bundle.metadata import MANUAL_PRIOR, METADATA, NEW_IDENTITY, network_data_format
from cbm_components.bundle.options import OPTIONS, is_deferred
from cbm_components.bundle.shipped import shipped_bundle
from cbm_components.errors import InputError, refuse_all
from cbm_components.files import json_text, new_folder, read_json, write_text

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


def write_task(folder: Path, task: str, concepts: Sequence[str], label_meaning: str) -> None:
    """Write the bundle, with none of the shipped task's weights, scores or credit."""
    settings = {"concepts": list(concepts), "label_meaning": label_meaning.strip()}
    refuse_all("cbm new", list(filter(None, (_problem(name, value) for name, value in settings.items()))))
    if folder.exists():
        raise InputError(f"{folder} exists. Give a new folder.")
    source = shipped_bundle(task)
    with new_folder(folder) as copy:
        for name, original in source_files(source).items():
            (copy / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(original, copy / name)
        for path in (copy / "configs" / name for name in ("train.json", "evaluate.json", "inference.json")):
            write_text(path, json_text({key: settings.get(key, value) for key, value in read_json(path).items()}))
        write_text(copy / METADATA, json_text(_metadata(read_json(source / METADATA), folder.name, settings)))
        write_text(copy / MANUAL_PRIOR, _blank_prior(concepts))
        write_text(copy / "docs" / "data_license.txt", _DATA_LICENSE)
        card = f"# {folder.name}\n\n{RESEARCH_ONLY}\n\nNot trained yet. Each training run writes its own model card.\n"
        write_text(copy / "docs" / "README.md", card)


def _problem(name: str, value: Any) -> str | None:
    for text in value if isinstance(value, list) else [value]:
        if is_deferred(text):
            return f"--{name} has {text!r}, which a MONAI config would take for code. Start it with a letter."
    return None if OPTIONS[name].accepts(value) else f"--{name} is {value!r}. Use {OPTIONS[name].expected}."


def _metadata(shipped: dict[str, Any], name: str, settings: dict[str, Any]) -> dict[str, Any]:
    concepts = settings["concepts"]
    return {
        **{key: shipped[key] for key in _INHERITED},
        "name": name,
        **NEW_IDENTITY,
        "task": "Malignancy through radiological concepts",
        "description": f"A concept bottleneck model with the concepts {', '.join(concepts)}",
        "label_meaning": settings["label_meaning"],
        "concept_descriptions": {},
        "network_data_format": network_data_format(concepts, blueprint.preprocessing_of(shipped["training"])),
    }


def _blank_prior(concepts: Sequence[str]) -> str:
    keys = (yaml.safe_dump([name], allow_unicode=True, width=float("inf"))[2:].strip() for name in concepts)
    return (
        _PRIOR_HEADER + "concepts:\n" + "".join(f"  {key}:\n    benign:\n    malignant:\n    reason:\n" for key in keys)
    )
