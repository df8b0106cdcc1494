"""The series and pictures in a folder that has no manifest."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cbm_components import __version__
from cbm_components.data.images import SUFFIXES, plain_pictures
from cbm_components.data.images.dicom_files import DicomFile, find_dicom_files, walk_folders
from cbm_components.data.images.dicom_frames import Frame
from cbm_components.data.modalities import Modality
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.errors import InputError, listed
from cbm_components.files import digest
from cbm_components.progress import progress_bar
from cbm_components.review.cache import changed_at, kept
from cbm_components.review.store import STORE

MAX_IMAGES = 100_000

_LISTING = "folder_listing.json"
_KEYWORDS = [
    *("SeriesInstanceUID", "SeriesNumber", "PatientID", "Modality", "Rows", "NumberOfFrames", "ImageType"),
    *("ImageLaterality", "ViewPosition", "SOPClassUID"),
]
_MASK = re.compile(r"[._-](seg|label|mask)\.[a-z.]+$", re.IGNORECASE)
_LONG_UID = re.compile(r"(?:[0-9]+\.){4,}[0-9]*([0-9]{6})\b")  # archives name their folders so
_HEADER_BYTES = 16_384
# Two elements as little endian files have them: the tag, four bytes of type and length, and the value.
_SERIES_UID, _ROWS = re.compile(rb"\x20\x00\x0e\x00....([0-9.]*)", re.DOTALL), b"\x28\x00\x10\x00"
_NO_IMAGES = ("SEG", "RTDOSE")
# For a model of one modality. Scanned film is often filed under any of the radiographs.
_READ_BY = {"CT": ("CT",), "US": ("US", ""), "MG": ("MG", "RG", "CR", "DX", "OT", "SC", "")}

logger = logging.getLogger(__name__)

_Header = dict[str, Any]


class ListedImage(NamedTuple):
    """`name` is its path from the folder, with UIDs cut to their ends, and a number where several series lie there."""

    name: str
    path: Path
    series_uid: str | None = None
    patient_id: str = ""
    description: str = ""


def list_images(folder: Path, modality: Modality, cache: Path | None = None) -> list[ListedImage]:
    """Those of the model's kind, to any depth. The folder `cache` keeps what the DICOM headers said."""
    wants_scans, images = isinstance(modality, ScanCrop), []
    places: dict[Path, list[Path]] = defaultdict(list)
    for parent, names in _folders(folder):
        for name in names:
            if not name.lower().endswith(SUFFIXES):
                places[parent / name if name.lower().endswith(".zip") else parent].append(parent / name)
            elif not _MASK.search(name) and not (wants_scans and name.lower().endswith(plain_pictures.SUFFIXES)):
                images.append(ListedImage((parent / name).relative_to(folder).as_posix(), parent / name))
    unreadable = []
    with kept(cache, _LISTING) as known:
        for place, files in progress_bar("Reading headers", places.items(), unit="folder"):
            name = place.relative_to(folder).as_posix()
            # Looking at every file would take as long as the listing itself, so the first and last stand for all.
            state = [[file.name for file in files], *map(changed_at, (place, files[0], files[-1]))]
            if (key := digest([__version__, name, wants_scans, state])[:20]) not in known:
                known[key] = _describe(place, files, wants_scans)
            unreadable += known[key]["unreadable"]
            fitting = [one for one in known[key]["images"] if _is_read_by(modality, one["modality"])]
            images += _named(folder, place, fitting)
    if unreadable:
        logger.warning(
            "%d files cannot be read as DICOM, and are passed over: %s.", len(unreadable), listed(unreadable)
        )
    if not images:
        wanted = "scan" if wants_scans else "picture"
        raise InputError(f"{folder} holds no manifest, and no {wanted} that this model reads. Check the folder.")
    if len(images) > MAX_IMAGES:
        raise InputError(f"{folder} holds {len(images):,} images, over the limit of {MAX_IMAGES:,}. Give a part of it.")
    short = [_LONG_UID.sub(r"\1", image.name) for image in images]
    uses = Counter(short)
    images = [
        image._replace(name=name) if uses[name] == 1 else image for image, name in zip(images, short, strict=True)
    ]
    return sorted(images, key=lambda image: _in_natural_order(image.name))


def _folders(top: Path) -> Iterator[tuple[Path, list[str]]]:
    stores: list[Path] = []
    try:
        for folder, names in walk_folders(top, lambda name: not name.startswith(".") and name != "lost+found"):
            if STORE in names and folder != top:
                stores.append(folder)
            if not any(map(folder.is_relative_to, stores)):
                yield folder, names
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.") from error


def _describe(place: Path, paths: Sequence[Path], wants_scans: bool) -> dict[str, list[Any]]:
    """The series in a zip or among a folder's own files. Of pictures in a folder, each file is an image."""
    found: dict[str, list[_Header]] = defaultdict(list)
    unreadable, last = [], None
    for path in paths:
        try:
            if wants_scans and last and last["frames"] == 1 and _is_of_series(path, last["series_uid"]):
                found[last["series_uid"]].append(last)
                continue
            headers = [_header(file) for file in find_dicom_files(path)] if path.is_file() else []
        except (InputError, OSError):
            unreadable += [path.name] * (path.suffix.lower() in (".dcm", ".dicom", ".zip"))
            continue
        file = "" if wants_scans or path == place else path.name
        for header in filter(None, headers):
            found[file or header["series_uid"]].append(last := {**header, "file": file})
    series = list(found.values())
    if wants_scans and len(series) > 2 and all(len(headers) == 1 == headers[0]["frames"] for headers in series):
        series = [[{**headers[0], "series_uid": ""} for headers in series]]  # an anonymizer gave each slice a UID
    images = [{**headers[0], "frames": sum(header["frames"] for header in headers)} for headers in series]
    return {"images": images, "unreadable": unreadable}


def _is_of_series(path: Path, uid: str) -> bool:
    """Whether the file's start names that series and no other. It is many times faster than parsing the header."""
    if not (uid and path.is_file()):  # a named pipe would never answer
        return False
    with path.open("rb", buffering=0) as file:
        header, has_rows, _ = file.read(_HEADER_BYTES).partition(_ROWS)
    return bool(has_rows) and _SERIES_UID.findall(header) == [uid.encode()]


def _header(file: DicomFile) -> _Header | None:
    frame = Frame(file, file.read_header(_KEYWORDS))
    if not frame.text("Rows") or frame.modality in _NO_IMAGES or "LOCALIZER" in frame.text("ImageType"):
        return None
    header = {"frames": 1, "modality": frame.modality, "number": frame.text("SeriesNumber")}
    with suppress(InputError):  # the reader is told on opening it
        header["frames"] = int(frame.number("NumberOfFrames", 1))
    view = f"{frame.text('ImageLaterality')} {frame.text('ViewPosition')}".strip()
    return {**header, "series_uid": frame.text("SeriesInstanceUID"), "patient": frame.text("PatientID"), "view": view}


def _is_read_by(modality: Modality, stated: str) -> bool:
    return stated in _READ_BY.get(modality.modality, [stated])


def _named(folder: Path, place: Path, headers: Sequence[_Header]) -> Iterator[ListedImage]:
    sharing = Counter(header["file"] for header in headers)
    numbers = Counter(header["number"] for header in headers)
    for header in headers:
        path, uid = place / header["file"], None if header["file"] else header["series_uid"] or None
        name = folder.resolve().name if path == folder else path.relative_to(folder).as_posix()
        if sharing[header["file"]] > 1:
            name += f" #{header['number'] if header['number'] and numbers[header['number']] == 1 else uid}"
        parts = [header["modality"], header["view"], f"{header['frames']} slices" * (header["frames"] > 1)]
        yield ListedImage(name, path, uid, header["patient"], ", ".join(filter(None, parts)))


def _in_natural_order(name: str) -> list[str | int]:
    """So that scan2 comes before scan10."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"([0-9]+)", name))]
