"""The routes that we answer ourselves: the review page with what it needs, and MONAI Label's `/train`."""

import json
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse, Response

from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.data.flags import WARNING_COLUMN
from cbm_components.data.images import naming
from cbm_components.errors import InputError, NotFoundError
from cbm_components.explain.report import HEAD_SCRIPT, page_sections
from cbm_components.review.server.app import ReviewApp
from cbm_components.review.server.guard import PAGE
from cbm_components.review.server.messages import Decision
from cbm_components.review.strategies import DEFAULT_STRATEGY, STRATEGIES
from cbm_components.review.workspace import Workspace

PAGE_FILES = Path(__file__).parents[1] / "page"


def page_routes(workspace: Workspace) -> APIRouter:
    router, cohort, annotations = APIRouter(), workspace.cohort, workspace.annotations

    @router.get("/")
    def root() -> Response:
        return RedirectResponse(PAGE)

    @router.get(PAGE)
    def page() -> Response:
        return FileResponse(PAGE_FILES / "index.html")

    @router.get(f"{PAGE}/files/{HEAD_SCRIPT.name}")
    def head_script() -> Response:
        return FileResponse(HEAD_SCRIPT)

    @router.get(f"{PAGE}/model")
    def model() -> Any:
        served, info = workspace.served, workspace.served.model.info
        aucs = info.validation.get("concept_aucs", {})
        terms = {name: info.term_for(name) for name in cohort.concepts}
        return {
            "name": workspace.name,
            "title": info.name,
            "id": served.id,
            "run": served.run,
            "score_meaning": info.score_meaning,
            "notice": RESEARCH_ONLY,
            "concepts": [{"name": name, **term.for_page(), "auc": aucs.get(name)} for name, term in terms.items()],
            "sections": page_sections(terms),
            "strategies": STRATEGIES,
            "default_strategy": DEFAULT_STRATEGY,
        }

    @router.post(f"{PAGE}/model")
    def decide(decision: Decision) -> Any:
        workspace.decide(decision.run, decision.accept, decision.client_id)
        return model()

    @router.get(f"{PAGE}/worklist")
    def worklist(reader: str, strategy: str = DEFAULT_STRATEGY) -> Response:
        def row(case_id: str) -> dict[str, Any]:
            reviews = annotations.reviews(case_id)
            answered = len(reviews[reader].answers.keys() & cohort.concepts) if reader in reviews else 0
            role = cohort.roles[cohort[case_id].patient_id]
            others, warning = len(reviews.keys() - {reader}), workspace.worklist.warnings.get(case_id, "")
            return {"id": case_id, "role": role, "answered": answered, "others": others, WARNING_COLUMN: warning}

        progress = workspace.worklist.progress(strategy)  # first, or it could promise more than the order holds
        return JSONResponse({"ranking_progress": progress, "rows": list(map(row, workspace.worklist.order(strategy)))})

    @router.get(f"{PAGE}/ranking")
    def ranking(strategy: str = DEFAULT_STRATEGY) -> float:
        workspace.worklist.order(strategy)
        return workspace.worklist.progress(strategy)

    @router.get(f"{PAGE}/plane")
    def plane(image: str, index: int | None = None) -> Response:
        lesion, reader = cohort[image], workspace.served.reader
        with naming(lesion.image):
            lesion = reader.locate(lesion)  # only one whose mask was refused at the start is not yet
            opened = reader.open(lesion.image, lesion.series_uid)
            description, levels = reader.preprocessing.review_plane(opened, lesion, index).packed()
        return Response(levels, media_type="application/octet-stream", headers={"X-Plane": json.dumps(description)})

    @router.get(f"{PAGE}/saliency")
    def saliency(image: str) -> Any:
        return workspace.served.overlays(cohort[image])

    @router.post(f"{PAGE}/export")
    def export() -> Any:
        return workspace.export()

    return router


def training_routes(app: ReviewApp) -> APIRouter:
    router, workspace, retraining = APIRouter(prefix="/train"), app.workspace, app.workspace.retraining

    @router.get("/")
    def status(all: bool = False, check_if_running: bool = False) -> Any:  # noqa: A002
        if all and not check_if_running:
            return [workspace.training_status(run) for run in retraining.runs]
        if not retraining.runs or (check_if_running and not retraining.is_running):
            raise NotFoundError("No training is running.")
        return workspace.training_status(retraining.runs[-1])

    @router.post("/")
    @router.post("/{model}")
    def start(model: str = workspace.name, params: dict[str, Any] | None = None, run_sync: bool = False) -> Any:
        if run_sync:
            raise InputError("Training runs in the background. Leave run_sync out, and follow it at /train/.")
        return app.train({**(params or {}), "model": model})

    @router.delete("/")
    def cancel() -> Any:
        retraining.cancel()
        return workspace.training_status(retraining.runs[-1]) if retraining.runs else None

    return router
