"""What an explanation must say of the model behind it."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

RESEARCH_ONLY = "For research use only. Not a medical device."
# With fewer, a concept's AUC says little. Under `WEAK_AUC`, a reader should not rely on the concept.
LEAST_POSITIVES = 10
WEAK_AUC = 0.7


@dataclass(frozen=True)
class ModelFacts:
    """From a trained bundle's metadata.

    Attributes:
        label_meaning: What `malignant` meant in the training data.
        prevalence: The share of malignant lesions among those that calibrated the model.
        threshold: The malignancy from which a lesion is called suspicious.
        validation: The scores on those lesions, as in `metrics.json`.
        concept_descriptions: The bundle's own words for its concepts, where it has any.
    """

    name: str
    modality: str
    label_meaning: str
    prevalence: float
    threshold: float
    validation: Mapping[str, Any]
    concept_descriptions: Mapping[str, str]

    @property
    def score_meaning(self) -> str:
        return f"{self.label_meaning} Calibrated where {self.prevalence:.0%} of lesions were malignant."

    @property
    def disclaimer(self) -> str:
        return textwrap.fill(f"The score: {self.score_meaning} {RESEARCH_ONLY}", 100)
