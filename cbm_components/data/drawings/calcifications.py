"""Calcifications in a mammogram, drawn from BI-RADS's definitions of their types and distributions.

A drawing is framed as CBIS-DDSM frames its crops: a box around the reader's outline, so a few millimeters around a
single deposit, and the whole breast when they are scattered diffusely. Positions are x + iy, in millimeters.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from cbm_components.data.drawings.base import Concepts, Drawing, Subject
from cbm_components.data.drawings.texture import Shape, blotches, blurred, curves, log_uniform, resized, strokes
from cbm_components.data.drawings.tissue import breast_tissue

Range = tuple[float, float]


class Particles(NamedTuple):
    """How one type of calcification looks.

    Attributes:
        count: In a group of 1 cm. It grows with the group's length.
        contrast: In units of the film's usual grain.
        variety: The deviation of the logarithm of size and of contrast, within one group.
        roughness: How far the edge departs from an ellipse, as a share of the radius.
        hollow: The radius of the uncalcified center, as a share of the whole.
    """

    width_mm: Range
    elongation: Range
    count: Range
    contrast: Range
    variety: float = 0.2
    roughness: float = 0.03
    hollow: Range = (0, 0)


class Spread(NamedTuple):
    """The area of one distribution. `breadth` is a share of the length, and `taper` is 1 for a wedge."""

    length_mm: Range
    breadth: Range
    taper: float = 0


PIXEL_MM = 0.1
TYPES = {
    "punctate": Particles((0.25, 0.5), (1, 1.2), (3, 12), (4, 12)),
    "amorphous": Particles((0.15, 0.35), (1, 1.6), (8, 30), (1.5, 4), roughness=0.2),
    "pleomorphic": Particles((0.2, 0.5), (1, 2.2), (5, 22), (2.5, 9), variety=0.4, roughness=0.25),
    "fine_linear_branching": Particles((0.2, 0.4), (2, 7), (6, 25), (3, 11), variety=0.35, roughness=0.25),
    "round_and_regular": Particles((0.6, 2.2), (1, 1.2), (1, 3), (8, 30)),
    "lucent_center": Particles((1, 3), (1, 1.3), (1, 2), (10, 35), roughness=0.05, hollow=(0.3, 0.7)),
    "eggshell": Particles((1.8, 6), (1, 1.3), (1, 1.5), (12, 40), hollow=(0.75, 0.92)),
    "coarse": Particles((1.5, 4), (1, 1.6), (1, 2.5), (15, 45), roughness=0.12),
    "dystrophic": Particles((0.7, 2), (1, 2.2), (3, 9), (8, 30), variety=0.5, roughness=0.3),
    "large_rodlike": Particles((0.4, 0.9), (3, 10), (1, 4), (10, 30)),
    "skin": Particles((0.5, 1.1), (1, 1.3), (2, 5), (5, 15), roughness=0.08, hollow=(0.2, 0.6)),
}
DISTRIBUTIONS = {
    "clustered": Spread((4, 20), (0.5, 1)),
    "linear": Spread((10, 45), (0.05, 0.2)),
    "segmental": Spread((22, 75), (0.4, 0.8), taper=1),
    "regional": Spread((25, 80), (0.6, 1)),
    "diffusely_scattered": Spread((75, 115), (0.45, 0.65)),
}
_ALONE = Spread((1, 4), (0.6, 1))
_ARTERY = Spread((15, 90), (0.1, 0.5))
_LOOSENESS = (1.0, 1.8)  # a reader's outline, over the extent of what it encloses
_MARGIN_MM = (1.5, 3)
_GRAIN = 0.004  # the usual deviation of the film's grey
_TO_SKIN_MM = 25  # on average, from the outline
_ROUNDED_MM = 12  # within this distance of the skin, a compressed breast grows thinner

# Each type's weight in a benign and in a malignant lesion, and the weights of its distributions: those above, and none.
_CHOICES = {
    "punctate": (12, 6, (6, 0.3, 1, 1.5, 1.5, 1.5)),
    "amorphous": (10, 16, (6, 0.5, 2, 1, 0.8, 0)),
    "pleomorphic": (18, 54, (7, 1.2, 2, 0.7, 0.3, 0)),
    "fine_linear_branching": (2, 24, (3, 3, 3, 1, 0.2, 0)),
    "round_and_regular": (6, 0, (2, 0, 0, 2, 1.5, 5)),
    "lucent_center": (9, 0, (0, 0, 0, 0.5, 0.5, 9)),
    "eggshell": (8, 0, (0, 0, 0, 0, 0, 1)),
    "coarse": (8, 0, (1, 0, 0, 0.5, 0.3, 8)),
    "dystrophic": (8, 0, (7, 0, 1, 0.5, 0.5, 1)),
    "large_rodlike": (8, 0, (0, 1, 2, 3, 1, 3)),
    "vascular": (9, 0, (0, 1, 0, 0, 0, 9)),
    "skin": (8, 0, (1, 0, 0, 1, 0.5, 7)),
}
# What a reader often names beside a type, since their definitions overlap.
_COMPANIONS = {
    "fine_linear_branching": "pleomorphic",
    "lucent_center": "round_and_regular",
    "eggshell": "round_and_regular",
    "coarse": "lucent_center",
    "skin": "punctate",
}
_OF_OLD_AGE = ("vascular", "large_rodlike")
_CONCEPTS = (
    *("punctate", "amorphous", "pleomorphic", "fine_linear_branching", "round_and_regular", "lucent_center"),
    *("eggshell", "coarse", "dystrophic", "large_rodlike", "vascular", "skin", *DISTRIBUTIONS, "breast_density"),
)


def choose_calcifications(rng: np.random.Generator, malignant: bool) -> Concepts:
    kind = list(_CHOICES)[_pick(rng, [row[malignant] for row in _CHOICES.values()])]
    shown = {kind, [*DISTRIBUTIONS, None][_pick(rng, _CHOICES[kind][2])]}
    if rng.random() < 0.35:
        shown.add(_COMPANIONS.get(kind))
    density = rng.binomial(3, 0.3 if kind in _OF_OLD_AGE else 0.55) / 3
    return {name: float(name in shown) for name in _CONCEPTS} | {"breast_density": density}


def draw_calcifications(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    spreads = {name: spread for name, spread in DISTRIBUTIONS.items() if concepts[name]}
    spreads = spreads or {"": _ARTERY if concepts["vascular"] else _ALONE}
    # A breast is longest along the chest wall, which is a side of the film.
    direction = np.pi / 2 if concepts["diffusely_scattered"] else rng.uniform(0, 2 * np.pi)
    areas = {name: _area(rng, spread, direction) for name, spread in spreads.items()}
    widths = {name: log_uniform(rng, *kind.width_mm) for name, kind in TYPES.items() if concepts[name]}
    corners = np.concatenate(list(areas.values())).ravel()
    reach = np.array([np.abs(corners.imag).max(), np.abs(corners.real).max()])
    looseness = 1 + (rng.uniform(*_LOOSENESS, 2) - 1) / (1 + reach / 15)
    half_mm = reach * looseness + rng.uniform(*_MARGIN_MM) + max(widths.values(), default=0) / 2
    shape = tuple(2 * round(half / PIXEL_MM) for half in half_mm)

    thickness = _thickness(rng, shape, reach, is_whole=bool(concepts["diffusely_scattered"]))
    tissue = breast_tissue(rng, shape, PIXEL_MM, concepts["breast_density"])
    layers = {
        name: _particles(rng, shape, TYPES[name], width, list(areas.values()), direction, is_group="" not in areas)
        for name, width in widths.items()
    }
    if concepts["vascular"]:
        layers["vascular"] = _artery(rng, shape, next(iter(areas.values())))
    calcium = sum((concepts[name] * layer for name, layer in layers.items()), np.zeros(shape, np.float32))

    grain = rng.standard_normal(shape, dtype=np.float32) * (_GRAIN * log_uniform(rng, 0.8, 2))
    absorbed = thickness * (tissue + 3 * _GRAIN * calcium)
    # Film runs out of contrast where it is brightest, so dense tissue looks smooth and hides what is in it.
    shoulder = rng.uniform(0.5, 4)
    exposed = (1 - np.exp(-shoulder * absorbed)) / shoulder * np.exp(shoulder * 0.3) * 0.6
    pixels = blurred(exposed + 0.02 + grain * 0.7, rng.uniform(0.45, 0.8)).clip(0, 1)

    in_breast = thickness > 0
    regions = {name: _filled(shape, area) & in_breast for name, area in areas.items()}
    places = {name: (layer > 0.2) & in_breast for name, layer in layers.items()}
    outline = np.logical_or.reduce([*regions.values(), *places.values()])
    return Drawing(pixels, PIXEL_MM, outline, concepts, places | {name: regions[name] for name in regions if name})


def _pick(rng: np.random.Generator, weights: object) -> int:
    chances = np.asarray(weights, dtype=float)
    return int(rng.choice(len(chances), p=chances / chances.sum()))


def _area(rng: np.random.Generator, spread: Spread, direction: float) -> np.ndarray:
    """The two sides of a slightly bent oval or wedge, of shape (2, points)."""
    along = np.linspace(-1, 1, 33)
    breadth = rng.uniform(*spread.breadth) * np.sqrt(1 - along**2) * (1 + 0.7 * spread.taper * along)
    across = rng.normal(0, 0.1) * along**2 + np.array([[-1], [1]]) * breadth
    return (along + 1j * across) * np.exp(1j * direction) * log_uniform(rng, *spread.length_mm) / 2


def _in_pixels(shape: Shape, positions: np.ndarray) -> np.ndarray:
    return positions / PIXEL_MM + complex(shape[1] - 1, shape[0] - 1) / 2


def _filled(shape: Shape, area: np.ndarray) -> np.ndarray:
    canvas, corners = Image.new("1", (shape[1], shape[0])), _in_pixels(shape, np.r_[area[0], area[1, ::-1]])
    ImageDraw.Draw(canvas).polygon([(corner.real, corner.imag) for corner in corners], fill=1)
    return np.array(canvas)


def _scatter(rng: np.random.Generator, area: np.ndarray, per_cm: float) -> np.ndarray:
    """Positions within an area."""
    count = max(1, round(per_cm * (abs(area[0, -1] - area[0, 0]) / 10) ** 0.8))
    steps = np.arange(area.shape[1])
    along = rng.beta(1.5, 1.5, count) * steps[-1]
    one, other = (np.interp(along, steps, side) for side in area)
    return one + (other - one) * rng.beta(1.5, 1.5, count)


def _particles(
    rng: np.random.Generator,
    shape: Shape,
    kind: Particles,
    width_mm: float,
    areas: list[np.ndarray],
    direction: float,
    is_group: bool,
) -> np.ndarray:
    """The contrast of all particles of one type. Each is the shadow of a rough ellipsoid, drawn in its own patch."""
    per_cm = log_uniform(rng, *kind.count)
    centers = _in_pixels(shape, np.concatenate([_scatter(rng, area, per_cm) for area in areas]))[:, None, None]
    each = centers.shape
    radii = width_mm / 2 / PIXEL_MM * np.exp(kind.variety * rng.normal(size=each).clip(-2, 2))
    lengths = radii * rng.uniform(*kind.elongation, each)
    reach = int(lengths.max() * (1 + kind.roughness)) + 1
    steps = np.arange(-reach, reach + 1)
    spots = centers.round() + steps + 1j * steps[:, None]
    # Long particles are casts of ducts, which run together.
    local = ((spots - centers) * np.exp(-1j * rng.normal(direction, 0.5, each))).astype(np.complex64)
    unit = local.real / lengths + 1j * local.imag / radii
    bumps = sum(
        np.cos(turns * np.angle(unit).astype(np.float32) + rng.uniform(0, 7, each).astype(np.float32)) / turns**0.5
        for turns in (2, 3, 5)
    )
    distance = np.abs(unit) / (1 + kind.roughness * bumps)
    depth = np.sqrt((1 - distance**2).clip(0)) - np.sqrt((rng.uniform(*kind.hollow) ** 2 - distance**2).clip(0)) * 0.8
    covered = ((1 - distance) * radii + 0.5).clip(0, 1)
    contrast = log_uniform(rng, *kind.contrast) * np.exp(kind.variety * rng.normal(size=each))
    ink = contrast * covered * (0.3 + 0.7 * depth) * (1 + 0.15 * rng.standard_normal(spots.shape, dtype=np.float32))

    rows, columns = spots.imag.astype(int), spots.real.astype(int)
    kept = (covered > 0) & (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    layer = np.zeros(shape, np.float32)
    np.add.at(layer, (rows[kept], columns[kept]), ink[kept].astype(np.float32))
    return layer


def _artery(rng: np.random.Generator, shape: Shape, area: np.ndarray) -> np.ndarray:
    """A winding tube with patches of calcium in its wall, which shows as two parallel tracks."""
    ends = _in_pixels(shape, area[0, [0, -1]])
    length = abs(ends[1] - ends[0])
    count = int(1.5 * length)

    def wandering(wavelength_mm: float) -> np.ndarray:
        return blotches(rng, (1, count), wavelength_mm / PIXEL_MM)[0]

    path = np.exp(1j * rng.uniform(0.3, 0.8) * wandering(rng.uniform(3, 9))).cumsum()
    path = ends[0] + path * (ends[1] - ends[0]) / path[-1]
    tangent = np.gradient(path)
    across = np.cos(np.linspace(0, np.pi, 12))[:, None]
    wall = path + 1j * tangent / np.abs(tangent) * across * rng.uniform(0.3, 1) / PIXEL_MM
    patches = (wandering(5) + blotches(rng, wall.shape, 4) + rng.uniform(0, 1.5)).clip(0, 1.5)
    return strokes(shape, wall, patches * log_uniform(rng, 2, 7))


def _thickness(rng: np.random.Generator, shape: Shape, reach: np.ndarray, is_whole: bool) -> np.ndarray:
    """The breast's thickness, as a share of the greatest. The skin is an arc, which a large crop is likely to reach."""
    y, x = (np.linspace(-0.5, 0.5, 48) * side * PIXEL_MM for side in shape)
    outward = rng.choice([-1, 1]) if is_whole else np.exp(2j * np.pi * rng.random())
    radius = 1.15 * reach[0] if is_whole else rng.uniform(45, 90)
    to_skin = reach[1] + 3 if is_whole else 3 + 0.7 * reach.max() + rng.exponential(_TO_SKIN_MM)
    depth = radius - np.abs(x + 1j * y[:, None] - outward * min(0, to_skin - radius))
    return resized(1 - (1 - (depth / _ROUNDED_MM).clip(-0.3, 1)) ** 2, shape).clip(0, 1)


CALCIFICATIONS = Subject(_CONCEPTS, choose_calcifications, draw_calcifications)
