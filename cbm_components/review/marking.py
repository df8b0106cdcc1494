"""A reader's click or box, checked before it becomes a lesion's place."""

from collections.abc import Sequence

import numpy as np

from cbm_components.data.images import Volume, naming
from cbm_components.data.manifest import Lesion
from cbm_components.errors import ConflictError, InputError
from cbm_components.review.places import is_near, moved_to
from cbm_components.review.workspace import Workspace

_LEAST_BOX_PIXELS = 4


def place_on(
    workspace: Workspace, name: str, center: Sequence[float] | None = None, box: Sequence[float] | None = None
) -> Lesion:
    """A row or an image of the datastore at another position, if the model can cut a crop there."""
    if (center is None) == (box is None):
        raise InputError("Give either a center, for a scan, or a box, for a picture.")
    if box and min(box[2] - box[0], box[3] - box[1]) < _LEAST_BOX_PIXELS:
        raise InputError(f"The box is under {_LEAST_BOX_PIXELS} pixels wide or high. Drag from corner to corner.")
    position = {key: one and [round(float(x), 2) + 0 for x in one] for key, one in (("center", center), ("box", box))}
    place = moved_to(workspace.cohort.find(name), position)
    with naming(place.image):
        workspace.images.crop(place)
    return place


def place_of_clicks(workspace: Workspace, name: str, clicks: Sequence[Sequence[float]]) -> Lesion:
    """From voxel indices, as MONAI Label's viewers send them: in a scan the last click, in a picture the box of all."""
    row = workspace.cohort.find(name)
    with naming(row.image):
        image = workspace.images.open(row.image, row.series_uid)
        is_scan = isinstance(image, Volume)
        shape = image.shape if is_scan else image.pixels.shape[::-1]
        points = np.array([click[: len(shape)] for click in clicks if len(click) >= len(shape)])
        if len(points) < len(clicks) or not ((points >= -0.5) & (points <= np.array(shape) - 0.5)).all():
            raise InputError(f"has the shape {shape}, which leaves out a click of {clicks!s:.200}. Give voxel indices.")
    if is_scan:
        column, line, plane = points[-1]
        height = np.interp(plane, np.arange(shape[2]), image.slice_positions)
        return place_on(workspace, name, center=image.to_patient([column, line, height]).tolist())
    if len(points) < 2:
        raise InputError("A lesion in a picture needs a box. Click two of its opposite corners, or send a roi.")
    return place_on(workspace, name, box=[*points.min(axis=0).tolist(), *(points.max(axis=0) + 1).tolist()])


def add_lesion(workspace: Workspace, place: Lesion, reader: str) -> str:
    """Whoever has seen answers for a lesion next to it has seen them for this one."""
    sights = workspace.annotations.sights
    near = [one.case_id for one in workspace.places.on_image(place) if is_near(one, place)]
    case_id = workspace.places.add(place, reader)
    for other in near:
        for name, shown in sights.of(other):
            sights.note(case_id, name, shown)
    return workspace.cohort.case_of(case_id)


def move_lesion(workspace: Workspace, place: Lesion, reader: str) -> None:
    """Its answers go with it, so it must stay the lesion that they were given for."""
    lesion = workspace.cohort[place.case_id]
    _spare_the_study(workspace, lesion.case_id, reader)
    if workspace.annotations.reviews(lesion.case_id) and not is_near(lesion, place):
        raise ConflictError(
            f"{lesion.case_id} has answers, which were not given for that place. Add a lesion there, and mark this one "
            "as no lesion if it is none."
        )
    workspace.places.move(place, reader)


def set_no_lesion(workspace: Workspace, name: str, is_none: bool, reader: str) -> None:
    cohort, row = workspace.cohort, workspace.cohort.find(name)
    if name in cohort.images and is_none and {one.case_id for one in workspace.places.on_image(row)} - cohort.removed:
        raise ConflictError(f"{name} has a lesion. Mark that one as no lesion first.")
    if is_none:
        _spare_the_study(workspace, name, reader)
    workspace.places.set_removed(name, is_none, reader)


def _spare_the_study(workspace: Workspace, case_id: str, reader: str) -> None:
    if workspace.study.includes(case_id) and workspace.annotations.reviews(case_id).keys() - {reader}:
        raise ConflictError(
            f"Another reader has read {case_id}, and a study's readers must read the same. Say it in your comment."
        )
