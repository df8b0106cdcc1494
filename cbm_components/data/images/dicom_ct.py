"""A CT or other volume from DICOM frames. Its geometry is what their headers state, and nothing else."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from cbm_components.data.images.dicom_frames import (
    Frame,
    image_series,
    keep_frames,
    only_series,
    other_modality,
    read_series,
)
from cbm_components.data.images.image import AIR_HU, Volume, require_size
from cbm_components.errors import InputError

_SAME_POSITION_MM = 0.01
_SAME_DIRECTION = 1e-3
_SAME_SPACING = 1e-3
_OFF_AXIS_MM = 0.2
_MOST_CHANGES_AN_ACQUISITION = 3  # where slabs overlap by a slice
_GAP_RATIO = 1.5
_WIDEST_USUAL_STEP_MM = 5
_SAME_IN_A_SERIES = ("SeriesNumber", "ImageType", "ConvolutionKernel", "SliceThickness")

# Images filed as CT that are no plain cross-sections.
# In each, first the terms of DICOM PS3.3 (C.8.2.1.1.1, C.8.16.1.4 and C.8.16.2.1.3), and then vendors' words.
_OTHER_KINDS = {
    "a projection": "MAXIMUM|MINIMUM|MAX_IP|MIN_IP|MIP|MIN ?IP|MAX ?IP|PROJECTION|PJN|RAYSUM",
    "a rendering": "VOLUME_RENDER|SURFACE_RENDER|CURVED_MPR|VRT|SSD|CPR|CURVED",
    "a subtraction or other calculated image": "SUBTRACTION|DIVISION|MULTIPLICATION|MASKED|STD_DEVIATION|T_TEST|Z_SCORE"
    "|SUB|SUBTRACTED",
    "a spectral or material map": "MAT_[A-Z_]+|EFF_ATOMIC_NUM|ELECTRON_DENSITY|VNC|VUE|IODINE|MATERIAL|Z_?EFF|GSI MD",
    "a perfusion map": "R?CBF|R?CBV|MTT|TTP|PERFUSION|TMAX|PBV",
}
_HOUNSFIELD_OR_UNSPECIFIED = re.compile(r"|H\.?U\.?|HOUN.*|US|UNSPECIFIED", re.IGNORECASE)
_THICKEST_SLICE_MM = 10


@dataclass(frozen=True)
class _Slice:
    frame: Frame
    position: np.ndarray
    directions: np.ndarray  # along a row, then down a column
    spacing: np.ndarray  # in the same order

    def is_parallel_to(self, other: "_Slice") -> bool:
        return bool(np.abs(self.directions - other.directions).max() < _SAME_DIRECTION)


def open_volume(path: Path, series_uid: str | None = None) -> Volume:
    series = read_series(path, series_uid)
    ct = {uid: frames for uid, frames in series.items() if frames[0].modality == "CT"}
    if not ct:
        raise other_modality(series, "CT")
    volumes = _cross_sections(ct, "CT slices")
    if not (sound := keep_frames(volumes, lambda frame: not _other_kind(frame))):
        kinds = sorted({_other_kind(frames[0]) for frames in volumes.values()})
        raise InputError(f"holds {' and '.join(kinds)}. Give the conventional CT series.")
    if len(sound) > 1 and all(len(frames) == 1 for frames in volumes.values()):
        return _rejoin([frame for (frame,) in sound.values()])
    return _stack(_parallel_slices(only_series(sound, "CT", _describe)))


def open_any_volume(path: Path, series_uid: str | None = None) -> Volume:
    volumes = _cross_sections(image_series(read_series(path, series_uid)), "grey slices")
    frames = only_series(volumes, "image", lambda frames: f"{frames[0].modality}, {_describe(frames)}")
    return _stack(_parallel_slices(frames))


def _cross_sections(series: dict[str, list[Frame]], wanted: str) -> dict[str, list[Frame]]:
    if not (scans := keep_frames(series, _is_cross_section)):
        raise InputError(f"holds only scouts or screen captures. Give the series of {wanted}.")
    # Beside a real series, a lone image is a scout or a dose report that does not say so.
    return {uid: frames for uid, frames in scans.items() if len(frames) > 1} or scans


def _rejoin(frames: list[Frame]) -> Volume:
    """Slices with a series UID each are one scan if they are alike and form an even stack."""
    placed = [frame for frame in frames if frame.text("ImagePositionPatient")]
    is_alike = len({tuple(map(frame.text, _SAME_IN_A_SERIES)) for frame in placed}) == 1
    references = len({frame.text("FrameOfReferenceUID") for frame in placed})
    if len(placed) > 2 and is_alike and references in (1, len(placed)):
        with suppress(InputError):
            volume = _stack(slices := _parallel_slices(placed))
            if volume.shape[2] == len(slices) and not volume.gaps and np.ptp(np.diff(volume.slice_positions)) < 0.1:
                return replace(volume, notes=("Every slice has its own series UID. They were read as one scan.",))
    raise InputError(
        f"holds {len(frames)} CT slices, each with its own SeriesInstanceUID, as some anonymizers leave them, and they "
        "do not form one even stack. Anonymize the scan again with one UID a series, or give the files of one scan."
    )


def _is_cross_section(frame: Frame) -> bool:
    is_capture = "Secondary Capture" in frame.sop_class.name and not frame.text("ImagePositionPatient")
    return frame.is_grey and not is_capture and "LOCALIZER" not in frame.text("ImageType")


def _describe(frames: list[Frame]) -> str:
    frame = frames[len(frames) // 2]
    parts = [f"{len(frames)} slices"]
    if (directions := frame.numbers("ImageOrientationPatient", 6)) is not None:
        parts.append(("sagittal", "coronal", "axial")[np.abs(np.cross(*directions.reshape(2, 3))).argmax()])
    if thickness := frame.number("SliceThickness", 0):
        parts.append(f"{thickness:g} mm thick")
    if kernel := frame.text("ConvolutionKernel"):
        parts.append(f"kernel {kernel}")
    return ", ".join(parts)


def _locate(frame: Frame) -> _Slice:
    def stated(keyword: str, count: int) -> np.ndarray:
        if (numbers := frame.numbers(keyword, count)) is None:
            raise InputError(f"{frame.subject}states no {keyword}, so its geometry is unknown. Export it again.")
        return numbers

    position = stated("ImagePositionPatient", 3)
    directions = stated("ImageOrientationPatient", 6).reshape(2, 3)
    spacing = stated("PixelSpacing", 2)[::-1]
    if spacing.min() <= 0 or np.abs(directions @ directions.T - np.eye(2)).max() > 0.01:
        raise InputError(
            f"{frame.subject}has the ImageOrientationPatient {directions.ravel().tolist()} and the PixelSpacing "
            f"{spacing[::-1].tolist()}, which describe no plane. Export it again."
        )
    return _Slice(frame, position, directions, spacing)


def _parallel_slices(frames: list[Frame]) -> list[_Slice]:
    """The slices of one size and orientation. A reformatted series often opens with one image in another plane."""
    slices = [_locate(frame) for frame in frames]
    usual = max(slices[:3], key=lambda candidate: sum(_is_like(item, candidate) for item in slices))
    stack = [item for item in slices if _is_like(item, usual)]
    others = [item for item in slices if not _is_like(item, usual)]
    if len(others) > 1 or (others and (len(stack) == 1 or others[0].is_parallel_to(usual))):
        raise InputError(
            f"{others[0].frame.subject}differs from the other slices in orientation, size or pixel spacing. "
            "Give the files of one reconstruction."
        )
    return stack


def _is_like(item: _Slice, other: _Slice) -> bool:
    same_spacing = np.abs(item.spacing / other.spacing - 1).max() < _SAME_SPACING
    return item.frame.shape == other.frame.shape and same_spacing and item.is_parallel_to(other)


def _in_order(slices: list[_Slice], normal: np.ndarray) -> list[_Slice]:
    """Sorted along the normal. Of several at one position, the lowest InstanceNumber is kept, as in pylidc."""
    places: dict[float, list[_Slice]] = defaultdict(list)
    place = -np.inf
    for item in sorted(slices, key=lambda item: item.position @ normal):
        if item.position @ normal - place > _SAME_POSITION_MM:
            place = item.position @ normal
        places[place].append(item)

    def precedence(item: _Slice) -> tuple[float, str, int]:
        return item.frame.number("InstanceNumber", np.inf), item.frame.text("SOPInstanceUID"), item.frame.index

    shared = [group for group in places.values() if len(group) > 1]
    repeated = sum(len(set(map(precedence, group))) > 1 for group in shared)  # copies of one file do not count
    if repeated > len(places) / 2:
        raise InputError(
            f"has several different slices at {repeated} of its {len(places)} positions, like a series of several "
            "phases. Give the files of one phase."
        )
    return [min(group, key=precedence) if len(group) > 1 else group[0] for group in places.values()]


def _stack(slices: list[_Slice]) -> Volume:
    normal = np.cross(*slices[0].directions)
    slices = _in_order(slices, normal)
    first, frames = slices[0], [item.frame for item in slices]
    shape = (*first.frame.shape[::-1], len(slices))
    require_size(shape, is_volume=True)
    if first.frame.modality == "CT":  # MRI interleaves its slices by design
        _refuse_interleaved(frames)

    offsets = np.array([item.position for item in slices]) - first.position
    thicknesses = np.array([frame.number("SliceThickness", 0) for frame in frames]).clip(_SAME_POSITION_MM)
    heights = offsets @ normal
    # With a tilted gantry the slices' origins run along a line that is not their normal.
    axis = offsets[-1] / heights[-1] if len(slices) > 1 else normal
    strays = np.linalg.norm(offsets - np.outer(heights, axis), axis=1)
    if strays.max() > _OFF_AXIS_MM:
        raise InputError(
            f"{frames[strays.argmax()].subject}lies {strays.max():.1f} mm off the line of the other slices. "
            "Give the files of one reconstruction."
        )
    step = np.quantile(np.diff(heights), 0.5, method="lower") if len(slices) > 1 else thicknesses[0]
    affine = np.eye(4)
    affine[:3] = np.column_stack([*(first.directions * first.spacing[:, None]), axis * step, first.position])
    return Volume(
        shape,
        affine,
        partial(_read, frames),
        slice_positions=heights / step,
        gaps=[(start / step, stop / step) for start, stop in _gaps(heights, thicknesses)],
        frames=frames,
        states_hounsfield=_states_hounsfield(frames),
    )


def _refuse_interleaved(frames: list[Frame]) -> None:
    """A step-and-shoot scan has many acquisitions too, but they follow one another."""
    acquisitions = [frame.text("AcquisitionNumber") for frame in frames]
    changes = sum(earlier != later for earlier, later in pairwise(acquisitions))
    if changes > _MOST_CHANGES_AN_ACQUISITION * len(set(acquisitions)):
        raise InputError(
            f"interleaves the slices of {len(set(acquisitions))} acquisitions, between which the patient may have "
            "moved. Give the files of one AcquisitionNumber."
        )


def _states_hounsfield(frames: list[Frame]) -> bool:
    silent = [frame for frame in frames if not frame.text("RescaleIntercept")]
    if 0 < len(silent) < len(frames):
        raise InputError(f"{silent[0].subject}states no RescaleIntercept, unlike the other slices. Export it again.")
    return not silent


def _gaps(heights: np.ndarray, thicknesses: np.ndarray) -> list[tuple[float, float]]:
    """Where two slices are much further apart than they are thick, and than the closest two."""
    steps = np.diff(heights)
    covered = np.maximum(thicknesses[:-1], thicknesses[1:]).clip(steps.min(initial=_WIDEST_USUAL_STEP_MM))
    return [
        (heights[index] + covered[index] / 2, heights[index + 1] - covered[index] / 2)
        for index in np.flatnonzero(steps > _GAP_RATIO * covered)
    ]


def _read(frames: list[Frame], window: tuple[slice, ...]) -> np.ndarray:
    columns, rows, planes = window
    decoded = (frame.decode((rows, columns)) for frame in frames[planes])
    empty = AIR_HU if frames[0].modality == "CT" else 0
    return np.stack([np.where(is_padding, empty, values).T for values, is_padding in decoded], axis=-1)


def _other_kind(frame: Frame) -> str:
    """What the frame is and which attribute says so, or blank for a slice that a model can read."""
    sop_class = frame.sop_class
    if sop_class.keyword and not re.search("CTImage|SecondaryCapture", sop_class.keyword):
        return f"no CT slice (its SOP class is {sop_class.name})"
    for keyword in ("ImageType", "FrameType", "VolumeBasedCalculationTechnique"):
        if kind := _kind_named(frame.text(keyword)):
            return kind.format(keyword)
    if not _HOUNSFIELD_OR_UNSPECIFIED.fullmatch(unit := frame.text("RescaleType")):
        return f"values in {unit:.16}, not Hounsfield units (RescaleType)"
    if (thickness := frame.number("SliceThickness", 0)) > _THICKEST_SLICE_MM:
        return f"slabs {thickness:g} mm thick, over the limit of {_THICKEST_SLICE_MM} mm (SliceThickness)"
    return ""


@lru_cache(256)
def _kind_named(text: str) -> str:
    for kind, terms in _OTHER_KINDS.items():
        if found := re.search(f"(?<![A-Z0-9])({terms})(?![A-Z0-9])", text.upper()):
            return f"{kind} (its {{}} says {found[0]})"
    return ""
