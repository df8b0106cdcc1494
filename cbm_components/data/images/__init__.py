"""The one image reader: DICOM files, folders and zips, NIfTI, NRRD, MetaImage, and plain pictures.

A refusal here ends a sentence that the caller begins with the image's name.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from cbm_components.data.images import dicom_ct, dicom_mammogram, dicom_picture, metaimage, nifti, nrrd, plain_pictures
from cbm_components.data.images.dicom_files import find_dicom_files
from cbm_components.data.images.image import Picture, Volume
from cbm_components.errors import InputError
from cbm_components.files import digest, file_digest

SUFFIXES = (*nifti.SUFFIXES, *nrrd.SUFFIXES, *metaimage.SUFFIXES, *plain_pictures.SUFFIXES)  # of all that is not DICOM


def read_picture(path: Path, series_uid: str | None = None) -> Picture:
    """Read a mammogram, or a crop of one, at its full bit depth and with calcium bright."""
    if reader := array_reader(path):
        return reader.open_array(path).as_picture()
    if _has_suffix(path, plain_pictures.SUFFIXES):
        return plain_pictures.read_picture(path)
    return dicom_mammogram.read_picture(path, series_uid)


def read_any_picture(path: Path, series_uid: str | None = None) -> Picture:
    """Read a picture of any modality, with its colors if it has any."""
    if reader := array_reader(path):
        return reader.open_array(path).as_any_picture()
    if _has_suffix(path, plain_pictures.SUFFIXES):
        return plain_pictures.read_picture(path, needs_color=True)
    return dicom_picture.read_picture(path, series_uid)


def open_volume(path: Path, series_uid: str | None = None) -> Volume:
    """Read the geometry of a CT scan, and none of its voxels yet."""
    if reader := array_reader(path):
        return reader.open_array(path).as_volume()
    if _has_suffix(path, plain_pictures.SUFFIXES):
        raise InputError(
            "is a picture, which has no Hounsfield units or geometry. Give the CT scan as DICOM, NIfTI, NRRD or "
            "MetaImage."
        )
    return dicom_ct.open_volume(path, series_uid)


def is_dicom(path: Path) -> bool:
    """Whether `path` would be read as DICOM, whose files may have any name."""
    return not _has_suffix(path, SUFFIXES)


def image_files(path: Path) -> list[Path]:
    """An image file, and the data file that it names, if any."""
    reader = array_reader(path)
    return list(dict.fromkeys([path, reader.data_file(path)])) if reader and reader is not nifti else [path]


def image_digest(path: Path, series_uid: str | None = None) -> str:
    """Changes with the image's bytes, and not with its name or with other kinds of file in its folder."""
    if not is_dicom(path):
        digests = [file_digest(file) for file in image_files(path)]
        return digest(digests) if len(digests) > 1 else digests[0]
    files = [path / file.name for file in find_dicom_files(path)] if path.is_dir() else [path]
    return digest([sorted(map(file_digest, files)), series_uid])


@contextmanager
def naming(image: Path | str) -> Iterator[None]:
    """Begin the reader's refusals with the image's name."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{image} {problem_with(error)}") from error


def problem_with(error: InputError | OSError) -> str:
    return f"cannot be read: {error.strerror}. Check the file." if isinstance(error, OSError) else str(error)


def array_reader(path: Path) -> ModuleType | None:
    return next((reader for reader in (nifti, nrrd, metaimage) if _has_suffix(path, reader.SUFFIXES)), None)


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes) and not path.is_dir()
