"""One concept's map, or why it has none."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from PIL import Image

from cbm_components.data.modalities.display import data_uri

_GREEN = (0, 235, 110)  # the bars are orange and blue
_FULL_OPACITY = 170


class Missing(Enum):
    """Why there is no map, in a word or two and in a sentence."""

    MODEL = "this model", "Maps need the backbone and the kind of crop of an included model, and this one has others."
    NOT_DRAWN = "not drawn", "No drawing shows this concept, so nothing has learned where it lies."
    WHOLE = "no one place", "It describes the lesion, or the breast, as a whole."
    UNRELIABLE = "not reliable", "Its map missed in over a fifth of the drawings where its place is known."
    UNLIKELY = "unlikely", "The model finds it more likely absent than present."
    FAILED = "failed check", "No place was found whose removal lowers it more than removing another part of the lesion."

    def __init__(self, label: str, sentence: str) -> None:
        self.label, self.sentence = label, sentence


class ConceptMap(NamedTuple):
    """Values from 0 to 1 on the crop's rows and columns, on one scale for all maps. They are 0 if it is `missing`."""

    values: np.ndarray
    missing: Missing | None = None

    def overlay(self) -> str | None:
        """As a data URI: green where the concept is seen, and clear elsewhere."""
        if self.missing:
            return None
        image = Image.new("RGBA", self.values.shape[::-1], _GREEN)
        image.putalpha(Image.fromarray((_FULL_OPACITY * self.values).astype(np.uint8)))
        return data_uri(image, "PNG")
