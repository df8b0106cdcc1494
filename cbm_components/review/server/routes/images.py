"""What the viewer draws."""

import json
import math
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import Response

from cbm_components.errors import InputError
from cbm_components.review.blindness import reveal_model
from cbm_components.review.server.guard import PAGE
from cbm_components.review.server.messages import Reader
from cbm_components.review.workspace import Workspace

_OVERVIEW_SIDE = 1024
_LONGEST_SIDE_SENT = 8192


def image_routes(workspace: Workspace) -> APIRouter:
    router, cohort = APIRouter(prefix=PAGE), workspace.cohort

    @router.get("/views")
    def views(image: str) -> Any:
        """A case's views, each with the other lesions on its image."""
        revision, found = workspace.places.revision, []
        for view in cohort.views(image):
            others = (
                one for one in workspace.places.on_image(view) if one.case_id not in (view.case_id, *cohort.removed)
            )
            places = [{"id": one.case_id, "center": one.center, "box": one.box} for one in others]
            found.append({"id": view.case_id, "box": view.box, "neighbors": places})
        return {"views": found, "marks": revision}

    @router.get("/plane")
    def plane(
        image: str,
        index: int | None = None,
        region: Annotated[list[int] | None, Query(min_length=4, max_length=4)] = None,
        shrink: Annotated[int, Query(ge=1, le=1024)] = 1,
    ) -> Response:
        """A whole slice, a picture's overview, or the pixels in a picture's `region`: left, top, right and bottom."""
        whole = workspace.images.plane(cohort.find(image), index, is_lesion=image not in cohort.images)
        rows, columns = whole.pixels.shape[:2]
        if region is None:
            region, shrink = [0, 0, columns, rows], 1 if whole.stack else math.ceil(max(rows, columns) / _OVERVIEW_SIDE)
        left, top, right, bottom = region
        if not (0 <= left < right <= columns and 0 <= top < bottom <= rows):
            raise InputError(
                f"{image} is {columns} by {rows} pixels, so it has no region {region}. Give one inside it."
            )
        if max(right - left, bottom - top) > _LONGEST_SIDE_SENT * shrink:
            raise InputError(f"That is over the limit of {_LONGEST_SIDE_SENT:,} pixels a side. Give a larger shrink.")
        description, levels = whole.part(tuple(region), shrink).packed()
        description |= {"size": [columns, rows], "region": region, "shrink": shrink}
        return Response(levels, media_type="application/octet-stream", headers={"X-Plane": json.dumps(description)})

    @router.post("/prepare")
    def prepare(image: str) -> None:
        """Work out the model's answers ahead of time. They stay here, so a blind read stays blind."""
        with suppress(InputError):  # the reader is told on opening it
            workspace.served.explain(*(cohort[view] for view in cohort.view_ids(image)))

    @router.get("/saliency")
    def saliency(image: str, client_id: Reader | None = None) -> Any:
        lesion, reader = cohort[image], client_id and workspace.annotations.readers.named(client_id)
        return reveal_model(workspace, [image], reader).overlays(lesion)

    return router
