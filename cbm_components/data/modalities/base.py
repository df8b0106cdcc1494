"""What every kind of image offers."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

import numpy as np
import torch

from cbm_components.data.flags import NOTE_COLUMN, WARNING_COLUMN
from cbm_components.data.images import naming
from cbm_components.data.images.dicom_frames import Frame
from cbm_components.data.location import Location
from cbm_components.data.location_arguments import checked_location
from cbm_components.data.manifest import BOX, CENTER
from cbm_components.data.masks import Margin, locate
from cbm_components.data.modalities.display import Plane, Views
from cbm_components.data.modalities.kinds import ImageKind
from cbm_components.errors import InputError
from cbm_components.files import json_text

L = TypeVar("L", bound=Location)


class Crop(NamedTuple):
    """Values in [0, 1], of shape (channels, *spatial), what speaks against using them, and what was done to them.

    Attributes:
        looked_at: Its center in LPS millimeters, if that was found from the lesion's point.
    """

    pixels: np.ndarray
    is_phantom: bool
    warnings: tuple[str, ...] = ()
    box_pixels: int = 0
    notes: tuple[str, ...] = ()
    kind: ImageKind = ImageKind()
    looked_at: tuple[float, ...] = ()


class Region(NamedTuple):
    """A lesion in a DICOM report: columns and rows, with (0, 0) at the outer corner of the frame's first pixel."""

    frame: Frame
    graphic_type: str
    points: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Modality(ABC):
    """Opens, crops, checks, displays and codes one kind of image. Its fields are stored with a trained model.

    Attributes:
        modality: Its name in DICOM, or `picture` or `volume` for one that reads any.
        procedure: The examination, by its scheme and keyword in pydicom's copy of DICOM PS3.16.
        position_option: How `cbm predict` is given a lesion in it.
        mask_margin: How far the box that a mask gives reaches past the lesion, in a picture.
        kept_open: How many open images fit in memory.
        refused_if_unfamiliar: The warnings that become these refusals where the network's features are strange too.
    """

    image_size: int
    spatial_dims = 2
    modality: ClassVar[str]
    procedure: ClassVar[str]
    position_option: ClassVar[str] = ""
    mask_margin: ClassVar[Margin] = Margin()
    kept_open: ClassVar[int] = 2
    refused_if_unfamiliar: ClassVar[Mapping[str, str]] = {}

    def __post_init__(self) -> None:
        # MONAI's datasets cache only the output of a `Transform`. It is no base class, since prediction loads no MONAI.
        if transforms := sys.modules.get("monai.transforms.transform"):
            transforms.Transform.register(Modality)

    def as_stored(self) -> dict[str, Any]:
        """Its fields, as they are read back from a trained model's metadata."""
        return json.loads(json_text(asdict(self)))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a crop, without its channel."""
        return (self.image_size,) * self.spatial_dims

    @property
    def channels(self) -> int:
        return 1

    @property
    def turns_freely(self) -> bool:
        """Whether a crop may be turned and mirrored at will. If not, left and right alone are swapped."""
        return True

    @property
    def reads_pixel_mm(self) -> bool:
        """Whether a crop changes with its location's `pixel_mm`."""
        return False

    @overload
    def __call__(self, data: Location) -> Crop: ...
    @overload
    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]: ...
    def __call__(self, data: Location | Mapping[str, Any]) -> Crop | dict[str, Any]:
        """Crop a lesion. As a MONAI dictionary transform, this puts the crop in place of the path under `image`.

        The dictionary gives the position as a manifest's row does, or as `at` or `box`. A `mask` that is a path
        counts where it gives neither.
        """
        if isinstance(data, Location):
            opened = lru_cache(1)(self.open)
            located = self.locate(data, opened)
            return self.cut(opened(located.image, located.series_uid), located)
        location = _location_in(data)
        with naming(location.image):
            crop = self(location)
        remarks = {WARNING_COLUMN: " ".join(crop.warnings), NOTE_COLUMN: " ".join(crop.notes)}
        return {**data, "image": torch.from_numpy(crop.pixels), **remarks}

    def locate(self, location: L, open_image: Callable[[Path, str | None], Any]) -> L:
        """With the center or box that its mask gives. `open_image` is `open`, or a cache of it."""
        return locate(location, open_image, self.mask_margin)

    @abstractmethod
    def open(self, path: Path, series_uid: str | None = None) -> Any:
        """The image, or a refusal that ends a sentence which begins with its name."""

    @abstractmethod
    def cut(self, image: Any, location: Location) -> Crop: ...

    @abstractmethod
    def report_views(self, image: Any, location: Location) -> Views: ...

    @abstractmethod
    def review_plane(self, image: Any, location: Location, index: int | None = None) -> Plane: ...

    def dicom_region(self, image: Any, location: Location) -> Region | None:
        """None unless the image is DICOM."""
        return None

    def other_reading(self, image: Any, location: Location) -> tuple[Location, str] | None:
        """What else the user may have meant by this position, and a sentence that offers it."""
        return None

    def lesion_size(self, pixels: np.ndarray, box_pixels: int) -> float:
        """Any measure that grows with the lesion. By default, the side of a square as large as its box."""
        return box_pixels**0.5


def _location_in(row: Mapping[str, Any]) -> Location:
    given = {key: cell for key, cell in row.items() if not _is_blank(cell)}
    numbers = {}
    for key in given.keys() & {*CENTER, *BOX, "pixel_mm"}:
        try:
            numbers[key] = float(given[key])
        except (TypeError, ValueError) as error:
            raise InputError(f"The {key} of {row['image']} is {given[key]!r}. Give a number.") from error
    at = given.get("at", [numbers[key] for key in CENTER if key in numbers] or None)
    box = given.get("box", [numbers[key] for key in BOX if key in numbers] or None)
    mask, label = given.get("mask"), given.get("mask_label")
    if at is not None or box is not None or not isinstance(mask, str | Path):
        mask = label = None
    return checked_location(row["image"], at, box, given.get("series_uid"), numbers.get("pixel_mm"), mask, label)


def _is_blank(cell: Any) -> bool:
    """pandas gives NaN for a blank."""
    return cell is None or (isinstance(cell, str) and not cell) or (isinstance(cell, float) and np.isnan(cell))
