"""A task's view of a memo: finds the results that are there, and adds its own.

Each worker copies the memo's segments into an **index**, a database in the job's scratch, which its tasks
share. storage/memos.py describes the folder.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from framework.blocks import BadFrame, framed, unframed
from framework.errors import ScratchDamaged, WorkerFault
from framework.executor.context import TaskContext
from framework.plan import WARNING
from framework.system.locks import lock
from mapreduce.storage.memos import SUFFIX, Memo, Segment, results_in

SEGMENT_BYTES = 1 << 20  # A segment is written again with each new result, until it has this size.
LISTINGS = 5
BUSY_S = 600.0

_TABLES = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS results (digest BLOB PRIMARY KEY, result BLOB, is_saved INTEGER);
    CREATE TABLE IF NOT EXISTS segments (name TEXT PRIMARY KEY);
"""


class OpenMemo:
    """Holds the worker's index, and the segment that the task is filling. Any thread may use it."""

    def __init__(self, memo: Memo, task: TaskContext) -> None:
        self._memo, self._task = memo, task
        self._shelf = task.cleanup.enter_context(memo.reach(task))
        self._lock = threading.Lock()
        self._unsaved: dict[bytes, bytes] = {}
        self._segment = Segment()
        self._replaced: str | None = None  # the name under which the segment was last saved
        path = task.site.folder / f"memo-{memo.id}"
        with lock(path.with_suffix(".lock")), _reporting_faults(task):
            self._index = sqlite3.connect(path, BUSY_S, isolation_level=None, check_same_thread=False)
            task.cleanup.callback(self._index.close)
            self._index.executescript(_TABLES)
            self._catch_up()

    def get(self, digest: bytes) -> bytes | None:
        """Return the result that is kept for the record with this digest, if there is one."""
        with self._lock, _reporting_faults(self._task):
            query = "SELECT result, is_saved FROM results WHERE digest = ?"
            if not (row := self._index.execute(query, [digest]).fetchone()):
                return None
            result, is_saved = unframed(row[0]), row[1]
            if not is_saved:  # The process that added it may have died.
                self._unsaved.setdefault(digest, result)
            return result

    def add(self, digest: bytes, result: bytes) -> None:
        """Keep a result, unless there is one for its record. `save` makes it last."""
        with self._lock, _reporting_faults(self._task):
            if self._insert(digest, result, is_saved=False):
                self._unsaved[digest] = result

    def save(self) -> None:
        """Write the results that have been added to the memo's folder. Only one thread at a time may."""
        with self._lock:
            results = self._unsaved.copy()
        if not results:
            return
        segment, name = self._segment.with_more(results.items()), f"{os.urandom(12).hex()}{SUFFIX}"
        self._shelf.write(name, segment.content)
        with self._lock, _reporting_faults(self._task):
            self._index.executemany("UPDATE results SET is_saved = 1 WHERE digest = ?", zip(results))
            self._unsaved = {
                digest: result for digest, result in self._unsaved.items() if digest not in results
            }
            self._note_read(name)
        if self._replaced:
            self._shelf.remove(self._replaced)
        is_full = len(segment.content) >= SEGMENT_BYTES
        self._segment, self._replaced = (Segment(), None) if is_full else (segment, name)

    def _catch_up(self) -> None:
        """Copy the segments that the index lacks. One that has gone was replaced by a later one."""
        for _ in range(LISTINGS):
            known = {name for (name,) in self._index.execute("SELECT name FROM segments")}
            new = sorted(name for name in self._shelf.names() if name.endswith(SUFFIX) and name not in known)
            if all([self._copy(name) for name in new]):  # noqa: C419
                return

    def _copy(self, name: str) -> bool:
        """Copy a segment into the index, and return whether it was still there."""
        if (content := self._shelf.read(name)) is None:
            return False
        self._index.execute("BEGIN IMMEDIATE")
        try:
            for digest, result in results_in(content):
                self._insert(digest, result, is_saved=True)
        except BadFrame as fault:
            place = f"{self._memo.name.rstrip('/')}/{name}"
            self._task.notes.append(
                f"{WARNING}{place} is {fault}. The results after that point are not used."
            )
        self._note_read(name)
        self._index.execute("COMMIT")
        return True

    def _insert(self, digest: bytes, result: bytes, *, is_saved: bool) -> bool:
        row = digest, framed(result), is_saved
        return self._index.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", row).rowcount > 0

    def _note_read(self, name: str) -> None:
        self._index.execute("INSERT OR IGNORE INTO segments VALUES (?)", [name])


@contextmanager
def _reporting_faults(task: TaskContext) -> Iterator[None]:
    """Blame the worker for any fault of the index."""
    try:
        yield
    except BadFrame:
        raise ScratchDamaged("its index of the memo is damaged") from None
    except sqlite3.Error as error:
        place = f"{task.site.folder} on worker {task.site.worker}"
        raise WorkerFault(f"Job failed: cannot keep an index of the memo in {place}: {error}.") from None
