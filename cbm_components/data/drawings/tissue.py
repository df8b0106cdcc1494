"""Normal breast tissue as a mammogram shows it: clouds of gland in fat, crossed by ligaments, ducts and vessels."""

import numpy as np
from scipy.special import expit

from cbm_components.data.drawings.texture import Shape, blotches, blurred, clouds, curves, fibres, resized, strokes

GREY_OF_FAT = 0.25
GREY_PER_MM = 0.015  # for each millimetre of gland that takes the place of fat along the ray

_FINEST_MM = 0.12
_LONGEST_SIDE = 192  # in pixels: tissue is smooth, so a larger picture is drawn coarsely and enlarged
# Ligaments and ducts, bundles of them, and vessels: number per square cm, length, width and depth along the ray in mm.
_STRANDS = ((12, 9, 0.35, 0.6), (2.5, 14, 0.8, 0.9), (0.1, 40, 1.5, 1.5))
_FIBRES = ((2.0, 9.0), (0.6, 4.0))  # the width and length in mm of sheets of gland, and of the ducts in them


def breast_tissue(rng: np.random.Generator, shape: Shape, pixel_mm: float, density: float) -> np.ndarray:
    """Grey from 0 to 1, without the detector's noise. `density` runs from 0, almost all fat, to 1, extremely dense."""
    return (GREY_OF_FAT + GREY_PER_MM * gland_mm(rng, shape, pixel_mm, density)).clip(0, 1)


def gland_mm(rng: np.random.Generator, shape: Shape, pixel_mm: float, density: float) -> np.ndarray:
    """How much gland and fibre each ray crosses."""
    shrink = max(1, _FINEST_MM / pixel_mm, max(shape) / _LONGEST_SIDE)
    grid, mm = tuple(max(2, round(side / shrink)) for side in shape), pixel_mm * shrink
    to_nipple = rng.uniform(0, np.pi)
    sheets, ducts = (fibres(rng, grid, wide / mm, long / mm, to_nipple + rng.normal(0, 0.3)) for wide, long in _FIBRES)
    share = expit(4 * (density - 0.55) + 0.8 * blotches(rng, grid, 14 / mm) + rng.uniform(0.1, 0.4) * sheets)
    mottle = clouds(rng, grid, rng.uniform(2.8, 3.4), 12 / mm) + rng.uniform(0.1, 0.4) * ducts
    gland = 20 * share + (0.6 + 0.8 * share) * mottle
    strands = sum(_strands(rng, grid, mm, to_nipple, *kind) for kind in _STRANDS)
    return resized(gland + strands * (1.2 - 0.5 * share), shape)


def _strands(
    rng: np.random.Generator,
    shape: Shape,
    pixel_mm: float,
    direction: float,
    per_cm2: float,
    length_mm: float,
    width_mm: float,
    depth_mm: float,
) -> np.ndarray:
    """Curved lines that fade at both ends, and mostly run in one direction."""
    reach = length_mm / pixel_mm
    height, width = shape[0] + reach, shape[1] + reach
    count = rng.poisson(per_cm2 * height * width * pixel_mm**2 / 100 * rng.uniform(0.5, 1.5))
    middles = rng.uniform(0, width, count) + 1j * rng.uniform(0, height, count) - reach / 2 * (1 + 1j)
    angles, lengths = rng.normal(direction, rng.uniform(0.3, 0.9), count), reach * rng.uniform(0.4, 1.6, count)
    points = curves(rng, middles - lengths / 2 * np.exp(1j * angles), angles, lengths, bend=0.5)
    fading = np.sin(np.linspace(0, np.pi, points.shape[1]))
    lines = strokes(shape, points, rng.exponential(depth_mm * width_mm / pixel_mm, (count, 1)) * fading)
    return blurred(lines, width_mm / pixel_mm / 2.5)
