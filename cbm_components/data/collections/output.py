"""The folder that `cbm prepare` writes, and the manifest in it that is never replaced once it has been edited."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cbm_components.data.collections.jobs import RECORDS, Row
from cbm_components.data.columns import LESION_ID
from cbm_components.data.manifest import MANIFEST
from cbm_components.data.table import read_table
from cbm_components.errors import InputError
from cbm_components.files import csv_text, digest, write_text

EXCLUSIONS = "exclusions.csv"
_ONCE_LACKING = ((), ("pixel_mm",), (LESION_ID,), (LESION_ID, "pixel_mm"))


@dataclass(frozen=True)
class Prepared:
    """Counts of lesions, and of `unreadable` files.

    Attributes:
        missing: Those of the excluded that the download lacks.
        by_rule: Those of the excluded that no download would bring in.
        dropped: Those that the manifest had before and has no longer.
        off_scale: The ratings that were taken as unknown.
    """

    lesions: int
    excluded: int
    missing: int
    by_rule: int
    unreadable: int
    dropped: int
    off_scale: int = 0


def write_output(
    task: str,
    source: Path,
    out: Path,
    columns: Sequence[str],
    find: Callable[[Path | None], tuple[list[Row], list[str]]],
    also_written: Sequence[str] = (),
) -> tuple[Prepared, list[Row]]:
    """Write the manifest and the exclusions, and return the counts and the manifest's rows.

    `find` makes the images in the folder that it is given, and with None writes nothing. It returns a row for every
    lesion, and a sentence on each file that cannot be read. A lesion that is left out has a `reason` in place of its
    cells, and perhaps `is_missing` or `by_rule`. `also_written` names the files that the caller adds.
    """
    manifest = out / MANIFEST
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the manifest and the images.")
    if manifest.is_file() and not any((out / RECORDS).glob("*.manifest")):
        # With no record of who wrote it, it is ours only if it is what we would write, or what a release before wrote.
        rows, content = [row for row in find(None)[0] if "reason" not in row], manifest.read_bytes()
        written = ([name for name in columns if name not in lacking] for lacking in _ONCE_LACKING)
        if any(content == csv_text(names, rows).encode() for names in written):
            write_text(_mark(task, out, content), "")
    _require_unedited(task, out)
    for path in (out / name for name in (EXCLUSIONS, *also_written)):
        if path.exists() and not any((out / RECORDS).glob("*.manifest")):
            raise InputError(f"{path} exists, and cbm prepare did not write it. Move it, or choose another folder.")

    rows, sentences = find(out)
    lesions, excluded = [row for row in rows if "reason" not in row], [row for row in rows if "reason" in row]
    unreadable = [{"case_id": "", "reason": sentence} for sentence in sentences]
    missing, by_rule = (sum(key in row for row in excluded) for key in ("is_missing", "by_rule"))
    # What can be put right comes first.
    excluded.sort(key=lambda row: ("by_rule" in row, "is_missing" in row))
    _require_unedited(task, out)  # again, since an hour may have passed
    earlier = {cells["case_id"] for cells in read_table(manifest, "case_id").rows.values()} if manifest.exists() else ()
    failed = [row for row in excluded if "is_missing" not in row and "by_rule" not in row]
    if lesions or any(row["case_id"] in earlier for row in failed):
        text = csv_text(columns, lesions)
        write_text(_mark(task, out, text.encode()), "")
        write_text(out / EXCLUSIONS, csv_text(["case_id", "reason"], [*unreadable, *excluded]))
        write_text(manifest, text)
    if not lesions:
        examples = [f"{row['case_id']}: {row['reason']}".removeprefix(": ") for row in [*unreadable, *excluded][:3]]
        start = (
            f"{source} gives 0 of the {len(excluded) - by_rule} {task} lesions, and {missing} have no image there. "
            f"Give the folder of a download, or run cbm fetch {task}. The first reasons:"
        )
        raise InputError("\n  ".join([start, *examples]))
    dropped = len({*earlier} - {row["case_id"] for row in lesions})
    return Prepared(len(lesions), len(excluded), missing, by_rule, len(unreadable), dropped), lesions


def _mark(task: str, out: Path, manifest: bytes) -> Path:
    """A file whose presence says that preparing `task` wrote this manifest."""
    return out / RECORDS / f"{digest([task, manifest.hex()])}.manifest"


def _require_unedited(task: str, out: Path) -> None:
    manifest = out / MANIFEST
    if manifest.exists() and not (manifest.is_file() and _mark(task, out, manifest.read_bytes()).exists()):
        raise InputError(
            f"{manifest} exists and differs from what cbm prepare {task} wrote. Move it, or choose another folder."
        )
