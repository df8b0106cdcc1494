"""Fast random fields and strokes, from which every kind of tissue is drawn. Lengths are in pixels."""

from functools import cache, lru_cache

import numpy as np
from PIL import Image
from scipy import fft, ndimage

Shape = tuple[int, ...]

_CELLS, _STEPS = 128, 8  # the side of the tile of noise that streaks are read from, and the samples in each cell


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A size or a strength, as likely to be doubled as halved."""
    return float(low * (high / low) ** rng.random())


def clouds(rng: np.random.Generator, shape: Shape, slope: float = 3, largest: float = np.inf) -> np.ndarray:
    """Noise with mean 0 and deviation 1, whose power falls as frequency ** -slope below the wavelength `largest`."""
    padded = tuple(fft.next_fast_len(side, real=True) for side in shape)
    gain = np.maximum(_frequencies(padded), np.float32(1 / min(largest, max(padded)))) ** np.float32(-slope / 2)
    spectrum = rng.standard_normal((*gain.shape, 2), dtype=np.float32).view(np.complex64)[..., 0] * gain
    return standardized(fft.irfftn(spectrum, padded)[tuple(map(slice, shape))])


def fibres(rng: np.random.Generator, shape: Shape, width: float, length: float, angle: float) -> np.ndarray:
    """Noise in a plane with deviation 1, in streaks of about this width and length that wander about one direction."""
    y, x = np.indices(shape, dtype=np.float32)
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    across = y * cos - x * sin + 0.1 * length * blotches(rng, shape, length)
    return streaks(rng, (x * cos + y * sin) / length, across / width)


def streaks(rng: np.random.Generator, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Noise with deviation 1 in any pair of coordinates, which changes over about one unit of each."""
    left, top = rng.integers(_CELLS * _STEPS, size=2)
    wrap = _CELLS * _STEPS - 1
    return np.asarray(_tile()[((across * _STEPS).astype(int) + top) & wrap, ((along * _STEPS).astype(int) + left) & wrap])


def blotches(rng: np.random.Generator, shape: Shape, size: float) -> np.ndarray:
    """Smooth noise in a plane with deviation near 1, in patches about `size` across. Large ones cost little."""
    return resized(rng.standard_normal([round(side / size) + 2 for side in shape], dtype=np.float32), shape)


def resized(plane: np.ndarray, shape: Shape) -> np.ndarray:
    return np.array(Image.fromarray(plane.astype(np.float32)).resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def blurred(pixels: np.ndarray, sigma: float | tuple[float, ...]) -> np.ndarray:
    return np.asarray(ndimage.gaussian_filter(pixels, sigma, output=np.float32, truncate=3))


def standardized(field: np.ndarray) -> np.ndarray:
    return np.asarray((field - field.mean()) / (field.std() + 1e-12))


def curves(
    rng: np.random.Generator, starts: np.ndarray, angles: np.ndarray, lengths: np.ndarray, bend: float
) -> np.ndarray:
    """One row of points for each curve, as x + iy, at most a pixel apart. Each turns by about `bend` radians."""
    along = np.linspace(0, 1, int(lengths.max(initial=0)) + 2, dtype=np.float32)
    turn, sway = rng.standard_normal((2, len(starts), 1), dtype=np.float32) * np.float32(bend)
    heading = angles[:, None].astype(np.float32) + turn * along + sway / 2 * np.sin(2 * np.pi * along)
    steps = (np.cos(heading) + 1j * np.sin(heading)) * (lengths[:, None] / len(along)).astype(np.float32)
    return np.asarray(starts[:, None] + steps.cumsum(axis=1))


def strokes(shape: Shape, points: np.ndarray, strengths: np.ndarray | float = 1) -> np.ndarray:
    """Curves as smooth lines a pixel wide, which add up where they cross. `strengths` is for each curve or point."""
    rows, columns = shape
    ink = np.broadcast_to(strengths * np.abs(points[:, 1:2] - points[:, :1]), points.shape)
    x, y = points.real + 1, points.imag + 1  # on a canvas with a border, which takes what spills over
    inside = (x >= 0) & (x < columns + 1) & (y >= 0) & (y < rows + 1)
    x, y, ink = x[inside], y[inside], ink[inside]
    left, top = x.astype(int), y.astype(int)
    right, down, width = x - left, y - top, columns + 2
    corners = (top * width + left) + np.array([[0], [1], [width], [width + 1]])
    shares = np.stack([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]) * ink
    canvas = np.bincount(corners.ravel(), shares.ravel(), (rows + 2) * width)
    return canvas.reshape(rows + 2, width)[1:-1, 1:-1].astype(np.float32)


@cache
def _tile() -> np.ndarray:
    side = _CELLS * _STEPS
    spectrum = fft.rfft2(np.random.default_rng(0).standard_normal((side, side), dtype=np.float32))
    return standardized(fft.irfft2(ndimage.fourier_gaussian(spectrum, _STEPS / 2.5, n=side))).astype(np.float32)


@lru_cache(maxsize=64)
def _frequencies(shape: Shape) -> np.ndarray:
    axes = [*map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1])]
    return np.asarray(np.sqrt(sum(axis**2 for axis in np.ix_(*axes))), dtype=np.float32)
