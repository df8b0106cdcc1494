"""Bright specks, found before a crop is shrunk, since shrinking averages microcalcifications away."""

from functools import reduce

import numpy as np

# A network reads a crop's size from its grain, so every detector's pictures are brought to one, which most can give.
PIXEL_MM = 0.1
FILM_PIXEL_MM = 0.05  # that of CBIS-DDSM, whose files state none

_SPECK_PIXELS = 2
_SURROUNDING_PIXELS = 11
_BRIGHTEST_SIGMAS = 12
_SIGMAS_A_MEDIAN = 1.48  # the standard deviation of Gaussian noise over its median absolute value
_LEAST_NOISE = 1e-4


def find_specks(pixels: np.ndarray, image_size: int) -> np.ndarray:
    """From 0 to 1, how far each spot stands out from its surroundings, against the picture's own noise.

    Args:
        pixels: Scaled to [0, 1], and `PIXEL_MM` wide.
        image_size: The longer side that the result will be shrunk to. Each speck is widened to about a pixel of that.
    """
    speck, around = (_over_squares(np.add, pixels, side) / side**2 for side in (_SPECK_PIXELS, _SURROUNDING_PIXELS))
    contrast = speck - around
    noise = _SIGMAS_A_MEDIAN * _median(np.abs(contrast)) + _LEAST_NOISE
    widened = _over_squares(np.maximum, contrast, max(1, round(1.5 * max(pixels.shape) / image_size)))
    return (widened / np.float32(_BRIGHTEST_SIGMAS * noise)).clip(0, 1)


def _over_squares(combine: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """The sum or maximum around each pixel, as in SciPy's filters, which take several times as long."""
    padded, (height, width) = np.pad(values, (side // 2, (side - 1) // 2), mode="symmetric"), values.shape
    rows = reduce(combine, (padded[step : step + height] for step in range(side)))
    return reduce(combine, (rows[:, step : step + width] for step in range(side)))


def _median(values: np.ndarray) -> np.floating:
    """As `np.median`, but by selecting one rank, which NumPy does several times as fast as two."""
    middle = values.size // 2
    parted = np.partition(values, middle, axis=None)
    return (parted[middle] + parted[: values.size - middle].max()) / 2
