"""Our mappers, combiners and reducers, each of which runs one phase of an mrjob script.

A phase is the mapper, combiner or reducer of one of the script's steps. A direct adapter calls the script for
each record or key. A spooled one gathers its lines in a file first. That is needed for a command, a filter,
or a protocol (mrjob's encoding of pairs as lines) whose keys are known only once it has read the lines.
A phase's `_init` and `_final` are the script's functions that run before and after it, and may yield pairs.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from framework.executor.spools import Spool
from mapreduce.compat.mrjob.tasks import Recipe, Task
from mapreduce.compat.mrjob.wires import keyed
from mapreduce.config import Code, Mapper, Pair, Reducer
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.mrjob import JsonReducer, JsonTrip
from mapreduce.tasks.operators.combining import CombinesOnce

CHUNK_BYTES = 1 << 16


class _Adapter(Code):
    """Holds the `Recipe` for running one phase, and tells the planner how to divide and order its input."""

    _reads_in_given_order = True
    _runs_alone = True  # It takes over its process's streams, variables and folder, so it is never fused.

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._is_undivided = recipe.is_undivided
        self.__name__ = recipe.job_class.__name__  # A job replaces an output only if it has the same name.


class _Direct(_Adapter):
    """Runs a phase's `_init` and `_final`, for the adapters that call the script at once."""

    def setup(self) -> None:
        task = Task(self._recipe, self.context)
        self._task = task
        # `incoming` decodes what the phase before has sent, and `outgoing` encodes pairs for the next.
        self._function, self._incoming, self._send = task.function, task.incoming, task.outgoing.send
        # The pairs of `_init` go out with the first record's, and then this is None.
        self._early: Iterator[Pair] | None = task.start()

    def _after_early(self, key: Any, value: Any) -> Iterator[Pair]:
        """Yield the pairs of `_init`, and then those of the first record or key."""
        early, self._early = self._early, None
        yield from early or ()
        yield from self._send(self._function(key, value) or ())

    def teardown(self) -> Iterator[Pair]:
        with self._task:
            has_had_no_record = self._early is not None
            if has_had_no_record and self._task.is_spare():
                return  # mrjob would not have had this task, so its `_final` must not run.
            yield from chain(self._early or (), self._task.pairs_of("_final"))


class DirectMapper(_Direct, Mapper):
    """Calls the script's mapper for each record."""

    def map(self, key: Any, value: Any) -> Iterator[Pair] | None:
        if self._incoming:
            key, value = self._incoming.receive(key, value)
        if self._early:
            return self._after_early(key, value)
        pairs = self._function(key, value)
        return self._send(pairs) if pairs else None


class DirectReducer(_Direct, Reducer):
    """Calls the script's reducer for each key."""

    def setup(self) -> None:
        super().setup()
        incoming, outgoing = self._incoming, self._task.outgoing
        if isinstance(incoming, JsonTrip) and isinstance(outgoing, JsonTrip) and not self._task.has_init():
            # In this usual case, a compiled function that does the same takes the place of `reduce`.
            self._early = None
            vars(self)["reduce"] = JsonReducer(incoming, self._function, outgoing).reduce

    def reduce(self, key: Any, values: Sequence[Any]) -> Iterator[Pair] | None:
        assert self._incoming
        key, own_values = self._incoming.receive_group(key, values)
        if self._early:
            return self._after_early(key, own_values)
        pairs = self._function(key, own_values)
        return self._send(pairs) if pairs else None


class DirectCombiner(DirectReducer, CombinesOnce):
    """Calls the script's combiner for each key."""


class _Spooled(_Adapter):
    """Gathers a task's lines in a spool, and runs the whole phase on them at the task's end."""

    def setup(self) -> None:
        self._task = Task(self._recipe, self.context)
        self._spool = self._task.enter_context(Spool(self._task.spills, "lines"))
        self._gathered = io.BufferedWriter(self._spool, CHUNK_BYTES)

    def teardown(self) -> Iterator[Pair]:
        phase = self._recipe.phase
        with self._task as task:
            self._gathered.flush()
            if not self._spool.tell() and task.is_spare():
                return  # mrjob would not have had this task, so the phase must not run.
            spooled = task.enter_context(self._spool.reader())
            lines: Iterable[bytes] = spooled
            if phase.command or phase.pre_filter:
                lines = task.piped(iter(partial(spooled.read, CHUNK_BYTES), b""))
            if phase.command:
                yield from keyed(lines)
            else:
                yield from chain(task.pairs_of("_init"), self._through_script(lines), task.pairs_of("_final"))

    def _through_script(self, lines: Iterable[bytes]) -> Iterator[Pair]:
        """Read the lines with the script's protocol, and yield what its function makes of them."""
        task, role = self._task, self._recipe.phase.role
        line = b""  # the last one that was read, for an error

        def pairs() -> Iterator[Pair]:
            nonlocal line
            for line in lines:
                yield task.read(line.rstrip(b"\r\n"))

        def groups() -> Iterator[Pair]:
            return ((key, map(itemgetter(1), group)) for key, group in groupby(pairs(), itemgetter(0)))

        with task.blamed(role, lambda: f"the line {short_repr(line.rstrip().decode(errors='replace'))}"):
            arguments = pairs() if role == "mapper" else groups()
            for key, value in arguments:
                yield from task.outgoing.send(task.function(key, value) or ())


class SpooledMapper(_Spooled, Mapper):
    """Gathers a mapper's lines."""

    def map(self, key: Any, value: bytes) -> None:
        self._gathered.write(value + b"\n")


class SpooledReducer(_Spooled, Reducer):
    """Gathers a reducer's lines, key by key."""

    def reduce(self, key: bytes, values: Sequence[bytes]) -> None:
        self._gathered.writelines(line + b"\n" for line in values)


class SpooledCombiner(SpooledReducer, CombinesOnce):
    """Gathers a combiner's lines, key by key."""


class Sorting(CombinesOnce):
    """Sorts each key's values before a combiner gets them, as SORT_VALUES asks."""

    def __init__(self, combiner: Reducer) -> None:
        self._combiner = combiner

    def setup(self) -> None:
        self._combiner.context = self.context
        self._combiner.setup()

    def reduce(self, key: Any, values: Sequence[Any]) -> Any:
        return self._combiner.reduce(key, sorted(values))

    def teardown(self) -> Iterable[Pair] | None:
        return self._combiner.teardown()
