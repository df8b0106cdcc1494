"""What readers have said and decided, in one SQLite file. Rows are added, and never changed or removed."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from cbm_components import __version__
from cbm_components.errors import InputError, StoreError
from cbm_components.review.store.formats import FORMAT_VERSION, bring_up_to_date
from cbm_components.review.store.records import Decision, Review, now

__all__ = ["STORE", "Review", "ReviewStore", "now"]

STORE = "reviews.sqlite"

_AS_JSON = ("answers", "place", "cases")
_NAMING_READERS = ("reviews", "sights", "marks", "settlements", "assignments")

R = TypeVar("R")


class ReviewStore:
    """Opens the store in `folder`, or starts one. A write is on the disk when its method returns.

    As a `snapshot`, it is a copy in memory, which leaves the file as it is, even in an earlier format.
    """

    def __init__(self, folder: Path, *, snapshot: bool = False) -> None:
        self.path = folder / STORE
        self._lock = threading.Lock()
        try:
            self._database = sqlite3.connect(
                ":memory:" if snapshot else self.path, isolation_level=None, check_same_thread=False
            )
            if snapshot:
                with closing(sqlite3.connect(self.path)) as file:
                    file.backup(self._database)
            self._database.execute("PRAGMA synchronous = EXTRA")
            self._database.execute("PRAGMA fullfsync = ON")  # or macOS stops at the drive's cache
            version = bring_up_to_date(self._database)
        except (sqlite3.Error, json.JSONDecodeError) as error:
            raise InputError(f"Cannot open {self.path}: {error}. Restore it, or choose another --store.") from error
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, but cbm-components {__version__} reads 1 to "
                f"{FORMAT_VERSION}. Upgrade cbm-components, or choose another --store."
            )

    def add(self, *records: Any) -> None:
        """All of them, or none."""
        with self._using() as database, database:
            database.execute("BEGIN")
            for record in records:
                cells = [json.dumps(value) if name in _AS_JSON else value for name, value in vars(record).items()]
                database.execute(f"INSERT INTO {_table(type(record))} VALUES ({_blanks(cells)})", cells)

    def all(self, kind: type[R]) -> list[R]:
        """Oldest first, as is every list here."""
        return self._select(kind, "1")

    def about(self, kind: type[R], *case_ids: str) -> list[R]:
        return self._select(kind, f"case_id IN ({_blanks(case_ids)})", case_ids)

    def history(self, *case_ids: str) -> list[Review]:
        """Every version by every reader."""
        return self.about(Review, *case_ids)

    def latest(self) -> list[Review]:
        """Each reader's last blind version of each row, and their last that is not."""
        return self._select(Review, "rowid IN (SELECT max(rowid) FROM reviews GROUP BY case_id, reader, lesion, blind)")

    def last_version(self, reader: str, *case_ids: str) -> int:
        statement = f"SELECT max(version) FROM reviews WHERE reader = ? AND case_id IN ({_blanks(case_ids)})"
        with self._using() as database:
            return database.execute(statement, [reader, *case_ids]).fetchone()[0] or 0

    def names(self) -> set[str]:
        """Every `case_id` that has a review or a mark."""
        with self._using() as database:
            return {name for (name,) in database.execute("SELECT case_id FROM reviews UNION SELECT case_id FROM marks")}

    def decisions(self, original: str) -> list[tuple[int, bool]]:
        """Each run of that model that was decided on, and whether it was accepted."""
        return [(one.run, one.accepted) for one in self._select(Decision, "original = ?", [original])]

    def readers(self) -> list[str]:
        with self._using() as database:
            names = " UNION ".join(f"SELECT reader FROM {table}" for table in _NAMING_READERS)
            return [name for (name,) in database.execute(names)]

    def _select(self, kind: Any, condition: str, values: Sequence[str] = ()) -> list[Any]:
        with self._using() as database:
            rows = database.execute(f"SELECT * FROM {_table(kind)} WHERE {condition} ORDER BY rowid", values).fetchall()
        readers = [json.loads if one.name in _AS_JSON else bool if one.type is bool else None for one in fields(kind)]
        return [kind(*(read(cell) if read else cell for read, cell in zip(readers, row, strict=True))) for row in rows]

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._database
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.path}: {error}. Check its permissions and the free space.") from error


def _table(kind: type) -> str:
    return f"{kind.__name__.lower()}s"


def _blanks(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))
