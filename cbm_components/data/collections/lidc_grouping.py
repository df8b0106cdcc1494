"""Which annotations of a scan outline the same nodule. The groups and their order are pylidc's."""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cbm_components.data.collections.lidc_annotations import Annotation, Scan

READERS = 4
_SHRINK = 0.9
_LEAST_TOLERANCE = 0.1


def group_annotations(scan: Scan) -> list[list[Annotation]]:
    """Join outlines that come within a tolerance, which shrinks until no group has more outlines than readers.

    Outlines that touch cannot be parted, so a few groups stay larger. As in pylidc, distances are in voxels although
    the tolerance starts at the slice thickness in millimeters. The groups are ordered from foot to head.
    """
    if not scan.annotations:
        return []
    tolerance = scan.slice_thickness
    distances = _distances(scan.annotations, tolerance)
    count, labels = connected_components(distances <= tolerance, directed=False)
    while np.bincount(labels).max() > READERS and (tolerance := tolerance * _SHRINK) >= _LEAST_TOLERANCE:
        count, labels = connected_components(distances <= tolerance, directed=False)
    groups = [[scan.annotations[index] for index in np.flatnonzero(labels == label)] for label in range(count)]
    return sorted(groups, key=lambda group: centroid(group)[2])


def centroid(group: list[Annotation]) -> np.ndarray:
    """The column, row and slice of a nodule's center, with each outline counting the same."""
    return np.mean([annotation.points.mean(axis=0) for annotation in group], axis=0)


def _distances(annotations: list[Annotation], reach: float) -> np.ndarray:
    """The least distance between each pair of outlines, or infinity where their boxes are beyond `reach`."""
    trees = [KDTree(annotation.points) for annotation in annotations]
    distances = np.full((len(trees), len(trees)), np.inf)
    for (row, first), (column, second) in combinations(enumerate(trees), 2):
        if np.maximum(first.mins - second.maxes, second.mins - first.maxes).max() <= reach:
            distances[row, column] = first.query(second.data, distance_upper_bound=reach + 1)[0].min()
    return distances
