"""Jobs that ran with no master, kept in the home for `mapreduce jobs`, `logs` and `plot`."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from framework.errors import ClusterError
from framework.home import Home, write_atomically
from framework.journal import HISTORY_JOBS, Ended
from framework.printed import Tail
from framework.views import JobView, Update

_SUFFIX = ".v1"


def recording(run: Callable[[Callable[[Update], None]], JobView], show: Callable[[Update], None]) -> JobView:
    """Run a job to its end, and remember it with the last of what it printed."""
    tail = Tail()

    def keep_and_show(update: Update) -> None:
        tail.add(update.output)
        show(update)

    view = run(keep_and_show)
    _remember(Ended(view, tail.kept()))
    return view


def _remember(ended: Ended) -> None:
    with suppress(OSError, ClusterError):  # a job does not fail for want of a record of it
        folder = Home().folder("history")
        write_atomically(folder / f"{ended.view.id}{_SUFFIX}", msgspec.msgpack.encode(ended), durable=False)
        for path in sorted(folder.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime_ns)[
            :-HISTORY_JOBS
        ]:
            path.unlink()


def recall(job: str) -> Ended | None:
    with suppress(OSError, ValueError):
        if job.isalnum():
            return msgspec.msgpack.decode(
                (Home().path / "history" / f"{job}{_SUFFIX}").read_bytes(), type=Ended
            )
    return None


def recall_all() -> list[Ended]:
    return [ended for path in Home().path.glob(f"history/*{_SUFFIX}") if (ended := recall(path.stem))]
