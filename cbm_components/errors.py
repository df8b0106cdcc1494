"""Refusals: faults in what the user gave, told in one message."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad input. The message names the file or setting, the value and the remedy."""


def refuse_all(source: object, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, so that all can be fixed in one go. No problem, no error."""
    if len(problems) == 1:
        raise InputError(f"{source}: {problems[0]}")
    if problems:
        raise InputError("\n  ".join([f"{source} has {len(problems)} problems:", *problems]))


def nearest(word: str, known: Iterable[str], similarity: float = 0.7) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    return next(iter(difflib.get_close_matches(word, list(known), n=1, cutoff=similarity)), None)


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    known = list(known)
    if match := nearest(word, known):
        return f"Did you mean {prefix}{match}?"
    return f"Use one of: {', '.join(prefix + name for name in known)}."


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside a refusal."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def find_refusal(error: BaseException | None) -> InputError | None:
    """The refusal behind `error`, if any: MONAI wraps whatever a component raises in a RuntimeError."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error
