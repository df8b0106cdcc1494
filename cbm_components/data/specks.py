"""Bright specks, found before a crop is shrunk, since shrinking averages microcalcifications away."""

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, uniform_filter

# In pixels of a picture halved in size, which from scanned film are about 0.1 mm.
_SPECK = 2
_SURROUNDINGS = 11
_BRIGHTEST_SIGMAS = 12
_SIGMAS_A_MEDIAN = 1.48  # the standard deviation of Gaussian noise over its median absolute value
_LEAST_NOISE = 1e-4


def find_specks(pixels: np.ndarray, image_size: int) -> np.ndarray:
    """From 0 to 1, how far each spot stands out from its surroundings, against the picture's own noise.

    Args:
        pixels: Scaled to [0, 1].
        image_size: The longer side that the result will be shrunk to. Each speck is widened to about a pixel of that.
    """
    halved = np.asarray(Image.fromarray(pixels).reduce(2))
    contrast = uniform_filter(halved, _SPECK) - uniform_filter(halved, _SURROUNDINGS)
    noise = _SIGMAS_A_MEDIAN * np.median(np.abs(contrast)) + _LEAST_NOISE
    widened = maximum_filter(contrast, max(1, round(1.5 * max(halved.shape) / image_size)))
    return (widened / np.float32(_BRIGHTEST_SIGMAS * noise)).clip(0, 1)
