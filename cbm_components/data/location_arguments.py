"""A lesion that a caller names by a path and a position, and not by a row of a manifest."""

import math
import os
import re
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from cbm_components.data.images import SUFFIXES, is_dicom
from cbm_components.data.location import Location
from cbm_components.errors import InputError
from cbm_components.files import digest

_IDENTITY = ("PatientName", "PatientBirthDate", "AccessionNumber")
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, '.zip', '.dcm')))})$", re.IGNORECASE)


def checked_location(
    image: str | Path,
    at: Sequence[float] | None,
    box: Sequence[float] | None,
    series_uid: str | None,
    pixel_mm: float | None,
    mask: str | Path | None = None,
    mask_label: str | int | None = None,
) -> Location:
    path = Path(image)
    if not (str(image) and os.path.exists(path)):  # noqa: PTH110
        raise InputError(f"The image {str(image)!r} does not exist. Check the path.")
    if at is not None and box is not None:
        raise InputError("Both a point and a box are given. Give --at for a scan, or --box for a picture.")
    if mask is None and mask_label is not None:
        raise InputError(f"The mask label {mask_label!r} is given without a mask. Give --mask too.")
    if mask is not None and not (str(mask) and os.path.isfile(mask)):  # noqa: PTH113
        raise InputError(f"The mask {str(mask)!r} is no file. Check the path.")
    if mask is not None and (at is not None or box is not None):
        raise InputError(f"Both a mask and a {'box' if at is None else 'point'} are given. Give only one of them.")
    if series_uid is not None and not is_dicom(path):
        raise InputError(f"{path} is not DICOM, so it has no series {series_uid!r}. Leave --series out.")
    center, edges = _numbers("point", at, "X,Y,Z"), _numbers("box", box, "X0,Y0,X1,Y1")
    if edges and not (edges[2] - edges[0] >= 1 and edges[3] - edges[1] >= 1):
        raise InputError(
            f"The box {box} is empty. Give its left, top, right and bottom edges in pixels, not sizes or fractions."
        )
    label = None if mask_label is None else str(mask_label)
    return Location(path, center, edges, series_uid, pixel_mm, None if mask is None else Path(mask), label)


def default_case_id(location: Location, image: object) -> str:
    """The file's name, unless its header identifies the patient: such exports are often named after them."""
    name = _SUFFIX.sub("", location.image.resolve().name)
    if not (frame := getattr(image, "frame", None)):
        return name
    with frame.file.full_header() as header:
        is_identified = any(str(header.get(keyword) or "").strip("^ ") for keyword in _IDENTITY)
    place = digest(location.identity(frame.text("SOPInstanceUID")))
    return f"lesion-{place[:8]}" if is_identified else name


def _numbers(what: str, values: Sequence[float] | None, form: str) -> tuple[float, ...] | None:
    if values is None:
        return None
    count = form.count(",") + 1
    if len(values) != count or not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        raise InputError(f"The {what} is {values!r}. Give {count} numbers, {form}, with a point as the decimal mark.")
    return tuple(map(float, values))
