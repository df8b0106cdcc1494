"""The page, and what holds for a whole sitting: the model, the study, the worklist and exports."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse, Response

from cbm_components.bundle.model_info import RESEARCH_ONLY
from cbm_components.data.modalities.scan import ScanCrop
from cbm_components.explain.report import HEAD_SCRIPT, page_sections
from cbm_components.review.evidence import sound_concept_aucs
from cbm_components.review.offers import Offers
from cbm_components.review.server.guard import PAGE
from cbm_components.review.server.messages import FromReader, NewStudy, Reader, Verdict
from cbm_components.review.strategies import DEFAULT_STRATEGY, STRATEGIES
from cbm_components.review.study.assignment import DESIGNS, DONE
from cbm_components.review.workspace import Workspace

PAGE_FILES = Path(__file__).parents[2] / "page"


def page_routes(workspace: Workspace) -> APIRouter:
    router, study, named = APIRouter(), workspace.study, workspace.annotations.readers.named

    @router.get("/")
    def root() -> Response:
        return RedirectResponse(PAGE)

    @router.get(PAGE)
    def page() -> Response:
        return FileResponse(PAGE_FILES / "index.html")

    @router.get(f"{PAGE}/files/{HEAD_SCRIPT.name}")
    def head_script() -> Response:
        return FileResponse(HEAD_SCRIPT)

    @router.post(f"{PAGE}/reader")
    def sign_in(asked: FromReader) -> Any:
        reader = named(asked.client_id)
        return {"reader": reader, "resume": Offers(workspace, reader).resume()}

    @router.get(f"{PAGE}/state")
    def state(strategy: str = DEFAULT_STRATEGY) -> Any:
        """All that can change under a page. Each page asks every second or so."""
        runs, assignment = workspace.retraining.jobs(), study.assignment
        return {
            "model": workspace.served.id,
            "study": assignment and {**vars(assignment), "cases": assignment.cases and len(assignment.cases)},
            "marks": workspace.places.revision,
            "ranking": 1 if assignment or workspace.cohort.images else workspace.worklist.progress(strategy),
            "training": workspace.training_status(max(runs)) if runs else None,
        }

    @router.get(f"{PAGE}/model")
    def model() -> Any:
        served, info = workspace.served, workspace.served.model.info
        scored, positives = (info.validation.get(key, {}) for key in ("concept_aucs", "concept_positives"))
        annotated = info.validation.get("annotated_lesions", info.calibration_lesions or 0)
        aucs = sound_concept_aucs(scored, positives, annotated)
        return {
            "name": workspace.name,
            "title": info.name,
            "id": served.id,
            "run": served.run,
            "score_meaning": info.score_meaning,
            "notice": RESEARCH_ONLY,
            "concepts": [
                {"name": name, **term.for_page(), "auc": aucs.get(name)} for name, term in served.terms.items()
            ],
            "sections": page_sections(served.terms),
            "reads_scans": isinstance(info.preprocessing, ScanCrop),
            "strategies": {} if workspace.cohort.images else STRATEGIES,
            "default_strategy": DEFAULT_STRATEGY,
            "designs": DESIGNS,
        }

    @router.post(f"{PAGE}/model")
    def decide(verdict: Verdict) -> Any:
        workspace.decide(verdict.run, verdict.accept, named(verdict.client_id))
        return model()

    @router.get(f"{PAGE}/worklist")
    def worklist(reader: Reader, strategy: str = DEFAULT_STRATEGY, blind: bool = False) -> Response:
        offers = Offers(workspace, named(reader))
        progress = workspace.worklist.progress(strategy)  # first, or it could promise more than the order holds
        rows = [offers.row(name, is_blind=blind) for name in offers.order(strategy)]
        return JSONResponse({"ranking_progress": progress, "rows": rows})

    @router.get(f"{PAGE}/study")
    def study_progress() -> Any:
        """How many cases there are, and how many each reader has finished."""
        cases, done = study.cases(), dict[str, int]()
        for case in cases:
            for reader in workspace.annotations.all_reads(case):
                done[reader] = done.get(reader, 0) + (study.stage(case, reader) == DONE)
        return {"cases": len(cases), "done": sorted(done.items())}

    @router.post(f"{PAGE}/study")
    def start_study(asked: NewStudy) -> None:
        options = asked.model_dump(include={"seed", "count", "needs_estimate"})
        study.start(asked.design, named(asked.client_id), **options)

    @router.delete(f"{PAGE}/study")
    def end_study(asked: FromReader) -> None:
        study.end(named(asked.client_id))

    @router.post(f"{PAGE}/export")
    def export() -> Any:
        return workspace.export()

    return router
