"""A manifest's results, one for each row, with the views of each lesion pooled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from cbm_components.data.columns import LESION_ID
from cbm_components.data.manifest import BadRow, Lesion, SheetRows
from cbm_components.errors import listed
from cbm_components.explain.explanation import Explanation
from cbm_components.spelling import column_key

VIEW_COLUMNS = ("pooled_views", "single_view_malignancy")

Result = Explanation | BadRow


def has_views(rows: SheetRows, concepts: Sequence[str]) -> bool:
    """Whether the rows have a `lesion_id`, which is not a concept that the model has under that name."""
    return LESION_ID in rows.sheet.table.columns and LESION_ID not in map(column_key, concepts)


def view_cells(explanation: Explanation) -> dict[str, float]:
    """Those of `VIEW_COLUMNS`."""
    return dict(zip(VIEW_COLUMNS, (len(explanation.views) or 1, explanation.single_view_malignancy), strict=True))


def explain_lesions(
    explain_rows: Callable[[Iterable[Lesion | BadRow]], Iterator[Result]], rows: SheetRows, concepts: Sequence[str]
) -> Iterator[Result]:
    """In the rows' order. A lesion's views are all explained at its first row, and their numbers wait for their own."""
    views: Mapping[int, Sequence[int]] = rows.sheet.find_views() if has_views(rows, concepts) else {}
    lesions = (lesion for number in rows.numbers if (lesion := views.get(number, [number]))[0] == number)
    results = explain_rows(rows.read(number) for lesion in lesions for number in lesion)
    waiting: dict[int, Result] = {}
    for number in rows.numbers:
        if number not in views:
            yield next(results)
            continue
        if number not in waiting:
            waiting |= zip(views[number], pool_results(list(islice(results, len(views[number])))), strict=True)
        yield waiting.pop(number)


def pool_results(results: Sequence[Result]) -> list[Result]:
    """From a result for each view of one lesion to the lesion's, for each view. A bad view stays bad, alone."""
    # The features would be most of what a waiting row holds.
    results = [one if isinstance(one, BadRow) else replace(one, features=None) for one in results]
    good = [one for one in results if not isinstance(one, BadRow)]
    failed = [repr(one.case_id) for one in results if isinstance(one, BadRow)]
    notes = [f"This leaves out the lesion's views that failed: {listed(failed)}."] if failed else []

    def pooled(view: Explanation) -> Explanation:
        lesion = view.pooled_with(*good)
        return replace(lesion, notes=(*lesion.notes, *notes))

    return [one if isinstance(one, BadRow) else pooled(one) for one in results]
