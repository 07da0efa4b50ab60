"""Reuses a kept task in place of running it, or says why not. Any doubt is a reason."""

import os
import pickle
import shutil
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from framework.blocks import read_index, unframed
from framework.errors import BlockLost, sendable
from framework.executor.context import Site
from framework.home import task_cache as kept
from mapreduce.shipping.reuse.fingerprint import Fingerprint, JobCode
from mapreduce.shipping.reuse.keeping import Keeping, Lineage
from mapreduce.storage.manifest import digest_of
from mapreduce.tasks.output.parts import hand_in
from mapreduce.tasks.reuse.cache import (
    CODE,
    MAPS_REUSED,
    REUSED,
    RUNTIME,
    KeptTask,
    Record,
    link_or_copy,
    parts_in,
)
from mapreduce.tasks.reuse.sight_log import read_sights
from mapreduce.tasks.reuse.stamps import UNCOMPARED, UNKNOWN, Sight, Stamp

NOT_KEPT = "no earlier run had finished it"
_DAMAGED = "what was kept of it is damaged"


def recall(wanted: KeptTask) -> str | None:
    """Give the task the result of a kept one and return None, or else return why there is none."""
    site, reasons = wanted.task.site, []
    index = site.memo.get(_Index, lambda: _Index(site, wanted.keeping))
    for path in starmap(Path, index.by_inputs.get(wanted.inputs, ())):
        try:
            if kept.has_expired(path, path.stat().st_mtime):
                reasons.append("what was kept of it is over a week old")
                continue
            record = Record.decode(path.read_bytes())
            if reason := index.run_of(path).objection(record, index.present, wanted):
                reasons.append(sendable(reason))
                continue
            blocks, parts = _hold(path, record, wanted.task.scratch / f"kept-{len(reasons)}")
        except (OSError, BlockLost, ValueError):
            reasons.append(_DAMAGED if path.exists() else NOT_KEPT)
        except Exception as error:
            reasons.append(f"its code could not be compared ({type(error).__name__})")
        else:
            _replay(blocks, parts, record, wanted)
            with suppress(OSError):
                os.utime(path)
            return None
    if reasons or wanted.place not in index.places:
        return (*reasons, NOT_KEPT)[0]
    if wanted.task.sources.keys() - wanted.keeping.surveys:
        return "its input, or a result of an earlier stage, has changed"
    return "its input has changed"


class _Code:
    """One job's code."""

    def __init__(self, code: JobCode, bodies: list[Lineage]) -> None:
        self._code, self._bodies = code, bodies
        self._fingerprints: dict[int, Fingerprint] = {}

    def fingerprint(self, body: int) -> Fingerprint:
        if body not in self._fingerprints:
            earlier = set(self._bodies[body].reads)
            for index in reversed(range(body)):
                earlier.update(self._bodies[index].reads if index in earlier else ())
            self._fingerprints[body] = self._code.fingerprint(body, sorted(earlier))
        return self._fingerprints[body]


class _Log:
    """What one process of an earlier run had seen. It is checked only as far as is asked."""

    def __init__(self, path: Path, strings: set[str], *, is_cached: bool) -> None:
        """`strings` are those that the stage can hold. A file that only another one names does not count."""
        self._path, self._is_cached = path, is_cached
        self._strings = {"", *map(sendable, strings)}
        self._unchanged_bytes = 0
        self._objection = ""  # to whatever follows those

    def objection(self, size_bytes: int) -> str:
        if size_bytes > self._unchanged_bytes and not self._objection:
            for end, sights in read_sights(self._path, self._unchanged_bytes, size_bytes):
                if changed := next(filter(self._has_changed, sights), None):
                    self._objection = changed[0].objection(changed[1])
                    break
                self._unchanged_bytes = end
        return self._objection if size_bytes > self._unchanged_bytes else ""

    def _has_changed(self, seen: tuple[Sight, Stamp]) -> bool:
        sight, then = seen
        if sight.string not in self._strings:
            return False
        if sight.kind in UNCOMPARED and then != UNKNOWN:
            return self._is_cached
        return then == UNKNOWN or sight.stamp() != then


class _Run:
    """An earlier job, as this machine has kept it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runtime, self._pickled = msgspec.msgpack.decode(unframed((folder / CODE).read_bytes()))
        self._logs: dict[tuple[str, int], _Log] = {}

    @cached_property
    def _code(self) -> _Code:
        return _Code(*pickle.loads(self._pickled))

    def objection(self, record: Record, present: _Code, wanted: KeptTask) -> str:
        """Say why one of this run's tasks cannot be reused in the present one, if it cannot."""
        if self._runtime != RUNTIME:
            return f"it was run by {self._runtime}"
        old, new = self._code.fingerprint(record.body), present.fingerprint(wanted.index)
        for facet in new.digests | old.digests:
            is_imported = not facet.module or facet.module.partition(".")[0] in record.imported
            if not is_imported or old.digests.get(facet) == new.digests.get(facet):
                continue
            if not facet.is_generator_state:
                return f"{facet.what} changed"
            if facet.module in record.drew_from:
                return f"it draws from {facet.module}, which the program has not given the same seed"
        if record.side_effect:
            return record.side_effect
        if wanted.is_cached and record.drew_from:
            return "it draws from a global random generator"
        if wanted.is_cached and new.mentions.may_read_the_clock:
            return "its code may read the clock"
        attempt = wanted.task.attempt
        if not record.may_move and (record.stage, record.number) != (attempt.stage, attempt.task):
            return "its result depends on its place among the tasks, which has changed"
        # A resumed job is one long run, and a service may change during any of those. A cached one is not.
        key = record.log, wanted.index
        if key not in self._logs:
            self._logs[key] = _Log(
                self._folder / record.log, new.mentions.strings, is_cached=wanted.is_cached
            )
        return self._logs[key].objection(record.log_bytes)


class _Index:
    """The tasks that this machine has kept. A task process makes it once."""

    def __init__(self, site: Site, keeping: Keeping) -> None:
        assert keeping.code
        self.present = _Code(keeping.code, keeping.bodies)
        self.by_inputs = defaultdict[str, list[tuple[Path, str]]](list)  # runs, and records there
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
        if (folder := record.parent) not in self._runs:
            self._runs[folder] = _Run(folder)
        return self._runs[folder]


def _hold(path: Path, record: Record, folder: Path) -> tuple[Path, list[Path]]:
    """A kept task's blocks and parts, checked, and where they cannot be evicted halfway."""
    folder.mkdir()
    link_or_copy(path.with_suffix(".blocks"), blocks := folder / "blocks")
    for block in read_index(blocks, ""):
        block.verify()
    parts = []
    for number, staged in enumerate(parts_in(blocks) if record.has_parts else ()):
        parts.append(folder / str(number))
        link_or_copy(path.with_suffix(f".{number}"), parts[-1])
        with parts[-1].open("rb") as part:
            if digest_of(part) != staged.xxh3:
                raise ValueError(_DAMAGED)
    return blocks, parts


def _replay(blocks: Path, parts: list[Path], record: Record, wanted: KeptTask) -> None:
    task = wanted.task
    for number, (staged, path) in enumerate(zip(parts_in(blocks) if parts else (), parts, strict=True), 1):
        assert wanted.output
        name = f"{task.attempt.id}-{number}"
        with path.open("rb") as part, wanted.output.create(name, task) as file:
            shutil.copyfileobj(part, file, 1 << 20)
        label = staged.label
        if isinstance(label, int) and not staged.path:  # The part is numbered after its task.
            label += task.attempt.task - record.number
        hand_in(replace(staged, file=name, label=label), task)
    for number, block in enumerate(read_index(blocks, "")):
        for frame in block.frames() if number or not parts else ():
            task.blocks.append(number, frame)
    task.counters.update(record.metrics.counters)
    task.stats.update(record.metrics.stats)
    task.stats.update({REUSED: 1, MAPS_REUSED: int(wanted.lineage.kind == "map")})
    task.notes += record.metrics.notes
    task.agreed.update(record.metrics.agreed)
    task.emitted_bytes += record.metrics.emitted_bytes
    task.skipped.update(record.metrics.skipped)
