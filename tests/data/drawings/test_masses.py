import numpy as np
import pytest
from scipy import ndimage

from cbm_components.data.drawings.masses import MASS


def drawings(*names, density=0.0, count=12):
    concepts = dict.fromkeys(names, 1.0) | {"breast_density": density}
    return [MASS.draw(np.random.default_rng(seed), concepts) for seed in range(count)]


def typical(measure, *names, **options):
    return np.median([measure(drawing) for drawing in drawings(*names, **options)])


def rim(drawing, pixels=3):
    return ndimage.binary_dilation(drawing.outline, iterations=pixels) & ~ndimage.binary_erosion(
        drawing.outline, iterations=pixels
    )


def elongation(drawing):
    short, long = np.linalg.eigvalsh(np.cov(np.nonzero(drawing.outline)))
    return (long / short) ** 0.5


def raggedness(drawing):
    return ((ndimage.gaussian_filter(1.0 * drawing.outline, 6) > 0.5) != drawing.outline).sum()


def diameter_mm(drawing):
    return 2 * (drawing.outline.sum() / np.pi) ** 0.5 * drawing.pixel_mm


def edge_step(drawing):
    near = rim(drawing)
    return drawing.pixels[near & drawing.outline].mean() - drawing.pixels[near & ~drawing.outline].mean()


def radiation(drawing):
    """How much more the picture changes around the middle than away from it."""
    down, right = np.gradient(ndimage.gaussian_filter(drawing.pixels, 1.5))
    y, x = np.indices(down.shape) - np.reshape(ndimage.center_of_mass(drawing.outline), (2, 1, 1))
    return np.abs(down * x - right * y).sum() / np.abs(down * y + right * x).sum()


def mottle(drawing):
    detail = ndimage.gaussian_filter(drawing.pixels, 2) - ndimage.gaussian_filter(drawing.pixels, 8)
    return detail[drawing.outline & ~rim(drawing, 10)].std()


def contrast(drawing):
    return drawing.pixels[drawing.outline].mean() - drawing.pixels[~drawing.outline].mean()


@pytest.mark.parametrize(
    ("measure", "more", "less", "ratio"),
    [
        (elongation, "oval circumscribed", "round circumscribed", 1.2),
        (raggedness, "lobulated circumscribed", "oval circumscribed", 1.2),
        (raggedness, "irregular circumscribed", "oval circumscribed", 2),
        (raggedness, "round microlobulated", "round circumscribed", 2),
        (edge_step, "round circumscribed", "round ill_defined", 1.5),
        (edge_step, "round circumscribed", "round obscured", 1.5),
        (mottle, "focal_asymmetric_density ill_defined", "oval ill_defined", 1.3),
        (radiation, "round spiculated", "round ill_defined", 1.1),
        (radiation, "architectural_distortion ill_defined", "irregular ill_defined", 1.1),
        (diameter_mm, "oval circumscribed", "lymph_node circumscribed", 1.4),
        (diameter_mm, "asymmetric_breast_tissue", "focal_asymmetric_density", 1.3),
    ],
)
def test_a_measure_follows_its_concept(measure, more, less, ratio):
    assert typical(measure, *more.split()) > ratio * typical(measure, *less.split())


def test_a_mass_stands_out_less_in_a_dense_breast():
    assert typical(contrast, "oval", density=0) > typical(contrast, "oval", density=0.67) > 0.05


def test_two_margins_share_the_edge():
    for drawing in drawings("oval", "circumscribed", "ill_defined"):
        sharp, soft = drawing.places["circumscribed"], drawing.places["ill_defined"]
        assert not (sharp & soft).any()
        assert all(0.3 < place[rim(drawing, 1)].mean() < 0.7 for place in (sharp, soft))
        assert not (sharp | soft)[tuple(np.round(ndimage.center_of_mass(drawing.outline)).astype(int))]


def test_any_combination_is_drawn_whole_with_its_places():
    rng = np.random.default_rng(0)
    for share in np.linspace(0, 1, 40):
        concepts = {name: float(rng.random() < share) for name in MASS.concepts}
        drawing = MASS.draw(rng, concepts)
        assert drawing.concepts == concepts
        assert drawing.pixels.dtype == np.float32
        assert 0 <= drawing.pixels.min() < drawing.pixels.max() <= 1
        assert 0.15 < drawing.outline.mean() < 0.8
        assert set(drawing.places) == {name for name in concepts if concepts[name]} - {"breast_density"}
        assert all(place.shape == drawing.pixels.shape and place.any() for place in drawing.places.values())


def test_the_seed_decides_the_drawing():
    (first, other), (again, _) = (drawings("irregular", "spiculated", count=2) for _ in range(2))
    assert np.array_equal(first.pixels, again.pixels)
    assert not np.array_equal(first.pixels, other.pixels)


def test_every_concept_is_chosen_often_and_follows_the_diagnosis():
    rng = np.random.default_rng(0)
    chosen = [[MASS.choose(rng, malignant) for _ in range(1500)] for malignant in (False, True)]
    benign, malignant = ({name: np.mean([one[name] for one in side]) for name in MASS.concepts} for side in chosen)
    assert min(benign[name] + malignant[name] for name in MASS.concepts) / 2 > 0.07
    assert malignant["spiculated"] > 3 * benign["spiculated"]
    assert benign["circumscribed"] > 2 * malignant["circumscribed"]
