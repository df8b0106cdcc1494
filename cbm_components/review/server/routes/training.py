"""MONAI Label's `/train`."""

from typing import Any

from fastapi import APIRouter

from cbm_components.errors import InputError, NotFoundError
from cbm_components.review.server.app import ReviewApp


def training_routes(app: ReviewApp) -> APIRouter:
    router, workspace, retraining = APIRouter(prefix="/train"), app.workspace, app.workspace.retraining

    @router.get("/")
    def status(all: bool = False, check_if_running: bool = False) -> Any:  # noqa: A002
        runs = list(retraining.jobs())
        if all and not check_if_running:
            return list(map(workspace.training_status, runs))
        if not runs or (check_if_running and not retraining.is_running):
            raise NotFoundError("No training is running.")
        return workspace.training_status(runs[-1])

    @router.post("/")
    @router.post("/{model}")
    def start(model: str = workspace.name, params: dict[str, Any] | None = None, run_sync: bool = False) -> Any:
        if run_sync:
            raise InputError("Training runs in the background. Leave run_sync out, and follow it at /train/.")
        return app.train({**(params or {}), "model": model})

    @router.delete("/")
    def cancel() -> Any:
        retraining.cancel()
        return workspace.training_status(max(runs)) if (runs := retraining.jobs()) else None

    return router
