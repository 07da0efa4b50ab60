"""Reuses a kept task in place of running it, or says why not. Any doubt is a reason."""

import os
import pickle
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from framework import kept
from framework.blocks import read_index, unframed
from framework.errors import BlockLost, sendable
from framework.executor.context import Site
from mapreduce.shipping.fingerprint import Fingerprint, Fingerprinter, is_generator_state
from mapreduce.storage.manifest import digest_of
from mapreduce.tasks.output.parts import hand_in
from mapreduce.tasks.reuse.cache import (
    CODE,
    MACHINE,
    MAPS_REUSED,
    REUSED,
    Keeping,
    KeptTask,
    Machine,
    Record,
    link_or_copy,
    parts_in,
)
from mapreduce.tasks.reuse.opened import stamp_of
from mapreduce.tasks.user_errors import shortened

NOT_KEPT = "no earlier run had finished it"
_DAMAGED = "what was kept of it is damaged"


def recall(wanted: KeptTask) -> str:
    """Returns nothing if the task now has the result that it would have made."""
    site, reasons = wanted.task.site, []
    index: _Index = site.kept.get(_Index) or site.kept.setdefault(_Index, _Index(site, wanted.keeping))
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
            return ""
    if reasons or wanted.place not in index.places:
        return (*reasons, NOT_KEPT)[0]
    if wanted.task.sources.keys() - wanted.keeping.surveys:
        return "its input, or a result of an earlier stage, has changed"
    return "its input has changed"


class _Run:
    """One job's code, and the machine that it ran on."""

    def __init__(self, code: bytes, machine: Machine) -> None:
        self._code, self.machine = code, machine
        self._fingerprints: dict[int, Fingerprint] = {}

    @cached_property
    def _fingerprinter(self) -> tuple[Fingerprinter, Keeping]:
        bundle = pickle.loads(self._code)  # The user's objects in it stay bytes.
        return Fingerprinter(bundle, bundle.keeping.contents), bundle.keeping

    def fingerprint(self, body: int) -> Fingerprint:
        if body not in self._fingerprints:
            fingerprinter, keeping = self._fingerprinter
            earlier = set(keeping.bodies[body].reads)
            for index in reversed(range(body)):
                earlier.update(keeping.bodies[index].reads if index in earlier else ())
            self._fingerprints[body] = fingerprinter.of(body, sorted(earlier), len(keeping.bodies))
        return self._fingerprints[body]

    def objection(self, record: Record, present: "_Run", wanted: KeptTask) -> str:
        """To reusing one of this run's tasks in the present one."""
        then, now = self.machine, present.machine
        if then.release != now.release:
            return f"it was run by mapreduce {then.release}"
        old, new = self.fingerprint(record.body), present.fingerprint(wanted.index)
        for facet in new.digests | old.digests:
            applies = not facet.module or facet.module.partition(".")[0] in record.imported
            applies = applies and (record.may_have_drawn or not is_generator_state(facet))
            if applies and old.digests.get(facet) != new.digests.get(facet):
                return f"{facet.what} changed"
        for name in sorted({name for name, _ in then.environment.items() ^ now.environment.items()}):
            if new.may_name(text := os.fsdecode(name)) and not text.startswith(("_", "MAPREDUCE_")):
                return f"the variable {text} changed"
        for path, stamp in record.opened.items():
            if stamp_of(path) != stamp:
                return f"the file {shortened(os.fsdecode(path))} changed"
        for package in sorted(os.fsdecode(name) for name, _ in then.packages.items() - now.packages.items()):
            if present.may_provide(package, record.imported):
                return f"the package {package.rpartition('.')[0]} was removed or installed anew"
        if wanted.is_cached and record.may_have_drawn:
            return "it draws from a global random generator"
        attempt = wanted.task.attempt
        if not record.may_move and (record.stage, record.number) != (attempt.stage, attempt.task):
            return "its result depends on its place among the tasks, which has changed"
        return ""

    @cached_property
    def _modules_by_package(self) -> dict[str, set[str]]:
        from importlib import metadata

        modules = defaultdict(set)
        for module, packages in metadata.packages_distributions().items():
            for package in packages:
                modules[_normalised(package)].add(module)
        return modules

    def may_provide(self, package: str, imported: list[str]) -> bool:
        """As far as the version that has replaced it shows."""
        modules = self._modules_by_package.get(_normalised(package.partition("-")[0]))
        return not modules or not modules.isdisjoint(imported)


def _normalised(package: str) -> str:
    return re.sub(r"[-_.]+", "_", package).lower()


class _Index:
    """The tasks that this machine has kept. A task process makes it once."""

    def __init__(self, site: Site, keeping: Keeping) -> None:
        self.present = _Run(keeping.snapshot or site.shared, Machine.of(site))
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
            machine = msgspec.msgpack.decode(unframed((folder / MACHINE).read_bytes()), type=Machine)
            self._runs[folder] = _Run(unframed((folder / CODE).read_bytes()), machine)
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
    task.stats.update({REUSED: 1, MAPS_REUSED: int(task.attempt.stage.split()[0] == "map")})
    task.notes += record.metrics.notes
    task.agreed.update(record.metrics.agreed)
