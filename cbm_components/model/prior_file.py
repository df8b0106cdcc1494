"""Manual priors, as YAML."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.model.priors import ConceptPrior
from cbm_components.yaml_files import read_yaml

_CLASSES = ("benign", "malignant")
_EXAMPLE = "spiculation: {benign: 0.05, malignant: 0.45, reason: ...}"


def read_prior(path: str | Path, concepts: Sequence[str], base_rate: float) -> ConceptPrior:
    """Read each concept's prevalence in benign and in malignant lesions.

    Args:
        path: A YAML file whose `concepts` maps each name to `benign`, `malignant` and, optionally, `reason`.
        concepts: The concepts wanted, in order. The file may hold more.
        base_rate: The share of malignant lesions in the training cohort.
    """
    entries = _read_entries(Path(path))
    problems = []
    for concept in concepts:
        if concept in entries:
            problems += [f"{concept}: {problem}" for problem in _entry_problems(entries[concept])]
        else:
            spare = ", ".join(name for name in entries if name not in concepts)
            hint = f" The file's unused concepts are: {spare}." if spare else ""
            problems.append(f"the concept {concept} is missing. Add it, as in `{_EXAMPLE}`.{hint}")
    refuse_all(path, problems)
    prevalence = torch.tensor([[float(entries[concept][name]) for concept in concepts] for name in _CLASSES])
    return ConceptPrior.from_prevalence(prevalence, concepts, base_rate)


def _read_entries(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The prior file {path} does not exist. --prior takes data, annotated, manual or a YAML file.")
    content = read_yaml(path)
    entries = content.get("concepts") if isinstance(content, dict) else None
    if not isinstance(entries, dict):
        raise InputError(f"{path} needs a `concepts:` section, with entries such as `{_EXAMPLE}`.")
    return entries


def _entry_problems(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return [f"found {entry!r:.60}. Write it as in `{_EXAMPLE}`."]
    keys = (*_CLASSES, "reason")
    problems = [f"unknown key {key!r}. {did_you_mean(key, keys)}" for key in entry if key not in keys]
    for name in _CLASSES:
        if not _is_share(entry.get(name)):
            found = f"{entry[name]!r:.60}" if name in entry else "missing"
            problems.append(f"{name} is {found}. Give a share from 0 to 1, such as 0.25.")
    return problems


def _is_share(text: Any) -> bool:
    try:
        return 0 <= float(text) <= 1
    except (TypeError, ValueError):
        return False
