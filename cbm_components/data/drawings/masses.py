"""Masses as a mammogram shows them, drawn from the BI-RADS definitions. Thickness is in millimetres of gland."""

import numpy as np
from scipy.special import expit

from cbm_components.data.drawings.base import Concepts, Drawing, Subject
from cbm_components.data.drawings.contours import ANGLES, Polar, ellipse, lobes, pick, ripples, sectors, shown
from cbm_components.data.drawings.texture import (
    blotches,
    blurred,
    clouds,
    curves,
    log_uniform,
    standardized,
    streaks,
    strokes,
)
from cbm_components.data.drawings.tissue import gland_mm

_SIDE = 160  # the longer side of a drawing, in pixels
_MARGINS = ("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated")
# For each shape: its weight among benign and among malignant findings, then the weight of each of its margins.
_WEIGHTS = {
    "round": ((16, 8), (5, 2.5, 1.2, 1.5, 0.5)),
    "oval": ((24, 8), (5, 3.5, 1, 1.5, 0.3)),
    "lobulated": ((20, 13), (4.5, 2.5, 2, 2, 0.3)),
    "irregular": ((6, 42), (0.2, 0.7, 1.3, 4, 5)),
    "architectural_distortion": ((4, 15), (0, 0.3, 0, 3, 6)),
    "lymph_node": ((17, 0), (1, 0, 0, 0, 0)),
    "focal_asymmetric_density": ((11, 7), (0, 2, 0, 6, 0)),
    "asymmetric_breast_tissue": ((12, 6), (0, 1, 0, 4, 0)),
}
_SHAPES = tuple(_WEIGHTS)
# For each shape, the range of its diameter in mm and of its length over its width.
_SIZES = {
    "round": ((7, 26), (1, 1.25)),
    "oval": ((7, 26), (1.25, 1.7)),
    "lobulated": ((8, 30), (1.1, 1.6)),
    "irregular": ((9, 30), (1.05, 1.7)),
    "architectural_distortion": ((14, 34), (1, 1.6)),
    "lymph_node": ((5, 10), (1.15, 1.7)),
    "focal_asymmetric_density": ((12, 32), (1.1, 2)),
    "asymmetric_breast_tissue": ((22, 50), (1.1, 2)),
}
_NOT_MASSES = {"architectural_distortion", "focal_asymmetric_density", "asymmetric_breast_tissue"}
# The width over which each margin fades, as a share of the radius.
_FADE = {"circumscribed": 0.05, "obscured": 0.14, "microlobulated": 0.08, "ill_defined": 0.2, "spiculated": 0.14}


def _choose(rng: np.random.Generator, malignant: bool) -> Concepts:
    shape = pick(rng, {name: weights[int(malignant)] for name, (weights, _) in _WEIGHTS.items()})
    suspicion = (0.4, 0.6, 1.8, 1.3, 1.8) if malignant else (1, 1, 0.7, 0.7, 0.3)
    margins = dict(zip(_MARGINS, np.multiply(_WEIGHTS[shape][1], suspicion), strict=True))
    present = {shape, pick(rng, margins)}
    if rng.random() < 0.25:
        present.add(pick(rng, margins))
    if shape == "architectural_distortion" and rng.random() < 0.4:
        present.add("irregular")
    # It is gland that obscures a margin, so that happens less in a fatty breast.
    grade = rng.choice(4, p=(0.05, 0.3, 0.4, 0.25) if "obscured" in present else (0.3, 0.35, 0.23, 0.12))
    return {name: float(name in present) for name in _SHAPES + _MARGINS} | {"breast_density": float(grade / 3)}


def _draw(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    shapes, density = shown(concepts, _SHAPES), concepts.get("breast_density", 0.5)
    margins = sectors(rng, shown(concepts, _MARGINS))
    diameters, elongations = np.mean([_SIZES[name] for name in shapes or ["oval"]], axis=0)
    radius = log_uniform(rng, *diameters) / 2
    if "microlobulated" in margins:  # it takes a larger mass to hold many lobules of a few millimetres
        radius *= 1.25
    oval = ellipse(rng.uniform(*elongations), rng.uniform(0, np.pi))
    contour = radius * _contour(rng, shapes, margins, oval)
    grid, pixel_mm = _frame(rng, contour)
    reach = grid.distance / grid.spread(contour)  # 1 on the contour
    outline = reach <= 1
    places = dict.fromkeys(shapes, outline)
    places |= {name: (abs(reach - 1) < 0.2) & (grid.spread(arc) > 0.5) for name, arc in margins.items()}

    tissue = gland_mm(rng, grid.shape, pixel_mm, density)
    depth = (2 * radius) ** 0.7 * log_uniform(rng, 0.8, 3.2) * (1 - 0.4 * density)  # it stands out less from gland
    is_mass = not (shapes and _NOT_MASSES.issuperset(shapes))
    fade = (0.01 + sum(_FADE[name] * arc for name, arc in margins.items())) * np.exp(0.4 * ripples(rng, 20))
    # Its near and far halves have contours of their own, and the ray adds them up.
    behind = np.minimum(contour, radius * _contour(rng, shapes, margins, oval))
    fades = grid.spread(fade if is_mass else 2 * fade)
    lesion = (
        sum(_body(rng, grid.distance / grid.spread(half), fades, radius / pixel_mm) for half in (contour, behind)) / 2
    )
    strands = tissue - blurred(tissue, 8)
    if is_mass:  # it takes the place of some of the tissue along the ray
        tissue -= rng.uniform(0.1, 0.6) * lesion * strands
    else:  # more of the breast's own tissue, with fat interspersed
        lesion *= 0.85 + 0.09 * standardized(strands) + 0.15 * blotches(rng, grid.shape, _SIDE / 7)
    if "irregular" in shapes:
        lesion *= 1 + 0.12 * blotches(rng, grid.shape, 0.4 * radius / pixel_mm)
    if "microlobulated" in margins:  # lobules stand on its near and far sides too
        lesion *= 1 + 0.05 * blotches(rng, grid.shape, 0.2 * radius / pixel_mm)
    if "lymph_node" in shapes:
        lesion *= 1 - rng.uniform(0.3, 0.7) * _hilum(rng, grid, contour)
    if "obscured" in margins:
        cover = expit(4 * (reach - 0.6)) * grid.spread(margins["obscured"] * expit(2 * ripples(rng, 35) + 0.5))
        cover = blurred(cover, 0.15 * radius / pixel_mm)
        lesion += cover * (np.maximum(1 - lesion, 0) * rng.uniform(0.3, 0.8) + 0.04 * standardized(strands))
    if "spiculated" in margins:
        spicules = _spicules(rng, grid, pixel_mm, contour, margins["spiculated"])
        places["spiculated"] |= (spicules > 0.1) & ~outline
        lesion += spicules + 0.03 * _rays(rng, grid, reach) * grid.spread(margins["spiculated"])
    if "architectural_distortion" in shapes:
        lesion += 0.06 * _rays(rng, grid, 2 * reach) + _spicules(rng, grid, pixel_mm, contour / 2, 1 + 0 * ANGLES)
    pixels = _film(rng, tissue + depth * lesion, grid, pixel_mm, density)
    return Drawing(pixels, pixel_mm, outline, concepts, places)


def _contour(
    rng: np.random.Generator, shapes: list[str], margins: dict[str, np.ndarray], oval: np.ndarray
) -> np.ndarray:
    bulge = 0.025 * ripples(rng, 20)
    if "lobulated" in shapes:
        bulge += rng.uniform(0.15, 0.32) * lobes(rng, int(rng.integers(3, 6)))
    if {"irregular", *_NOT_MASSES}.intersection(shapes):
        bulge += rng.uniform(0.08, 0.17) * ripples(rng, 12) + 0.025 * ripples(rng, 4)
    if "microlobulated" in margins:
        bulge += rng.uniform(0.09, 0.16) * lobes(rng, int(rng.integers(8, 16))) * margins["microlobulated"]
    return np.asarray(oval * np.exp(bulge))


def _frame(rng: np.random.Generator, contour: np.ndarray) -> tuple[Polar, float]:
    """The box around the contour, with the uneven room that a reader's outline leaves on each side."""
    x, y = contour * np.cos(ANGLES), contour * np.sin(ANGLES)
    tight = np.array([-x.min(), -y.min(), x.max(), y.max()])
    sides = 1 + (tight + tight.mean()) / 2 * (rng.uniform(1, 1.3) + rng.normal(0, 0.13, 4))
    left, top, right, bottom = np.maximum(sides, tight + 0.3) * [-1, -1, 1, 1]
    pixel_mm = float(max(right - left, bottom - top) / _SIDE)
    columns, rows = (np.arange(round(length / pixel_mm)) * pixel_mm for length in (right - left, bottom - top))
    return Polar(left + columns, top + rows), pixel_mm


def _body(rng: np.random.Generator, reach: np.ndarray, fade: np.ndarray, radius_pixels: float) -> np.ndarray:
    """The path through a flattened ball, 1 at its middle. Where its margin fades, it also frays into the tissue."""
    frayed = reach + 0.25 * fade * clouds(rng, reach.shape, 3.4, radius_pixels) * reach.clip(0, 1)
    dome = rng.uniform(0.35, 0.85)
    path = expit(2 * (1 - frayed) / fade) * (1 - dome * np.minimum(reach, 1) ** 2)
    # Rays near the middle cross the whole depth, which evens out the bumps of the contour.
    return np.asarray(path + (blurred(path, radius_pixels / 10) - path) * (2.5 * (1 - reach)).clip(0, 1))


def _hilum(rng: np.random.Generator, grid: Polar, contour: np.ndarray) -> np.ndarray:
    """The notch of fat in a node's long side."""
    width, angle = contour.min(), ANGLES[contour.argmin()]
    offset = width * rng.uniform(0.2, 0.9)
    return np.asarray(
        np.exp(-((grid.x - offset * np.cos(angle)) ** 2 + (grid.y - offset * np.sin(angle)) ** 2) / (width / 2) ** 2)
    )


def _spicules(rng: np.random.Generator, grid: Polar, pixel_mm: float, roots: np.ndarray, arc: np.ndarray) -> np.ndarray:
    """Lines that leave the mass and taper: many fine ones and a few broad ones."""
    lines = np.zeros(grid.shape, dtype=np.float32)
    middle, odds = -complex(grid.x[0, 0], grid.y[0, 0]), arc.clip(0) * np.exp(0.7 * ripples(rng, 25))
    for count, width_mm in ((rng.integers(20, 60), 0.35), (rng.integers(5, 15), 0.9)):
        at = rng.choice(len(ANGLES), count, p=odds / odds.sum())
        starts = middle + 0.5 * roots[at] * np.exp(1j * ANGLES[at])
        lengths = roots[at] * rng.uniform(0.8, 1.8, count)
        points = curves(rng, starts / pixel_mm, rng.normal(ANGLES[at], 0.15), lengths / pixel_mm, bend=0.15)
        taper = np.sin(np.linspace(0, np.pi, points.shape[1]))
        strengths = rng.uniform(0.03, 0.16, (count, 1)) * taper * width_mm / pixel_mm
        lines += blurred(strokes(grid.shape, points, strengths), width_mm / pixel_mm / 2.5)
    return lines


def _rays(rng: np.random.Generator, grid: Polar, reach: np.ndarray) -> np.ndarray:
    """Fibres and fat drawn in towards the middle."""
    wander = 0.04 * blotches(rng, grid.shape, _SIDE / 5)
    return np.asarray(streaks(rng, reach, (grid.angle + wander) * rng.uniform(8, 16)) * np.minimum(reach, 1) ** 2)


def _film(rng: np.random.Generator, gland: np.ndarray, grid: Polar, pixel_mm: float, density: float) -> np.ndarray:
    """Grey, with what any crop may hold whatever its lesion: a slope, a stray calcification, and the film's grain."""
    slope = rng.normal(size=2) * log_uniform(rng, 0.06, 0.7)  # the breast thins towards the skin
    ramp = np.float32(slope[0]) * grid.x + np.float32(slope[1]) * grid.y
    gland = gland + ramp - rng.uniform(0, 1) * ramp.clip(max=0) ** 2 / np.ptp(ramp) * 2
    if rng.random() < 0.25:
        for _ in range(rng.integers(1, 5)):
            x, y, size_mm = rng.choice(grid.x.ravel()), rng.choice(grid.y.ravel()), log_uniform(rng, 0.1, 0.35)
            gland += 40 * size_mm * np.exp(-((grid.x - x) ** 2 + (grid.y - y) ** 2) / size_mm**2)
    grain = rng.standard_normal(grid.shape, dtype=np.float32)
    grain = 0.5 * grain + 1.5 * blurred(grain, max(0.5, 0.08 / pixel_mm))
    # Film is grainiest where it is darkest, which is behind fat, and a larger pixel averages more grains.
    darkness = 1.5 - 0.5 * density - 0.6 * (gland - gland.min()) / np.ptp(gland)
    gland = gland + grain * darkness * log_uniform(rng, 0.025, 0.075) / pixel_mm
    grey = (gland - gland.min()) / np.ptp(gland)
    return np.asarray(grey ** log_uniform(rng, 0.6, 1.3), dtype=np.float32)


MASS = Subject((*_SHAPES, *_MARGINS, "breast_density"), _choose, _draw)
