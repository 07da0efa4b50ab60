"""A journal on disk, in SQLite."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from framework.errors import ClusterError
from framework.journal import Record

FORMAT_VERSION = 2  # has the same table as 1, and records that a release of format 1 would overlook
FILE_NAME = "journal.sqlite"
# An ended job's code may hold a password, and only some builds of SQLite wipe what is deleted by default.
_SETTINGS = """
PRAGMA secure_delete = ON;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
"""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, major INTEGER, minor INTEGER, value BLOB);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class JournalFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        try:
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise ClusterError(
                    f"{self._path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                    "Upgrade mapreduce on this machine."
                )
            self._db.executescript(_SETTINGS)
            if version < FORMAT_VERSION:
                self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def read(self) -> list[Record]:
        try:
            rows = self._db.execute("SELECT key, major, minor, value FROM records").fetchall()
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None
        return [Record(key, (major, minor), value) for key, major, minor, value in rows]

    def write(self, records: Iterable[Record]) -> None:
        """Returns once the records are on disk."""
        rows = ((record.key, *record.rank, record.value) for record in records)
        try:
            with self._db:
                self._db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", rows)
        except sqlite3.DatabaseError as error:
            raise ClusterError(f"Cannot write the journal {self._path}: {error}.") from None

    def close(self) -> None:
        self._db.close()

    def _damaged(self, error: Exception) -> ClusterError:
        return ClusterError(
            f"Cannot read the journal {self._path}: {error}. "
            "If another master or backup is running, move the file away and this node will get a copy."
        )
