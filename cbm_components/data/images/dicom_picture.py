"""One picture of any modality from DICOM, in grey or in color."""

from dataclasses import replace
from pathlib import Path

from pydicom.pixels import apply_color_lut

from cbm_components.data.images.dicom_frames import Frame, image_series, only_series, read_series
from cbm_components.data.images.dicom_mammogram import decode_grey, describe_picture, only_picture
from cbm_components.data.images.image import Picture, decoding, require_size
from cbm_components.data.images.plain_pictures import from_samples
from cbm_components.errors import InputError

# pydicom turns each of these into RGB.
_OF_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def read_picture(path: Path, series_uid: str | None = None) -> Picture:
    frames = only_series(image_series(read_series(path, series_uid)), "image", describe_picture)
    if (count := max(frame.index for frame in frames) + 1) > 1:
        raise InputError(f"holds a loop or stack of {count} frames. Export the one frame that shows the lesion.")
    return _decode(frames[0]) if len(frames) == 1 else only_picture(frames, _decode)


def _decode(frame: Frame) -> Picture:
    if frame.is_grey:
        return Picture(decode_grey(frame), frame=frame)
    if (stored_as := frame.text("PhotometricInterpretation")) not in (*_OF_THREE_SAMPLES, "PALETTE COLOR"):
        raise InputError(f"{frame.subject}has the PhotometricInterpretation {stored_as!r}. Export it again as RGB.")
    require_size(frame.shape)
    with decoding(frame.subject):
        samples = frame.stored_values()
        if stored_as in _OF_THREE_SAMPLES:
            white = 2 ** frame.number("BitsStored", 8) - 1
        else:
            with frame.file.full_header() as header:
                samples, white = apply_color_lut(samples, header), None
        return replace(from_samples(samples, white=white), frame=frame)
