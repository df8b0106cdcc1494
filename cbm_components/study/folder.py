"""A study's output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from filelock import FileLock, Timeout

from cbm_components.bundle.metadata import FORMAT_VERSION, read_versioned
from cbm_components.errors import InputError
from cbm_components.files import json_text, write_text
from cbm_components.study.spec import Spec

RECORD = "study.json"
REPORT = "report.html"
RESULTS = "results.csv"
TABLES = "tables"
FIGURES = "figures"
RUNS = "runs"
COHORT = "cohort"


@contextmanager
def claimed(spec: Spec) -> Iterator[None]:
    """Hold the study's folder, unless something else lies under the names that a study writes."""
    out = spec.output_dir
    if not ((out / RECORD).exists() and "format_version" in read_versioned(out / RECORD)):
        names = (RECORD, REPORT, RESULTS, TABLES, FIGURES, RUNS, COHORT)
        if taken := [name for name in names if (out / name).exists()]:
            raise InputError(f"{out} is not a study, but holds {', '.join(taken)}. Choose another output_dir.")
    lock = FileLock(out / ".lock", timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another study is writing to {out}. Wait, or choose another output_dir.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another output_dir.") from error
    try:
        write_text(out / RECORD, json_text({"format_version": FORMAT_VERSION, **asdict(spec)}))
        yield
    finally:
        lock.release()
