"""One look for every progress bar."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, items: Iterable | None = None, **options: Any) -> tqdm:
    """A bar on stderr with the time remaining. Quick jobs show none, and a log file gets a line now and then."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, desc=description, mininterval=interval, maxinterval=60, delay=2, smoothing=0, **options)
