"""One server on the loopback address, for MONAI Label's API and the review page."""

from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from cbm_components.errors import ConflictError, InputError, NotFoundError, StoreError
from cbm_components.review.server.app import ReviewApp
from cbm_components.review.server.datastore import ASKING_READER
from cbm_components.review.server.guard import PAGE, Guard
from cbm_components.review.server.messages import Reader, check_request, describe
from cbm_components.review.server.monai_label import ROUTERS, register
from cbm_components.review.server.routes.cases import case_routes
from cbm_components.review.server.routes.images import image_routes
from cbm_components.review.server.routes.page import PAGE_FILES, page_routes
from cbm_components.review.server.routes.training import training_routes
from cbm_components.review.workspace import Workspace

_STATUSES: dict[type, int] = {NotFoundError: 404, ConflictError: 409, StoreError: 507}


def create_server(workspace: Workspace) -> uvicorn.Server:
    """A server to `run` on a listening socket. A process can have one at a time."""
    register(app := ReviewApp(workspace))

    async def note_reader(client_id: Reader | None = None) -> None:
        ASKING_READER.set(client_id and workspace.annotations.readers.named(client_id))

    # MONAI Label's own FastAPI object admits every origin, and has routes that proxy, reload and read logs.
    server = FastAPI(openapi_url=None)
    for router in ROUTERS:
        server.include_router(router, dependencies=[Depends(check_request), Depends(note_reader)])
    server.include_router(training_routes(app))
    for routes in (page_routes, case_routes, image_routes):
        server.include_router(routes(workspace))
    server.mount(f"{PAGE}/files", StaticFiles(directory=PAGE_FILES))
    server.add_exception_handler(InputError, _refuse)
    server.add_exception_handler(RequestValidationError, _refuse)
    options: dict[str, Any] = {"ws": "none", "lifespan": "off", "proxy_headers": False, "timeout_graceful_shutdown": 5}
    return uvicorn.Server(uvicorn.Config(Guard(server), log_level="warning", **options))


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    cause = describe(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    return JSONResponse({"detail": cause.encode(errors="replace").decode()}, _STATUSES.get(type(error), 422))
