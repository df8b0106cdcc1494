import itertools

import numpy as np
import pytest
from scipy import ndimage

from cbm_components.data.drawings.nodules import LARGE_MM, NODULE, SIDE_MM, draw_nodule_volume
from cbm_components.data.task.definition import shipped_task

PLAIN = dict.fromkeys(NODULE.concepts, 0.0) | {"obvious": 1.0, "round": 1.0, "well_defined_margin": 1.0, "large": 1.0}


def drawn(count=24, **changes):
    return [NODULE.draw(np.random.default_rng(seed), PLAIN | changes) for seed in range(count)]


def center_hu(drawing):
    return drawing.pixels[tuple(side // 2 for side in drawing.pixels.shape)]


def diameter_mm(drawing):
    points = np.argwhere(drawing.outline)
    return np.linalg.norm(points[:, None] - points, axis=2).max() * drawing.pixel_mm


def moments(drawing):
    return np.linalg.eigvalsh(np.cov(np.argwhere(drawing.outline).T))


def roundness(drawing):
    least, most = moments(drawing)
    return least / most


def raggedness(drawing):
    """The outline's spread over that of an ellipse of its area, which has the least."""
    return 4 * np.pi * np.sqrt(moments(drawing).prod()) / drawing.outline.sum()


def edge_steepness(drawing):
    edge = drawing.outline & ~ndimage.binary_erosion(drawing.outline)
    return np.median(np.hypot(*np.gradient(drawing.pixels))[edge])


def strands_leaving(drawing):
    """How many separate bright patches cross a narrow ring around the nodule."""
    distance = ndimage.distance_transform_edt(~drawing.outline)
    ring = (distance > 1) & (distance < 3)
    pixels = ndimage.gaussian_filter(drawing.pixels, 0.5)
    return ndimage.label(ring & (pixels - ndimage.median_filter(pixels, 7) > 60), np.ones((3, 3)))[1]


def test_the_concepts_are_those_of_lidc():
    assert list(NODULE.concepts) == shipped_task("lidc").concept_names


@pytest.mark.parametrize(
    ("concept", "measure"),
    [
        ("obvious", center_hu),
        ("calcification", center_hu),
        ("round", roundness),
        ("well_defined_margin", edge_steepness),
        ("lobulation", raggedness),
        ("spiculation", strands_leaving),
        ("large", diameter_mm),
    ],
)
def test_a_measure_follows_each_concept(concept, measure):
    absent, present = (np.array([measure(drawing) for drawing in drawn(**{concept: grade})]) for grade in (0, 1))
    assert (present[:, None] > absent).mean() > 0.8


def test_a_grade_lies_between_absent_and_present():
    small, middling, large = (np.median([diameter_mm(one) for one in drawn(large=grade)]) for grade in (0, 0.5, 1))
    assert small < middling < large
    assert small < LARGE_MM < large


def test_densities_are_those_of_lung_soft_tissue_and_calcium():
    assert -950 < np.median([np.quantile(drawing.pixels, 0.2) for drawing in drawn()]) < -750
    assert -100 < np.median([center_hu(drawing) for drawing in drawn()]) < 100
    assert all(one.pixels[one.places["calcification"]].max() > 200 for one in drawn(calcification=1))


def test_spicules_are_bright_and_outside_the_outline():
    gains = []
    for drawing in drawn(spiculation=1):
        spicules = drawing.places["spiculation"]
        assert not (spicules & drawing.outline).any()
        gains.append(np.median(drawing.pixels[spicules]) - np.quantile(drawing.pixels, 0.3))
    assert np.median(gains) > 150


def test_every_combination_is_drawn_at_the_center_with_its_places():
    for seed, grades in enumerate(itertools.product((0.0, 1.0), repeat=len(NODULE.concepts))):
        concepts = dict(zip(NODULE.concepts, grades, strict=True))
        drawing = NODULE.draw(np.random.default_rng(seed), concepts)
        side = len(drawing.pixels)
        assert drawing.concepts == concepts
        assert np.isfinite(drawing.pixels).all()
        assert side * drawing.pixel_mm == pytest.approx(SIDE_MM, abs=2)
        assert drawing.outline[side // 2, side // 2]
        assert set(drawing.places) == {name for name in concepts if concepts[name]}
        assert all(place.shape == (side, side) and place.any() for place in drawing.places.values())


def test_the_generator_alone_decides_a_drawing():
    (first, other), (again, _) = drawn(2), drawn(2)
    assert np.array_equal(first.pixels, again.pixels)
    assert not np.array_equal(first.pixels, other.pixels)


def test_choices_cover_every_concept_and_follow_the_diagnosis():
    rng = np.random.default_rng(0)
    benign, malignant = ([NODULE.choose(rng, side) for _ in range(500)] for side in (False, True))
    shares = {name: [np.mean([one[name] for one in side]) for side in (benign, malignant)] for name in NODULE.concepts}
    assert all(0.06 < np.mean(pair) < 0.94 for pair in shares.values())
    assert {name for name, (low, high) in shares.items() if high > low + 0.2} == {"lobulation", "spiculation", "large"}


def test_a_volume_holds_a_ball_at_its_center():
    drawing = draw_nodule_volume(np.random.default_rng(0), PLAIN | {"calcification": 1.0})
    assert np.multiply(drawing.pixels.shape, drawing.pixel_mm) == pytest.approx([SIDE_MM] * 3, abs=2)
    assert ndimage.center_of_mass(drawing.outline) == pytest.approx([len(drawing.pixels) // 2] * 3, abs=1.5)
    extent = np.ptp(np.argwhere(drawing.outline), axis=0)
    assert extent.min() > 0.6 * extent.max()
    assert center_hu(drawing) > 200
