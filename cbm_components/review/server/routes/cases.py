"""One case: opening it, its history, settling it, and marking where it is."""

from typing import Any

from fastapi import APIRouter

from cbm_components.errors import InputError
from cbm_components.review.blindness import reveal_model, reveal_readers
from cbm_components.review.marking import add_lesion, move_lesion, place_on, set_no_lesion
from cbm_components.review.offers import Offers
from cbm_components.review.server.app import with_head
from cbm_components.review.server.guard import PAGE
from cbm_components.review.server.messages import NoLesion, Opening, Placing, Settling
from cbm_components.review.workspace import Workspace


def case_routes(workspace: Workspace) -> APIRouter:
    router, cohort, annotations, study = (
        APIRouter(prefix=PAGE),
        workspace.cohort,
        workspace.annotations,
        workspace.study,
    )
    named = annotations.readers.named

    @router.post("/case")
    def open_case(asked: Opening) -> Any:
        """The reader's own answers, and the model's unless the read is blind. In a study, the study decides that."""
        reader, case = named(asked.client_id), cohort.case_of(cohort.find(asked.image).case_id)
        opened = Offers(workspace, reader).row(case, is_blind=True) | {"marks": workspace.places.revision}
        if case in cohort.images:
            return opened
        shows_model = study.allows_model(case, reader) if study.includes(case) else not asked.blind
        if shows_model and case not in cohort.removed:
            served = reveal_model(workspace, [case], reader)
            try:
                opened["explanation"] = with_head(served.explain(*cohort.views(case)), served)
            except InputError as error:  # a lesion that the model refuses can still be read
                opened["problem"] = str(error)
        last = annotations.reads(case, reader).last
        answers = {name: last.answers[name] for name in cohort.concepts if name in last.answers} if last else {}
        return opened | {
            "read": {
                "answers": answers,
                "malignancy": last and last.malignancy,
                "comment": last.comment if last else "",
            },
            "version": annotations.version(case, reader),
            "stage": study.stage(case, reader),
            "is_blind": annotations.is_blind(case, reader),
            "role": cohort.roles[cohort[case].patient_id] if cohort.has_diagnoses else None,
        }

    @router.post("/history")
    def history(asked: Opening) -> Any:
        """Each reader's current read, and every mark. A blind reader gets only their own."""
        reader, case = named(asked.client_id), cohort.find(asked.image).case_id
        may_open = study.allows_others(case, reader)
        if is_open := may_open and not asked.blind:
            reveal_readers(workspace, case, reader)
        marks = (mark for view in cohort.view_ids(case) for mark in workspace.places.history(view))
        return {
            "is_open": is_open,
            "may_open": may_open,
            "reads": [
                {"reader": name, "last": reads.last, "blind": reads.blind}
                for name, reads in sorted(annotations.all_reads(case).items())
                if name in annotations.reviews(case) and (is_open or name == reader)
            ],
            "disagreements": annotations.disagreements(case) if is_open else [],
            "settled": annotations.settled(case) if is_open else {},
            "marks": sorted(marks, key=lambda mark: mark.saved_at),
        }

    @router.post("/settle")
    def settle(asked: Settling) -> None:
        reader = named(asked.client_id)
        reveal_readers(workspace, asked.image, reader)
        annotations.settle(asked.image, reader, asked.answers)

    @router.post("/add")
    def add(asked: Placing) -> Any:
        place = place_on(workspace, asked.image, asked.center, asked.box)
        return {"id": add_lesion(workspace, place, named(asked.client_id))}

    @router.post("/move")
    def move(asked: Placing) -> None:
        move_lesion(workspace, place_on(workspace, asked.image, asked.center, asked.box), named(asked.client_id))

    @router.post("/no_lesion")
    def no_lesion(asked: NoLesion) -> None:
        set_no_lesion(workspace, asked.image, asked.no_lesion, named(asked.client_id))

    return router
