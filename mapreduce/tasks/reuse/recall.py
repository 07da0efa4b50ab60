"""Finds a kept task to reuse in place of running one, or says why there is none. Any doubt is a reason.

A **sight** is one thing on the machine, such as a file or a variable, that a task's process had looked at. A
**fingerprint** has a digest of each **facet** of a stage: each piece of code or setting that it depends on.

The **candidate** is the attempt that is about to run. A **record** is the file that describes a kept task. A
**stamp** is the state that a sight had, and a process's **log** lists its sights with their stamps. An
**objection** is a reason against reuse, in words for the job's summary.
"""

import os
import pickle
import shutil
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from framework.blocks import read_index, unframed
from framework.errors import BlockLost, sendable
from framework.executor.context import Site
from framework.home import task_cache as kept
from framework.plan import CALLS, RETRIES
from mapreduce.shipping.reuse.fingerprint import Fingerprint, JobCode
from mapreduce.shipping.reuse.keeping import Keeping, Lineage
from mapreduce.storage.manifest import digest_of
from mapreduce.tasks.output.parts import Staged, hand_in
from mapreduce.tasks.reuse import savepoints
from mapreduce.tasks.reuse.candidate import Candidate
from mapreduce.tasks.reuse.records import CODE, RUNTIME, Record, link_or_copy
from mapreduce.tasks.reuse.sight_log import read_sights
from mapreduce.tasks.reuse.stamps import UNCOMPARED, UNKNOWN, Sight, Stamp

_NOT_KEPT = "no earlier run had finished it"
_DAMAGED = "what was kept of it is damaged"


class Hit(NamedTuple):
    """Holds a kept task that can be reused. Its files are checked, and lie in the attempt's own scratch."""

    path: Path  # of its record in the cache
    record: Record
    blocks: Path
    parts: list[tuple[Staged, Path]]


class Miss(NamedTuple):
    """Says why no kept task can be reused."""

    reason: str  # for the job's summary


class Saved(NamedTuple):
    """Holds a savepoint from which the task can go on."""

    record: Record
    results: Path  # in the attempt's own scratch
    sights: list[tuple[Sight, Stamp]]


def look_up(candidate: Candidate) -> Hit | Saved | Miss:
    """Return the latest kept task that can stand for this one, or its longest savepoint, or why neither."""
    task = candidate.task
    index = task.site.memo.get(_Index, lambda: _Index(task.site, candidate.keeping))
    others: list[Saved | Miss] = []
    for run, name in index.by_inputs.get(candidate.inputs, ()):
        found = _examine(run / name, candidate, index, task.scratch / f"kept-{len(others)}")
        if isinstance(found, Hit):
            return found
        others.append(found)
    if others:
        return max(others, key=lambda each: each.record.saved_bytes if isinstance(each, Saved) else 0)
    # No kept task had these inputs. `place` stands for the job, stage and number, and so tells a task that
    # was never kept from one whose inputs have changed.
    if candidate.place not in index.places:
        return Miss(_NOT_KEPT)
    if task.sources.keys() - candidate.keeping.surveys:
        return Miss("its input, or a result of an earlier stage, has changed")
    return Miss("its input has changed")


def replay(hit: Hit, candidate: Candidate) -> None:
    """Give the task the parts, blocks and metrics of the kept one, as if it had made them itself."""
    task, record = candidate.task, hit.record
    for number, (staged, path) in enumerate(hit.parts, 1):
        assert candidate.output
        name = f"{task.attempt.id}-{number}"
        with path.open("rb") as part, candidate.output.create(name, task) as file:
            shutil.copyfileobj(part, file, 1 << 20)
        label = staged.label
        if isinstance(label, int) and not staged.path:  # The part is numbered after its task.
            label += task.attempt.task - record.number
        hand_in(replace(staged, file=name, label=label), task)
    for block in read_index(hit.blocks, ""):
        if block.number == 0 and hit.parts:
            continue  # That block lists the parts, and `hand_in` has written it with their new names.
        for frame in block.frames():
            task.blocks.append(block.number, frame)
    task.counters.update(record.metrics.counters)
    task.stats.update({name: n for name, n in record.metrics.stats.items() if name not in (CALLS, RETRIES)})
    task.notes += record.metrics.notes
    task.agreed.update(record.metrics.agreed)
    task.emitted_bytes += record.metrics.emitted_bytes
    task.skipped.update(record.metrics.skipped)
    with suppress(OSError):
        os.utime(hit.path)  # The cache evicts first what has been unused for longest.


def _examine(path: Path, candidate: Candidate, index: "_Index", folder: Path) -> Hit | Saved | Miss:
    """Judge the kept task whose record is at `path`, and take its files into `folder` if it will do."""
    try:
        if kept.has_expired(path, path.stat().st_mtime):
            return Miss("what was kept of it is over a week old")
        record = Record.decode(path.read_bytes())
        objection = index.run_of(path).objection(record, index.present, candidate)
        if objection is not None:
            return Miss(sendable(objection))
        return _take_savepoint(path, record, folder) if record.saved_bytes else _take(path, record, folder)
    except (OSError, BlockLost, ValueError):
        return Miss(_DAMAGED if path.exists() else _NOT_KEPT)
    except Exception as error:
        return Miss(f"its code could not be compared ({type(error).__name__})")


class _Code:
    """Holds one run's code, and works out the fingerprint of each of its bodies once."""

    def __init__(self, code: JobCode, bodies: list[Lineage]) -> None:
        self._code, self._bodies = code, bodies
        self._fingerprints: dict[int, Fingerprint] = {}

    def fingerprint(self, body: int) -> Fingerprint:
        """Return the fingerprint of a body, given all the bodies that lead to its input."""
        if body not in self._fingerprints:
            earlier = set(self._bodies[body].reads)
            for index in reversed(range(body)):
                if index in earlier:
                    earlier.update(self._bodies[index].reads)
            self._fingerprints[body] = self._code.fingerprint(body, sorted(earlier))
        return self._fingerprints[body]


class _Log:
    """Compares what one process of an earlier run had seen with what is there now, as far as is asked."""

    def __init__(self, path: Path, strings: set[str], *, is_cached: bool) -> None:
        """`strings` are those that the stage can hold. A file that only another one names does not count."""
        self._path, self._is_cached = path, is_cached
        self._strings = {"", *map(sendable, strings)}
        self._unchanged_bytes = 0  # All that the log has up to here is as it was.
        self._objection: str | None = None  # the change that comes next in the log, once one is found

    def objection(self, size_bytes: int) -> str | None:
        """Return what has changed of the sights in the log's first `size_bytes`, or None if nothing has."""
        if size_bytes > self._unchanged_bytes and self._objection is None:
            self._check_up_to(size_bytes)
        return self._objection if size_bytes > self._unchanged_bytes else None

    def _check_up_to(self, size_bytes: int) -> None:
        """Compare more of the log with this machine, as far as the first change."""
        for end, sights in read_sights(self._path, self._unchanged_bytes, size_bytes):
            for sight, then in sights:
                if self._has_changed(sight, then):
                    self._objection = sight.reason_to_rerun(then)
                    return
            self._unchanged_bytes = end

    def _has_changed(self, sight: Sight, then: Stamp) -> bool:
        if sight.string not in self._strings:
            return False
        if sight.kind in UNCOMPARED and then != UNKNOWN:
            # A resumed job is one long run, and a service may change during any run. A cached one is not.
            return self._is_cached
        return then == UNKNOWN or sight.stamp() != then


class _Run:
    """Holds the code and the sight logs of an earlier job, as this machine has kept them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runtime, self._pickled = msgspec.msgpack.decode(unframed((folder / CODE).read_bytes()))
        self._logs: dict[tuple[str, int], _Log] = {}

    @cached_property
    def _code(self) -> _Code:
        code, bodies = pickle.loads(self._pickled)
        return _Code(code, bodies)

    def objection(self, record: Record, present: _Code, candidate: Candidate) -> str | None:
        """Return why one of this run's tasks cannot stand for the candidate, or None if it can."""
        if self._runtime != RUNTIME:
            return f"it was run by {self._runtime}"
        old, new = self._code.fingerprint(record.body), present.fingerprint(candidate.index)
        if change := _changed_facet(old, new, record):
            return change
        if record.side_effect:
            return record.side_effect
        # A resumed job is one long run, so any draw or time will do. A cached task serves a new run.
        if candidate.is_cached and record.drew_from:
            return "it draws from a global random generator"
        if candidate.is_cached and new.mentions.may_read_the_clock:
            return "its code may read the clock"
        attempt = candidate.task.attempt
        if not record.may_move and (record.stage, record.number) != (attempt.stage, attempt.task):
            return "its result depends on its place among the tasks, which has changed"
        # The files and variables that it saw are compared last, since that takes the most work.
        key = record.log, candidate.index
        if key not in self._logs:
            self._logs[key] = _Log(
                self._folder / record.log, new.mentions.strings, is_cached=candidate.is_cached
            )
        return self._logs[key].objection(record.log_bytes)


def _changed_facet(old: Fingerprint, new: Fingerprint, record: Record) -> str | None:
    """Return the objection for the first facet that differs and matters to the kept task, if there is one."""
    for facet in new.digests | old.digests:
        # A setting of a module matters only to a task that has imported that module.
        is_imported = not facet.module or facet.module.partition(".")[0] in record.imported
        if not is_imported or old.digests.get(facet) == new.digests.get(facet):
            continue
        if not facet.is_generator_state:
            return f"{facet.what} changed"
        # The state of a global random generator matters only to a task that has drawn from it.
        if facet.module in record.drew_from:
            return f"it draws from {facet.module}, which the program has not given the same seed"
    return None


class _Index:
    """Lists the tasks that this machine has kept. A task process makes it once."""

    def __init__(self, site: Site, keeping: Keeping) -> None:
        assert keeping.code
        self.present = _Code(keeping.code, keeping.bodies)  # of the running job
        # Each record is a run's folder and a name in it. The latest runs come first.
        self.by_inputs = defaultdict[str, list[tuple[Path, str]]](list)
        self.places: set[str] = set()
        self._runs: dict[Path, _Run] = {}
        with suppress(OSError):
            for run in sorted(kept.runs_in(site.cache or Path()), key=os.path.getmtime, reverse=True):
                for name in os.listdir(run):
                    if name.endswith((kept.UNFINISHED, kept.CACHED)):
                        inputs, place, _ = name.split("-")
                        self.by_inputs[inputs].append((run, name))
                        self.places.add(place)

    def run_of(self, record: Path) -> _Run:
        """Return the run that a record belongs to."""
        if (folder := record.parent) not in self._runs:
            self._runs[folder] = _Run(folder)
        return self._runs[folder]


def _take_savepoint(path: Path, record: Record, folder: Path) -> Saved:
    """Copy as many of a savepoint's results as its record covers into `folder`."""
    folder.mkdir()
    results = folder / "results"
    shutil.copyfile(path.with_suffix(savepoints.SUFFIX), results)
    os.truncate(results, record.saved_bytes)
    frames = read_sights(path.with_name(record.log), 0, record.log_bytes) if record.log_bytes else ()
    return Saved(record, results, [sight for _, sights in frames for sight in sights])


def _take(path: Path, record: Record, folder: Path) -> Hit:
    """Link a kept task's blocks and parts into `folder`, where they cannot be evicted, and check them."""
    folder.mkdir()
    blocks = folder / "blocks"
    link_or_copy(path.with_suffix(".blocks"), blocks)
    for block in read_index(blocks, ""):
        block.verify()
    parts = []
    for number, staged in enumerate(record.parts_in(blocks)):
        copy = folder / str(number)
        link_or_copy(path.with_suffix(f".{number}"), copy)
        with copy.open("rb") as part:
            if digest_of(part) != staged.xxh3:
                raise ValueError(_DAMAGED)
        parts.append((staged, copy))
    return Hit(path, record, blocks, parts)
