"""A manifest's reports: a page for each lesion, and an index of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cbm_components.bundle.model_info import ModelInfo
from cbm_components.data.manifest import BadRow
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.report import judged, lesion_page, render
from cbm_components.explain.report_folder import INDEX, PAGES
from cbm_components.files import move, write_text, writing

_LONGEST_NAME = 60


class ReportFolder:
    """Collects pages in `scratch`, so that the folder is not left with half of one run and half of another.

    Attributes:
        without_page: The rows that were predicted, but whose page could not be made.
    """

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.without_page: list[BadRow] = []
        self._lesions: dict[int, dict[str, Any]] = {}

    def add(self, explanation: Explanation) -> None:
        """The views of a pooled lesion share the page of the first."""
        views = explanation.views or [explanation]
        if (row := min(view.lesion.row for view in views)) in self._lesions:
            return
        page: str | None = f"{PAGES}/{page_name(row, explanation.case_id)}"
        try:
            text = lesion_page(explanation, index=f"../{INDEX}")
        except InputError as error:  # it shows more of the image than the model read
            page = None
            self.without_page.append(BadRow(row, explanation.case_id, f"row {row} has no page: {error}"))
        else:
            write_text(self.scratch / str(page), text)
        self._lesions[row] = {
            "row": row,
            "page": page,
            "cases": [view.case_id for view in views],
            "malignancy": explanation.malignancy,
            "warnings": explanation.warnings,
            "concepts": {name: (value, explanation.describe(name)) for name, value in explanation.concepts.items()},
            **judged(explanation),
        }

    def write_index(self, manifest: Path, model: ModelInfo, concepts: Sequence[str], failed: Iterable[BadRow]) -> None:
        index = render(
            "index.html",
            manifest=manifest.name,
            model=model,
            titles=[model.term_for(name).title for name in concepts],
            lesions=list(self._lesions.values()),
            failed=sorted([*failed, *self.without_page], key=lambda bad: bad.row),
        )
        write_text(self.scratch / INDEX, index.encode(errors="replace").decode())  # a file name may be no text


@contextmanager
def filling(folder: Path) -> Iterator[ReportFolder]:
    """Its files reach `folder` only if the block ends without an error, and the index comes last."""
    with writing(folder / INDEX), TemporaryDirectory(dir=folder, prefix=".") as name:
        yield ReportFolder(scratch := Path(name))
        (folder / PAGES).mkdir(exist_ok=True)
        for path in (*scratch.glob(f"{PAGES}/*"), scratch / INDEX):
            move(path, folder / path.relative_to(scratch))


def page_name(row: int, case_id: str) -> str:
    """Safe on any system and in an address. The row keeps apart ids that differ only in case or in odd letters."""
    return f"{row:04d}-{re.sub(r'[^A-Za-z0-9_-]+', '_', case_id)[:_LONGEST_NAME]}.html"
