from pathlib import Path

import numpy as np
import pytest

from cbm_components.data.task.definition import NO_TASK
from cbm_components.evaluation.comparison import read_comparator
from cbm_components.evaluation.own_columns import OwnColumns
from cbm_components.evaluation.subgroups import read_subgroups
from cbm_components.evaluation.units import Units
from tests.helpers import NAN, refused, write_rows


def column(cells, name="Own", keys=None):
    case_ids = [f"c{row}" for row in range(len(cells))]
    write_rows(Path("sheet.csv"), [{"case_id": case, name: cell} for case, cell in zip(case_ids, cells, strict=True)])
    return OwnColumns(Path("sheet.csv"), NO_TASK), name.lower(), case_ids, Units(keys or range(len(cells)))


def groups(cells, **options):
    found = read_subgroups(*column(cells, **options)).members
    return [(name, np.flatnonzero(members).tolist()) for name, members in found.items()]


def comparator(cells, **options):
    *given, units = column(cells, **options)
    return read_comparator(*given, units, units)


def test_spellings_of_a_value_are_one_group_and_blanks_another():
    cells = ["Site 10", "site  10", "Site 2", "", "N/A", "not available", "-"]
    assert groups(cells) == [("-", [6]), ("Site 2", [2]), ("Site 10", [0, 1]), ("(blank)", [3, 4, 5])]
    assert groups(["10", "2", "2.0"]) == [("2", [1, 2]), ("10", [0])]


def test_a_measure_is_cut_at_its_quartiles_and_keeps_its_words():
    found = groups([*range(55, 39, -1), "", ">89"])
    assert [name for name, _ in found] == ["40 to 43", "44 to 47", "48 to 51", "52 to 55", ">89", "(blank)"]
    assert found[0][1] == [12, 13, 14, 15]


def test_a_unit_takes_the_value_that_its_rows_state():
    assert groups(["A", "", "A", "B"], keys=[0, 0, 1, 1]) == [("A", [0]), ("(mixed)", [1])]


def test_too_many_groups_are_refused():
    with refused("--by Own gives 31 groups", "limit of 30"):
        groups([f"ward {number}" for number in range(31)])


def test_categories_are_ranked_and_an_incomplete_assessment_is_no_score():
    found = comparator(["4b", "2", "BI-RADS 4A", "5", "4a", "0", ""], name="BIRADS")
    assert list(found.levels) == ["2", "BI-RADS 4A", "4b", "5"]
    np.testing.assert_array_equal(found.scores, [2, 0, 1, 3, 1, NAN, NAN])
    assert found.incomplete == 1
    assert comparator(["0", "10", "9"]).scores.tolist() == [0, 2, 1]
    assert comparator(["1", "0"], name="BIRADS over 3").scores.tolist() == [1, 0]
    assert comparator(["malignant", "Benign"]).scores.tolist() == [1, 0]


def test_views_give_their_highest_category_or_their_mean_measure():
    assert comparator(["3", "4a", "2"], keys=[0, 0, 1]).scores.tolist() == [2, 0]
    found = comparator(["0,5", "10%", *range(12)], keys=[0, 0, *range(1, 13)])
    assert found.scores[:2] == pytest.approx([0.3, 0])


@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        (["3", "high"], "row 3: --compare cannot rank 'high'"),
        (["", "n/a"], "no score for any"),
        (["1,234", "2.5"], "thousands separator"),
        (["grade 1", "stage 2"], "mixes the scales"),
    ],
)
def test_a_score_that_cannot_be_ranked_is_refused(cells, phrase):
    with refused(phrase):
        comparator(cells)
