"""Breast lesions as ultrasound shows them, drawn from the BI-RADS definitions. Echoes are in decibels above fat's."""

import numpy as np
from scipy.special import expit

from cbm_components.data.drawings.base import Concepts, Drawing, Subject
from cbm_components.data.drawings.contours import ANGLES, Polar, ellipse, lobes, pick, ripples, sectors, shown
from cbm_components.data.drawings.sonogram import breast_echoes, scanned
from cbm_components.data.drawings.texture import blotches, blurred, clouds, log_uniform, streaks

_SIDE = 224  # the longer side of a drawing, in pixels
# Each table gives how common a feature is among benign and among malignant lesions.
_SHAPES = {"oval": (0.62, 0.1), "round": (0.16, 0.07), "irregular": (0.22, 0.83)}
_PATTERNS = {"hypoechoic": (0.48, 0.7), "heterogeneous": (0.18, 0.27), "anechoic": (0.24, 0), "other": (0.1, 0.03)}
_BEHIND = {"shadowing": (0.08, 0.42), "enhancement": (0.25, 0.1), "both": (0.02, 0.06), "neither": (0.65, 0.42)}
_EXTRAS = {"halo": (0.05, 0.5), "calcifications": (0.08, 0.24)}
# Of the margins that are not circumscribed, several of which may be shown together.
_UNCLEAR = {"indistinct": (0.65, 0.75), "angular": (0.2, 0.35), "spiculated": (0.04, 0.35), "microlobulated": (0.25, 0.3)}
_MARGINS = ("circumscribed", *_UNCLEAR)
_ECHOES = ("hypoechoic", "heterogeneous", "anechoic")
_NAMES = (*_SHAPES, *_MARGINS, *_ECHOES, "shadowing", "enhancement", *_EXTRAS)
_ELONGATIONS = {"oval": (1.35, 2.4), "round": (1, 1.15), "irregular": (1, 1.9)}
_FADE_MM = {"circumscribed": 0.08, "indistinct": 0.8, "angular": 0.2, "spiculated": 0.35, "microlobulated": 0.15}


def _choose(rng: np.random.Generator, malignant: bool) -> Concepts:
    shapes, patterns, behind, extras, unclear = (
        {name: shares[int(malignant)] for name, shares in table.items()}
        for table in (_SHAPES, _PATTERNS, _BEHIND, _EXTRAS, _UNCLEAR)
    )
    pattern = pick(rng, patterns)
    if is_cyst := pattern == "anechoic":  # fluid is under even pressure, and hardly weakens the beam
        shapes["irregular"] /= 4
        behind["enhancement"] *= 8
    present = {pattern, pick(rng, shapes), pick(rng, behind)}
    if "both" in present:
        present |= {"shadowing", "enhancement"}
    if rng.random() < (0.1 if "irregular" in present else 0.95 if is_cyst else 0.25 if malignant else 0.8):
        present.add("circumscribed")
    else:
        present |= {name for name, share in unclear.items() if rng.random() < share} or {"indistinct"}
    present |= {name for name, share in extras.items() if rng.random() < share}
    return {name: float(name in present) for name in _NAMES}


def _draw(rng: np.random.Generator, concepts: Concepts) -> Drawing:
    has = shown(concepts, _NAMES)
    margins = sectors(rng, shown(concepts, _MARGINS))
    radius = log_uniform(rng, 2.5, 8) if "anechoic" in has else log_uniform(rng, 3, 13)
    contour = radius * _contour(rng, has, margins)
    grid, pixel_mm, bottom_mm = _field(rng, contour)
    beyond = grid.distance - grid.spread(contour)  # in mm, and negative inside
    outline = beyond <= 0
    places = dict.fromkeys(shown(concepts, (*_SHAPES, *_ECHOES)), outline)
    places |= {name: (abs(beyond) < 0.2 * radius) & (grid.spread(arc) > 0.5) for name, arc in margins.items()}

    # A circumscribed lesion pushes the layers aside, where any other grows through them.
    push = (0.6 if "circumscribed" in has else 0.15) * np.exp(-beyond.clip(0) / radius) * grid.spread(contour)
    depth_mm = grid.y - grid.y[0]
    bent = depth_mm - push * np.sin(grid.angle) * (depth_mm / 4).clip(0, 1)
    echoes = breast_echoes(rng, grid.x, bent, pixel_mm, bottom_mm + rng.uniform(0, 14))
    if "halo" in has:
        band = expit(4 - 4 * beyond / grid.spread((1 + 0.15 * radius) * np.exp(0.3 * ripples(rng, 15))))
        band *= grid.spread(0.75 - 0.25 * np.sin(ANGLES))  # less of the beam reaches its far side
        echoes += band * (rng.uniform(8, 13) - 0.7 * echoes)
        places["halo"] = (band > 0.3) & ~outline

    fade = 0.03 + sum((_FADE_MM[name] * arc for name, arc in margins.items()), np.zeros_like(ANGLES))
    fade = grid.spread(fade * (radius / 6) ** 0.5 * np.exp(0.35 * ripples(rng, 20)))
    inside = expit(1.2 * clouds(rng, grid.shape, 3, 3 / pixel_mm) - 1.5 * beyond / fade)
    inside = np.maximum(inside, expit(10 - 20 * grid.distance / contour.min()))
    if "spiculated" in has:
        rays = streaks(rng, grid.distance / (2 * radius), (grid.angle + 0.05 * blotches(rng, grid.shape, 25)) * 7)
        rays *= np.exp(-beyond.clip(0) / (0.5 * radius)) * grid.spread(margins["spiculated"] ** 0.5)
        echoes += 6 * rays
        places["spiculated"] |= (abs(rays) > 0.5) & ~outline
    if "circumscribed" in has:  # a smooth wall mirrors the beam where it faces the probe
        wall = np.exp(-(((beyond - 0.2) / 0.3) ** 2)) * grid.spread(margins["circumscribed"] * np.sin(ANGLES) ** 2)
        echoes += rng.uniform(2, 9) * wall
    echoes += inside * (_contents(rng, has, grid, radius / pixel_mm) - echoes)

    if "calcifications" in has:
        specks = _calcifications(rng, grid, beyond < -0.2 * contour.min(), pixel_mm)
        echoes += specks * (rng.uniform(13, 22) - echoes)
        places["calcifications"] = specks > 0.5
    for name, (decibels, where) in _behind(rng, has, outline, pixel_mm).items():
        echoes += decibels * where
        places[name] = (where > 0.3) & ~outline
    return Drawing(scanned(rng, echoes, pixel_mm), pixel_mm, outline, concepts, places)


def _contour(rng: np.random.Generator, has: list[str], margins: dict[str, np.ndarray]) -> np.ndarray:
    elongation = rng.uniform(*np.mean([_ELONGATIONS[name] for name in has if name in _SHAPES] or [(1, 2)], axis=0))
    bulge = 0.025 * ripples(rng, 20)
    if "irregular" in has:
        bulge += rng.uniform(0.1, 0.2) * ripples(rng, 14) + 0.025 * ripples(rng, 5)
    elif "oval" in has and rng.random() < 0.3:  # an oval may have two or three undulations
        bulge += 0.13 * lobes(rng, 3)
    if "microlobulated" in has:
        bulge += rng.uniform(0.14, 0.22) * lobes(rng, int(rng.integers(10, 17))) * margins["microlobulated"] ** 0.5
    for name, count, half_width in (("angular", 3, 0.35), ("spiculated", 7, 0.12)):
        if name in has:
            tips = rng.choice(ANGLES[margins[name] > 0.5], (count, 1))
            corners = (1 - abs((ANGLES - tips + np.pi) % (2 * np.pi) - np.pi) / half_width).clip(0) ** 1.5
            bulge += (rng.uniform(0.2, 0.45, (count, 1)) * corners).max(axis=0)
    # A lesion lies parallel to the skin unless it grows across the layers.
    tilt = rng.normal(0, 0.6 if "irregular" in has else 0.15)
    return np.asarray(ellipse(elongation, tilt) * np.exp(bulge - bulge.mean()))


def _field(rng: np.random.Generator, contour: np.ndarray) -> tuple[Polar, float, float]:
    """From the skin to well beneath the lesion. Also the pixel's size, and the depth of the lesion's far side."""
    x, y = contour * np.cos(ANGLES), contour * np.sin(ANGLES)
    size = max(np.ptp(x), np.ptp(y))
    left, top = x.min() - 0.55 * size, y.min() - rng.uniform(2.5, 6 + 0.4 * size)
    width, height = np.ptp(x) + 1.1 * size, y.max() + max(6, 0.8 * size) - top
    pixel_mm = float(max(width, height) / _SIDE)
    columns, rows = (np.arange(round(length / pixel_mm)) * pixel_mm for length in (width, height))
    return Polar(left + columns, top + rows), pixel_mm, float(y.max() - top)


def _contents(rng: np.random.Generator, has: list[str], grid: Polar, radius_pixels: float) -> np.ndarray:
    """With no pattern named, a lesion echoes as fat does, or more."""
    levels = {"anechoic": (-40, -24), "hypoechoic": (-15, -6), "heterogeneous": (-10, -3)}
    level = rng.uniform(*np.mean([levels[name] for name in has if name in levels] or [(-2, 8)], axis=0))
    patches = clouds(rng, grid.shape, 3.2, radius_pixels)
    return np.asarray(level + patches * (rng.uniform(3.5, 6) if "heterogeneous" in has else rng.uniform(0.8, 2.2)))


def _calcifications(rng: np.random.Generator, grid: Polar, within: np.ndarray, pixel_mm: float) -> np.ndarray:
    specks = np.zeros(grid.shape, dtype=np.float32)
    for row, column in rng.choice(np.argwhere(within), rng.integers(2, 8)):
        size_mm = max(1.2 * pixel_mm, log_uniform(rng, 0.18, 0.5))
        across, down = (grid.x - grid.x[0, column]) / (1.5 * size_mm), (grid.y - grid.y[row]) / size_mm
        specks = np.maximum(specks, np.exp(-(down**2)) * np.exp(-(across**2)))
    return specks


def _behind(
    rng: np.random.Generator, has: list[str], outline: np.ndarray, pixel_mm: float
) -> dict[str, tuple[float, np.ndarray]]:
    """For each posterior feature, its decibels and the share of them at each pixel, which grows with lesion crossed."""
    changes = {"shadowing": -rng.uniform(9, 24), "enhancement": rng.uniform(5, 11)}
    names = [name for name in changes if name in has]
    crossed = outline.cumsum(axis=0, dtype=np.float32)
    crossed /= crossed.max()
    left = crossed[-1].cumsum() < crossed[-1].sum() / 2
    sides = [left, ~left] if len(names) == 2 else [np.ones_like(left)] * len(names)
    return {
        name: (changes[name], blurred(crossed**2 * side / (crossed[-1] + 0.05) ** 1.2, (0, 0.5 / pixel_mm)))
        for name, side in zip(rng.permutation(names).tolist(), sides, strict=True)
    }


ULTRASOUND = Subject(_NAMES, _choose, _draw)
