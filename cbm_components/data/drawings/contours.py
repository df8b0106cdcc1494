"""The contour of a breast mass in the words of BI-RADS, as its distance from the middle at each of `ANGLES`."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from cbm_components.data.drawings.base import Concepts
from cbm_components.data.drawings.texture import standardized

ANGLES = np.linspace(-np.pi, np.pi, 360, endpoint=False)


def pick(rng: np.random.Generator, weights: Mapping[str, float]) -> str:
    shares = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(shares), p=shares / shares.sum())]


def shown(concepts: Concepts, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if concepts.get(name, 0) >= 0.5]


def ellipse(elongation: float, tilt: float) -> np.ndarray:
    """With the area of a circle of radius 1."""
    return np.asarray(elongation**0.5 / np.hypot(np.cos(ANGLES - tilt), elongation * np.sin(ANGLES - tilt)))


def ripples(rng: np.random.Generator, degrees: float) -> np.ndarray:
    """Noise around the contour with deviation 1, smooth over this many degrees."""
    return standardized(ndimage.gaussian_filter1d(rng.standard_normal(len(ANGLES)), degrees, mode="wrap"))


def lobes(rng: np.random.Generator, count: int) -> np.ndarray:
    """Round bulges of uneven widths with a notch between each two: mean 0, and 1 from notch to crest."""
    notches = 2 * np.pi * (np.arange(count) + rng.uniform(-0.25, 0.25, count) + rng.random()) / count
    phase = np.interp(ANGLES, np.r_[notches - 4 * np.pi, notches - 2 * np.pi, notches], np.arange(3 * count))
    return np.asarray(np.abs(np.sin(np.pi * phase)) - 2 / np.pi)


def sectors(rng: np.random.Generator, names: list[str]) -> dict[str, np.ndarray]:
    """The contour shared out evenly among its margins: 1 where it has that margin, fading to 0 where it has another."""
    owner = np.roll(np.arange(len(ANGLES)) * len(names) // len(ANGLES), rng.integers(len(ANGLES)))
    return {name: ndimage.uniform_filter1d(1.0 * (owner == i), 30, mode="wrap") for i, name in enumerate(names)}


class Polar:
    """Each pixel's distance and direction from a lesion's middle, given as millimetres right and down from it."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x.astype(np.float32)[None], y.astype(np.float32)[:, None]
        self.distance = np.sqrt(self.x**2 + self.y**2)
        self.angle = np.arctan2(self.y, self.x)
        self.shape = self.distance.shape
        self._index = ((self.angle + np.pi) * (len(ANGLES) / (2 * np.pi)) + 0.5).astype(int) % len(ANGLES)

    def spread(self, around: np.ndarray) -> np.ndarray:
        """At each pixel, the value for its direction."""
        return np.asarray(around.astype(np.float32)[self._index])
