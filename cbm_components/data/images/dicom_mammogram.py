"""A mammogram, or a crop of one, from DICOM frames."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from cbm_components.data.images.dicom_frames import Frame, modalities, only_series, read_series
from cbm_components.data.images.image import Picture, detector_pixel_mm
from cbm_components.errors import InputError

# Scanned film and converted pictures are often filed under these.
_RADIOGRAPHS = ("RG", "CR", "DX", "OT", "SC", "")


def read_picture(path: Path, series_uid: str | None = None) -> Picture:
    series = read_series(path, series_uid)
    found = {uid: kept for uid, frames in series.items() if (kept := list(filter(_may_be_breast, frames)))}
    if not any(frame.is_grey for frames in series.values() for frame in frames):
        raise InputError("is stored in color, like a screen capture. Give the original grey mammogram.")
    if not found:
        parts = sorted({frames[0].text("BodyPartExamined") for frames in series.values()} - {""})
        raise InputError(
            f"has the modality {modalities(series)}{''.join(f' ({part})' for part in parts)}, and this model reads "
            "grey mammograms. For a lung nodule in CT, use lidc."
        )
    frames = only_series(found, "mammography", _describe)
    if any(frame.index for frame in frames):
        raise InputError("has several frames, like tomosynthesis. Give the 2D mammogram.")
    return decode_picture(frames[0]) if len(frames) == 1 else _only_grey_picture(frames)


def decode_picture(frame: Frame) -> Picture:
    """The frame with calcium bright and padding dark. No display window is applied, since that would clip it."""
    pixels, is_padding = frame.decode()
    if frame.text("PhotometricInterpretation") == "MONOCHROME1":
        np.negative(pixels, out=pixels)
    if is_padding.any() and not is_padding.all():
        pixels[is_padding] = pixels.min(where=~is_padding, initial=np.inf)
    warnings = []
    if frame.text("Modality") != "MG" and not frame.text("BodyPartExamined"):
        warnings.append(f"The file does not say that it is a mammogram: its modality is {frame.text('Modality')!r}.")
    if frame.text("PresentationIntentType") == "FOR PROCESSING":
        warnings.append("The file holds raw detector values (FOR PROCESSING). Prefer its FOR PRESENTATION twin.")
    if (frame.text("PhotometricInterpretation"), frame.text("PresentationLUTShape")) == ("MONOCHROME2", "INVERSE"):
        warnings.append("The file says both MONOCHROME2 and INVERSE, so it may have been read as its own negative.")
    pixel_mm = None
    with suppress(InputError):  # a malformed spacing is as good as none
        pixel_mm = detector_pixel_mm(*(spacing[0] for spacing in stated_spacings(frame)))
    return Picture(pixels, frame=frame, warnings=tuple(warnings), pixel_mm=pixel_mm)


def stated_spacings(frame: Frame) -> list[np.ndarray]:
    spacings = (frame.numbers(keyword, 2) for keyword in ("PixelSpacing", "ImagerPixelSpacing"))
    return [spacing for spacing in spacings if spacing is not None]


def is_mask(pixels: np.ndarray) -> bool:
    """Whether a picture has no more than two values."""
    return bool(((pixels == pixels.min()) | (pixels == pixels.max())).all())


def _may_be_breast(frame: Frame) -> bool:
    modality, part = frame.text("Modality"), frame.text("BodyPartExamined").upper()
    return frame.is_grey and (modality == "MG" or (modality in _RADIOGRAPHS and (not part or "BREAST" in part)))


def _describe(frames: list[Frame]) -> str:
    frame = frames[0]
    view = (frame.text("ImageLaterality") or frame.text("Laterality"), frame.text("ViewPosition"))
    size = f"{frame.shape[1]} by {frame.shape[0]} pixels"
    return ", ".join(filter(None, [" ".join(view).strip(), size, frame.text("PresentationIntentType").lower()]))


def _only_grey_picture(frames: list[Frame]) -> Picture:
    """Tell a picture from its masks by content, since their names and order do not."""
    pictures = (picture for picture in map(decode_picture, frames) if not is_mask(picture.pixels))
    first = next(pictures, None)
    if first is None:
        raise InputError("holds only masks, with two values each. Give the mammogram or its crop.")
    if any(not np.array_equal(first.pixels, other.pixels) for other in pictures):
        listed = "".join(f"\n    {frame.file.base_name}  ({_describe([frame])})" for frame in frames[:20])
        raise InputError(f"holds several pictures in one series. Give the one file that shows the lesion:{listed}")
    return first
