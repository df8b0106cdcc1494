"""The DICOM files in a file, a folder or a zip, which is read in place."""

import io
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
import pydicom
from pydicom.pixels import pixel_array
from pydicom.uid import DeflatedExplicitVRLittleEndian

from cbm_components.data.images.folders import walk_folders
from cbm_components.data.images.image import decoding
from cbm_components.errors import InputError

MAX_FILES = 50_000
MAX_FILE_BYTES = 4_000_000_000
MAX_UNPACKED_BYTES = 30_000_000_000

_NO_PREAMBLE = "If it is old DICOM with no preamble, DCMTK's dcmconv adds one."
_MAGIC = slice(128, 132)
_META_LENGTH = slice(140, 144)
_START_BYTES = 1024  # holds the file meta information


@dataclass(frozen=True)
class DicomFile:
    """One file that starts as DICOM files do.

    Attributes:
        name: Its path inside the folder or zip, or blank if it was given alone.
    """

    name: str
    open: Callable[[], IO[bytes]]
    is_deflated: bool = False

    @property
    def base_name(self) -> str:
        """Its name in messages, since an export's folders are often named after the patient."""
        return PurePath(self.name).name

    def subject(self, series_uid: str = "") -> str:
        """The start of a refusal that is about this file."""
        series = f" of series {series_uid}" if series_uid else ""
        return f"holds the file {self.base_name}{series}, which " if self.name else ""

    def read_header(self, tags: list[Any] | None = None) -> pydicom.Dataset:
        with decoding(self.subject()), self.open() as stream:
            return pydicom.dcmread(stream, stop_before_pixels=True, specific_tags=tags)

    @contextmanager
    def full_header(self) -> Iterator[pydicom.Dataset]:
        """The header with the patient's identity. pydicom's warnings would quote it, so they are off in the block."""
        with warnings.catch_warnings(action="ignore"), pydicom.config.disable_value_validation():
            yield self.read_header()

    def read_pixels(self, index: int) -> np.ndarray:
        """One frame's stored values. pydicom decodes from a stream all but a file that is deflated as a whole."""
        with self.open() as stream:
            return pixel_array(pydicom.dcmread(stream) if self.is_deflated else stream, index=index)  # type: ignore[arg-type]


def find_dicom_files(path: Path) -> list[DicomFile]:
    """The DICOM files at `path`, by content. Other files are passed over, unless they are named `.dcm`."""
    if path.is_dir():
        names = sorted(_at_most_max_files(_file_names(path)))
        entries = [(name, partial((path / name).open, "rb")) for name in names]
    elif path.suffix.lower() == ".zip":
        entries = _zip_entries(path)
    else:
        entries = [("", partial(path.open, "rb"))]
    files = (_recognize(name, open_entry) for name, open_entry in entries if not PurePath(name).name.startswith("."))
    return [file for file in files if file]


def _file_names(top: Path) -> Iterator[str]:
    try:
        for folder, names in walk_folders(top):
            inside = folder.relative_to(top)
            yield from ((inside / name).as_posix() for name in names if (folder / name).is_file())
    except OSError as error:
        raise InputError(f"cannot be listed in full: {error}. Check its permissions.") from error


def _at_most_max_files(entries: Iterable[Any]) -> list[Any]:
    kept = list(itertools.islice(entries, MAX_FILES + 1))
    if len(kept) > MAX_FILES:
        raise InputError(f"holds more than the limit of {MAX_FILES:,} files. Give the one study or series.")
    return kept


def _zip_entries(path: Path) -> list[tuple[str, Any]]:
    with decoding():
        archive = zipfile.ZipFile(path)  # closed when the last of its entries is dropped
    members = _at_most_max_files(member for member in archive.infolist() if not member.is_dir())
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_FILE_BYTES:
        raise InputError(
            f"unpacks to {sum(sizes) / 1e9:.1f} GB, and the limits are {MAX_UNPACKED_BYTES / 1e9:g} GB in all and "
            f"{MAX_FILE_BYTES / 1e9:g} GB a file. Give the one study or series."
        )
    if any(member.flag_bits & 1 for member in members):
        raise InputError("needs a password. Unpack it, and give the folder.")

    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        return io.BufferedReader(archive.open(member))  # type: ignore[type-var]  # pydicom makes many tiny reads

    return sorted(((member.filename, partial(open_member, member)) for member in members), key=lambda entry: entry[0])


def _recognize(name: str, open_entry: Callable[[], IO[bytes]]) -> DicomFile | None:
    subject = DicomFile(name, open_entry).subject()
    with decoding(subject), open_entry() as stream:
        start = stream.read(_START_BYTES)
        if start[_MAGIC] == b"DICM":
            is_deflated = DeflatedExplicitVRLittleEndian.encode() in start
            if is_deflated:
                stream.seek(_META_LENGTH.stop + int.from_bytes(start[_META_LENGTH], "little"))
                _require_inflated_size(stream, subject)
            return DicomFile(name, open_entry, is_deflated)
    if not name:
        raise InputError(f"is not a DICOM, zip, NIfTI, PNG or JPEG file. {_NO_PREAMBLE} Otherwise export it as one.")
    if name.lower().endswith(".dcm"):
        raise InputError(
            f"{subject}does not start as a DICOM file does. {_NO_PREAMBLE} Otherwise copy it again, or remove it."
        )
    return None


def _require_inflated_size(stream: IO[bytes], subject: str) -> None:
    """pydicom inflates such a file whole, even to read its header."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for piece in iter(partial(stream.read, 16_384), b""):
        size += len(inflater.decompress(piece))
        if size > MAX_FILE_BYTES:
            raise InputError(f"{subject}unpacks to over the limit of {MAX_FILE_BYTES / 1e9:g} GB. Export it again.")
