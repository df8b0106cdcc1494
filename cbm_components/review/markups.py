"""Lesions as 3D Slicer's markups, by its schema 1.0.3. `cbm import` reads them back."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from cbm_components.data.manifest import Lesion
from cbm_components.files import json_text, write_text
from cbm_components.review.places import bare_name

SUFFIX = ".mrk.json"

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def markups_text(lesions: Iterable[Lesion], descriptions: Mapping[str, str]) -> str:
    """A list of points, each at a lesion's center and with its `case_id` as the label."""
    points = [
        {
            "id": str(number),
            "label": lesion.case_id,
            "description": descriptions[lesion.case_id],
            "position": lesion.center,
            "positionStatus": "defined",
        }
        for number, lesion in enumerate(lesions, 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    return json_text({"@schema": _SCHEMA, "markups": [{**markup, "display": {"pointLabelsVisibility": True}}]})


def write_markups(folder: Path, lesions: Iterable[Lesion], descriptions: Mapping[str, str]) -> None:
    """A file for each scan, under its name and laid out as the scans are."""
    by_scan = defaultdict(list)
    for lesion in lesions:
        if lesion.center:
            scan = Path(os.path.abspath(lesion.image))  # noqa: PTH100  # a link keeps its own name
            by_scan[Path(*scan.parts[1:-1], bare_name(scan.name) + SUFFIX)].append(lesion)
    shared = os.path.commonpath([path.parent for path in by_scan]) if by_scan else ""
    for path, found in by_scan.items():
        write_text(folder / path.relative_to(shared), markups_text(found, descriptions))
