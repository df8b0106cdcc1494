"""Manual priors, as YAML."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from cbm_components.errors import InputError, did_you_mean, refuse_all
from cbm_components.model.priors import ConceptPrior
from cbm_components.spelling import column_key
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
    stated = {concept: entries[column_key(concept)] for concept in concepts if column_key(concept) in entries}
    problems = [f"{concept}: {problem}" for concept, entry in stated.items() for problem in _entry_problems(entry)]
    if missing := [concept for concept in concepts if concept not in stated]:
        spare = ", ".join(name for name in entries if name not in map(column_key, concepts))
        hint = f" The file's unused concepts are: {spare}." if spare else ""
        lacking = "the concept {} is missing. Add it" if len(missing) == 1 else "the concepts {} are missing. Add each"
        problems.append(f"{lacking.format(', '.join(missing))}, as in `{_EXAMPLE}`.{hint}")
    refuse_all(path, problems)
    prevalence = torch.tensor([[_share(stated[concept][name]) for concept in concepts] for name in _CLASSES])
    return ConceptPrior.from_prevalence(prevalence, concepts, base_rate)


def _read_entries(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The prior file {path} does not exist. --prior takes data, annotated, manual or a YAML file.")
    content = read_yaml(path)
    entries = content.get("concepts") if isinstance(content, dict) else None
    if not isinstance(entries, dict):
        raise InputError(f"{path} needs a `concepts:` section, with entries such as `{_EXAMPLE}`.")
    spellings: dict[str, str] = {}
    for name in entries:
        if (first := spellings.setdefault(column_key(name), name)) != name:
            raise InputError(f"{path} has both {first} and {name}, which name one concept. Keep one.")
    return {key: entries[name] for key, name in spellings.items()}


def _entry_problems(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return [f"found {entry!r:.60}. Write it as in `{_EXAMPLE}`."]
    keys = (*_CLASSES, "reason")
    problems = [f"unknown key {key!r}. {did_you_mean(key, keys)}" for key in entry if key not in keys]
    for name in _CLASSES:
        if not 0 <= _share(entry.get(name)) <= 1:
            found = f"{entry[name]!r:.60}" if entry.get(name) else "missing"
            problems.append(f"{name} is {found}. Give a share from 0 to 1, such as 0.25.")
    return problems


def _share(text: Any) -> float:
    """NaN if it is no number."""
    try:
        return float(text[:-1]) / 100 if str(text).endswith("%") else float(text)
    except (TypeError, ValueError):
        return math.nan
