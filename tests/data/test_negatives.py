"""Negatives lie clear of every lesion, and no edge of a file gives them away."""

from pathlib import Path

import numpy as np

from cbm_components import MammogramCrop
from cbm_components.data.images import Picture
from cbm_components.data.location import Location
from cbm_components.data.negatives import anywhere, beside, too_tight
from tests.data.test_centering import CROP, ball, lung, vessel

MASS = MammogramCrop(image_size=32)


def test_points_beside_a_nodule_are_mostly_on_vessels_and_never_on_a_nodule():
    volume = lung(ball(4, hu=400), ball(4, (0, 20, 0), hu=400), *(vessel(1.5, x) for x in (-27, -14, 14, 27)))
    nodules = [Location(Path("scan"), point) for point in ((0, 0, 0), (0, 20, 0))]
    crops = np.array(beside(CROP, volume, nodules, 8, np.random.default_rng(0)))
    centers = crops[:, 0, 23:25, 23:25].mean(axis=(1, 2))
    assert len(crops) == 8
    assert (centers > 0.5).sum() >= 3
    assert centers.max() < 0.9
    assert (crops == 0).mean() < 0.001  # which is what lies outside a file


def test_boxes_avoid_lesions_and_air_and_a_ready_crop_has_none_beside_it():
    rng = np.random.default_rng(0)
    pixels = rng.uniform(100, 200, (900, 1200)).astype(np.float32)
    pixels[:, 900:], pixels[20:280:40, 20:280:40] = rng.uniform(0, 1, (900, 300)), 1000
    picture, lesion = Picture(pixels), Location(Path("picture"), box=(0, 0, 300, 300))
    for crops in (beside(MASS, picture, [lesion], 5, rng), anywhere(MASS, picture, lesion, 5, rng)):
        assert len(crops) == 5
        assert all(np.quantile(crop, 0.99) > 0.5 for crop in crops)  # a lesion's peak would leave the rest dark
    assert anywhere(MASS, Picture(pixels[:, 800:]), Location(Path("edge"), box=(0, 0, 100, 900)), 5, rng) == []
    assert beside(MASS, Picture(pixels[:300, :300]), [Location(Path("crop"))], 5, rng) == []
    inner = MASS.cut(picture, Location(Path("picture"), box=(38, 38, 263, 263)))
    assert np.array_equal(too_tight(MASS, picture, lesion), inner.pixels)
