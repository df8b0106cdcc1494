import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from cbm_components.data.drawings.calcifications import CALCIFICATIONS

BLANK = dict.fromkeys(CALCIFICATIONS.concepts, 0.0)
TYPES, DISTRIBUTIONS = CALCIFICATIONS.concepts[:12], CALCIFICATIONS.concepts[12:17]


@cache
def drawn(*shown):
    return [CALCIFICATIONS.draw(np.random.default_rng(seed), BLANK | dict.fromkeys(shown, 1.0)) for seed in range(12)]


def typical(measure, *shown):
    """The median over drawings of a measure of the first concept's place."""
    return np.median([measure(drawing, drawing.places[shown[0]]) for drawing in drawn(*shown)])


def particles(place):
    labels, count = ndimage.label(place)
    return [labels == label for label in range(1, count + 1)]


def slenderness(_, place):
    least, most = np.linalg.eigvalsh(np.cov(np.argwhere(place).T, bias=True) + np.eye(2) / 12)
    return np.sqrt(most / least)


def particle_slenderness(drawing, place):
    return np.median([slenderness(drawing, particle) for particle in particles(place)])


def particle_mm(drawing, place):
    return np.sqrt(np.median([particle.sum() for particle in particles(place)])) * drawing.pixel_mm


def contrast(drawing, place):
    """Against the pixels around the place, in deviations of the picture's fine detail."""
    detail = drawing.pixels - ndimage.uniform_filter(drawing.pixels, 5)
    around = ndimage.binary_dilation(place, iterations=3) & ~place
    return (drawing.pixels[place].mean() - drawing.pixels[around].mean()) / np.median(np.abs(detail))


def center_over_rim(drawing, place):
    depth = ndimage.distance_transform_edt(place)
    rim = place & (depth > 1) & (depth < 3)
    return drawing.pixels[depth > 0.7 * depth.max()].mean() - drawing.pixels[rim].mean()


def side_mm(drawing, _):
    return max(drawing.pixels.shape) * drawing.pixel_mm


def test_the_concepts_are_those_of_the_bundle():
    config = json.loads((Path(__file__).parents[3] / "bundles/calc/configs/train.json").read_text())
    assert list(CALCIFICATIONS.concepts) == config["concepts"]


@pytest.mark.parametrize("kind", TYPES)
def test_the_picture_is_brighter_at_a_types_place(kind):
    assert typical(contrast, kind, "clustered") > 1


def test_particles_have_the_sizes_of_their_definitions():
    punctate, round_, coarse = (
        typical(particle_mm, kind, "clustered") for kind in ("punctate", "round_and_regular", "coarse")
    )
    assert punctate < 0.5 < round_ < coarse


def test_amorphous_particles_are_fainter_than_pleomorphic_ones():
    assert 1.5 * typical(contrast, "amorphous", "clustered") < typical(contrast, "pleomorphic", "clustered")


@pytest.mark.parametrize("kind", ["fine_linear_branching", "large_rodlike"])
def test_casts_of_ducts_are_long(kind):
    assert typical(particle_slenderness, kind, "linear") > 2 > typical(particle_slenderness, "punctate", "linear")


def test_rims_are_darker_at_their_center():
    assert typical(center_over_rim, "eggshell") < 0 < typical(center_over_rim, "coarse")
    assert typical(center_over_rim, "lucent_center") < typical(center_over_rim, "round_and_regular")


def test_lines_and_arteries_are_slender():
    assert typical(slenderness, "linear", "punctate") > 4 > 2 > typical(slenderness, "clustered", "punctate")
    assert typical(slenderness, "vascular") > 4


def test_the_frame_grows_with_the_distribution():
    sides = [typical(side_mm, name, "punctate") for name in ("clustered", "segmental", "diffusely_scattered")]
    assert typical(side_mm, "coarse") < sides[0] < 30 < sides[1] < 75 < sides[2]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_particles_lie_within_their_distribution(distribution):
    assert typical(lambda one, area: area[one.places["punctate"]].mean(), distribution, "punctate") > 0.9


def test_a_dense_breast_is_brighter():
    fatty, dense = (typical(lambda one, _: one.pixels.mean(), "clustered", *more) for more in ([], ["breast_density"]))
    assert dense > fatty + 0.1


def test_any_combination_is_drawn_with_its_places():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        concepts = {name: float(rng.random() < 0.15) for name in BLANK} if seed else BLANK
        drawing = CALCIFICATIONS.draw(rng, concepts)
        assert drawing.concepts == concepts
        assert 0 <= drawing.pixels.min() < drawing.pixels.max() <= 1
        assert drawing.outline.shape == drawing.pixels.shape
        assert drawing.outline.any()
        assert set(drawing.places) == {name for name in TYPES + DISTRIBUTIONS if concepts[name]}
        assert all(place.any() and drawing.outline[place].all() for place in drawing.places.values())


def test_the_generator_alone_decides_a_drawing():
    first, other, *_ = drawn("pleomorphic", "clustered")
    again = CALCIFICATIONS.draw(np.random.default_rng(0), first.concepts)
    assert np.array_equal(first.pixels, again.pixels)
    assert not np.array_equal(first.pixels, other.pixels)


def test_choices_cover_every_concept_and_keep_benign_types_benign():
    rng = np.random.default_rng(0)
    benign, malignant = ([CALCIFICATIONS.choose(rng, side) for _ in range(1500)] for side in (False, True))
    assert all(np.mean([one[name] for one in benign + malignant]) > 0.03 for name in BLANK)
    assert {name for name in TYPES if any(one[name] for one in malignant)} == set(TYPES[:4])
