import numpy as np
import pytest
from scipy import ndimage

from cbm_components.data.drawings.ultrasound import ULTRASOUND


def drawings(*names, count=10):
    return [ULTRASOUND.draw(np.random.default_rng(seed), dict.fromkeys(names, 1.0)) for seed in range(count)]


def band(drawing, inner, outer):
    """Between two distances from the edge, in pixels, which are negative inside."""
    distance = ndimage.distance_transform_edt(~drawing.outline) - ndimage.distance_transform_edt(drawing.outline)
    return (distance > inner) & (distance <= outer)


def elongation(drawing):
    short, long = np.linalg.eigvalsh(np.cov(np.nonzero(drawing.outline)))
    return (long / short) ** 0.5


def raggedness(drawing):
    return ((ndimage.gaussian_filter(1.0 * drawing.outline, 4) > 0.5) != drawing.outline).mean()


def edge_step(drawing):
    return drawing.pixels[band(drawing, 0, 3)].mean() - drawing.pixels[band(drawing, -3, 0)].mean()


def grey_inside(drawing):
    return drawing.pixels[drawing.outline].mean()


def grey_around(drawing):
    return drawing.pixels[band(drawing, 3, 10)].mean()


def grey_beneath(drawing):
    rows, columns = np.nonzero(drawing.outline)
    return drawing.pixels[rows.max() + 3 :, round(columns.mean()) + np.arange(-10, 10)].mean()


def patchiness(drawing):
    return ndimage.gaussian_filter(drawing.pixels, 2)[band(drawing, -np.inf, -8)].std()


def brightest_inside(drawing):
    return drawing.pixels[band(drawing, -np.inf, -5)].max()


@pytest.mark.parametrize(
    ("measure", "more", "less", "ratio"),
    [
        (elongation, "oval", "round", 1.3),
        (raggedness, "irregular", "round", 1.5),
        (raggedness, "round angular", "round circumscribed", 1.5),
        (raggedness, "round spiculated", "round circumscribed", 2),
        (raggedness, "round microlobulated", "round circumscribed", 2),
        (edge_step, "hypoechoic circumscribed", "hypoechoic indistinct", 2),
        (grey_inside, "oval", "oval hypoechoic", 1.5),
        (grey_inside, "hypoechoic", "anechoic", 2),
        (patchiness, "heterogeneous", "hypoechoic", 1.5),
        (grey_beneath, "hypoechoic", "hypoechoic shadowing", 1.5),
        (grey_beneath, "hypoechoic enhancement", "hypoechoic", 1.2),
        (grey_around, "hypoechoic halo", "hypoechoic", 1.1),
        (brightest_inside, "hypoechoic calcifications", "hypoechoic", 1.3),
    ],
)
def test_a_measure_follows_its_concept(measure, more, less, ratio):
    high, low = (np.median([measure(drawing) for drawing in drawings(*names.split())]) for names in (more, less))
    assert high > ratio * low


def test_places_lie_inside_around_and_beneath():
    for drawing in drawings("round", "hypoechoic", "halo", "calcifications", "shadowing", "enhancement"):
        places, middle = drawing.places, ndimage.center_of_mass(drawing.outline)[0]
        assert drawing.outline[places["calcifications"]].mean() > 0.9
        assert places["halo"][band(drawing, 0, 2)].all()
        assert not places["halo"][drawing.outline].any()
        assert all(np.nonzero(places[name])[0].min() > middle for name in ("shadowing", "enhancement"))
        assert drawing.pixels[places["shadowing"]].mean() < drawing.pixels[places["enhancement"]].mean()


def test_any_combination_is_drawn_under_the_skin_with_room_beneath():
    rng = np.random.default_rng(0)
    for share in np.linspace(0, 1, 30):
        concepts = {name: float(rng.random() < share) for name in ULTRASOUND.concepts}
        drawing = ULTRASOUND.draw(rng, concepts)
        rows = np.nonzero(drawing.outline)[0]
        assert drawing.concepts == concepts
        assert 0 <= drawing.pixels.min() < drawing.pixels.max() <= 1
        assert rows.min() * drawing.pixel_mm > 2
        assert len(drawing.pixels) - rows.max() > 0.7 * np.ptp(rows)
        assert set(drawing.places) == {name for name in concepts if concepts[name]}
        assert all(place.shape == drawing.pixels.shape and place.any() for place in drawing.places.values())


def test_the_seed_decides_the_drawing():
    (first, other), (again, _) = (drawings("irregular", "spiculated", count=2) for _ in range(2))
    assert np.array_equal(first.pixels, again.pixels)
    assert not np.array_equal(first.pixels, other.pixels)


def test_choices_are_consistent_common_and_follow_the_diagnosis():
    rng, names = np.random.default_rng(0), ULTRASOUND.concepts
    chosen = [[ULTRASOUND.choose(rng, malignant) for _ in range(1500)] for malignant in (False, True)]
    for one in chosen[0] + chosen[1]:
        assert one["oval"] + one["round"] + one["irregular"] == 1
        assert one["circumscribed"] != any(
            one[name] for name in ("indistinct", "angular", "spiculated", "microlobulated")
        )
    benign, malignant = ({name: np.mean([one[name] for one in side]) for name in names} for side in chosen)
    assert min(benign[name] + malignant[name] for name in names) / 2 > 0.08
    assert malignant["irregular"] > 3 * benign["irregular"]
    assert benign["circumscribed"] > 3 * malignant["circumscribed"]
