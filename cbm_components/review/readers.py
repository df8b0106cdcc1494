"""Readers' names. Two spellings of one name are one reader, or their answers would be averaged as two opinions."""

import unicodedata
from collections.abc import Iterable

LONGEST_NAME = 80


def tidied(name: str) -> str:
    """Without invisible characters, with letters of the usual width, and with one plain space between its words."""
    # The joiners stay, since they are part of Persian and Indic spelling.
    visible = (letter for letter in name if unicodedata.category(letter) != "Cf" or letter in "\u200c\u200d")
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).split())


def name_key(name: str) -> str:
    return "".join(letter for letter in tidied(name) if unicodedata.category(letter) != "Cf").casefold()


def checked_name(text: str) -> str:
    key = name_key(text)
    if not (key and key.isprintable() and len(tidied(text)) <= LONGEST_NAME):
        raise ValueError(f"give the reader's name, in 1 to {LONGEST_NAME} printable characters")
    return tidied(text)


class Readers:
    """Each reader goes by the spelling that was used first."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._spellings: dict[str, str] = {}
        for name in names:
            self.named(name)

    def named(self, name: str) -> str:
        return self._spellings.setdefault(name_key(name), tidied(name))
