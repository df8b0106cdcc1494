"""DICOM frames, from single-frame and enhanced multi-frame files alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_modality_lut
from pydicom.tag import Tag
from pydicom.uid import UID

from cbm_components.data.images.dicom_files import MAX_FILES, DicomFile, find_dicom_files
from cbm_components.data.images.image import decoding, finite, require_size
from cbm_components.errors import InputError

# The functional group in which an enhanced file keeps each attribute.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    **dict.fromkeys(("WindowCenter", "WindowWidth", "VOILUTFunction"), "FrameVOILUTSequence"),
    "FrameType": "CTImageFrameTypeSequence",
    "VolumeBasedCalculationTechnique": "CTImageFrameTypeSequence",
}
# All that is read of a header here. Nothing in it names the patient.
_KEYWORDS = (
    *_GROUPS,
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "NumberOfFrames"),
    *("SOPClassUID", "FrameOfReferenceUID"),
    *("SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "InstanceNumber", "ImageType", "ConvolutionKernel"),
    *("Modality", "BodyPartExamined", "PresentationIntentType", "ViewPosition", "ImageLaterality", "Laterality"),
    *("Rows", "Columns", "PhotometricInterpretation", "PixelRepresentation", "ModalityLUTSequence"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit", "ImagerPixelSpacing", "BurnedInAnnotation"),
    *("AcquisitionNumber", "PresentationLUTShape", "VOILUTSequence", "BitsStored"),
    *("EstimatedRadiographicMagnificationFactor", "NominalScannedPixelSpacing", "PixelSpacingCalibrationType"),
    *("DistanceSourceToDetector", "DistanceSourceToPatient", "ViewCodeSequence"),
)
_TAGS = [Tag(keyword) for keyword in _KEYWORDS]
_PER_FRAME, _SHARED = Tag("PerFrameFunctionalGroupsSequence"), Tag("SharedFunctionalGroupsSequence")
_MOST_LISTED = 20
# By words in the names that DICOM PS3.6 gives the SOP classes.
_MODALITY_OF_CLASS = {
    "CT Image": "CT",
    "Mammography X-Ray": "MG",
    "Breast Tomosynthesis": "MG",
    "Breast Projection": "MG",
    "Digital X-Ray": "DX",
    "Computed Radiography": "CR",
    "MR Image": "MR",
    "PET Image": "PT",
    "Positron Emission": "PT",
    "Nuclear Medicine": "NM",
    "Ultrasound": "US",
    "Segmentation": "SEG",
    "RT Structure Set": "RTSTRUCT",
    "RT Dose": "RTDOSE",
}
_DRAWN_ON_IMAGES = {"SEG", "RTSTRUCT", "RTDOSE", "RTPLAN", "PR", "SR", "KO"}
_READERS = {"CT": "For a lung nodule in CT, use lidc.", "MG": "For a mammogram, use mass or calc."}


class MissingSeriesError(InputError):
    """The files hold no series of the UID that was asked for."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One plane of pixels, not yet decoded. `index` is its place in its file, from 0."""

    file: DicomFile
    header: Dataset
    index: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.Rows, self.header.Columns

    @property
    def subject(self) -> str:
        return self.file.subject(self.text("SeriesInstanceUID"))

    @cached_property
    def sop_class(self) -> UID:
        return UID(self.header.file_meta.get("MediaStorageSOPClassUID") or self.text("SOPClassUID"))

    @property
    def modality(self) -> str:
        """As stated, or else as the SOP class tells, or else blank."""
        return self.text("Modality") or next(
            (modality for words, modality in _MODALITY_OF_CLASS.items() if words in self.sop_class.name), ""
        )

    @property
    def is_grey(self) -> bool:
        return self.text("PhotometricInterpretation").startswith("MONOCHROME")

    def text(self, keyword: str) -> str:
        """An attribute as DICOM spells it, or blank."""
        return "\\".join(map(str, self._values(keyword))).strip()

    def numbers(self, keyword: str, count: int) -> np.ndarray | None:
        """An attribute's numbers, or None if it is absent or blank."""
        if not (values := self._values(keyword)):
            return None
        try:
            numbers = np.array(values, dtype=float)
        except (TypeError, ValueError):
            numbers = np.array([])
        if len(numbers) != count or not np.isfinite(numbers).all():
            wanted = f"{count} numbers" if count > 1 else "a number"
            raise InputError(f"{self.subject}has the {keyword} {values!s:.200}, not {wanted}. Export it again.")
        return numbers

    def number(self, keyword: str, default: float) -> float:
        numbers = self.numbers(keyword, 1)
        return default if numbers is None else float(numbers[0])

    def stored_values(self) -> np.ndarray:
        return self.file.read_pixels(self.index, self.header.file_meta.get("TransferSyntaxUID"))

    def decode(self, window: tuple[slice, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The rescaled values in `window`, by row and column, and which of them are only padding."""
        require_size(self.shape)
        with decoding(self.subject):
            stored = self.stored_values()[window]
            if self.header.get("ModalityLUTSequence"):
                return finite(apply_modality_lut(stored, self.header)), self._is_padding(stored)
            if not (slope := self.number("RescaleSlope", 1)):
                raise InputError(f"{self.subject}has a RescaleSlope of 0, which erases its pixels. Export it again.")
            values = stored.astype(np.float32)
            values *= slope
            values += self.number("RescaleIntercept", 0)
            return finite(values), self._is_padding(stored)

    def _is_padding(self, stored: np.ndarray) -> np.ndarray:
        limits = [*self._values("PixelPaddingValue"), *self._values("PixelPaddingRangeLimit")]
        if not limits:
            return np.zeros(stored.shape, dtype=bool)
        # Scanners write -2000 as 63536. Casting to a signed type undoes that.
        ends = np.array(limits).astype(np.int16 if stored.dtype.kind == "i" else np.uint16)
        return (stored >= ends.min()) & (stored <= ends.max())

    def _values(self, keyword: str) -> list[Any]:
        with decoding(self.file.subject()):
            value = self._holder(keyword).get(keyword)
        if isinstance(value, MultiValue | list):
            return list(value)
        return [] if value is None or value == "" else [value]

    def _holder(self, keyword: str) -> Dataset:
        if group := _GROUPS.get(keyword):
            for tag, index in ((_PER_FRAME, self.index), (_SHARED, 0)):
                if tag in self.header and (items := self.header[tag].value) and items[index].get(group):
                    return items[index].get(group)[0]
        return self.header


def frames_of(file: DicomFile) -> list[Frame]:
    """A file's frames. A report or a DICOMDIR has none."""
    first = Frame(file, file.read_header(_TAGS))
    if not (first.number("Rows", 0) and first.number("Columns", 0)):
        if "Image Storage" in first.sop_class.name or not first.sop_class:
            raise InputError(f"{first.subject}ends before its pixels. Copy it again, or remove it.")
        return []
    count = int(first.number("NumberOfFrames", 1)) or 1
    if count > MAX_FILES:
        raise InputError(f"{first.subject}has {count:,} frames, over the limit of {MAX_FILES:,}. Export fewer.")
    return [Frame(file, first.header, index) for index in range(count)]


def read_series(path: Path, series_uid: str | None) -> dict[str, list[Frame]]:
    """The frames at `path` by their series, or only those of `series_uid`."""
    series: dict[str, list[Frame]] = defaultdict(list)
    for file in (files := find_dicom_files(path)):
        if frames := frames_of(file):
            series[frames[0].text("SeriesInstanceUID")] += frames
    if not series and files:
        found = Frame(files[0], files[0].read_header(_TAGS)).sop_class.name
        raise InputError(f"holds no DICOM image, but {found}. Give the images that it refers to.")
    if not series:
        raise InputError(
            "holds no DICOM image, the only kind that is read from a folder or zip. "
            "Give any other image's own file, unpacked."
        )
    if series_uid is None:
        return series
    if series_uid not in series:
        raise MissingSeriesError(f"has no series {series_uid!r}. {_choices(series, _describe_briefly)}")
    return {series_uid: series[series_uid]}


def keep_frames(series: dict[str, list[Frame]], fits: Callable[[Frame], bool]) -> dict[str, list[Frame]]:
    return {name: kept for name, frames in series.items() if (kept := list(filter(fits, frames)))}


def image_series(series: dict[str, list[Frame]]) -> dict[str, list[Frame]]:
    """Without those that are drawn on images, such as a segmentation."""
    if not (images := keep_frames(series, lambda frame: frame.modality not in _DRAWN_ON_IMAGES)):
        raise other_modality(series, "images")
    return images


def only_series(series: Mapping[str, list[Frame]], kind: str, describe: Callable[[list[Frame]], str]) -> list[Frame]:
    """The one series that fits, or else a refusal that lists them."""
    if len(series) > 1:
        raise InputError(f"holds {len(series)} {kind} series. {_choices(series, describe)}")
    return next(iter(series.values()))


def other_modality(series: Mapping[str, Sequence[Frame]], wanted: str) -> InputError:
    """The refusal of series of which none is `wanted`, such as "CT" or "mammograms", with the remedy that fits them."""
    found = {frames[0].modality for frames in series.values()}
    names = ", ".join(sorted(modality or "blank" for modality in found))
    parts = sorted({frames[0].text("BodyPartExamined") for frames in series.values()} - {""})
    if found <= _DRAWN_ON_IMAGES:
        remedy = "Give the images that it refers to."
    else:
        remedy = next((advice for modality, advice in _READERS.items() if modality in found), f"Give {wanted}.")
    return InputError(
        f"has the modality {names}{''.join(f' ({part})' for part in parts)}, and this model reads {wanted}. {remedy}"
    )


def _describe_briefly(frames: list[Frame]) -> str:
    return f"{frames[0].modality}, {len(frames)} images"


def _choices(series: Mapping[str, list[Frame]], describe: Callable[[list[Frame]], str]) -> str:
    # SeriesDescription would help, but it is free text and may name the patient.
    lines = [
        f"{uid}  (series {frames[0].text('SeriesNumber') or 'with no number'}: {describe(frames)})"
        for uid, frames in list(series.items())[:_MOST_LISTED]
    ]
    more = [f"and {len(series) - _MOST_LISTED} more"] if len(series) > _MOST_LISTED else []
    return "\n    ".join(["Pick one with --series, or with series_uid in a manifest:", *lines, *more])
