"""A mammogram, or a crop of one, from DICOM frames: its kind, its grey values and the size of its pixels."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from scipy.special import expit

from cbm_components.data.images.dicom_frames import Frame, keep_frames, only_series, other_modality, read_series
from cbm_components.data.images.image import Picture, decoding, detector_pixel_mm, is_mask
from cbm_components.errors import InputError

# Scanned film and converted pictures are often filed under these.
_RADIOGRAPHS = ("RG", "CR", "DX", "OT", "SC", "")
# The terms of ImageType: those of PS3.3 C.8.11.7.1.4 and C.8.21.1.1.1, and vendors' own.
_SYNTHETIC = "GENERATED_2D"
_OF_CONTRAST = {"SUBTRACTION", "ADDITION", "RECOMBINED", "HIGH_ENERGY"}
_OF_TOMOSYNTHESIS = {
    "a tomosynthesis projection": {"TOMO_PROJ", "PROJECTION"},
    "a slab or maximum intensity projection": {"MAXIMUM", "MEAN", "MIP", "MAX_IP", "SLAB"},
    "a tomosynthesis slice": {"TOMOSYNTHESIS", "TOMO", "TOMO_SCOUT", "VOLUME"},
}
_TOMOSYNTHESIS_CLASSES = (
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
    uid.XRay3DAngiographicImageStorage,
)

_MAGNIFICATION_CODES = ("399163009", "R-102D6")  # in SNOMED CT, and as older files have it
_MOST_IN_CONTACT = 1.2  # a breast on the detector's cover is enlarged by up to 1.1, and on a stand by 1.4 or more


def read_picture(path: Path, series_uid: str | None = None) -> Picture:
    series = read_series(path, series_uid)
    found = keep_frames(series, _may_be_breast)
    if not any(frame.is_grey for frames in series.values() for frame in frames):
        raise InputError("is stored in color, like a screen capture. Give the original grey mammogram.")
    if not found:
        raise other_modality(series, "mammograms")
    if not (plain := keep_frames(found, lambda frame: not _other_kind(frame))):
        kind = _other_kind(next(iter(found.values()))[0])
        raise InputError(f"is {kind}, and this model reads plain mammograms. Give the 2D mammogram of that view.")
    frames = only_series(plain, "mammography", describe_picture)
    return decode_picture(frames[0]) if len(frames) == 1 else only_picture(frames, decode_picture)


def decode_grey(frame: Frame) -> np.ndarray:
    """A grey frame as it is meant to be seen, with white high and padding dark."""
    pixels, is_padding = frame.decode()
    pixels = _apply_curve(pixels, frame)
    if frame.text("PhotometricInterpretation") == "MONOCHROME1":
        np.negative(pixels, out=pixels)
    if is_padding.any() and not is_padding.all():
        pixels[is_padding] = pixels.min(where=~is_padding, initial=np.inf)
    return pixels


def decode_picture(frame: Frame) -> Picture:
    """The frame as a mammogram, with calcium bright."""
    pixels, warnings = decode_grey(frame), []
    if frame.modality != "MG" and not frame.text("BodyPartExamined"):
        warnings.append(f"The file does not say that it is a mammogram: its modality is {frame.modality!r}.")
    if frame.text("PresentationIntentType") == "FOR PROCESSING":
        warnings.append("The file holds raw detector values (FOR PROCESSING). Prefer its FOR PRESENTATION twin.")
    if (frame.text("PhotometricInterpretation"), frame.text("PresentationLUTShape")) == ("MONOCHROME2", "INVERSE"):
        warnings.append("The file says both MONOCHROME2 and INVERSE, so it may have been read as its own negative.")
    if _SYNTHETIC in _image_type(frame):
        warnings.append("The picture is a synthetic 2D view, computed from tomosynthesis. Prefer a true 2D mammogram.")
    spacing = spacing_in_breast(frame)
    pixel_mm = None if spacing is None else detector_pixel_mm(spacing[1])
    return Picture(pixels, frame=frame, warnings=tuple(warnings), pixel_mm=pixel_mm)


def _image_type(frame: Frame) -> set[str]:
    return {term.strip() for term in frame.text("ImageType").upper().split("\\")}


def _other_kind(frame: Frame) -> str | None:
    """What a picture of a breast is, if it is neither a 2D mammogram nor a synthetic one."""
    terms, stated = _image_type(frame), f"(ImageType {frame.text('ImageType')})"
    if terms & _OF_CONTRAST:
        return f"a recombined or high-energy image of contrast-enhanced mammography {stated}"
    if frame.number("NumberOfFrames", 1) > 1:
        return "a stack of frames, like tomosynthesis"
    if _SYNTHETIC in terms:
        return None
    if kind := next((kind for kind, signs in _OF_TOMOSYNTHESIS.items() if terms & signs), None):
        return f"{kind} {stated}"
    return f"a frame of tomosynthesis ({frame.sop_class.name})" if frame.sop_class in _TOMOSYNTHESIS_CLASSES else None


def _may_be_breast(frame: Frame) -> bool:
    modality, part = frame.modality, frame.text("BodyPartExamined").upper()
    return frame.is_grey and (modality == "MG" or (modality in _RADIOGRAPHS and (not part or "BREAST" in part)))


def describe_picture(frames: list[Frame]) -> str:
    frame = frames[0]
    view = (frame.text("ImageLaterality") or frame.text("Laterality"), frame.text("ViewPosition"))
    size = f"{frame.shape[1]} by {frame.shape[0]} pixels"
    intent = "synthetic" if _SYNTHETIC in _image_type(frame) else frame.text("PresentationIntentType").lower()
    return ", ".join(filter(None, [" ".join(view).strip(), size, intent]))


def only_picture(frames: list[Frame], decode: Callable[[Frame], Picture]) -> Picture:
    """Tell a picture from its masks by content, since their names and order do not."""
    pictures = (picture for picture in map(decode, frames) if picture.rgb is not None or not is_mask(picture.pixels))
    first = next(pictures, None)
    if first is None:
        raise InputError("holds only masks, with two values each. Give the picture or its crop.")
    if any(not np.array_equal(first.pixels, other.pixels) for other in pictures):
        listed = "".join(f"\n    {frame.file.base_name}  ({describe_picture([frame])})" for frame in frames[:20])
        raise InputError(f"holds several pictures in one series. Give the one file that shows the lesion:{listed}")
    return first


def _apply_curve(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    """`pixels` through the first VOI LUT, or else a sigmoid window (PS3.3 C.11.2). A linear one would only clip."""
    with decoding(f"{frame.subject}has a VOI LUT that "):
        if tables := frame.header.get("VOILUTSequence"):
            return _look_up(pixels, tables[0], is_little_endian=frame.header.original_encoding[1] is not False)
    if frame.text("VOILUTFunction").upper() != "SIGMOID":
        return pixels
    center, width = (_first_number(frame, keyword) for keyword in ("WindowCenter", "WindowWidth"))
    if center is None and width is None:
        return pixels
    if center is None or width is None or width <= 0:
        raise InputError(
            f"{frame.subject}has a SIGMOID window with the center {center} and the width {width}, so its grey values "
            "are unknown. Export it again."
        )
    return expit((pixels - center) * (4 / width))


def _first_number(frame: Frame, keyword: str) -> float | None:
    numbers = frame.numbers(keyword, frame.text(keyword).count("\\") + 1)
    return None if numbers is None else float(numbers[0])


def _look_up(pixels: np.ndarray, table: Dataset, *, is_little_endian: bool) -> np.ndarray:
    # pydicom's apply_voi wraps the index of an 8-bit table at 256, and takes no rescaled values.
    count, first, _ = table.LUTDescriptor
    count, entries = count % 2**16 or 2**16, table.LUTData
    if isinstance(entries, bytes):
        entries = np.frombuffer(entries, "u1" if len(entries) <= count + 1 else "<u2" if is_little_endian else ">u2")
    if len(entries) < count:
        raise ValueError(f"it has {len(entries)} of its {count} entries")
    return np.asarray(entries, dtype=np.float32)[(pixels - first).round().clip(0, count - 1).astype(np.uint16)]


def spacing_in_breast(frame: Frame) -> np.ndarray | None:
    """The millimeters between rows and between columns (PS3.3 10.7), or None where the header leaves them open."""
    stated, *at_detector = _spacings(frame)
    uncorrected = [spacing for spacing in at_detector if spacing is not None]
    factor = _magnification(frame)
    if stated is not None and not any(np.allclose(stated, spacing, rtol=0.005) for spacing in uncorrected):
        is_calibrated = uncorrected or frame.text("PixelSpacingCalibrationType")
        # Alone, it may or may not be corrected, which matters only in a magnification view.
        return stated if is_calibrated or not is_magnified(frame) else None
    if not uncorrected or (is_magnified(frame) and factor <= _MOST_IN_CONTACT):
        return None
    return (uncorrected[0] if stated is None else stated) / factor


def stated_spacing(frame: Frame | None) -> np.ndarray | None:
    """The same, in whichever plane the header gives them."""
    return next((spacing for spacing in _spacings(frame) if spacing is not None), None) if frame else None


def is_magnified(frame: Frame) -> bool:
    with decoding(frame.subject):
        views = frame.header.get("ViewCodeSequence") or ()
        codes = [item.get("CodeValue") for view in views for item in view.get("ViewModifierCodeSequence") or ()]
    return _magnification(frame) > _MOST_IN_CONTACT or any(code in _MAGNIFICATION_CODES for code in codes)


def _magnification(frame: Frame) -> float:
    with suppress(InputError):  # a malformed number is as good as none
        if (factor := frame.number("EstimatedRadiographicMagnificationFactor", 0)) > 1:
            return factor
    with suppress(InputError):
        if (to_patient := frame.number("DistanceSourceToPatient", 0)) > 0:
            return max(1, frame.number("DistanceSourceToDetector", 0) / to_patient)
    return 1


def _spacings(frame: Frame) -> list[np.ndarray | None]:
    return [_spacing(frame, name) for name in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")]


def _spacing(frame: Frame, keyword: str) -> np.ndarray | None:
    with suppress(InputError):
        spacing = frame.numbers(keyword, 2)
        # Converters write 1 where they know none.
        if spacing is not None and spacing.min() > 0 and (spacing != 1).any():
            return spacing
    return None
