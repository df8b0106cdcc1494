"""Finds the image that a file means, under the folder that the user gave. Where several fit, it picks none."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cbm_components.data.images import SUFFIXES, plain_pictures
from cbm_components.data.images.dicom_files import find_dicom_files, walk_folders
from cbm_components.errors import InputError, listed

_DICOM = (".dcm", ".dicom")
_PICTURES = (*plain_pictures.SUFFIXES, *_DICOM)
_VOLUMES = (*(suffix for suffix in SUFFIXES if suffix not in _PICTURES), ".zip")
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*_PICTURES, *_VOLUMES, '.mrk.json', '.fcsv')))})$", re.IGNORECASE)
# Masks that lie among scans: those that Slicer saves, and LUNA16's lungs, which have the very names of their scans.
_MASKS = (".seg.nrrd", ".seg.nhdr", "-label.nrrd", "seg-lungs-luna16")


class Match(NamedTuple):
    """An image's path from `ImageFolder.top`, with forward slashes, or else why there is none.

    Attributes:
        is_assumed: Whether it was taken for where it lies, and not for its name.
    """

    image: str = ""
    series_uid: str = ""
    problem: str = ""
    is_assumed: bool = False


def without_suffix(path: str) -> str:
    return _SUFFIX.sub("", path)


def bare_name(path: str) -> str:
    return without_suffix(path.rpartition("/")[2])


class ImageFolder:
    """A folder, searched to any depth, or one image.

    Attributes:
        top: The folder that paths start from. It lies above what was given, which may itself be a DICOM series.
    """

    def __init__(self, given: Path) -> None:
        if not given.exists():
            raise InputError(f"--images {given} does not exist. Give the folder that holds the images.")
        self.given, self._root = given, _absolute(given)
        self.top = self._root.parent
        folders = walk_folders(self._root, _is_wanted) if given.is_dir() else [(self.top, [self._root.name])]
        self._files = {folder.relative_to(self.top).as_posix(): names for folder, names in folders}

    def by_picture_name(self, names: Collection[str]) -> dict[str, Match]:
        """A DICOM file is taken before a copy of it in another format."""
        pictures = _by_name(self._files_with(_PICTURES))
        return {name: self._only(_preferring(_DICOM, pictures.get(name, [])), name) for name in names}

    def by_series(self, uids: Collection[str]) -> dict[str, Match]:
        """By name, and then by the DICOM headers, which take far longer to read."""
        matches = {uid: self._only(self._scans_named(uid), uid) for uid in uids}
        if missing := {uid for uid in uids if not self._scans_named(uid)}:
            matches |= self._by_header(missing)
        return matches

    def by_path(self, paths: Collection[str]) -> dict[str, Match]:
        """For paths on another machine. Where scans share a name, such as ct.nii.gz, their folders must agree too."""
        parts = {path: PurePosixPath(path.replace("\\", "/")).parts or ("",) for path in paths}
        sharing = Counter(without_suffix(names[-1]) for names in set(parts.values()))
        by_tail = defaultdict(list)
        for scan in self._scans:
            by_tail[without_suffix(scan)].append(scan)
        matches = {}
        for path, names in parts.items():
            name = without_suffix(names[-1])
            found = self._scans_named(name)
            if sharing[name] > 1 or len(found) > 1:
                tails = (without_suffix("/".join(names[start:])) for start in range(len(names)))
                # A path that ends in the bare name says nothing of which of the file's scans this is.
                keys = (key for tail in tails for key in (tail, f"{self._root.name}/{tail}") if "/" in tail)
                fallback = found if sharing[name] == 1 else []
                found = _preferring((names[-1].lower(),), next(filter(None, map(by_tail.get, keys)), fallback))
            matches[path] = self._only(found, "/".join(names[-2:]) if sharing[name] > 1 else name)
        claims = Counter(image for image, _ in {(matches[path].image, names) for path, names in parts.items()})
        for path, match in matches.items():
            if match.image and claims[match.image] > 1:
                problem = f"{match.image} fits several of the scans. Give a folder that is laid out as theirs was."
                matches[path] = Match(problem=problem)
        return matches

    def of_markups(self, files: Collection[str]) -> dict[str, Match]:
        """The scan with the file's name, or else the only one near it, or else the only one there is.

        A scan that one file finds is not given to another that only a later of these ways leads to.
        """
        named = {file: self._scans_named(bare_name(Path(file).name)) for file in files}
        near = {file: self._scans_near(_absolute(Path(file).parent)) for file in files}
        by_name, by_place = ({scans[0] for scans in found.values() if len(scans) == 1} for found in (named, near))
        matches = {}
        for file, scans in named.items():
            name, nearby = bare_name(Path(file).name), near[file] or self._scans
            if scans:
                matches[file] = self._only([scan for scan in scans if scan in near[file]] or scans, name)
            elif len(nearby) == 1 and nearby[0] not in by_name and (near[file] or nearby[0] not in by_place):
                matches[file] = Match(nearby[0], is_assumed=True)
            else:
                remedy = "Name the markups after their scan, or import them alone with that scan as --images."
                others = (
                    f" It holds {listed(self._scans, 3)}." if self._scans else " Markups need a volume, such as CT."
                )
                matches[file] = Match(problem=f"{self.given} holds no scan named {name!r}.{others} {remedy}")
        return matches

    def _only(self, found: Sequence[str], name: str) -> Match:
        if len(found) == 1:
            return Match(found[0])
        if found:
            return Match(problem=f"Several images fit {name!r}: {listed(found, 3)}. Give a folder with one of them.")
        return Match(problem=f"{self.given} holds no image named {name!r}.")

    def _by_header(self, uids: set[str]) -> dict[str, Match]:
        if not any(scan in self._files or scan.lower().endswith(".zip") for scan in self._scans):
            return {}
        from cbm_components.data.collections.download import Download

        series, _ = Download(self._root).find_series(None)
        # Of a series that is there twice, such as a zip and its unpacked folder, the fuller copy is taken.
        return {
            one.uid: Match(one.place.relative_to(self.top).as_posix(), one.uid)
            for one in sorted(series, key=lambda one: len(one.names))
            if one.uid in uids
        }

    def _files_with(self, suffixes: tuple[str, ...]) -> list[str]:
        files = ((folder, name) for folder, names in self._files.items() for name in names)
        return [f"{folder}/{name}".removeprefix("./") for folder, name in files if name.lower().endswith(suffixes)]

    @cached_property
    def _scans(self) -> list[str]:
        """Volume files, zips, and the folders that hold DICOM images."""
        if self._root.is_file():
            return [] if self._root.name.lower().endswith(plain_pictures.SUFFIXES) else [self._root.name]
        folders = [
            folder
            for folder, names in self._files.items()
            if any(_is_dicom_image(self.top / folder / name) for name in names)
        ]
        return self._files_with(_VOLUMES) + folders

    def _scans_near(self, folder: Path) -> list[str]:
        """Those in a folder, or else those that have its name."""
        is_inside = folder.is_relative_to(self._root)
        beside = self._scans_under.get(folder.relative_to(self.top).as_posix()) if is_inside else None
        return beside or self._scans_named(folder.name)

    def _scans_named(self, name: str) -> list[str]:
        """Those of that name, or else those in a folder of that name."""
        return self._scans_by_name.get(name) or self._scans_by_folder_name.get(name, [])

    @cached_property
    def _scans_by_name(self) -> dict[str, list[str]]:
        return _by_name(self._scans)

    @cached_property
    def _scans_under(self) -> dict[str, list[str]]:
        scans = defaultdict(list)
        for scan in self._scans:
            folder = scan if scan in self._files else scan.rpartition("/")[0]
            while folder:
                scans[folder].append(scan)
                folder = folder.rpartition("/")[0]
        return scans

    @cached_property
    def _scans_by_folder_name(self) -> dict[str, list[str]]:
        named = _by_name(self._scans_under).items()
        return {name: sorted({scan for one in folders for scan in self._scans_under[one]}) for name, folders in named}


def _absolute(path: Path) -> Path:
    """With its links kept where they can be, so that a folder of links can move with its manifest."""
    plain = Path(os.path.normpath(path.absolute()))
    return plain if plain.resolve() == path.resolve() else path.resolve()


def _is_wanted(name: str) -> bool:
    return not (name.startswith(".") or name == "lost+found" or name.lower().endswith(_MASKS))


def _is_dicom_image(path: Path) -> bool:
    """Archives put a scan's segmentations, structure sets and reports in folders beside its own."""
    is_named_so = path.name.lower().endswith(_DICOM)
    if (is_named_so or not _SUFFIX.search(path.name)) and path.is_file():
        with suppress(InputError):  # predict tells what is wrong with a damaged one
            header = find_dicom_files(path)[0].read_header(["Rows", "Modality"])
            return "Rows" in header and header.get("Modality") not in ("SEG", "RTDOSE")
    return is_named_so


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    named = defaultdict(list)
    for path in paths:
        named[bare_name(path)].append(path)
    return named


def _preferring(endings: tuple[str, ...], paths: list[str]) -> list[str]:
    return [path for path in paths if path.lower().endswith(endings)] or paths
