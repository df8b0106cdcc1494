"""What a reader is offered: a study's cases, a folder's images with their lesions, or a manifest's worklist."""

from typing import Any

from cbm_components.data.flags import WARNING_COLUMN
from cbm_components.review.study.assignment import DONE
from cbm_components.review.workspace import Workspace


class Offers:
    def __init__(self, workspace: Workspace, reader: str) -> None:
        self.workspace, self.reader = workspace, reader
        self.cohort, self.annotations, self.study = workspace.cohort, workspace.annotations, workspace.study

    def order(self, strategy: str) -> list[str]:
        """Cases and images. Beside a study of a folder's every lesion come its images, so that more can be added."""
        cohort, assignment = self.cohort, self.study.assignment
        if assignment:
            return [*self.study.order_for(self.reader), *(() if assignment.cases else cohort.images)]
        if not cohort.images:
            return self.workspace.worklist.order(strategy)
        on_image = self.workspace.places.on_image
        return [row.case_id for image in cohort.images.values() for row in (image, *on_image(image))]

    def resume(self) -> str | None:
        """The case that the reader was in the middle of."""
        case = self.annotations.last_saved.get(self.reader)
        is_offered = case and (not self.study.assignment or self.study.includes(case))
        return (
            case
            if case and is_offered and self.reader in self.annotations.reviews(case) and self._is_due(case)
            else None
        )

    def next(self, strategy: str, after: str | None = None) -> str | None:
        """In a study or a folder, the first that is due below `after`, and then from the top."""
        if not (self.study.assignment or self.cohort.images):
            return self.workspace.worklist.next_for(self.reader, strategy, after)
        order, after = self.order(strategy), after and self.cohort.case_of(self.cohort.find(after).case_id)
        start = order.index(after) + 1 if after in order else 0
        due = (name for name in (*order[start:], *order[:start]) if name != after and self._is_due(name))
        # Whoever has just come reads the lesions that there are, before looking for more.
        return next(due, None) if after else min(due, key=self.cohort.images.__contains__, default=None)

    def row(self, name: str, *, is_blind: bool) -> dict[str, Any]:
        """A line of the page's list, with only what is so. It holds no answer."""
        cohort, annotations = self.cohort, self.annotations
        row: dict[str, Any] = {"is_removed": name in cohort.removed}
        if name in cohort.images:
            row |= {"is_image": True, "description": cohort.descriptions[name]}
        elif reviews := annotations.reviews(name):
            is_done = self._is_done(name)
            row |= {"is_done": is_done, "is_begun": self.reader in reviews and not is_done}
            row["others"] = len(reviews) - (self.reader in reviews)
            if len(reviews) > 1 and not is_blind and self.study.allows_others(name, self.reader):
                row["is_disputed"] = not set(annotations.disagreements(name)) <= annotations.settled(name).keys()
        warnings = self.workspace.worklist.findings.warnings
        row[WARNING_COLUMN] = " ".join(filter(None, map(warnings.get, views := cohort.view_ids(name))))
        return {"id": name, **{key: value for key, value in {**row, "other_views": views[1:]}.items() if value}}

    def _is_done(self, case: str) -> bool:
        if stage := self.study.stage(case, self.reader):
            return stage == DONE
        return case in self.annotations.completed[self.reader]

    def _is_due(self, name: str) -> bool:
        """An image is due until it has a lesion, or is found to have none."""
        if name in self.cohort.removed:
            return False
        if image := self.cohort.images.get(name):
            return not self.study.assignment and not self.workspace.places.on_image(image)
        return not self._is_done(name)
