import numpy as np
import pytest

from cbm_components import MammogramCrop
from cbm_components.data.images import Picture
from cbm_components.data.manifest import Lesion


def cut(pixels, specks):
    lesion = Lesion(0, "", "", None)
    return MammogramCrop(image_size=32, specks=specks).cut(Picture(pixels.astype(np.float32)), lesion).pixels[0]


def test_a_speck_survives_shrinking_that_would_erase_it():
    pixels = np.linspace(0, 1, 640) + np.random.default_rng(0).normal(0, 0.02, (640, 640))
    marked = pixels.copy()
    marked[208:212, 108:112] += 0.3
    plain, kept = (cut(marked, specks) - cut(pixels, specks) for specks in (0, 0.5))
    assert plain.max() < 0.02
    assert kept[10, 5] == kept.max() > 0.2


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 500), (41, 37), (300, 200)])
def test_specks_stay_in_range_and_ignore_the_files_scale(shape):
    pixels = np.random.default_rng(0).random(shape)
    crop = cut(pixels, 0.5)
    assert 0 <= crop.min() < crop.max() <= 1
    np.testing.assert_allclose(cut(4000 * pixels + 90, 0.5), crop, atol=1e-3)
