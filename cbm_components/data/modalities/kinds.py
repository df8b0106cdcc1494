"""What sort of image a crop came from. A trained model records the sorts that it has seen, and refuses any other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cbm_components.data.images.dicom_frames import Frame

GREY, COLOR = "grey", "color"
# Such as a grey scan with a colored logo, or a colorless lesion in a photograph. It suits a model of either sort.
GREY_LESION = "grey at the lesion"
HOUNSFIELD, OTHER_VALUES = "Hounsfield", "other"

_UNSPECIFIC_MODALITIES = ("OT", "SC")  # what converters write
_WORDS = {
    GREY: "grey pictures",
    COLOR: "color pictures",
    HOUNSFIELD: "CT scans (in Hounsfield units)",
    OTHER_VALUES: "scans that are not CT",
}


class ImageKind(NamedTuple):
    """Each is blank where the image does not tell, or where the `Modality` takes only one sort anyway.

    Attributes:
        modality: As a DICOM header states it, such as MR.
        color: Of a picture.
        values: Of a scan: whether they are Hounsfield units, which tells CT from the rest in any file format.
    """

    modality: str = ""
    color: str = ""
    values: str = ""


def stated_modality(frame: Frame | None) -> str:
    return "" if frame is None or frame.modality in _UNSPECIFIC_MODALITIES else frame.modality


def kinds_seen(kinds: Iterable[ImageKind]) -> dict[str, list[str]]:
    """By each field that any of them fills, its values."""
    plain = {kind._replace(color=GREY) if kind.color == GREY_LESION else kind for kind in kinds}
    seen = {field: sorted({getattr(kind, field) for kind in plain} - {""}) for field in ImageKind._fields}
    return {field: values for field, values in seen.items() if values}


def mismatch(kind: ImageKind, seen: Mapping[str, Sequence[str]]) -> tuple[str, str] | None:
    """In words, the sort that was seen and the sort that `kind` is, if they differ."""
    for field, value in kind._asdict().items():
        if value not in ("", GREY_LESION) and value not in seen.get(field, [value]):
            return " and ".join(map(_in_words, seen[field])), _in_words(value)
    return None


def _in_words(value: str) -> str:
    return _WORDS.get(value, f"{value} images")
