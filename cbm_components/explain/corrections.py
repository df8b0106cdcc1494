"""From what a reader says to each concept's value, from 0 to 1."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from cbm_components.data.terms import Term, as_number
from cbm_components.errors import InputError, did_you_mean
from cbm_components.explain.questions import NONE_OF_THESE, exclusive_groups
from cbm_components.spelling import ANSWERS, column_key


def check_corrections(
    given: Iterable[tuple[str, Any]], terms: Mapping[str, Term], *, typed: bool = False
) -> dict[str, float]:
    """The stated values, under the model's own spelling of each concept.

    Args:
        given: Pairs of a concept and its value, a grade and its level's name, or an exclusive group and its member.
        terms: The model's concepts.
        typed: Whether the values come from a command line, where numbers are text too.
    """
    checked: dict[str, float] = {}
    for subject, said in given:
        names, is_group = concepts_named(subject, terms)
        if is_group:
            values = _group_values(subject, said, {name: terms[name] for name in names})
        else:
            values = {name: _value(name, said, terms[name], typed) for name in names}
        for name, value in values.items():
            if checked.setdefault(name, value) != value:
                first, second = (terms[name].describe(one, "g") for one in (checked[name], value))
                raise InputError(f"{name} is corrected to both {first} and {second}. Give it once.")
    return checked


def concepts_named(subject: str, terms: Mapping[str, Term]) -> tuple[list[str], bool]:
    """The concept of that name or else the members of that exclusive group, and whether it is a group."""
    if not terms:
        raise InputError("This model is a black box, with no concept to correct. Use a hybrid or standard one.")
    groups = exclusive_groups(terms)
    known = {column_key(title): (names, True) for title, names in groups.items()}
    known |= {column_key(name): ([name], False) for name in terms}
    if (found := known.get(column_key(subject))) is None:
        raise InputError(f"This model has no concept {subject!r}. {did_you_mean(subject, [*terms, *groups])}")
    return found


def _group_values(group: str, said: Any, members: Mapping[str, Term]) -> dict[str, float]:
    answers = dict.fromkeys(("none", column_key(NONE_OF_THESE)), dict.fromkeys(members, 0.0))
    answers |= {column_key(term.title): {name: 1.0} for name, term in members.items()}
    answers |= {column_key(name): {name: 1.0} for name in members}
    if (values := answers.get(column_key(str(said)))) is None or not isinstance(said, str):
        raise InputError(f"{group} is corrected to {said!r:.80}. Use one of: {', '.join(members)}, none.")
    return values


def _value(name: str, said: Any, term: Term, typed: bool) -> float:
    value = said
    if term.is_grade and (isinstance(said, str) or (isinstance(said, Integral) and term.has_digits)):
        value = _grade_value(str(said), term)
    elif typed:
        value = _typed_number(said)
    if isinstance(value, Real) and 0 <= value <= 1:  # type: ignore[operator]
        return float(value)
    raise InputError(f"{name} is corrected to {said!r:.80}. {_remedy(term, said)}")


def _grade_value(text: str, term: Term) -> float | None:
    """A level's name comes first, so on a scale of 1 to 5, 1 is the lowest grade and never the top of 0 to 1."""
    for spell in (str.strip, str.lower, column_key):  # the loosest would take the levels - and -- for one
        for word, level in term.answers:
            if spell(word) == spell(text):
                return level
    if term.is_numbered:
        return None if (number := as_number(text)) is None else term.value_at(number)
    value = _typed_number(text)
    return None if term.has_digits and value in (0, 1) else value


def _typed_number(text: str) -> float | None:
    return ANSWERS.get(text.strip().lower(), as_number(text))


def _remedy(term: Term, said: Any) -> str:
    if not term.is_grade:
        return "Use 1 for present, 0 for absent, or a value between."
    words = [word for word, _ in term.answers]
    if not isinstance(said, str | Integral):
        return f"Give its grade as text, one of: {', '.join(words)}. Or give a value from 0 to 1."
    between = (
        "a number between two of them" if term.is_numbered else f"a value between 0 ({words[0]}) and 1 ({words[-1]})"
    )
    return f"Use one of its grades, {', '.join(words)}, or {between}."
