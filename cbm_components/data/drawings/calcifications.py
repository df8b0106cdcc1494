"""Calcifications in a mammogram, drawn from BI-RADS's definitions of their types and distributions.

A drawing is framed as CBIS-DDSM frames its crops: a box around the reader's outline, so a few millimeters around a
single deposit, and the whole breast when they are scattered diffusely. Positions are x + iy, in millimeters from the
center of the picture.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy.special import expit

from cbm_components.data.drawings.base import Concepts, Drawing, Subject
from cbm_components.data.drawings.texture import Shape, blotches, blurred, curves, log_uniform, resized, strokes
from cbm_components.data.drawings.tissue import GREY_OF_FAT, GREY_PER_MM, breast_tissue

Range = tuple[float, float]


class Particles(NamedTuple):
    """How one type of calcification looks.

    Attributes:
        number: In a group 1 cm long. A longer group has more.
        contrast: As millimeters of gland that would cast the same shadow.
        variety: The deviation of the logarithm of size and of contrast, within one group.
        roughness: How far the edge departs from an ellipse, as a share of the radius.
        hollow: The radius of the uncalcified center, as a share of the whole.
        branching: The share of particles from which another forks.
    """

    width_mm: Range
    elongation: Range
    number: Range
    contrast: Range
    variety: float = 0.2
    roughness: float = 0.03
    hollow: Range = (0, 0)
    branching: float = 0


class Spread(NamedTuple):
    """The area of one distribution. `breadth` is a share of the length, and `taper` makes a wedge of an oval."""

    length_mm: Range
    breadth: Range
    taper: float = 0


PIXEL_MM = 0.1

_TYPES = {
    "punctate": Particles((0.2, 0.45), (1, 1.2), (3, 12), (3, 9)),
    "amorphous": Particles((0.15, 0.35), (1, 1.6), (8, 30), (1.5, 4), roughness=0.2),
    "pleomorphic": Particles((0.2, 0.45), (1, 2), (5, 22), (2.5, 8), variety=0.35, roughness=0.25),
    "fine_linear_branching": Particles(
        (0.18, 0.36), (2, 7), (6, 25), (3, 10), variety=0.3, roughness=0.25, branching=0.25
    ),
    "round_and_regular": Particles((0.5, 2.2), (1, 1.2), (1, 3), (10, 35)),
    "lucent_center": Particles((1, 2.8), (1, 1.3), (1, 2), (15, 50), roughness=0.05, hollow=(0.3, 0.7)),
    "eggshell": Particles((1.8, 4.5), (1, 1.3), (1, 1.5), (20, 60), hollow=(0.7, 0.92)),
    "coarse": Particles((1.2, 3), (1, 1.6), (1, 2.5), (20, 70), roughness=0.1),
    "dystrophic": Particles((0.6, 1.5), (1, 2), (3, 9), (10, 35), variety=0.45, roughness=0.25),
    "large_rodlike": Particles((0.4, 0.8), (3, 9), (1, 4), (10, 30)),
    "skin": Particles((0.4, 0.9), (1, 1.3), (2, 6), (4, 12), roughness=0.08, hollow=(0.2, 0.6)),
}
_DISTRIBUTIONS = {
    "clustered": Spread((4, 22), (0.5, 1)),
    "linear": Spread((10, 45), (0.05, 0.25)),
    "segmental": Spread((22, 80), (0.4, 0.8), taper=0.7),
    "regional": Spread((25, 85), (0.6, 1)),
    "diffusely_scattered": Spread((75, 115), (0.45, 0.65)),
}
# Where no distribution is named.
_ALONE = Spread((1, 3.5), (0.6, 1))
_ALONG_AN_ARTERY = Spread((15, 90), (0.1, 0.5))

_SLACK_MM = 8  # the most that a reader's outline leaves around a wide group
_MARGIN_MM = (1.5, 3)
_ARTERY_RADIUS_MM = (0.3, 1)
_BEHIND_MM = (20, 60)  # from the lesion back to the center of the skin's arc
_ROUNDED_MM = 12  # within this distance of the skin, a compressed breast grows thinner
_TO_SKIN_MM = 40  # on average
_GLAND_PATCH_MM = 25
_LIGAMENTS_PER_CM2 = 16
_STEEPNESS = (5, 10)  # of the film's response
_GRAIN = (0.008, 0.025)  # the deviation of its brightest grey
_BLUR_MM = (0.04, 0.1)

# Each type's weight in a benign and in a malignant lesion, then the weights of the distributions above and of none.
_CHOICES = {
    "punctate": (10, 6, (6, 0.3, 1, 1.5, 1.5, 1.5)),
    "amorphous": (8, 18, (6, 0.5, 2, 1, 0.8, 0)),
    "pleomorphic": (14, 54, (7, 1.2, 2, 0.7, 0.3, 0)),
    "fine_linear_branching": (2, 22, (3, 3, 3, 1, 0.2, 0)),
    "round_and_regular": (7, 0, (2, 0, 0, 2, 1.5, 5)),
    "lucent_center": (10, 0, (0, 0, 0, 0.5, 0.5, 9)),
    "eggshell": (10, 0, (0, 0, 0, 0, 0, 1)),
    "coarse": (10, 0, (1, 0, 0, 0.5, 0.3, 8)),
    "dystrophic": (10, 0, (7, 0, 1, 0.5, 0.5, 1)),
    "large_rodlike": (10, 0, (0, 1, 2, 3, 1, 3)),
    "vascular": (10, 0, (0, 1, 0, 0, 0, 9)),
    "skin": (10, 0, (2, 0, 0, 2, 0.5, 5)),
}
# What a reader often names beside a type, since their definitions overlap.
_COMPANIONS = {
    "fine_linear_branching": "pleomorphic",
    "lucent_center": "round_and_regular",
    "eggshell": "round_and_regular",
    "coarse": "lucent_center",
    "skin": "punctate",
}
_COMPANION_SHARE = 0.35
_OF_OLD_AGE = ("vascular", "large_rodlike")  # and so of fatty breasts
_CONCEPTS = (*_CHOICES, *_DISTRIBUTIONS, "breast_density")


def choose_calcifications(rng: np.random.Generator, malignant: bool) -> Concepts:
    kind = list(_CHOICES)[_pick(rng, [(benign, cancer)[int(malignant)] for benign, cancer, _ in _CHOICES.values()])]
    shown = {kind, [*_DISTRIBUTIONS, None][_pick(rng, _CHOICES[kind][2])]}
    if rng.random() < _COMPANION_SHARE:
        shown.add(_COMPANIONS.get(kind))
    density = rng.binomial(3, 0.3 if kind in _OF_OLD_AGE else 0.55) / 3
    return {name: float(name in shown) for name in _CONCEPTS} | {"breast_density": density}


def draw_calcifications(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    """Every type that is shown lies in every distribution that is shown. A type's grade scales its contrast."""
    is_whole = concepts["diffusely_scattered"] > 0
    # A breast is longest along the chest wall, which is a side of the film.
    direction = np.pi / 2 if is_whole else rng.uniform(0, 2 * np.pi)
    named = {name: _area(rng, spread, direction) for name, spread in _DISTRIBUTIONS.items() if concepts[name]}
    areas = [*named.values()] or [_area(rng, _ALONG_AN_ARTERY if concepts["vascular"] else _ALONE, direction)]
    widths = {name: log_uniform(rng, *kind.width_mm) for name, kind in _TYPES.items() if concepts[name]}

    reach = np.array([np.abs(np.imag(areas)).max(), np.abs(np.real(areas)).max()])
    slack = rng.random(2) * _SLACK_MM * np.tanh(reach.max() / 15)
    half_mm = reach + slack + rng.uniform(*_MARGIN_MM) + max(widths.values(), default=0) / 2
    shape = tuple(2 * round(half / PIXEL_MM) for half in half_mm)

    layers = {name: _particles(rng, shape, _TYPES[name], width, areas, direction) for name, width in widths.items()}
    if concepts["vascular"]:
        layers["vascular"] = _artery(rng, shape, areas[0])
    added_mm = _ligaments(rng, shape, concepts["breast_density"])
    for name, layer in layers.items():
        added_mm += concepts[name] * layer
    gland = breast_tissue(rng, shape, PIXEL_MM, concepts["breast_density"]) - GREY_OF_FAT
    thickness, gland_share = _anatomy(rng, shape, reach, is_whole)
    pixels = _on_film(rng, thickness * (GREY_OF_FAT + gland_share * gland + GREY_PER_MM * added_mm))

    places = {name: layer > 0 for name, layer in layers.items()}
    places |= {name: _filled(shape, area) for name, area in named.items()}
    places = {name: place & (thickness > 0) for name, place in places.items()}
    outline = np.logical_or.reduce([*places.values()] or [_filled(shape, areas[0])])
    return Drawing(pixels, PIXEL_MM, outline, concepts, places)


def _pick(rng: np.random.Generator, weights: Sequence[float]) -> int:
    return int(rng.choice(len(weights), p=np.divide(weights, sum(weights))))


def _area(rng: np.random.Generator, spread: Spread, direction: float) -> np.ndarray:
    """The two sides of a slightly bent oval or wedge, of shape (2, points)."""
    along = np.linspace(-1, 1, 33)
    breadth = rng.uniform(*spread.breadth) * np.sqrt(1 - along**2) * (1 + spread.taper * along)
    across = rng.normal(0, 0.1) * along**2 + np.array([[-1], [1]]) * breadth
    return np.asarray((along + 1j * across) * np.exp(1j * direction) * log_uniform(rng, *spread.length_mm) / 2)


def _in_pixels(shape: Shape, positions: np.ndarray) -> np.ndarray:
    return positions / PIXEL_MM + complex(shape[1] - 1, shape[0] - 1) / 2


def _filled(shape: Shape, area: np.ndarray) -> np.ndarray:
    canvas, corners = Image.new("1", (shape[1], shape[0])), _in_pixels(shape, np.r_[area[0], area[1, ::-1]])
    ImageDraw.Draw(canvas).polygon([(corner.real, corner.imag) for corner in corners], fill=1)
    return np.asarray(canvas) > 0


def _scatter(rng: np.random.Generator, area: np.ndarray, count_in_1_cm: float) -> np.ndarray:
    """Positions within an area. They gather in knots, as the lobules and ducts that hold them do."""
    count = max(1, round(count_in_1_cm * (abs(area[0, -1] - area[0, 0]) / 10) ** 0.8))
    knots = rng.beta(1.5, 1.5, (2, 3 + count // 4))
    along, across = (rng.choice(knots, count, axis=1) + rng.normal(0, 0.07, (2, count))).clip(0.02, 0.98)
    one, other = (np.interp(along, np.linspace(0, 1, len(side)), side) for side in area)
    return np.asarray(one + (other - one) * across)


def _particles(
    rng: np.random.Generator, shape: Shape, kind: Particles, width_mm: float, areas: list[np.ndarray], direction: float
) -> np.ndarray:
    """The shadows of all particles of one type. Each is a rough ellipsoid, drawn in a small patch of its own."""
    count = log_uniform(rng, *kind.number)
    centers = _in_pixels(shape, np.concatenate([_scatter(rng, area, count) for area in areas]))
    angles = rng.normal(direction, 0.5, len(centers))  # long particles are casts of ducts, which run together
    forks = rng.random(len(centers)) < kind.branching
    turned = angles[forks] + rng.choice([-1, 1], forks.sum())
    twigs = centers[forks] + np.exp(1j * turned) * width_mm * np.mean(kind.elongation) / 2 / PIXEL_MM
    centers, angles = np.r_[centers, twigs][:, None, None], np.r_[angles, turned][:, None, None]

    size, strength = np.exp(kind.variety * rng.normal(size=(2, *centers.shape)).clip(-2, 2))
    radii = size * width_mm / 2 / PIXEL_MM
    lengths = radii * rng.uniform(*kind.elongation, centers.shape)
    reach = int(lengths.max() * (1 + 2 * kind.roughness)) + 1
    steps = np.arange(-reach, reach + 1)
    spots = centers.round() + steps + 1j * steps[:, None]
    local = (spots - centers) * np.exp(-1j * angles)
    unit = (local.real / lengths + 1j * local.imag / radii).astype(np.complex64)
    bearing, phases = np.angle(unit), 2 * np.pi * rng.random((3, *centers.shape), dtype=np.float32)
    bumps = sum(np.cos(turns * bearing + phase) / turns**0.5 for turns, phase in zip((2, 3, 5), phases, strict=True))
    distance = np.abs(unit) / (1 + kind.roughness * bumps)

    depth = np.sqrt((1 - distance**2).clip(0)) - np.sqrt((rng.uniform(*kind.hollow) ** 2 - distance**2).clip(0))
    covered = ((1 - distance) * radii + 0.5).clip(0, 1)
    ink = log_uniform(rng, *kind.contrast) * strength * covered * (0.3 + 0.7 * depth)
    rows, columns = spots.imag.astype(int), spots.real.astype(int)
    kept = (covered > 0) & (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    layer = np.zeros(shape, np.float32)
    uneven = ink[kept] * rng.lognormal(0, 0.15, kept.sum())
    np.add.at(layer, (rows[kept], columns[kept]), uneven.astype(np.float32))
    return layer


def _artery(rng: np.random.Generator, shape: Shape, area: np.ndarray) -> np.ndarray:
    """A winding tube with patches of calcium in its wall, which shows as two parallel tracks."""
    start, end = _in_pixels(shape, area[0, [0, -1]])
    count = int(1.5 * abs(end - start))

    def wandering(over_mm: float) -> np.ndarray:
        return blotches(rng, (1, count), over_mm / PIXEL_MM).ravel()

    path = np.exp(1j * rng.uniform(0.3, 0.8) * wandering(rng.uniform(3, 9))).cumsum()
    path = start + path * (end - start) / path[-1]
    across = np.cos(np.linspace(0, np.pi, 12))[:, None] * rng.uniform(*_ARTERY_RADIUS_MM) / PIXEL_MM
    wall = path + 1j * np.exp(1j * np.angle(np.gradient(path))) * across
    patches = (wandering(5) + blotches(rng, wall.shape, 4) + rng.uniform(0, 1.5)).clip(0, 1.5)
    return strokes(shape, wall, patches * log_uniform(rng, 0.7, 4))


def _ligaments(rng: np.random.Generator, shape: Shape, density: float) -> np.ndarray:
    """Hairlines, finer than the tissue's own strands, which show only against fat and can pass for casts of ducts."""
    count = rng.poisson(_LIGAMENTS_PER_CM2 * (1 - density) * shape[0] * shape[1] * PIXEL_MM**2 / 100)
    angles = rng.normal(rng.uniform(0, np.pi), rng.uniform(0.2, 0.7), count)
    lengths = rng.uniform(4, 16, count) / PIXEL_MM
    middles = rng.uniform(0, shape[1], count) + 1j * rng.uniform(0, shape[0], count)
    points = curves(rng, middles - lengths / 2 * np.exp(1j * angles), angles, lengths, bend=0.3)
    fading = np.sin(np.linspace(0, np.pi, points.shape[1]))
    return strokes(shape, points, rng.exponential(0.8, (count, 1)) * fading)


def _anatomy(
    rng: np.random.Generator, shape: Shape, reach: np.ndarray, is_whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The breast's thickness and its amount of gland, as shares of the usual.

    The skin is an arc, which a wide crop is likely to reach. Fat lies beneath it, and the gland is thickest in a few
    broad patches.
    """
    if is_whole:
        outward, radius, to_skin = rng.choice([-1, 1]), 1.2 * reach[0], reach[1] + 3
    else:
        outward, to_skin = np.exp(2j * np.pi * rng.random()), max(reach.max() + 3, rng.gamma(3, _TO_SKIN_MM / 3))
        radius = to_skin + rng.uniform(*_BEHIND_MM)
    y, x = (np.linspace(-0.5, 0.5, 48) * side * PIXEL_MM for side in shape)
    depth = radius - np.abs(x + 1j * y[:, None] + outward * (radius - to_skin))
    thickness = 1 - (1 - (depth / _ROUNDED_MM).clip(-0.3, 1)) ** 2
    patches = blotches(rng, depth.shape, _GLAND_PATCH_MM / (x[1] - x[0]))
    gland = (0.4 + 0.8 * np.tanh(depth / _GLAND_PATCH_MM)) * np.exp(0.3 * patches)
    return resized(thickness, shape).clip(0, 1), resized(gland, shape)


def _on_film(rng: np.random.Generator, absorbed: np.ndarray) -> np.ndarray:
    """Film has an S-shaped response: air is black, and dense tissue looks smooth and hides what lies in it."""
    grey = expit(rng.uniform(*_STEEPNESS) * (absorbed - GREY_OF_FAT * rng.uniform(0.9, 1.5)))
    grain = rng.standard_normal(absorbed.shape, dtype=np.float32) * log_uniform(rng, *_GRAIN)
    return blurred(grey + grain * np.sqrt(grey), rng.uniform(*_BLUR_MM) / PIXEL_MM).clip(0, 1)


CALCIFICATIONS = Subject(_CONCEPTS, choose_calcifications, draw_calcifications)
