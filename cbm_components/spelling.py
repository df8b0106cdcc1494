"""Names, answers and commands as people type them."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

ANSWERS = {"yes": 1.0, "true": 1.0, "present": 1.0, "no": 0.0, "false": 0.0, "absent": 0.0}
UNKNOWN = {"", "n/a", "#n/a", "na", "nan", "null", "unknown"}


def column_key(name: str) -> str:
    """One spelling for `Breast Density`, `breast-density` and `breast_density`."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def command_line(words: Sequence[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
