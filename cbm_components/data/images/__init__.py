"""The one image reader: DICOM files, folders and zips, NIfTI, PNG and JPEG.

A refusal here ends a sentence that the caller begins with the image's name.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cbm_components.data.images import dicom_ct, dicom_mammogram, nifti, png_jpeg
from cbm_components.data.images.dicom_files import find_dicom_files
from cbm_components.data.images.image import Picture, Volume
from cbm_components.errors import InputError
from cbm_components.files import digest, file_digest

__all__ = ["Picture", "Volume", "hashing_once", "image_digest", "is_dicom", "open_volume", "read_picture"]


def read_picture(path: Path, series_uid: str | None = None) -> Picture:
    """Read a mammogram, or a crop of one, at its full bit depth and with calcium bright."""
    if _has_suffix(path, nifti.SUFFIXES):
        return nifti.read_picture(path)
    if _has_suffix(path, png_jpeg.SUFFIXES):
        return png_jpeg.read_picture(path)
    return dicom_mammogram.read_picture(path, series_uid)


def open_volume(path: Path, series_uid: str | None = None) -> Volume:
    """Read the geometry of a CT scan, and none of its voxels yet."""
    if _has_suffix(path, nifti.SUFFIXES):
        return nifti.open_volume(path)
    if _has_suffix(path, png_jpeg.SUFFIXES):
        raise InputError("is a picture, which has no Hounsfield units or geometry. Give the CT scan as DICOM or NIfTI.")
    return dicom_ct.open_volume(path, series_uid)


def is_dicom(path: Path) -> bool:
    """Whether `path` would be read as DICOM, whose files may have any name."""
    return not _has_suffix(path, nifti.SUFFIXES + png_jpeg.SUFFIXES)


def image_digest(path: Path, series_uid: str | None = None) -> str:
    """Changes with the image's bytes, and not with its name or with other kinds of file in its folder."""
    return _hashers[-1](path, series_uid)


@contextmanager
def hashing_once() -> Iterator[None]:
    """Within the block, in all threads, `image_digest` reads an image once and takes it not to change."""
    _hashers.append(cache(_hash))
    try:
        yield
    finally:
        _hashers.pop()


def _hash(path: Path, series_uid: str | None) -> str:
    if not is_dicom(path):
        return file_digest(path)
    files = [path / file.name for file in find_dicom_files(path)] if path.is_dir() else [path]
    return digest([sorted(map(file_digest, files)), series_uid])


_hashers = [_hash]


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes) and not path.is_dir()
