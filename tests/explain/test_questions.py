import json
import re
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import expit

from cbm_components import load_model
from cbm_components.cli import main
from cbm_components.explain.corrections import check_corrections
from cbm_components.explain.questions import open_questions
from cbm_components.explain.wording import format_signed
from tests.helpers import refused, vary_answer_weights
from tests.own_terms import GROUP, OWN_TERMS, grade, use_own_terms
from tests.pages import on_page

SHAPES = ["round", "oval", "lobulated", "irregular"]


@pytest.fixture(scope="module")
def model(mass_model):
    return load_model(mass_model)


@pytest.fixture
def explain(model, mass_cohort):
    return lambda: model.explain(mass_cohort / "phantom-0001.png")


@pytest.fixture
def predict(mass_model, mass_cohort, capsys):
    def run(*arguments):
        main(["predict", str(mass_model), str(mass_cohort / "phantom-0001.png"), *arguments])
        return capsys.readouterr().out

    return run


def test_one_member_settles_its_group_but_what_is_stated_stands(explain):
    explanation, none = explain(), dict.fromkeys(SHAPES, 0)
    oval = explanation.correct(oval=1)
    assert oval.corrections == none | {"oval": 1} == explanation.correct(Shape="Oval").corrections
    assert oval.settled == ("round", "lobulated", "irregular")
    assert not oval.expected_changes.keys() & SHAPES
    both = oval.correct(round=1)
    assert both.corrections == none | {"oval": 1, "round": 1} == explanation.correct(round=1, oval=1).corrections
    assert both.groups["Shape"]["answer"] == ["round", "oval"]
    assert both.correct(shape="irregular").corrections == none | {"irregular": 1}
    assert (both.correct(shape="none").corrections, both.correct(shape="none").groups["Shape"]["answer"]) == (none, [])
    assert oval.correct(oval=0).corrections == {"oval": 0}
    assert explanation.correct(oval=0.9, spiculated=1).corrections == {"oval": 0.9, "spiculated": 1}


def test_a_questions_chances_add_up_and_keep_the_predicted_means():
    rng = np.random.default_rng(0)
    for _ in range(20):
        predicted = dict(zip(OWN_TERMS, rng.random(len(OWN_TERMS)) * rng.choice([0.3, 1]), strict=True))
        for question in open_questions(predicted, OWN_TERMS):
            assert sum(outcome.chance for outcome in question.outcomes) == pytest.approx(1)
            total = max(1, sum(predicted[name] for name in question.concepts))
            for name in question.concepts:
                mean = sum(outcome.chance * outcome.values[name] for outcome in question.outcomes)
                assert mean == pytest.approx(predicted[name] / total)


@pytest.mark.parametrize(
    ("words", "said", "value"),
    [
        ("ABCD", "c", 2 / 3),
        ("ABCD", "0.67", 0.67),
        ("ABCD", 1, 1),
        ("12345", "1", 0),
        ("12345", 1, 0),
        ("12345", np.int64(4), 0.75),
        ("12345", "3.5", 0.625),
        ("12345", 1.0, 1),
        ("54321", "1.5", 0.875),
        (["--", "-", "+"], "-", 0.5),
        ("12345", "0.67", None),
        ("12345", "yes", None),
        ("12345", 0, None),
        ("ABCD", "E", None),
        ("ABCD", "nan", None),
        (["2", "3", "4a"], "1", None),
    ],
)
def test_a_grade_is_set_by_its_name_and_never_by_a_guess(words, said, value):
    terms = {"rating": grade("Rating", *words)}
    if value is None:
        with refused(f"Use one of its grades, {', '.join(words)}"):
            check_corrections([("rating", said)], terms)
    else:
        assert check_corrections([("rating", said)], terms) == {"rating": pytest.approx(value)}


def test_a_grade_is_shown_on_its_own_scale():
    assert [grade("", *words).describe(0.7) for words in ("ABCD", "12345", "0123")] == [
        "C (3.1 of 4)",
        "4 (3.8)",
        "2 (2.1)",
    ]


def test_the_command_takes_and_shows_groups_and_grades(predict, explain):
    answer = json.loads(predict("--json", "--correct", "shape=oval,breast_density=C"))
    assert answer["concepts"]["breast_density"] == 2 / 3
    assert answer["grades"] == {
        "breast_density": {"grade": "C", "estimate": 3, "scale": {"A": 1, "B": 2, "C": 3, "D": 4}}
    }
    assert answer["groups"] == {"Shape": {"concepts": SHAPES, "answer": ["oval"]}}
    assert answer["malignancy"] == expit(answer["baseline"] + sum(answer["contributions"].values()))

    margins = [name for name in answer["concepts"] if name not in (*SHAPES, "breast_density")]
    rest = ",".join(f"{name}=no" for name in margins)
    text = predict("--correct", f"{rest},oval=1", "--correct", "round=1")
    assert re.search(r"\n  irregular +0.00 .* settled from", text)
    assert re.search(r"\nbreast_density +[A-D] \(\d\.\d of 4\)", text)
    assert re.search(r"Check first: breast_density. Malignancy runs from \S+ at grade A to \S+ at grade D.", text)

    left = explain().correct(dict.fromkeys(margins, 0), breast_density=0.67)
    scores = {name: left.correct(shape=name).malignancy for name in (*SHAPES, "none of these")}
    assert left.as_dict()["first_question"]["malignancy_if"] == pytest.approx(scores)
    assert left.advice().startswith("Check first: Shape. Malignancy runs from")
    assert left.advice().endswith(f"({max(scores, key=scores.get)}).")
    with pytest.raises(SystemExit, match="Use one of: round, oval, lobulated, irregular, none"):
        predict("--correct", "shape=square")


def test_the_report_agrees_with_python_with_or_without_scripts(browser, model, explain, predict, monkeypatch, tmp_path):
    use_own_terms(monkeypatch)
    vary_answer_weights(model, monkeypatch)
    explanation, page = explain(), browser.new_page()
    start = explanation.correct(oval="3.5", breast_density=0.4)
    model.write_report(start, tmp_path / "page.html")

    def assert_shows(page, expected):
        names = page.locator("[data-concept]").evaluate_all("rows => rows.map(row => row.dataset.concept)")
        rows = map(
            list, zip(names, *(page.locator(part).all_inner_texts() for part in (".value", ".share")), strict=True)
        )
        shares = expected.contributions
        assert sorted(rows) == [[name, expected.describe(name), on_page(shares[name])] for name in sorted(shares)]
        counts = dict(zip(names, page.locator(".counts").all_inner_texts(), strict=True))
        assert counts == {name: expected.describe_combined(name) for name in names}
        assert any(counts.values()) == bool(expected.corrections)
        assert page.inner_text("#advice") == (
            expected.advice("The score", titles=True) or "You have read every concept."
        )

    def click(name, word, **options):
        page.locator(f"[data-concept={name}]").get_by_role("button", name=word, exact=True).click(**options)

    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("[data-group] th")).to_contain_text(GROUP)
    click("round", "Present")
    click("irregular", "Present")
    assert_shows(page, start.correct(irregular=1))
    click("round", "Present", modifiers=["Shift"])
    click("architectural_distortion", "mild, focal")
    click("lobulated", "1")
    expected = start.correct(irregular=1, round=1, architectural_distortion=0.5, lobulated=0.0)
    assert_shows(page, expected)
    moved = page.inner_text("[data-concept=round] .moved").removeprefix("your answer: ").replace("\N{MINUS SIGN}", "-")
    assert moved == format_signed(expected.contributions["round"] - explanation.contributions["round"])
    assert json.loads(predict("--json", *shlex.split(page.inner_text("#option"))))["concepts"] == expected.concepts
    page.get_by_role("button", name="None of these").click()
    assert_shows(page, expected.correct({GROUP: "none"}))

    page.get_by_text("Undo corrections").click()
    expected, rng = explanation, np.random.default_rng(0)
    while name := expected.check_first:  # follow the advice to its end
        assert_shows(page, expected)
        word, value = expected.terms[name].answers[rng.integers(len(expected.terms[name].answers))]
        click(name, word)
        expected = expected.correct({name: float(value)})
        assert float(page.get_attribute("#malignancy", "data-exact")) == pytest.approx(expected.malignancy, abs=1e-12)
    page.close()

    page = browser.new_page(java_script_enabled=False)
    model.write_report(start.correct(round=1, lymph_node="large"), tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert_shows(page, start.correct(round=1, lymph_node="large"))
    assert sorted(page.locator("[aria-pressed=true]").all_inner_texts()) == ["Absent", "Absent", "Present", "large"]
    page.set_content(start.correct(round=1)._repr_html_())
    for phrase in (f"{GROUP} (one of)", "B (2.2 of 4)", "irregular settled from"):
        expect(page.locator("table")).to_contain_text(phrase)
    page.close()
