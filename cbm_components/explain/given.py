"""One lesion as a caller gives it: in a file, in an image in memory, or as a ready crop."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from cbm_components.data.images import naming
from cbm_components.data.images.in_memory import HeldImage, is_array
from cbm_components.data.location import Location
from cbm_components.data.location_arguments import checked_location
from cbm_components.data.modalities import Crop, CTCrop, MammogramCrop, Modality, PictureCrop
from cbm_components.data.reading import LesionReader
from cbm_components.errors import InputError
from cbm_components.explain.dataframe import refuse_dataframe
from cbm_components.explain.ready_crop import ReadyCrop, checked_crop

# By `open` and not by class: a modality that opens files in its own way would give an array another score.
_IN_PLACE_OF_OPEN: dict[object, Callable[[HeldImage], Any]] = {
    CTCrop.open: HeldImage.as_volume,
    MammogramCrop.open: HeldImage.as_picture,
    PictureCrop.open: HeldImage.as_any_picture,
}


class ReadLesion(NamedTuple):
    """A located lesion, its crop, and the reader of its image. A ready crop has no image, and its reader opens None."""

    location: Location
    crop: Crop
    reader: LesionReader


@dataclass(frozen=True, eq=False)
class GivenLesion:
    """The arguments of `Model.explain` and `Model.crop`."""

    image: Any
    at: Sequence[float] | None
    box: Sequence[float] | None
    mask: str | Path | None
    mask_label: str | int | None
    affine: ArrayLike | None
    spacing: ArrayLike | None
    pixel_mm: float | None
    series_uid: str | None
    cropped: bool

    @property
    def is_file(self) -> bool:
        return isinstance(self.image, str | os.PathLike)

    def read(self, preprocessing: Modality) -> ReadLesion:
        refuse_dataframe(self.image)
        if not (self.mask is None or isinstance(self.mask, str | os.PathLike)):
            raise InputError(f"The mask is a {type(self.mask).__name__}. Give the path of its file, or at= or box=.")
        if self.is_file:
            with naming(self.image):
                self._refuse("is a file", "affine", "spacing", "cropped")
            return _cut(self._location(self.image), LesionReader(preprocessing))
        if self.cropped or isinstance(self.image, ReadyCrop):
            return self._read_ready_crop(preprocessing)
        # The checks of a position want a path that exists. In messages, the image is then named by its kind.
        name = Path("The array" if is_array(self.image) else f"The {type(self.image).__name__}")
        with naming(name):
            image = self._open_held(preprocessing)
        return _cut(replace(self._location(Path()), image=name), _reader_of(image, preprocessing))

    def _location(self, path: str | Path) -> Location:
        at, box = (_as_list(numbers) for numbers in (self.at, self.box))
        return checked_location(path, at, box, self.series_uid, self.pixel_mm, self.mask, self.mask_label)

    def _read_ready_crop(self, preprocessing: Modality) -> ReadLesion:
        location = Location(Path("The crop"))
        with naming(location.image):
            self._refuse("is ready", "at", "box", "mask", "mask_label", "affine", "spacing", "pixel_mm", "series_uid")
            return ReadLesion(location, checked_crop(self.image, preprocessing), _reader_of(None, preprocessing))

    def _open_held(self, preprocessing: Modality) -> Any:
        self._refuse("is in memory", "series_uid")
        if (open_held := _IN_PLACE_OF_OPEN.get(type(preprocessing).open)) is None:
            raise InputError(f"is in memory, and {type(preprocessing).__name__} opens only files. Give a path.")
        is_bare = is_array(self.image) and self.affine is None and self.spacing is None
        is_placed = any(position is not None for position in (self.at, self.box, self.mask))
        if is_bare and not is_placed and tuple(self.image.shape) == (preprocessing.channels, *preprocessing.shape):
            remedy = "leave out its first axis" if preprocessing.channels == 1 else "put its channels last"
            raise InputError(
                f"has the shape {tuple(self.image.shape)}, like this model's crops. If it is one, pass cropped=True. "
                f"If it is a raw image, {remedy}."
            )
        if self.spacing is not None and self.affine is None and is_placed and open_held is HeldImage.as_volume:
            raise InputError(
                "has a spacing but no place in the patient, so a position means nothing in it. Give affine= instead, "
                "or cut the array with the lesion at its center and give no position."
            )
        return open_held(HeldImage(self.image, self.affine, self.spacing))

    def _refuse(self, reason: str, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None and value is not False:
                raise InputError(f"{reason}, so it takes no {name}=. Leave that out.")


def _as_list(numbers: Any) -> Any:
    """A position may be a tensor too, whose items are no numbers."""
    return numbers.tolist() if is_array(numbers) else numbers


def _reader_of(image: Any, preprocessing: Modality) -> LesionReader:
    reader = LesionReader(preprocessing)
    reader.open = lru_cache(1)(lambda *_: image)
    return reader


def _cut(location: Location, reader: LesionReader) -> ReadLesion:
    with naming(location.image):
        located = reader.locate(location)
        return ReadLesion(located, reader.crop(located), reader)
