"""Class-level knowledge of the concepts: how common each is in benign and in malignant lesions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from cbm_components.errors import InputError, nearest, refuse_all
from cbm_components.spelling import column_key
from cbm_components.validation import NOTHING, Checked, rule
from cbm_components.yaml_files import read_yaml

PRESENT_ABOVE = 0.5
STATED_LESIONS = 30  # as many of each diagnosis as a manual prior counts for, against annotations
_MANUAL_MARGIN = 0.01

_EXAMPLE = "spiculation: {benign: 0.05, malignant: 0.45, reason: ...}"
_GIVE_SHARE = "Give a share from 0 to 1, such as 0.25."
_Share = Annotated[
    float,
    rule(
        _GIVE_SHARE,
        lambda share: 0 <= share <= 1,
        lambda text: float(text[:-1]) / 100 if str(text)[-1:] == "%" else text,
    ),
    Field(description=_GIVE_SHARE),
]


@dataclass(frozen=True)
class ConceptPrior:
    """The targets of Equation 3 and the starting point of Equation 4.

    Attributes:
        source: Where it came from, as results name it.
        concepts: The concept names.
        prevalence: P(concept | diagnosis), of shape (2, concepts), benign first. NaN where nothing is known.
        weight: The diagnosis weight of each concept (Equation 4); 0 where nothing is known of it.
        base_rate: The share of malignant lesions.
        trust: For a counted prior, in the shape of `prevalence`: the labels counted for each blank cell, up to 1.
    """

    source: str
    concepts: tuple[str, ...]
    prevalence: Tensor
    weight: Tensor
    base_rate: float
    trust: Tensor | float = 1.0

    @property
    def bias(self) -> float:
        return math.log(self.base_rate / (1 - self.base_rate))

    @classmethod
    def from_labels(cls, labels: Tensor, concepts: Sequence[str], source: str = "data") -> "ConceptPrior":
        """Count a prior. Equation 4 adds one lesion to each cell of a concept's two-by-two table, to stay finite.

        Args:
            labels: Shape (lesions, concepts + 1): the concepts, NaN where not annotated, then the diagnosis.
            concepts: The concept names.
            source: The prior's name in results.
        """
        by_class = _by_class(labels)
        prevalence = torch.stack([cells.nanmean(dim=0) for cells in by_class])
        known = torch.stack([cells.isfinite().sum(dim=0) for cells in by_class])
        present = torch.stack([(cells > PRESENT_ABOVE).sum(dim=0) for cells in by_class])
        # For a concept that never varies, smoothing alone would invent a weight from the two diagnoses' counts.
        is_informed = known.all(dim=0) & present.any(dim=0) & (present < known).any(dim=0)
        weight = _log_odds_ratio((present + 1) / (known + 2)).where(is_informed, 0)
        return cls(source, tuple(concepts), prevalence, weight, float(labels[:, -1].nanmean()), _trust(labels))

    @classmethod
    def updated(cls, stated: Tensor, labels: Tensor, concepts: Sequence[str]) -> "ConceptPrior":
        """A manual prevalence, NaN for a concept that has none, moved towards the counts in `labels`."""
        prevalence = updated_prevalence(stated, labels, STATED_LESIONS)
        prior = cls.from_prevalence(prevalence, concepts, float(labels[:, -1].nanmean()), "updated")
        return replace(prior, weight=prior.weight.nan_to_num(), trust=_trust(labels).where(stated.isnan(), 1))

    @classmethod
    def from_prevalence(
        cls, prevalence: Tensor, concepts: Sequence[str], base_rate: float, source: str = "manual"
    ) -> "ConceptPrior":
        """Take a prior as stated. Equation 4 reads each prevalence as at least 0.01 and at most 0.99."""
        weight = _log_odds_ratio(prevalence.clamp(_MANUAL_MARGIN, 1 - _MANUAL_MARGIN))
        return cls(source, tuple(concepts), prevalence, weight, base_rate)

    def as_dict(self) -> dict[str, dict[str, float | None]]:
        columns = torch.cat([self.prevalence, self.weight[None]]).T.tolist()
        return {
            concept: {
                key: None if math.isnan(value) else round(value, 6)
                for key, value in zip(("benign", "malignant", "weight"), column, strict=True)
            }
            for concept, column in zip(self.concepts, columns, strict=True)
        }


def updated_prevalence(stated: Tensor, labels: Tensor, stated_lesions: float) -> Tensor:
    """The mean label in each diagnosis, as if `stated_lesions` more lesions had the stated prevalence.

    Where none is stated, both diagnoses start alike, so that a few labels of a rare concept give it little weight.
    With no label either, the result is NaN.
    """
    neutral = stated.nanmean(dim=0).where(stated.isfinite().any(dim=0), labels[:, :-1].nanmean(dim=0))
    start, by_class = stated.where(stated.isfinite(), neutral), _by_class(labels)
    totals = torch.stack([cells.nansum(dim=0) for cells in by_class])
    known = torch.stack([cells.isfinite().sum(dim=0) for cells in by_class])
    return (totals + stated_lesions * start) / (known + stated_lesions)


def _by_class(labels: Tensor) -> list[Tensor]:
    return [labels[labels[:, -1] == diagnosis, :-1] for diagnosis in (0, 1)]


def _trust(labels: Tensor) -> Tensor:
    ratios = [cells.isfinite().sum(dim=0) / cells.isnan().sum(dim=0).clamp(min=1) for cells in _by_class(labels)]
    return torch.stack(ratios).clamp(max=1)


def _log_odds_ratio(prevalence: Tensor) -> Tensor:
    # An odds ratio is symmetric, so this is Equation 4: logit P(y=1 | c=1) - logit P(y=1 | c=0).
    return prevalence[1].logit() - prevalence[0].logit()


class _Prevalence(Checked):
    benign: _Share
    malignant: _Share
    reason: Any = None


def read_prior(path: str | Path, concepts: Sequence[str], base_rate: float) -> ConceptPrior:
    """Read each concept's prevalence in benign and in malignant lesions.

    Args:
        path: A YAML file whose `concepts` maps each name to `benign`, `malignant` and, optionally, `reason`.
        concepts: The concepts wanted, in order. The file may hold more.
        base_rate: The share of malignant lesions in the training cohort.
    """
    return ConceptPrior.from_prevalence(_read_prevalence(Path(path), concepts, in_part=False), concepts, base_rate)


def read_partial_prior(path: Path, concepts: Sequence[str]) -> Tensor:
    """The prevalence in a prior file, with NaN for each concept that it lacks or leaves blank. It need not exist."""
    if not path.exists():
        return torch.full((2, len(concepts)), torch.nan)
    return _read_prevalence(path, concepts, in_part=True)


def _read_prevalence(path: Path, concepts: Sequence[str], *, in_part: bool) -> Tensor:
    entries, problems = _read_entries(path), []
    shares: dict[str, tuple[float, float]] = {}
    stated = {concept: entries[column_key(concept)] for concept in concepts if column_key(concept) in entries}
    for concept, entry in stated.items():
        if in_part and _is_blank(entry):
            continue
        malformed = None, [f"found {entry!r:.60}. Write it as in `{_EXAMPLE}`."]
        checked, found = _Prevalence.attempt(entry) if isinstance(entry, dict) else malformed
        shares |= {concept: (checked.benign, checked.malignant)} if checked else {}
        problems += [f"{concept}: {problem}" for problem in found]
    if in_part:  # or what its writer stated would be passed over
        keys = set(map(column_key, concepts))
        unused = [name for name, entry in entries.items() if name not in keys and not _is_blank(entry)]
        problems += [
            f"{match} is no concept. Did you mean {concept}? Correct the name, or remove the entry."
            for concept in concepts
            if concept not in shares and (match := nearest(column_key(concept), unused, similarity=0.9))
        ]
    elif missing := [concept for concept in concepts if concept not in stated]:
        spare = ", ".join(name for name in entries if name not in map(column_key, concepts))
        hint = f" The file's unused concepts are: {spare}." if spare else ""
        lacking = "the concept {} is missing. Add it" if len(missing) == 1 else "the concepts {} are missing. Add each"
        problems.append(f"{lacking.format(', '.join(missing))}, as in `{_EXAMPLE}`.{hint}")
    refuse_all(path, problems)
    return torch.tensor([shares.get(concept, (math.nan, math.nan)) for concept in concepts]).T.contiguous()


def _is_blank(entry: Any) -> bool:
    values = [value for key, value in entry.items() if key != "reason"] if isinstance(entry, dict) else [entry]
    return all(value in ("", *NOTHING) for value in values)


def _read_entries(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The prior file {path} does not exist. Check the path.")
    content = read_yaml(path)
    entries = content.get("concepts") if isinstance(content, dict) else None
    if not isinstance(entries, dict):
        raise InputError(f"{path} needs a `concepts:` section, with entries such as `{_EXAMPLE}`.")
    spellings: dict[str, str] = {}
    for name in entries:
        if (first := spellings.setdefault(column_key(name), name)) != name:
            raise InputError(f"{path} has both {first} and {name}, which name one concept. Keep one.")
    return {key: entries[name] for key, name in spellings.items()}
