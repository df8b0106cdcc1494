"""NRRD files, as 3D Slicer saves them."""

import bz2
import gzip
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import nrrd  # type: ignore[import-untyped]
import numpy as np
from nibabel.fileslice import fileslice

from cbm_components.data.images.arrays import StoredArray, affine_of, detached_file, grey_shape, read_planes
from cbm_components.data.images.image import decoding, require_size

SUFFIXES = (".nrrd", ".nhdr")

_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
_MILLIMETERS = {"": 1, "mm": 1, "millimeter": 1, "millimeters": 1, "cm": 10, "m": 1000, "um": 0.001, "microns": 0.001}
_SPATIAL_KINDS = ("domain", "space", "none", "???")
_UNPACKERS: dict[str, Any] = {
    "raw": nullcontext,
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}


def open_array(path: Path, *, has_layers: bool = False) -> StoredArray:
    """With `has_layers`, the first axis may list a segmentation's layers, which only `planes` can read."""
    with decoding():
        header, end = _read_header(path)
        sizes, dtype = header["sizes"].tolist(), _dtype(header)
        # A layered segmentation or a color image has an axis that does not run through space.
        is_spatial = np.array([kind in _SPATIAL_KINDS for kind in header.get("kinds", ["domain"] * len(sizes))])
        channels = math.prod(np.compress(~is_spatial, sizes).tolist())
        layers = sizes[0] if has_layers and not is_spatial[0] else 1
        shape = grey_shape(np.compress(is_spatial, sizes).tolist(), dtype, channels // layers)

        spacings = np.diag(header.get("spacings", np.ones(len(sizes))))[:, is_spatial]
        axes = np.asarray(header.get("space directions", spacings))[is_spatial]
        affine = affine_of(axes, header.get("space origin", ()))
        space = header.get("space", "").lower()
        units = [unit.strip('"') for unit in header.get("space units", header.get("units", []))]
        scales = [_MILLIMETERS.get(unit.lower(), np.nan) for unit in (*units, "", "", "")[:3]]
        affine[:3] *= np.multiply(scales, _TO_LPS.get(space, 1))[:, None]
    states_spacing, flaw = "space directions" in header or "spacings" in header, ""
    if np.isnan(scales).any():
        flaw = f"has the units {units}, which are no known lengths"
    elif states_spacing and not (space in _TO_LPS and "space directions" in header and "space origin" in header):
        flaw = "states no position or orientation in the patient (a space such as LPS, its directions and its origin)"
    layout = path, header, end, shape, dtype
    voxels, planes = partial(_read, *layout), partial(_planes, *layout, layers)
    return StoredArray(shape, voxels, planes, affine, np.linalg.norm(affine[:3, :3], axis=0), flaw, states_spacing)


def data_file(path: Path) -> Path:
    """The file that holds the values, which may be `path` itself."""
    return _data_file(path, read_fields(path))


def read_fields(path: Path) -> dict[str, Any]:
    """The header, with a program's own fields."""
    with decoding():
        return _read_header(path)[0]


def _read_header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        return nrrd.read_header(file), file.tell()


def _data_file(path: Path, header: dict[str, Any]) -> Path:
    name = header.get("data file", header.get("datafile"))
    return detached_file(path, name) if name else path


def _dtype(header: dict[str, Any]) -> np.dtype:
    """pynrrd tells a type only by reading it, so it is given an array of one value."""
    one = {"type": header["type"], "dimension": 1, "sizes": np.array([1]), "encoding": "raw"}
    widest = bytes(np.dtype(np.float64).itemsize)
    return nrrd.read_data({**one, "endian": header.get("endian", "little")}, io.BytesIO(widest)).dtype


def _read(
    path: Path, header: dict[str, Any], end: int, shape: tuple[int, ...], dtype: np.dtype, window: tuple[slice, ...]
) -> np.ndarray:
    with _stream(path, header, end) as stream:
        return fileslice(stream, window, shape, dtype, stream.tell(), order="F")


def _planes(
    path: Path, header: dict[str, Any], end: int, shape: tuple[int, ...], dtype: np.dtype, layers: int
) -> Iterator[np.ndarray]:
    with _stream(path, header, end) as stream:
        yield from read_planes(stream, shape, dtype, layers)


@contextmanager
def _stream(path: Path, header: dict[str, Any], end: int) -> Iterator[Any]:
    """The values' bytes, at the first of them. pynrrd reads an array whole, so it is left only the rare layouts."""
    source, unpack = _data_file(path, header), _UNPACKERS.get(header["encoding"])
    if not unpack or any(header.get(skip) for skip in ("line skip", "lineskip", "byte skip", "byteskip")):
        require_size(header["sizes"].tolist())
        yield io.BytesIO(nrrd.read(str(path))[0].astype(_dtype(header), copy=False).tobytes(order="F"))
        return
    with source.open("rb") as file:
        file.seek(end if source == path else 0)
        with unpack(file) as stream:
            yield stream
