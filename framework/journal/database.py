"""A journal on disk, in SQLite.

SQLite does not notice most changes to a row's bytes, so the file has checksums of its own:

- Each row has the checksum of its record, which covers the lengths of its key and value too.
- The table `totals` has the number of rows and the XOR of their checksums. It shows a row that has vanished,
  or that has gone back to an earlier value.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import msgpack
from xxhash import xxh3_64_digest

from framework.errors import ClusterError
from framework.journal.records import Record

FORMAT_VERSION = 3  # Formats 1 and 2 have no checksums.
FILE_NAME = "journal.sqlite"
# An ended job's code may hold a password, and only some builds of SQLite wipe what is deleted by default.
_SETTINGS = """
PRAGMA secure_delete = ON;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
"""
_UPGRADE = (
    "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, major INTEGER, minor INTEGER, value BLOB)",
    "ALTER TABLE records ADD COLUMN checksum INTEGER",
    "CREATE TABLE totals (records INTEGER, checksum INTEGER)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class JournalFile:
    """The database in a member's folder. Opening it makes it, or upgrades one of an earlier format."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with self._reading():
            self._db = sqlite3.connect(self._path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise ClusterError(
                    f"{self._path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                    "Upgrade mapreduce on this machine."
                )
            self._db.executescript(_SETTINGS)
        if version < FORMAT_VERSION:
            self._upgrade()

    def read(self) -> list[Record]:
        """Return all the records. Raises ClusterError if any is damaged or missing."""
        with self._reading():
            # A damaged index would make a later write replace the wrong row.
            if self._db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise self._damaged("its tables are damaged")
            rows = self._db.execute("SELECT key, major, minor, value, checksum FROM records").fetchall()
            totals = self._db.execute("SELECT records, checksum FROM totals").fetchall()
        records, combined = [], 0
        for key, major, minor, value, checksum in rows:
            record = Record(key, (major, minor), value)
            if checksum != _checksum(record):
                raise self._damaged(f"the record {key!r:.100} is damaged")
            records.append(record)
            combined ^= checksum
        if totals != [(len(records), combined)]:
            raise self._damaged("some of its records are missing or out of date")
        return records

    def write(self, records: Iterable[Record]) -> None:
        """Store the records in one step. Returns once they are on disk."""
        with self._transaction():
            self._insert(records)

    def close(self) -> None:
        self._db.close()

    def _insert(self, records: Iterable[Record]) -> None:
        """Add or replace these records, and keep `totals` in step. Call it inside a transaction."""
        count, combined = self._db.execute("SELECT records, checksum FROM totals").fetchone()
        for record in records:
            replaced = self._db.execute("SELECT checksum FROM records WHERE key = ?", [record.key]).fetchone()
            if replaced:
                combined ^= replaced[0]
            else:
                count += 1
            checksum = _checksum(record)
            combined ^= checksum
            row = (record.key, *record.rank, record.value, checksum)
            self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)", row)
        self._db.execute("UPDATE totals SET records = ?, checksum = ?", (count, combined))

    def _upgrade(self) -> None:
        """Bring a new file, or one of an earlier format, to this format in one step."""
        with self._transaction():
            for statement in _UPGRADE:
                self._db.execute(statement)
            rows = self._db.execute("SELECT key, major, minor, value FROM records").fetchall()
            self._db.execute("DELETE FROM records")
            self._db.execute("INSERT INTO totals VALUES (0, 0)")
            self._insert(Record(key, (major, minor), value) for key, major, minor, value in rows)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.DatabaseError as error:
            raise ClusterError(f"Cannot write the journal {self._path}: {error}.") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report any error of SQLite's in the `with` block as damage to the file."""
        try:
            yield
        # SQLite's own message cannot be decoded if it quotes damaged text.
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._damaged(str(error)) from None

    def _damaged(self, problem: str) -> ClusterError:
        return ClusterError(
            f"Cannot read the journal {self._path}: {problem}. "
            "If another master or backup is running, move the file away and this node will get a copy."
        )


def _checksum(record: Record) -> int:
    """Return the record's XXH3-64 as a signed number, which is the only kind that SQLite holds."""
    return int.from_bytes(xxh3_64_digest(msgpack.encode(record)), signed=True)
