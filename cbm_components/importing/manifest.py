"""Joins findings to their images, and writes the manifest with a list of what it lacks."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image

from cbm_components.data.images import plain_pictures
from cbm_components.data.table import MAX_BYTES
from cbm_components.errors import InputError
from cbm_components.files import csv_text, digest, write_bytes, write_text
from cbm_components.importing.findings import Cells, Choices, Finding, Findings
from cbm_components.importing.formats import Format, recognize
from cbm_components.importing.image_folder import ImageFolder, Match, bare_name, without_suffix

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Imported:
    """What became of the files.

    Attributes:
        left_out: The `file`, `place` and `reason` of each lesion that was asked for and has no row.
        assumed: The scan of each file that was given one for where it lies, and not for its name.
    """

    lesions: int
    task: str
    passed_over: Counter[str]
    left_out: list[dict[str, str]]
    assumed: dict[Path, Path]

    def omissions(self) -> list[str]:
        """A line for each kind of entry that was not asked for, and for the first lesions that were left out."""
        lines = [f"Passed over {kind}: {count:,}." for kind, count in self.passed_over.items()]
        if self.left_out:
            lines.append(f"Left out: {len(self.left_out):,}.")
        lines += ["  {file}, {place}: {reason}".format_map(row) for row in self.left_out[:_MOST_SHOWN]]
        return lines + [f"  and {len(self.left_out) - _MOST_SHOWN:,} more."] * (len(self.left_out) > _MOST_SHOWN)


def exclusions_of(manifest: Path) -> Path:
    return manifest.with_suffix(".exclusions.csv")


def import_manifest(
    files: Sequence[Path], images: Path, output: Path, choices: Choices, *, overwrite: bool = False
) -> Imported:
    """Write the lesions in `files` to `output`. If none can be written, refuse and write nothing."""
    formats = {file: recognize(file) for file in files}
    _check_formats(formats, choices)
    _check_output(output, files, overwrite)
    folder, findings = ImageFolder(images), Findings()
    for file, kind in formats.items():
        read = kind.read(file, choices)
        findings.wanted += read.wanted
        findings.passed_over += read.passed_over
        findings.task = read.task
    matches = formats[files[0]].find_images(folder, {finding.image for finding in findings.wanted})

    kept, left_out = [], []
    for finding in findings.wanted:
        match = matches[finding.image]
        if reason := finding.problem or match.problem or _resized(finding, folder.top, match.image):
            left_out.append({"file": str(finding.file), "place": finding.place, "reason": reason})
        else:
            kept.append((finding, match))
    assumed = {finding.file: folder.top / match.image for finding, match in kept if match.is_assumed}
    imported = Imported(len(kept), findings.task, findings.passed_over, left_out, assumed)
    if not kept:
        source = files[0] if len(files) == 1 else f"the {len(files)} files"
        raise InputError("\n".join([f"No lesion could be imported from {source}.", *imported.omissions()]))
    _write(output, _rows(kept, folder.top.resolve(), output.parent.resolve()), left_out)
    return imported


def _check_formats(formats: dict[Path, Format], choices: Choices) -> None:
    (first, kind), *others = formats.items()
    for file, other in others:
        if other.find_images is not kind.find_images:
            raise InputError(f"{first} is {kind.name}, and {file} is {other.name}. Import each to its own manifest.")
    for option, value in asdict(choices).items():
        if value is not None and option not in kind.options:
            raise InputError(f"{first} is {kind.name}, to which --{option} does not apply. Leave it out.")


def _check_output(output: Path, files: Sequence[Path], overwrite: bool) -> None:
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise InputError(f"--output {output} is not a CSV file. Give a name such as manifest.csv.")
    for path in filter(Path.exists, (output, exclusions_of(output))):
        if any(map(path.samefile, files)):
            raise InputError(f"{path} is a file to import, and would be replaced. Choose another --output.")
        if not overwrite:
            raise InputError(f"{path} exists. Choose another --output, or pass --overwrite true.")


def _resized(finding: Finding, top: Path, image: str) -> str:
    """Why its box does not fit the picture. Collections are often shared as smaller copies."""
    if finding.picture_size and image.lower().endswith(plain_pictures.SUFFIXES):
        with suppress(OSError, Image.DecompressionBombError), Image.open(top / image) as picture:  # predict tells these
            if picture.size != finding.picture_size:
                found, stated = ("{:g} by {:g}".format(*size) for size in (picture.size, finding.picture_size))
                return f"{image} is {found} pixels, and the box was drawn on {stated}. Give the original picture."
    return ""


def _rows(kept: Sequence[tuple[Finding, Match]], top: Path, start: Path) -> list[Cells]:
    """Paths lead from `start`, which must hold no link: after one, `..` leads elsewhere than it seems to."""
    paths = {image: _path_cell(top / image, start) for image in {match.image for _, match in kept}}
    sharing = Counter(map(bare_name, paths))
    has_series = any(match.series_uid for _, match in kept)
    rows: list[Cells] = []
    used: Counter[str] = Counter()
    for finding, match in kept:
        name = bare_name(match.image)
        # From the position and not the row, so that sorting or filtering a file renames no lesion.
        words = [match.series_uid or name, *str(finding.others.get("label", "")).split(), digest(finding.position)[:6]]
        used[case_id := "_".join(words)] += 1
        rows.append(
            {
                "case_id": case_id if used[case_id] == 1 else f"{case_id}.{used[case_id]}",
                "patient_id": name if sharing[name] == 1 else without_suffix(match.image),
                "image": paths[match.image],
                **({"series_uid": match.series_uid} if has_series else {}),
                **finding.position,
                **finding.others,
            }
        )
    return rows


def _path_cell(image: Path, start: Path) -> str:
    """A cell that starts like a formula would get an apostrophe, and one that starts with a space would lose it."""
    with suppress(ValueError):  # no relative path leads to another Windows drive
        image = Path(os.path.relpath(image, start))
    path = image.as_posix()
    return path if path[0].isalnum() or path[0] in "./" else f"./{path}"


def _write(output: Path, rows: list[Cells], left_out: list[dict[str, str]]) -> None:
    blank = {column: "" for row in rows for column in row}
    content = csv_text(list(blank), (blank | row for row in rows)).encode()
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{output} would be larger than {MAX_BYTES:,} bytes, a manifest's limit. Import fewer lesions."
        )
    write_bytes(output, content)
    if left_out:
        write_text(exclusions_of(output), csv_text(list(left_out[0]), left_out))
    else:
        exclusions_of(output).unlink(missing_ok=True)
