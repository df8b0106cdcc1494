"""A manifest's predictions, written as they come."""

import json
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Protocol

from cbm_components.bundle.metadata import PREDICTIONS
from cbm_components.bundle.model_info import ModelInfo
from cbm_components.data.dataset import manifest_in
from cbm_components.data.flags import NOTE_COLUMN, WARNING_COLUMN, by_remark, describe_flags
from cbm_components.data.manifest import BadRow, Lesion, ManifestRows, summarize
from cbm_components.data.modalities import Modality
from cbm_components.data.task.definition import Task
from cbm_components.errors import InputError
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.pooled_rows import VIEW_COLUMNS, explain_lesions, has_views, view_cells
from cbm_components.explain.report_folder import INDEX
from cbm_components.files import refuse_to_replace, replacing, write_csv
from cbm_components.progress import progress_bar

_MOST_TOLD_AT_ONCE = 10


def open_manifest_rows(
    *,
    dataset_dir: str | Path | None,
    concepts: Sequence[str],
    preprocessing: Modality,
    phantoms: int = 400,
    pixel_mm: float | None = None,
    task: Task | None = None,
) -> ManifestRows:
    """The rows of the manifest at `dataset_dir`. None stands for the built-in phantoms, which last as long as they."""
    stack = ExitStack()
    manifest = stack.enter_context(manifest_in(dataset_dir, concepts, preprocessing, phantoms))
    rows = ManifestRows(manifest, pixel_mm=pixel_mm, task=task if dataset_dir else None)
    weakref.finalize(rows, stack.close)
    return rows


class RowExplainer(Protocol):
    """A `Model`, or a `ZeroShotModel`."""

    concepts: list[str]
    info: ModelInfo

    def explain_rows(
        self, rows: Iterable[Lesion | BadRow], *, batch_size: int, cache_dir: str | Path | None
    ) -> Iterator[Explanation | BadRow]: ...


class BatchPredictor:
    """Predicts every row that it can, and reports the others on stderr: the first few at once, and the rest by cause.

    Args:
        model: The trained model.
        rows: The manifest.
        batch_size: How many crops are held at a time.
        cache_dir: Where to keep crops for later runs.
        pool_views: Whether rows of one patient that share a `lesion_id` are pooled.
    """

    def __init__(
        self,
        *,
        model: RowExplainer,
        rows: ManifestRows,
        batch_size: int = 32,
        cache_dir: str | Path | None = None,
        pool_views: bool = True,
    ) -> None:
        self.model = model
        self.rows = rows
        self.batch_size = batch_size
        self.cache_dir = cache_dir
        self.pooled = pool_views and has_views(rows, model.concepts)

    def run(self, output_dir: str | None = None, overwrite: bool = False) -> None:
        """Write `predictions.csv` into `output_dir`, or to stdout if there is none."""
        refuse_to_replace(output_dir, [PREDICTIONS], overwrite)
        self.write(Path(output_dir, PREDICTIONS) if output_dir else None)

    def write(self, table: Path | None, *, print_json: bool = False, reports: Path | None = None) -> None:
        """Write the good rows to `table`, or else to stdout unless JSON goes there. Then refuse if any was bad.

        The folder `reports` gets a page for each lesion, and an index.
        """
        failed: list[BadRow] = []
        without_page: list[BadRow] = []
        explanations = self._explanations(failed, print_json)
        if reports:
            explanations = self._with_pages(explanations, reports, failed, without_page)
        if table:
            save_table(table, self.model.concepts, explanations, pooled=self.pooled)
        elif print_json:
            for _ in explanations:
                pass
        else:
            write_csv(sys.stdout, _columns(self.model.concepts, pooled=self.pooled), map(_row, explanations))
        if failed:
            raise InputError(
                f"{self.rows.path}: {len(failed)} of {len(self.rows)} rows, listed above, have no prediction. "
                f"The others are {f'in {table}' if table else 'done'}."
            )
        if without_page:
            raise InputError(f"{self.rows.path}: every row is predicted, but {len(without_page)} have no page.")

    def _with_pages(
        self, explanations: Iterable[Explanation], reports: Path, failed: list[BadRow], without_page: list[BadRow]
    ) -> Iterator[Explanation]:
        from cbm_components.explain.report.folder import filling  # only a page needs Jinja

        with filling(reports) as folder:
            for explanation in explanations:
                folder.add(explanation)
                yield explanation
            folder.write_index(self.rows.path, self.model.info, self.model.concepts, failed)
        without_page += folder.without_page
        for line in (*summarize(without_page), f"Open the reports in a browser: {reports / INDEX}"):
            print(line, file=sys.stderr)

    def _explanations(self, failed: list[BadRow], print_json: bool) -> Iterator[Explanation]:
        explain = partial(self.model.explain_rows, batch_size=self.batch_size, cache_dir=self.cache_dir)
        results = explain_lesions(explain, self.rows, self.model.concepts) if self.pooled else explain(self.rows)
        warnings, notes = {}, {}
        with progress_bar("Predicting", results, total=len(self.rows), unit="lesion") as bar:
            for result in bar:
                if isinstance(result, BadRow):
                    failed.append(result)
                    if len(failed) <= _MOST_TOLD_AT_ONCE:
                        if sys.stderr.isatty():
                            bar.clear()
                        print(f"{result.case_id!r}, {result.problem}", file=sys.stderr)
                    continue
                if result.warnings or result.notes:
                    warnings[result.case_id], notes[result.case_id] = result.warnings, result.notes
                if print_json:
                    print(json.dumps(result.as_dict()))
                yield result
        for line in summarize(failed[_MOST_TOLD_AT_ONCE:]):
            print(line, file=sys.stderr)
        if len(failed) == len(self.rows):  # before an empty table can replace an earlier one
            raise InputError(f"{self.rows.path}: no row could be predicted. The reasons are listed above.")
        print(self.model.info.disclaimer, file=sys.stderr)
        for line in by_remark(notes):
            print(f"Note: {line}", file=sys.stderr)
        if any(warnings.values()):
            print(f"warning: {describe_flags(warnings, len(self.rows))}", file=sys.stderr)


def save_table(
    path: Path,
    concepts: Sequence[str],
    explanations: Iterable[Explanation],
    *,
    corrected: bool = False,
    pooled: bool = False,
) -> None:
    """Write a table of predictions. With `corrected`, it also says what was replaced and what the model gave."""
    with replacing(path) as unfinished, unfinished.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, _columns(concepts, corrected, pooled), map(_row, explanations))


def _columns(concepts: Sequence[str], corrected: bool = False, pooled: bool = False) -> list[str]:
    return [
        "case_id",
        "malignancy",
        *concepts,
        *["corrected_concepts", "uncorrected_malignancy"] * corrected,
        NOTE_COLUMN,
        WARNING_COLUMN,
        *VIEW_COLUMNS * pooled,
    ]


def _row(item: Explanation) -> dict[str, object]:
    numbers = {"malignancy": item.malignancy, "uncorrected_malignancy": item.uncorrected_malignancy, **item.concepts}
    texts = {
        "case_id": item.case_id,
        "corrected_concepts": " ".join(item.corrections),
        NOTE_COLUMN: " ".join(item.notes),
        WARNING_COLUMN: " ".join(item.warnings),
    }
    return {**texts, **{name: round(value, 8) for name, value in (view_cells(item) | numbers).items()}}
