"""Jobs that ran with no master, recorded in the home for `mapreduce jobs`, `logs` and `plot`."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from framework.blocks import framed, unframed
from framework.errors import ClusterError
from framework.home.folders import Home, write_atomically
from framework.journal.records import HISTORY_JOBS, Ended
from framework.protocol.printed import Tail
from framework.views import JobView, Update
from mapreduce.planning.old_descriptors import upgrade

_SUFFIX = ".v3"
# Files of these earlier formats have no checksum, and a `.v1` file has a pickled job descriptor.
_OLD_SUFFIXES = (".v2", ".v1")


def recording(run: Callable[[Callable[[Update], None]], JobView], show: Callable[[Update], None]) -> JobView:
    """Run a job to its end, and add it to the history with the last of what it printed.

    `run` follows the job, calls its argument with each update, and returns the last view. Each update is
    passed on to `show`.
    """
    tail = Tail()

    def note_and_show(update: Update) -> None:
        tail.add(update.output)
        show(update)

    view = run(note_and_show)
    _remember(Ended(view.as_stored(), tail.for_history()))
    return view


def _remember(ended: Ended) -> None:
    """Add a job to the history, and drop the oldest ones that no longer fit."""
    with suppress(OSError, ClusterError):  # A job does not fail for want of a record of it.
        folder = Home().folder("history")
        write_atomically(folder / f"{ended.view.id}{_SUFFIX}", _encode(ended), durable=False)
        for path in sorted(_records(), key=lambda path: path.stat().st_mtime_ns)[:-HISTORY_JOBS]:
            path.unlink()


def recall(job: str) -> Ended | None:
    """Return the job with this id, or None if the history does not have it."""
    paths = [path for path in _records() if path.stem == job]
    return _read(paths[0]) if paths else None


def recall_all() -> list[Ended]:
    """Return all the jobs whose records can be read, in no order."""
    return [ended for path in _records() if (ended := _read(path))]


def _records() -> list[Path]:
    """Return the files that record jobs, those of the newest format first."""
    try:
        paths = list((Home().path / "history").iterdir())
    except OSError:  # No job has been recorded, or the home cannot be read.
        return []
    return [path for end in (_SUFFIX, *_OLD_SUFFIXES) for path in paths if path.name.endswith(end)]


def _encode(ended: Ended) -> bytes:
    return framed(msgspec.msgpack.encode(ended))


def _read(path: Path) -> Ended | None:
    """Return the job in a file, or None if that is damaged or has just expired.

    A file of an earlier format is rewritten in the present one.
    """
    with suppress(OSError, ValueError):
        if path.suffix == _SUFFIX:
            return msgspec.msgpack.decode(unframed(path.read_bytes()), type=Ended)
        ended = msgspec.msgpack.decode(path.read_bytes(), type=Ended)
        ended = replace(ended, view=replace(ended.view, descriptor=upgrade(ended.view.descriptor)))
        with suppress(OSError):  # A home that cannot be written can still be read.
            written_at = path.stat().st_mtime  # Records expire in the order of these times.
            new = path.with_suffix(_SUFFIX)
            write_atomically(new, _encode(ended))
            os.utime(new, (written_at, written_at))
            path.unlink()
        return ended
    return None
