"""What the three kinds of phantom share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

PICTURE_SIDE = 128


@dataclass(frozen=True)
class Blob:
    """A solid lesion. Lengths are in pixels; `lobe_depth` and `roughness` are shares of the radius."""

    radius: float
    elongation: float = 1
    lobes: int = 3
    lobe_depth: float = 0
    roughness: float = 0
    ripple_depth: float = 0
    spike_length: float = 0
    blur: float = 0.3

    def draw(self, rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
        """Its opacity, from 0 to 1, at the center of a grid and turned at random."""
        x, y, z = np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in shape), indexing="ij", sparse=True)
        plane = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
        plane = plane.real / self.elongation**0.5 + 1j * plane.imag * self.elongation**0.5
        distance, angle = np.hypot(np.abs(plane), z), np.angle(plane)

        def wave(count: int) -> np.ndarray:
            return np.cos(count * angle + 2 * np.pi * rng.random())

        outline = self.lobe_depth * wave(self.lobes) + self.roughness * sum(map(wave, (2, 5, 7)))
        edge = self.radius * (1 + outline) + self.ripple_depth * wave(16)
        body = expit((edge - distance) / self.blur)
        if not self.spike_length:
            return body
        rays = int(rng.integers(7, 11))
        off_ray = np.hypot(np.abs(plane) * np.arccos(wave(rays)) / rays, z / 3)
        spikes = np.exp(-((off_ray / 0.8) ** 2)) * expit(edge + self.spike_length - distance)
        return np.maximum(body, 0.8 * spikes)


def choose(rng: np.random.Generator, odds: Mapping[str, tuple[float, float]], malignant: bool) -> str:
    """One descriptor, by its (benign, malignant) odds."""
    weights = np.array([pair[malignant] for pair in odds.values()])
    return str(rng.choice(list(odds), p=weights / weights.sum()))


def texture(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Smooth noise of unit spread."""
    noise = gaussian_filter(rng.standard_normal(shape), scale)
    return noise / noise.std()


def breast_tissue(rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """A breast density from 0 to 1, and a background that is the more mottled the denser it is."""
    density = int(rng.integers(4)) / 3
    return round(density, 6), 0.3 + (0.01 + 0.05 * density) * texture(rng, (PICTURE_SIDE, PICTURE_SIDE), 2.5)
