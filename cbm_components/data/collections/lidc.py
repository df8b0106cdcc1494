"""LIDC-IDRI's scans and annotations, turned into a manifest and a small volume around each nodule."""

import gzip
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy.interpolate import make_interp_spline

from cbm_components.data.collections.download import Download, Series
from cbm_components.data.collections.jobs import IMAGES, Job, Row, run_jobs
from cbm_components.data.collections.lidc_nodules import MEASURES, Nodule, read_nodules
from cbm_components.data.collections.lidc_split import TEST_PATIENTS
from cbm_components.data.collections.output import Prepared, write_output
from cbm_components.data.images import Volume, open_volume
from cbm_components.data.images.image import AIR_HU
from cbm_components.data.images.nifti import SWAP_RAS_AND_LPS
from cbm_components.data.manifest import CENTER, MANIFEST
from cbm_components.data.positions import locate_center, refuse_gaps
from cbm_components.data.table import read_table
from cbm_components.data.task.definition import shipped_task
from cbm_components.errors import InputError
from cbm_components.files import csv_text, write_text

RATINGS = "ratings.csv"
_SAME_SLICE_MM = 0.05

REACH_MM = 32  # from the center: the paper's 48 mm cube, and 8 mm to spare on every side
_EVEN_MM = 0.01
_FINE_STEP_MM = 0.125  # divides every step of LIDC-IDRI's unevenly spaced scans


def prepare_lidc(source: Path, out: Path) -> Prepared:
    """Write `manifest.csv`, a NIfTI volume for each nodule, `ratings.csv` and `exclusions.csv` into `out`."""
    download = Download(source)
    nodules = {nodule.case_id: nodule for nodule in read_nodules()}
    wanted = defaultdict(list)
    for nodule in nodules.values():
        if not nodule.reason_to_exclude:
            wanted[nodule.scan.series_uid].append(nodule)

    def find(folder: Path | None) -> tuple[list[Row], list[str]]:
        series, unreadable = download.find_series(folder)
        # Of a series that is there twice, such as a zip and its unpacked folder, the fuller copy is read.
        fullest = {item.uid: item for item in sorted(series, key=lambda item: len(item.names))}
        jobs = [_job(fullest[uid], found) for uid, found in wanted.items() if uid in fullest]
        cells = {row["case_id"]: row for rows in run_jobs("Cutting nodules", "scan", jobs, folder) for row in rows}
        return [_row(nodule, cells.get(case_id)) for case_id, nodule in nodules.items()], unreadable

    columns = ["case_id", "patient_id", *(["split"] if _takes_split(out / MANIFEST) else []), "image", *CENTER]
    columns += ["malignant", *shipped_task("lidc").concepts]
    prepared, rows = write_output("lidc", source, out, columns, find, also_written=[RATINGS])
    ratings = [_ratings(nodules[row["case_id"]]) for row in rows]
    write_text(out / RATINGS, csv_text(["case_id", "series_instance_uid", "annotation_ids", *MEASURES], ratings))
    return replace(prepared, off_scale=sum(nodules[row["case_id"]].off_scale for row in rows))


def _takes_split(manifest: Path) -> bool:
    """A manifest that was prepared with no split stays so, or the runs on it would have learned from its test rows."""
    with suppress(InputError):
        return not manifest.is_file() or "split" in read_table(manifest, "case_id").columns
    return True  # it is not ours, and `write_output` says so


def _row(nodule: Nodule, cells: Row | None) -> Row:
    names = {"case_id": nodule.case_id, "patient_id": nodule.scan.patient_id}
    if reason := nodule.reason_to_exclude:
        return {**names, "reason": reason, "by_rule": True}
    if cells is None:
        return {**names, "reason": f"It has no image: no file of series {nodule.scan.series_uid}.", "is_missing": True}
    return {**names, "split": "test" if nodule.scan.patient_id in TEST_PATIENTS else "train", **cells, **nodule.labels}


def _ratings(nodule: Nodule) -> Row:
    return {
        "case_id": nodule.case_id,
        "series_instance_uid": nodule.scan.series_uid,
        "annotation_ids": " ".join(map(str, nodule.annotation_ids)),
        **{name: median and round(median, 2) for name, median in nodule.medians.items()},
    }


def _job(series: Series, nodules: list[Nodule]) -> Job:
    centers = {nodule.case_id: nodule.center for nodule in nodules}
    return Job(series.uid, series.sources, partial(_cut_scan, series, nodules[0].scan.heights, centers), centers)


def _cut_scan(series: Series, heights: np.ndarray, centers: dict[str, tuple[float, float, float]]) -> list[Row]:
    def failure(case_id: str, error: InputError) -> Row:
        return {"case_id": case_id, "reason": f"{series.label} {error}"}

    try:
        volume = open_volume(series.place, series.uid)
    except InputError as error:
        return [failure(case_id, error) for case_id in centers]
    rows = []
    for case_id, center in centers.items():
        try:
            point = _patient_point(volume, heights, center)
            content = cut_nodule(volume, locate_center(volume, point))
        except InputError as error:
            rows.append(failure(case_id, error))
            continue
        position = {name: round(value, 3) + 0 for name, value in zip(CENTER, point, strict=True)}
        rows.append({"case_id": case_id, "image": f"{IMAGES}/{case_id}.nii.gz", "content": content, **position})
    return rows


def _patient_point(volume: Volume, annotated: np.ndarray, center: tuple[float, float, float]) -> tuple[float, ...]:
    """The center in LPS, once every slice that the readers saw around it is known to be there."""
    column, row, height = center
    heights = np.array([volume.to_patient([0, 0, position])[2] for position in volume.slice_positions])
    # Slices that are missing from a scan's end leave no gap, so only the annotations can tell.
    near = annotated[np.abs(annotated - height) <= REACH_MM]
    if (missing := near[np.abs(near[:, None] - heights).min(axis=1) > _SAME_SLICE_MM]).size:
        raise InputError(
            f"has {len(heights)} of the series' {len(annotated)} slices, and lacks {len(missing)} at the nodule, from "
            f"z = {missing[0]:g} to {missing[-1]:g} mm. Finish the download."
        )
    return tuple(volume.to_patient([column, row, volume.slice_positions[np.abs(heights - height).argmin()]]).tolist())


def cut_nodule(volume: Volume, center: np.ndarray) -> bytes:
    """A `.nii.gz` that gives the same crops as the whole scan, around grid coordinates that lie on a slice."""
    reach = REACH_MM / volume.spacing
    # At the scan's edge the block slides inward, since a 3D model refuses a volume thinner than its cube.
    low = np.maximum(np.minimum(volume.nearest_voxel(center) - reach, volume.last - 2 * reach), 0)
    high = np.minimum(low + 2 * reach, volume.last)
    start, stop = np.floor(volume.to_indices(low)).astype(int), np.ceil(volume.to_indices(high)).astype(int) + 1
    positions = volume.slice_positions[start[2] : stop[2]]
    refuse_gaps(volume, positions[0], positions[-1])
    voxels = volume.read(start, stop)

    even, step = np.linspace(positions[0], positions[-1], len(positions), retstep=True)
    if np.abs(positions - even).max() * volume.spacing[2] > _EVEN_MM:
        # NIfTI has one step an axis. Fine slices that include the scan's own interpolate just as those do.
        step = _FINE_STEP_MM / volume.spacing[2]
        first, last = np.rint((positions[[0, -1]] - center[2]) / step)
        even = center[2] + step * np.arange(first, last + 1)
        voxels = make_interp_spline(positions, voxels.clip(AIR_HU), k=1, axis=2)(even).astype(np.float32)

    block_to_grid = np.diag([1, 1, step if len(even) > 1 else 1, 1.0])
    block_to_grid[:3, 3] = [*start[:2], even[0] + center[2] - even[np.abs(even - center[2]).argmin()]]
    whole = voxels.astype(np.int16)
    image = nibabel.Nifti1Image(
        whole if np.array_equal(whole, voxels) else voxels, SWAP_RAS_AND_LPS @ volume.affine @ block_to_grid
    )
    image.header.set_xyzt_units("mm")
    return gzip.compress(image.to_bytes(), compresslevel=1, mtime=0)
