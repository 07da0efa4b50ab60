"""For `fm map -c`: watches the input for files that arrive or change.

A look is one listing of the input. It gives each file a stamp: a value that changes when the file does.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from framework.home.folders import Home
from framework.store.connect import open_store
from mapreduce.errors import JobCancelled, JobFailed, NoMatch
from mapreduce.shell.map_job import located
from mapreduce.storage import list_all
from mapreduce.storage.client import StorageClient
from mapreduce.storage.store.access import SCHEME
from mapreduce.storage.store.inputs import list_in

POLL_S = 0.5

Stamps = dict[str, Any]  # by each file's location, a value that changes when the file does
Look = Mapping[str, Stamps]  # one listing of the input: the stamps of the files that match each pattern
RunJob = Callable[[Sequence[str], Stamps], None]  # given the patterns that match, and the files to take


def follow(looks: Iterator[Look], run: RunJob, *, all_each_time: bool) -> None:
    """Run a job whenever files have arrived or changed: on those files, or with `all_each_time` on all.

    A file is taken once it has stayed the same between two looks, since it may still be being written.
    """
    done: Stamps = {}
    before: Stamps = {}
    for look in looks:
        now = _merged(look)
        settled = {location: stamp for location, stamp in now.items() if before.get(location) == stamp}
        if all_each_time:
            # A result must never leave out a file that the last one had, and that is still there.
            is_whole = all(location in settled for location in done.keys() & now.keys())
            taken = settled if is_whole and settled != done else {}
        else:
            taken = {location: stamp for location, stamp in settled.items() if done.get(location) != stamp}
        before = now
        if not taken:
            continue
        try:
            run([pattern for pattern, stamps in look.items() if stamps], taken)
        except JobFailed as error:
            # The job may have failed only because a file changed under it, so a new look decides.
            before = _merged(next(looks))
            is_unchanged = all(before.get(location) == stamp for location, stamp in taken.items())
            if isinstance(error, JobCancelled) or is_unchanged:
                raise
            print(f"{error}\nThe input changed meanwhile, so it will be tried again.", file=sys.stderr)
        else:
            done = taken if all_each_time else done | taken


def poll(patterns: Sequence[str], token: str | None) -> Iterator[Look]:
    """Yield a look at the files that match the patterns, again and again, with a pause between."""
    last_problem = ""
    while True:
        try:
            look = {pattern: _stamps(located(pattern), token) for pattern in patterns}
        except JobFailed as error:  # This happens when a file is renamed while its folder is listed.
            if str(error) != last_problem:
                last_problem = str(error)
                print(f"{last_problem} Still watching.", file=sys.stderr)
        else:
            yield look
        time.sleep(POLL_S)


def _merged(look: Look) -> Stamps:
    return {location: stamp for stamps in look.values() for location, stamp in stamps.items()}


def _stamps(pattern: str, token: str | None) -> Stamps:
    """Return the stamp of each file that matches a pattern at this moment."""
    try:
        if pattern.startswith(SCHEME):
            with closing(open_store(token)) as store:
                return {file.location: file.stamp.entry.blob for file in list_in(store, pattern).files}
        with StorageClient("watch", Home().scratch_root, token) as storage:
            files = list_all([pattern], storage).files
            return {file.location: (file.size_bytes, file.stamp) for file in files}
    except NoMatch:
        return {}
