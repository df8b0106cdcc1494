"""What every kind of drawing offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

Concepts = Mapping[str, float]


@dataclass(frozen=True)
class Drawing:
    """A lesion in its surroundings. All arrays have one shape: rows and columns, or slices first for a scan.

    Attributes:
        pixels: Hounsfield units for CT, and otherwise grey from 0 to 1.
        pixel_mm: The width of a pixel.
        outline: Where the lesion is, as a reader would outline it.
        concepts: What it shows: 0 or 1, or a grade in between.
        places: For each concept that it shows and that has a place, where that is.
    """

    pixels: np.ndarray
    pixel_mm: float
    outline: np.ndarray
    concepts: Concepts
    places: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Subject:
    """A kind of lesion that can be drawn.

    Attributes:
        concepts: The names of those that it can show.
        choose: Picks what one lesion shows, given whether it is malignant.
        draw: Draws a lesion that shows this.
    """

    concepts: tuple[str, ...]
    choose: Callable[[np.random.Generator, bool], Concepts]
    draw: Callable[[np.random.Generator, Concepts], Drawing]


def is_malignant(index: int) -> bool:
    """Whether the built-in cohort's drawing with that index is of a cancer."""
    return index % 5 in (1, 3)
