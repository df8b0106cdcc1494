"""A pandas DataFrame as a manifest, and its predictions as more columns. Only the frame's own methods are used."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbm_components.data.flags import NOTE_COLUMN, WARNING_COLUMN
from cbm_components.data.images.in_memory import is_from
from cbm_components.data.manifest import BadRow, Sheet, SheetRows
from cbm_components.data.table import Table
from cbm_components.data.task.definition import NO_TASK, Task
from cbm_components.data.task.translation import translate
from cbm_components.errors import InputError, listed, refuse_all
from cbm_components.explain.explanation import Explanation
from cbm_components.explain.pooled_rows import VIEW_COLUMNS, view_cells
from cbm_components.spelling import column_key

_NAME = "The DataFrame"
_TEXTS = (NOTE_COLUMN, WARNING_COLUMN, "problem")


def refuse_dataframe(given: object) -> None:
    if is_from(given, "pandas", "DataFrame"):
        raise InputError("A DataFrame has a method of its own, which returns one. Use model.explain_dataframe.")


def frame_rows(frame: Any, folder: str | Path, pixel_mm: float | None, task: Task = NO_TASK) -> SheetRows:
    """As `ManifestRows`. A row's number is its position from 0, as in `iloc`."""
    if not is_from(frame, "pandas", "DataFrame"):
        raise InputError(f"A {type(frame).__name__} is no pandas DataFrame. For a file, use model.explain_manifest.")
    name, folder = Path(_NAME), Path(folder).absolute()
    table = translate(_as_table(frame), task, name, folder, ())
    return SheetRows(Sheet(table, name, folder, (), labeled=False, pixel_mm=pixel_mm), range(len(frame)))


def with_predictions(
    frame: Any, results: Iterable[Explanation | BadRow], concepts: Sequence[str], prefix: str, *, pooled: bool
) -> Any:
    """A copy of `frame` with a result in each row. A taken name is refused before the first result is asked for."""
    of_concepts = [f"{name}_{kind}" for kind in ("probability", "contribution") for name in concepts]
    names = [prefix + name for name in ("malignancy", *of_concepts, "baseline", *VIEW_COLUMNS * pooled, *_TEXTS)]
    if taken := [name for name in names if name in frame.columns]:
        raise InputError(
            f"{_NAME} has columns that the results would replace: {listed(taken)}. Drop or rename them, or pass a "
            "prefix= for the new ones, such as 'model_'."
        )
    numbers = np.full((len(frame), len(names) - len(_TEXTS)), np.nan)
    texts = np.full((len(frame), len(_TEXTS)), "", dtype=object)
    for row, item in enumerate(results):
        if isinstance(item, BadRow):
            texts[row] = "", "", item.problem
        else:
            of_views = view_cells(item).values() if pooled else ()
            numbers[row] = (
                item.malignancy,
                *item.concepts.values(),
                *item.contributions.values(),
                item.baseline,
                *of_views,
            )
            texts[row] = " ".join(item.notes), " ".join(item.warnings), ""
    return frame.assign(**dict(zip(names, [*numbers.T, *texts.T], strict=True)))


def _as_table(frame: Any) -> Table:
    columns = [column_key(str(name)) for name in frame.columns]
    repeated = [f"the column {name} appears {n} times. Keep one." for name, n in Counter(columns).items() if n > 1]
    refuse_all(_NAME, repeated)
    records = zip(frame.itertuples(index=False, name=None), frame.isna().to_numpy(), strict=True)
    rows = {
        number: {"case_id": str(number), **dict(zip(columns, map(_cell, values, blanks), strict=True))}
        for number, (values, blanks) in enumerate(records)
    }
    return Table(list(dict.fromkeys(["case_id", *columns])), rows, decimal_comma=False, ragged={})


def _cell(value: object, is_blank: bool) -> str:
    """One NaN makes floats of a column's whole numbers, and the mask label 2.0 must stay 2."""
    if is_blank:
        return ""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value).strip()
