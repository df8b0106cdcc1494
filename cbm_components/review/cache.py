"""What one start of the server works out, kept for the next. It can always be worked out again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cbm_components.data.images import image_files
from cbm_components.errors import InputError
from cbm_components.files import json_text, read_json, write_text

CACHE = ".cbm-cache"


@contextmanager
def kept(cache: Path | None, name: str) -> Iterator[dict[str, Any]]:
    """Whatever the block adds is kept, even if it is interrupted."""
    known: dict[str, Any] = {}
    with suppress(InputError):  # absent or damaged is a miss
        known = read_json(cache / name) if cache else {}
    count = len(known)
    try:
        yield known
    finally:
        if cache and len(known) > count:
            with suppress(InputError):  # a store that cannot be written is refused by its own name
                write_text(cache / name, json_text(known))


def changed_at(image: Path) -> int | None:
    """Stands in for a digest, which would mean reading every image at each start."""
    try:
        return max(file.stat().st_mtime_ns for file in image_files(image))
    except (InputError, OSError):
        return None
