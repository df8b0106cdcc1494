"""A study's output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbm_components.bundle.configs import source_files
from cbm_components.bundle.metadata import FORMAT_VERSION, read_versioned
from cbm_components.bundle.recipe import PRIOR_SOURCES
from cbm_components.errors import InputError
from cbm_components.files import digest, json_text, write_bytes, write_text
from cbm_components.study.earlier_defaults import with_defaults_of
from cbm_components.study.spec import Spec
from cbm_components.training.run_folder import lock_folder

RECORD = "study.json"
REPORT = "report.html"
RESULTS = "results.csv"
TABLES = "tables"
FIGURES = "figures"
RUNS = "runs"
COHORT = "cohort"
RECIPES = "recipes"
_BEGUN_IN = "begun_in_format"


@contextmanager
def claimed(spec: Spec) -> Iterator[None]:
    """Hold the study's folder, unless something else lies under the names that a study writes."""
    out = spec.output_dir
    if not ((out / RECORD).exists() and "format_version" in read_versioned(out / RECORD)):
        names = (RECORD, REPORT, RESULTS, TABLES, FIGURES, RUNS, COHORT, RECIPES)
        if taken := [name for name in names if (out / name).exists()]:
            raise InputError(f"{out} is not a study, but holds {', '.join(taken)}. Choose another output_dir.")
    lock = lock_folder(out, holder="study", option="output_dir")
    try:
        if not (out / RECORD).exists():
            write_text(out / RECORD, json_text({"format_version": FORMAT_VERSION}))
        yield
    finally:
        lock.release()


def with_its_own_defaults(spec: Spec) -> Spec:
    """Where the study's file is silent, a folder keeps the method that it was begun with, and so its results."""
    return with_defaults_of(_begun_in(spec.output_dir), spec)


def _begun_in(folder: Path) -> int:
    record = read_versioned(folder / RECORD) if (folder / RECORD).exists() else {}
    return record.get(_BEGUN_IN, record.get("format_version", FORMAT_VERSION))


def with_own_copies(spec: Spec) -> Spec:
    """The study with its bundle and prior copied into its folder, so that an edit cannot reach its later runs."""
    contents = {name.as_posix(): path.read_bytes() for name, path in source_files(spec.bundle).items()}
    if spec.prior not in PRIOR_SOURCES:
        contents[Path(spec.prior).name] = Path(spec.prior).read_bytes()
    identity = digest({name: content.hex() for name, content in contents.items()})
    copy = spec.output_dir.resolve() / RECIPES / identity[:12] / spec.bundle.name
    for name, content in contents.items():
        write_bytes(copy / name, content)
    prior = spec.prior if spec.prior in PRIOR_SOURCES else str(copy / Path(spec.prior).name)
    return spec.model_copy(update={"task": str(copy), "prior": prior})


def record_finish(spec: Spec, cohort: Path) -> None:
    """Note the keys behind the report that was just written, and remove the cohorts that it did not use."""
    formats = {"format_version": FORMAT_VERSION, _BEGUN_IN: _begun_in(spec.output_dir)}
    write_text(spec.output_dir / RECORD, json_text(formats | spec.model_dump()))
    for outdated in set(cohort.parent.glob("*.pt")) - {cohort}:
        outdated.unlink()
