"""Folders searched to any depth."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def walk_folders(top: Path, is_wanted: Callable[[str], bool] = bool) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, with the names of its files, in order. Links are followed.

    Args:
        top: Where to start.
        is_wanted: Whether to take the file, or enter the folder, of this name.

    Raises:
        OSError: If a folder cannot be listed. `os.walk` alone would pass over it.
    """

    def fail(error: OSError) -> None:
        raise error

    entered = set()  # links may form a loop
    for parent, children, names in os.walk(top, onerror=fail, followlinks=True):
        if (target := Path(parent).resolve()) in entered:
            children.clear()
            continue
        entered.add(target)
        children[:] = sorted(filter(is_wanted, children))
        yield Path(parent), sorted(filter(is_wanted, names))
