"""Class-level knowledge of the concepts: how common each is in benign and in malignant lesions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

PRESENT_ABOVE = 0.5
_MANUAL_MARGIN = 0.01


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
        by_class = [labels[labels[:, -1] == diagnosis, :-1] for diagnosis in (0, 1)]
        prevalence = torch.stack([cells.nanmean(dim=0) for cells in by_class])
        known = torch.stack([cells.isfinite().sum(dim=0) for cells in by_class])
        present = torch.stack([(cells > PRESENT_ABOVE).sum(dim=0) for cells in by_class])
        # For a concept that never varies, smoothing alone would invent a weight from the two diagnoses' counts.
        is_informed = known.all(dim=0) & present.any(dim=0) & (present < known).any(dim=0)
        weight = _log_odds_ratio((present + 1) / (known + 2)).where(is_informed, 0)
        blank = torch.stack([cells.isnan().sum(dim=0) for cells in by_class])
        trust = (known / blank.clamp(min=1)).clamp(max=1)
        return cls(source, tuple(concepts), prevalence, weight, float(labels[:, -1].mean()), trust)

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


def _log_odds_ratio(prevalence: Tensor) -> Tensor:
    # An odds ratio is symmetric, so this is Equation 4: logit P(y=1 | c=1) - logit P(y=1 | c=0).
    return prevalence[1].logit() - prevalence[0].logit()
