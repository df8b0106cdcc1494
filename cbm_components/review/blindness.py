"""The one gate for answers that are not the reader's own. What passes it is noted, and ends their blind read."""

from collections.abc import Iterable

from cbm_components.errors import ConflictError
from cbm_components.review.served import ServedModel
from cbm_components.review.workspace import Workspace

OTHER_READERS = "readers"

_NAME_A_READER = " A request must name its reader, in client_id."


def reveal_model(workspace: Workspace, cases: Iterable[str], reader: str | None) -> ServedModel:
    """The served model, whose answers for these cases may now be sent. One who gives no name is not noted."""
    served, cases = workspace.served, list(cases)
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


def _hint(reader: str | None) -> str:
    return "" if reader else _NAME_A_READER
