"""LIDC-IDRI's nodules, and the labels that the paper draws from their ratings."""

import statistics
from collections import Counter
from dataclasses import dataclass

from cbm_components.data.collections.lidc_annotations import SCALES, Annotation, Scan, read_scans
from cbm_components.data.collections.lidc_grouping import READERS, centroid, group_annotations
from cbm_components.data.task.definition import shipped_task

MEASURES = (*SCALES, "diameter_mm")


@dataclass(frozen=True)
class Nodule:
    """A group of annotations.

    Attributes:
        center: Its column, its row, and the z of its nearest slice in millimeters.
        medians: Of each of `MEASURES`, or None if no reader gave a rating on its scale.
        off_scale: How many of its ratings were taken as unknown.
    """

    case_id: str
    scan: Scan
    annotation_ids: list[int]
    center: tuple[float, float, float]
    medians: dict[str, float | None]
    off_scale: int

    @property
    def labels(self) -> dict[str, float | None]:
        cells = {f"median_{name}": "" if median is None else repr(median) for name, median in self.medians.items()}
        return shipped_task("lidc").labels(cells)

    @property
    def reason_to_exclude(self) -> str | None:
        if len(self.annotation_ids) > READERS:
            return (
                f"It joins {len(self.annotation_ids)} outlines from at most {READERS} readers, who disagree on how "
                f"many nodules it is (pylidc's annotations {' '.join(map(str, self.annotation_ids))})."
            )
        if self.medians["malignancy"] is None:
            return "It has no malignancy rating from 1 to 5."
        if self.labels["malignant"] is None:
            return f"Its median malignancy is {self.medians['malignancy']:g}: the readers were undecided."
        return None


def read_nodules() -> list[Nodule]:
    """Every nodule, by patient. A patient's are numbered from 0, and on through a second scan."""
    nodules = []
    counts: Counter[str] = Counter()
    for scan in sorted(read_scans(), key=lambda scan: scan.patient_id):
        for group in group_annotations(scan):
            nodules.append(_nodule(f"{scan.patient_id}_{counts[scan.patient_id]}", scan, group))
            counts[scan.patient_id] += 1
    return nodules


def _nodule(case_id: str, scan: Scan, group: list[Annotation]) -> Nodule:
    values: dict[str, list[float]] = {
        name: [annotation.ratings[name] for annotation in group if name in annotation.ratings] for name in SCALES
    }
    values["diameter_mm"] = [annotation.diameter_pixels * scan.pixel_spacing for annotation in group]
    column, row, plane = centroid(group).tolist()
    return Nodule(
        case_id,
        scan,
        [annotation.id for annotation in group],
        (column, row, float(scan.heights[round(plane)])),
        {name: float(statistics.median(known)) if known else None for name, known in values.items()},
        sum(len(SCALES) - len(annotation.ratings) for annotation in group),
    )
