"""Files that are written whole or not at all."""

import csv
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, TextIO

from cbm_components.errors import InputError

# With any apostrophes before it, so that taking one off again always gives the text back. A number is no formula.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)'*[=+\-@\t\r]")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path`, as on a full disk, into one of ours."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BrokenPipeError:  # from stdout, not from this file
        raise
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {path}: {cause}. Choose a writable folder with free space.") from error


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only if the block ends without an error.

    With `sync` the file survives a power cut. A cache that checks what it reads need not wait for the disk.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    with writing(path):
        try:
            yield partial
            if sync:
                with partial.open("r+b") as file:
                    os.fsync(file.fileno())
            move(partial, path, sync=sync)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` only if the block ends without an error."""
    with writing(path), TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        (partial := Path(scratch, "new")).mkdir()
        yield partial
        move(partial, path)


def move(source: Path, path: Path, *, sync: bool = True) -> None:
    source.replace(path)
    if sync:
        with suppress(OSError):  # Windows opens no folder, and some network drives sync none
            descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def refuse_to_replace(output_dir: str | None, names: Sequence[str], overwrite: bool) -> None:
    for name in names:
        if output_dir and not overwrite and (Path(output_dir) / name).exists():
            raise InputError(
                f"{Path(output_dir) / name} exists. Choose another --output_dir, or pass --overwrite true."
            )


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, default=str) + "\n"


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Restore it from a complete copy of its folder.") from error


def write_csv(stream: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    # Python 3.11 quotes a cell with a lone carriage return only if rows end in one too, so that one is cut afterwards.
    writer = csv.writer(SimpleNamespace(write=lambda row: stream.write(row.removesuffix("\r\n") + "\n")))
    writer.writerow(map(inert, columns))
    writer.writerows([inert(row[column]) for column in columns] for row in rows)


def without_apostrophe(cell: str) -> str:
    """The text that `write_csv` was given."""
    return cell[1:] if cell.startswith("'") and re.match(r"'+[=+\-@\t\r]", cell) else cell


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    write_csv(text, columns, rows)
    return text.getvalue()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: Any) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
