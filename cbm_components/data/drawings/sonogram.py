"""The breast as B-mode ultrasound shows it. Echoes are in decibels above those of fat, and rows run down the beam."""

import numpy as np
from scipy.special import expit

from cbm_components.data.drawings.texture import blotches, blurred, clouds, curves, log_uniform, streaks, strokes


def breast_echoes(
    rng: np.random.Generator, x_mm: np.ndarray, depth_mm: np.ndarray, pixel_mm: float, muscle_mm: float
) -> np.ndarray:
    """Skin, fat, gland and, from `muscle_mm` down, the chest wall. Layers bend as `depth_mm`, a whole plane, does."""
    shape = depth_mm.shape
    waves = blotches(rng, shape, 9 / pixel_mm) + 0.25 * blotches(rng, shape, 3 / pixel_mm)
    level = depth_mm + (0.8 * waves + rng.normal(0, 0.1) * x_mm) * (depth_mm / 8).clip(0, 1)
    skin = expit((rng.uniform(1, 2.2) - level) / 0.15)
    muscle = expit((level - muscle_mm) / 0.3)
    lobules = streaks(rng, x_mm / rng.uniform(6, 14), level / rng.uniform(2, 5))
    gland = expit((level + 1.5 * lobules - rng.uniform(3, 11)) / 0.4) * (1 - muscle)
    gland *= expit(3 * (lobules + rng.uniform(-0.8, 2)))  # what is left out is lobules of fat
    sheets = streaks(rng, x_mm / rng.uniform(2, 5), level / rng.uniform(0.35, 0.7))
    fascia = (streaks(rng, x_mm / rng.uniform(7, 16), level / 0.45) - 0.9).clip(0)
    echoes = rng.uniform(5, 10) * skin + gland * (rng.uniform(4, 11) + 1.8 * sheets) + 0.9 * sheets
    echoes += fascia * (rng.uniform(2, 6) + 5 * muscle + 3 * skin) - 2 * muscle
    echoes += rng.uniform(1, 2.2) * clouds(rng, shape, 2.6, 5 / pixel_mm) + _ligaments(rng, shape, pixel_mm)
    lung = expit((level - muscle_mm - rng.uniform(6, 16)) / 1.5)
    return np.asarray(echoes - 12 * lung)


def scanned(rng: np.random.Generator, echoes: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Grey from 0 to 1, after the beam's width, speckle, and the settings of some scanner."""
    rows, columns = echoes.shape
    axial = max(0.45, log_uniform(rng, 0.05, 0.11) / pixel_mm)
    beam = (axial, axial * rng.uniform(1.6, 3))
    # Gain never quite makes up for attenuation, and the probe's contact varies along the skin.
    depth_mm = pixel_mm * np.arange(rows, dtype=np.float32)[:, None]
    echoes = echoes - rng.uniform(-0.05, 0.3) * depth_mm + blotches(rng, (1, columns), 3 / pixel_mm)
    clutter = 10 ** (rng.uniform(-26, -17) / 20)
    amplitude = blurred(10 ** (echoes / 20), beam) + clutter
    speckle = np.log10((blurred(rng.standard_normal((2, rows, columns), dtype=np.float32), (0, *beam)) ** 2).mean(0))
    # Compounding and filters leave a part of the 5.6 dB by which raw speckle varies.
    speckle = blurred(speckle - speckle.mean(), 0.5) * 10 * rng.uniform(0.25, 0.6)
    grey = rng.uniform(0.24, 0.42) + (20 * np.log10(amplitude) + speckle) / rng.uniform(42, 65)
    return np.asarray((np.logaddexp(0, 20 * grey) / 20).clip(0, 1), dtype=np.float32)  # with a soft toe


def _ligaments(rng: np.random.Generator, shape: tuple[int, ...], pixel_mm: float) -> np.ndarray:
    """Cooper's ligaments, which echo most where they lie across the beam."""
    count = 1 + rng.poisson(shape[0] * shape[1] * pixel_mm**2 / 120)
    starts = shape[1] * rng.uniform(-0.3, 1, count) + 1j * shape[0] * rng.random(count)
    angles = rng.normal(0, 0.3, count)
    points = curves(rng, starts, angles, rng.uniform(5, 20, count) / pixel_mm, bend=0.35)
    decibels = rng.uniform(4, 14, (count, 1)) * np.sin(np.linspace(0, np.pi, points.shape[1]))
    return blurred(strokes(shape, points, decibels * np.cos(angles)[:, None] * 0.35 / pixel_mm), 0.14 / pixel_mm)
