"""The one gate for answers that are not the reader's own. What passes it is noted, and ends their blind read."""

import math
from collections.abc import Iterable

from cbm_components.errors import ConflictError
from cbm_components.review.places import is_near
from cbm_components.review.served import ServedModel
from cbm_components.review.study.assignment import DONE
from cbm_components.review.workspace import Workspace

OTHER_READERS = "readers"

_NAME_A_READER = " A request must name its reader, in client_id."


def allows_model(workspace: Workspace, case: str, reader: str | None) -> bool:
    return all(workspace.study.allows_model(one, reader) for one in _given_away(workspace, case))


def reveal_model(workspace: Workspace, cases: Iterable[str], reader: str | None) -> ServedModel:
    """The served model, whose answers for these cases may now be sent. One who gives no name is not noted."""
    served, cases = workspace.served, [one for case in cases for one in _given_away(workspace, case)]
    for case in cases:
        if not workspace.study.allows_model(case, reader):
            raise ConflictError(f"The study keeps the model's answers for {case} from a blind read.{_hint(reader)}")
    for case in cases if reader else ():
        workspace.annotations.sights.note(case, str(reader), served.id)
    return served


def reveal_readers(workspace: Workspace, case: str, reader: str | None) -> None:
    """After this, the other readers' answers for the case, and the settled ones, may be sent."""
    annotations = workspace.annotations
    if not workspace.study.allows_others(case, reader):
        raise ConflictError(f"The study shows others' answers for {case} once your own reads are done.{_hint(reader)}")
    if reader and (annotations.all_reads(case).keys() - {reader} or annotations.settled(case)):
        annotations.sights.note(case, reader, OTHER_READERS)


def reveal_labels(workspace: Workspace, case: str, reader: str | None) -> None:
    """As `reveal_readers`, and the manifest's labels too: they are some other reader's answers."""
    reveal_readers(workspace, case, reader)
    is_labeled = not all(map(math.isnan, workspace.cohort[case].labels[:-1]))
    if reader and is_labeled and workspace.annotations.reviews(case):
        workspace.annotations.sights.note(case, reader, OTHER_READERS)


def require_independence(workspace: Workspace, case: str, reader: str) -> None:
    """A change made after seeing the others would count as the reader's own, and raise the study's agreement."""
    if workspace.study.stage(case, reader) == DONE and (reader, OTHER_READERS) in workspace.annotations.sights.of(case):
        raise ConflictError(
            f"You have handed {case} in and seen the other readers' answers, so the study keeps your read as it is. "
            "To change the label, settle it."
        )


def _given_away(workspace: Workspace, case: str) -> list[str]:
    """A mark may be on another lesion, and so give the model's answers for that too. A study's cases stand alone."""
    if case not in workspace.cohort.former or workspace.study.includes(case):
        return [case]
    lesion = workspace.cohort[case]
    return [one.case_id for one in workspace.places.on_image(lesion) if is_near(one, lesion)]


def _hint(reader: str | None) -> str:
    return "" if reader else _NAME_A_READER
