"""The store's tables, and the way to them from format 1."""

import json
import sqlite3

from cbm_components.files import without_apostrophe
from cbm_components.review.readers import Readers

FORMAT_VERSION = 2

_DECISIONS = "CREATE TABLE decisions (original TEXT, run INTEGER, accepted INTEGER, reader TEXT, decided_at TEXT)"
_SINCE_FORMAT_2 = (
    """CREATE TABLE reviews (
        case_id TEXT, reader TEXT, version INTEGER, answers TEXT, blind INTEGER, model TEXT, lesion TEXT, saved_at TEXT,
        malignancy REAL, comment TEXT, seconds REAL, finished INTEGER, PRIMARY KEY (case_id, reader, version)
    )""",
    "CREATE TABLE sights (case_id TEXT, reader TEXT, shown TEXT, saved_at TEXT)",
    "CREATE TABLE marks (case_id TEXT, action TEXT, place TEXT, origin TEXT, lesion TEXT, reader TEXT, saved_at TEXT)",
    "CREATE TABLE settlements (case_id TEXT, answers TEXT, lesion TEXT, reader TEXT, saved_at TEXT)",
    """CREATE TABLE assignments (
        design TEXT, reader TEXT, seed INTEGER, cases TEXT, needs_estimate INTEGER, saved_at TEXT
    )""",
    "CREATE TABLE runs (run INTEGER)",
)


def bring_up_to_date(database: sqlite3.Connection) -> int:
    """Start an empty database, or migrate one of format 1, wholly or not at all. Returns the format that it has."""
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version != 1 and database.execute("SELECT name FROM sqlite_master").fetchall():
        return version
    with database:
        database.execute("BEGIN")
        database.execute("ALTER TABLE reviews RENAME TO reviews_format_1" if version == 1 else _DECISIONS)
        for statement in _SINCE_FORMAT_2:
            database.execute(statement)
        if version == 1:
            _copy_reviews(database)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return FORMAT_VERSION


def _copy_reviews(database: sqlite3.Connection) -> None:
    """Format 1 took `anna` and `Anna` for two readers. As one, she has the answers of both, and the later stands."""
    readers = Readers()
    versions: dict[tuple[str, str], int] = {}
    by_spelling: dict[tuple[str, ...], dict[str, dict]] = {}
    unblinded = set()
    rows = database.execute("SELECT * FROM reviews_format_1 ORDER BY rowid").fetchall()
    for case_id, spelling, _, answers, blind, model, lesion, saved_at in rows:
        # An id that was read from one of our own tables kept the apostrophe that guards it in a spreadsheet.
        case_id, reader = without_apostrophe(case_id), readers.named(spelling)
        lesion = json.dumps([without_apostrophe(one) if isinstance(one, str) else one for one in json.loads(lesion)])
        spellings = by_spelling.setdefault(read := (case_id, reader, lesion), {})
        spellings.pop(spelling, None)
        spellings[spelling] = json.loads(answers)
        merged = {name: value for given in spellings.values() for name, value in given.items()}
        if not blind:
            unblinded.add(read)
        version = versions[case_id, reader] = versions.get((case_id, reader), 0) + 1
        database.execute(
            "INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, '', NULL, 0)",
            [case_id, reader, version, json.dumps(merged), read not in unblinded, model, lesion, saved_at],
        )
