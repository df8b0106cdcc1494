"""Phantom breast calcifications."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from cbm_components.data.phantoms.drawing import PICTURE_SIDE, breast_tissue, choose

# Each type's (benign, malignant) odds; how a particle is drawn; its radius in pixels; how many there are.
_TYPES = {
    "punctate": ((4, 1), "disc", 1, 22),
    "amorphous": ((2, 3), "disc", 1.5, 22),
    "pleomorphic": ((1, 10), "shard", 4, 18),
    "fine_linear_branching": ((0.3, 6), "fork", 5, 12),
    "round_and_regular": ((4, 0.3), "disc", 3, 10),
    "lucent_center": ((3, 0.1), "thick ring", 6, 6),
    "eggshell": ((2, 0.1), "ring", 11, 4),
    "coarse": ((2, 0.1), "disc", 7, 5),
    "dystrophic": ((2, 0.1), "shard", 12, 5),
    "large_rodlike": ((2, 0.1), "rod", 9, 7),
    "vascular": ((3, 0.1), "tracks", 12, 6),
    "skin": ((2, 0.1), "ring", 3, 10),
}
_DISTRIBUTION_ODDS = {
    "clustered": (5, 5),
    "linear": (1, 3),
    "segmental": (1, 4),
    "regional": (3, 1),
    "diffusely_scattered": (4, 0.3),
}


def draw(rng: np.random.Generator, malignant: bool) -> tuple[dict[str, float], np.ndarray]:
    """The descriptors that a group of calcifications has, and its picture."""
    kind = choose(rng, {name: row[0] for name, row in _TYPES.items()}, malignant)
    distribution = choose(rng, _DISTRIBUTION_ODDS, malignant)
    density, tissue = breast_tissue(rng)
    _, particle, radius, count = _TYPES[kind]
    canvas = Image.new("F", (PICTURE_SIDE, PICTURE_SIDE))
    pen = ImageDraw.Draw(canvas)
    for center in _scatter(rng, distribution, count):
        _draw_particle(rng, pen, particle, center, radius)
    calcium = gaussian_filter(np.asarray(canvas), 1.8 if kind == "amorphous" else 0.5)
    return {kind: 1, distribution: 1, "breast_density": density}, tissue + 0.6 * calcium


def _scatter(rng: np.random.Generator, distribution: str, count: int) -> np.ndarray:
    """Particle centers, as complex pixel positions."""
    along, across = rng.permutation(np.linspace(-1, 1, count)), rng.uniform(-1, 1, count)
    length, width = {
        "clustered": (14, 14),
        "linear": (52, 2),
        "segmental": (48, 14 * (along + 1)),
        "regional": (32, 32),
        "diffusely_scattered": (56, 56),
    }[distribution]
    turned = (length * along + 1j * width * across) * np.exp(2j * np.pi * rng.random())
    return turned + (1 + 1j) * PICTURE_SIDE / 2


def _draw_particle(
    rng: np.random.Generator, pen: ImageDraw.ImageDraw, particle: str, center: complex, radius: float
) -> None:
    arm = radius * np.exp(2j * np.pi * rng.random())

    def points(*offsets: complex) -> list[tuple[float, float]]:
        return [((center + offset).real, (center + offset).imag) for offset in offsets]

    bounds = points(-radius * (1 + 1j), radius * (1 + 1j))
    if particle == "disc":
        pen.ellipse(bounds, fill=1)
    elif particle in ("ring", "thick ring"):
        pen.ellipse(bounds, outline=1, width=1 if particle == "ring" else 3)
    elif particle == "shard":
        pen.polygon(points(*(arm * rng.uniform(0.2, 1, 5) * np.exp(0.4j * np.pi * np.arange(5)))), fill=1)
    elif particle == "fork":
        pen.line(points(-arm, 0, arm * (0.8 + 0.6j), 0, arm * (0.8 - 0.6j)), fill=1)
    elif particle == "rod":
        pen.line(points(-arm, arm), fill=1, width=3)
    else:
        for side in (0.2j * arm, -0.2j * arm):
            pen.line(points(side - arm, side + arm), fill=1)
