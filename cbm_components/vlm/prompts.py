"""Text prompts for each concept, as YAML."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cbm_components.errors import InputError, did_you_mean, nearest, refuse_all
from cbm_components.yaml_files import read_yaml

MAX_PHRASINGS = 100

_EXAMPLE = "round: {positive: [a round mass], negative: [an irregular mass]}"


class Prompts(NamedTuple):
    """Phrasings that say that a concept is present, and that it is not."""

    positive: list[str]
    negative: list[str]


def read_prompts(path: Path, concepts: Sequence[str], modality: str) -> list[Prompts]:
    """Read the prompts of `concepts`, in order, or refuse with every problem. The file may hold more concepts."""
    content = _read(path)
    if not _is_for(content, modality):
        raise InputError(
            f"{path} has the modality {content['modality']!r:.60}, and the model reads {modality}. "
            f"Give the prompts of its task, or write `modality: {modality}`."
        )
    entries, problems = content["concepts"], []
    for concept in concepts:
        if concept in entries:
            problems += [f"{concept}: {problem}" for problem in _entry_problems(entries[concept])]
        elif match := nearest(concept, entries.keys() - set(concepts)):
            problems.append(f"the concept {concept} is missing. If that is {match}, rename it.")
        else:
            problems.append(f"the concept {concept} is missing. Add it, in a copy that you pass as --prompts.")
    refuse_all(path, problems)
    return [Prompts(*(_phrasings(entries[concept][side]) for side in Prompts._fields)) for concept in concepts]


def closest_prompts(folder: Path, concepts: Sequence[str], modality: str) -> Path:
    """Of a bundle's prompt files for this modality, the one that has the most of `concepts`."""
    contents = {path: _read(path) for path in sorted(folder.glob("*.yaml"))}
    fitting = [path for path, content in contents.items() if _is_for(content, modality)]
    if not fitting:
        raise InputError(f"{folder} has no prompts for {modality} images. Pass --prompts FILE.")
    return max(fitting, key=lambda path: len(contents[path]["concepts"].keys() & set(concepts)))


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The prompts file {path} does not exist. Check the path.")
    content = read_yaml(path)
    if not (isinstance(content, dict) and isinstance(content.get("concepts"), dict)):
        raise InputError(f"{path} needs a `concepts:` section, with entries such as `{_EXAMPLE}`.")
    return content


def _is_for(content: dict[str, Any], modality: str) -> bool:
    return str(content.get("modality") or modality).upper() == modality


def _entry_problems(entry: Any) -> list[str]:
    if not isinstance(entry, dict):
        return [f"found {entry!r:.60}. Write it as in `{_EXAMPLE}`."]
    sides = Prompts._fields
    problems = [f"unknown key {key!r}. {did_you_mean(key, sides)}" for key in entry if key not in sides]
    for side in sides:
        items = _as_list(entry.get(side) or [])
        if not 1 <= len(items) <= MAX_PHRASINGS:
            problems.append(f"{side} has {len(items)} phrasings. Give it from 1 to {MAX_PHRASINGS}.")
        problems += [
            f"{side} has {item!r:.80}, which is no phrase. Put one that holds a colon in quotation marks."
            for item in items
            if not (isinstance(item, str) and item.strip())
        ]
    if problems:
        return problems
    positive, negative = ({text.lower() for text in _phrasings(entry[side])} for side in sides)
    return [f"{text!r:.80} is both positive and negative. Remove one." for text in sorted(positive & negative)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _phrasings(value: Any) -> list[str]:
    return [" ".join(text.split()) for text in _as_list(value)]
