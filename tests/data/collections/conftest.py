import sqlite3
from contextlib import closing

import pytest

from cbm_components.data.collections import lidc_annotations
from tests.data.collections.sources import PYLIDC_TABLES


@pytest.fixture
def database(tmp_path, monkeypatch):
    """An empty database in pylidc's form, which is read in place of pylidc's own."""
    path = tmp_path / "annotations #1.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(PYLIDC_TABLES)
    monkeypatch.setattr(lidc_annotations, "database_path", lambda: path)
    return path
