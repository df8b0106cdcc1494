import math
import random
from pathlib import Path

import pytest

from cbm_components import read_manifest
from cbm_components.data.task.definition import read_task
from cbm_components.data.task.draft import draft_task
from tests.helpers import refused, write_rows


def drafted(columns, wanted=(), rows=24):
    """Each column's values repeat down the sheet."""
    Path("scans/all").mkdir(parents=True, exist_ok=True)
    sheet = []
    for n in range(rows):
        Path(f"scans/all/{n}.png").touch()
        start = {"Subject ID": f"S{n // 2}", "Picture file": f"{n}.png", "Pathology": ("Benign", "MALIGNANT")[n % 2]}
        sheet.append(start | {name: values[n % len(values)] for name, values in columns.items()})
    write_rows(Path("sheet.csv"), sheet)
    draft = draft_task(Path("sheet.csv"), wanted)
    Path("task.yaml").write_text(draft.text())
    task = read_task("task.yaml")
    lesions = read_manifest("sheet.csv", task.concept_names, task=task)
    labels = {name: [lesion.labels[n] for lesion in lesions] for n, name in enumerate([*task.concepts, "malignant"])}
    return draft, task, labels, lesions


def test_the_draft_reads_its_sheet():
    margins = ["spiculated&indistinct", "circumscribed", "", "indistinct"]
    columns = {"Shape": ["oval", "Round", "irregular"], "Margin": margins, "Spiculation": [1, 5, 3, 2], "Halo": "YN"}
    _, task, labels, lesions = drafted(columns)
    assert (lesions[3].patient_id, lesions[3].image) == ("S1", Path("scans/all/3.png"))
    assert labels["malignant"][:2] == [0, 1]
    assert (labels["round"][:3], labels["spiculation"][:4], labels["halo"][:2]) == (
        [0, 1, 0],
        [0, 1, 0.5, 0.25],
        [1, 0],
    )
    assert labels["indistinct"][:4] == pytest.approx([1, 0, math.nan, 1], nan_ok=True)
    assert [task.term(name).is_exclusive for name in ("oval", "indistinct")] == [True, False]


def test_verdicts_and_facts_of_the_patient_are_no_concepts_unless_chosen():
    columns = {"BI-RADS": [2, 3, 4, 5], "Sex": "FM", "Diameter": [3.2, 8.1, 14.7, 30.9], "Rim": ["yes", "no"]}
    draft, task, _, _ = drafted(columns)
    assert task.concept_names == ["rim"]
    assert "BI-RADS, Sex, Diameter" in " ".join(draft.doubts)
    assert drafted(columns, ["diameter"])[2]["high_diameter"][:4] == [0, 0, 1, 1]
    with refused("no column Diametre", "Did you mean Diameter?"):
        drafted(columns, ["Diametre"])


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["ill-defined", "well-defined", "sharp"], ["ill_defined", "well_defined", "sharp"]),
        (["ROUND", "OVAL", "ROUND-OVAL"], ["round", "oval"]),
        (["none", "mild", "severe"], ["edge"]),
        (["x", "2 lobes", "no"], ["edge_x", "edge_2_lobes"]),
    ],
)
def test_values_are_split_and_named(values, names):
    assert drafted({"Edge": values})[1].concept_names == names


def test_guesses_are_told():
    draft = drafted({"Pixel size": [0.007], "Edge": ["circumscribed"] * 22 + ["circumscirbed", "blurred"]})[0]
    assert draft.content["columns"]["pixel_cm"] == "Pixel size"
    assert "# Check: Pixel size is taken to be in cm" in draft.text()
    assert "is 'circumscirbed' a misspelling of 'circumscribed'" in draft.text()


def test_a_diagnosis_that_is_not_understood_is_never_taken_for_benign():
    with refused("'atypia' is not known"):
        drafted({"Pathology": ["benign", "malignant", "atypia"], "Rim": ["yes", "no"]})
    with refused("no column that says benign or malignant"):
        drafted({"Pathology": [1, 2, 3, 4, 5], "Rim": ["yes", "no"]})


def test_any_words_give_a_concept_that_is_present_just_where_its_word_is():
    words = ["no", "on", "null-like", "a: b", "#1 type", "ø", "[x]", "*star", "yes and no", "1e3x", "'quoted'", "Ünï"]
    for seed in range(12):
        values = random.Random(seed).sample(words, 4)
        _, task, labels, _ = drafted({"Look": values})
        found = {concept.present[0]: labels[name][:4] for name, concept in task.concepts.items()}
        assert found == {word: [word == cell for cell in values] for word in values if word != "no"}


def without(draft, *concepts):
    for name in concepts:
        del draft.content["concepts"][name]
    Path("task.yaml").write_text(draft.text())
    task = read_task("task.yaml")
    return [lesion.labels[0] for lesion in read_manifest("sheet.csv", task.concept_names, task=task)]


def test_any_concepts_of_a_draft_can_be_deleted():
    for kept in (words := ["oval", "round", "irregular"]):
        draft = drafted({"Shape": [*words, "none"]})[0]
        assert without(draft, *{*words} - {kept})[:4] == [word == kept for word in (*words, "none")]


def test_a_misspelling_whose_concept_is_deleted_is_not_taken_for_an_absence():
    draft = drafted({"Edge": ["circumscribed"] * 22 + ["circumscirbed", "blurred"]})[0]
    assert "delete or merge them: circumscirbed (1), blurred (1)." in " ".join(draft.doubts)
    with refused("Did you mean circumscribed?"):
        without(draft, "circumscirbed")


def test_combined_is_both_of_two_words():
    draft, task, labels, _ = drafted({"Behind_it": ["no", "shadow", "bright", "Combined"]})
    assert (task.concept_names, task.layout.exclusive_groups) == (["shadow", "bright"], ())
    assert (labels["shadow"][:4], labels["bright"][:4]) == ([0, 1, 0, 1], [0, 0, 1, 1])
    assert task.term("shadow").group == "Behind it"
    assert "'Combined' is taken for shadow and bright together" in draft.text()


def test_no_concept_is_named_as_its_group_or_as_another():
    assert drafted({"Halo": ["halo", "rim", "no"]})[1].concept_names == ["has_halo", "rim"]
    assert len(drafted({"A": ["p", "q"], "B": ["p", "a p"]})[1].concepts) == 4


def test_a_study_id_is_taken_for_the_patient_only_as_a_last_resort_and_with_a_doubt():
    def draft_of(rows):
        write_rows(Path("visits.csv"), rows)
        return draft_task(Path("visits.csv"))

    rows = [{"StudyID": n, "image": f"{n}.png", "malignant": n % 2, "Rim": "YN"[n // 4]} for n in range(8)]
    named = draft_of([row | {"Patient No": row["StudyID"] // 2} for row in rows])
    assert named.content["columns"]["patient_id"] == "Patient No"
    assert "No column names the patient" not in named.text()
    assert "each StudyID is taken for one" in " ".join(draft_of(rows).doubts)
