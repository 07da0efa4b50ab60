"""Runs a function both in the evaluator and in CPython. No other test knows how the evaluator is driven."""

import linecache
import pickle
import tempfile
from collections import Counter
from contextlib import contextmanager
from copy import deepcopy
from itertools import zip_longest
from textwrap import dedent
from types import SimpleNamespace
from typing import NamedTuple

from framework.executor.context import ProcessMemo
from mapreduce import Mapper, Reducer
from mapreduce.config import as_code
from mapreduce.context import Context
from mapreduce.core import native, pickling
from mapreduce.core.errors import BadPair
from mapreduce.core.leaves import evaluator
from mapreduce.tasks.calling import compiling, races

IMPORTS = """\
import functools, heapq, itertools, json, math, operator, re, statistics
from collections import Counter, OrderedDict, defaultdict
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from operator import itemgetter
from mapreduce import Mapper, Reducer
"""
PLENTY = 1 << 26
RECORDS_IN_A_LOOP = 64  # With more, a loop in which most fall back would stop trying.

COLLECTORS = {
    "pairs": lambda: native.PairList(PLENTY, 7),
    "writer": lambda: native.Writer(3, PLENTY),
    "frame": lambda: native.Framer(PLENTY, 7),
    "keyed frame": lambda: native.Framer(PLENTY, 7, keyed=True),
}


class Outcome(NamedTuple):
    """All that a run leaves behind."""

    errors: list
    pairs: list
    counters: list
    frames: list
    emitted_bytes: int


class Share(NamedTuple):
    """How many records the evaluator has finished, and why it has left any to Python."""

    compiled: int
    reasons: list


def switch_checks_off(monkeypatch):
    """Have the tasks of inline jobs trust the evaluator from their first record on."""
    monkeypatch.setattr(races.Races, "is_on", lambda _: False)


def force_a_difference(monkeypatch, other):
    """Have inline jobs compile another function in place of each mapper."""
    from mapreduce.compiler import translation

    translate = translation.translate

    def mistranslate(function, context, *, is_reducer, **options):
        return translate(function if is_reducer else other, context, is_reducer=is_reducer, **options)

    monkeypatch.setattr(translation, "translate", mistranslate)


def records_by_way(result):
    """Return how many records of a job were "compiled", "fell back" and so on. Folding counts none."""
    totals = {}
    for way, records in result._calls:
        totals[way.how] = totals.get(way.how, 0) + records
    return totals


@contextmanager
def module_of(source):
    """Write a module to a file, and give a function that returns the globals of a fresh import."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", encoding="utf-8") as file:
        file.write(text := IMPORTS + dedent(source))
        file.flush()
        code = compile(text, file.name, "exec")

        def fresh():
            exec(code, names := {"__name__": "generated"})
            return names

        try:
            yield fresh
        finally:
            linecache.cache.pop(file.name, None)


class Runner:
    """Calls a mapper or reducer as a task does."""

    def __init__(self, given, *, is_compiled, is_reducer=False, budget_bytes=PLENTY):
        self._task = SimpleNamespace(
            calls=Counter(),
            counters=Counter(),
            notes=[],
            attempt=SimpleNamespace(stage="map"),
            site=SimpleNamespace(memo=ProcessMemo()),
        )
        code = as_code(given, Reducer if is_reducer else Mapper, "code")
        code.context = Context(self._task.counters, earlier={})
        self._function, self._is_compiled = code.reduce if is_reducer else code.map, is_compiled
        allowed = compiling.MAY_COMPILE.set(is_compiled)
        try:
            self._compiling = compiling.Compiling(
                code, self._function, self._task, budget_bytes, is_reducer=is_reducer
            )
        finally:
            compiling.MAY_COMPILE.reset(allowed)
        self._compiling._races.is_on = lambda: False  # Running a record both ways would hide a difference.

    @property
    def share(self):
        calls = self._task.calls
        compiled = sum(records for way, records in calls.items() if way.how == compiling.COMPILED)
        return Share(compiled, [way.reason for way in calls if way.reason])

    def loop(self, records, out):
        loop = self._compiling.loop(out, self._function)
        loop.call_on(records)
        return loop

    def run(self, records, source="objects", collector="pairs"):
        """Go through all the records, and on after any error."""
        self._task.counters.clear()
        out, errors, is_refused = COLLECTORS[collector](), [], False
        for start in range(0, len(records), RECORDS_IN_A_LOOP):
            loop = self.loop(self._read(records[start : start + RECORDS_IN_A_LOOP], source), out)
            while True:
                try:
                    if not (loop.run() if collector == "pairs" else _run_with_plain_pickles(loop)):
                        break
                except Exception as error:
                    assert not loop.is_reading, error
                    errors.append((start + loop.index, shown(loop.key), type(error), str(error)))
                    is_refused |= isinstance(error, BadPair)
        # A refused pair ends a job, so what its record goes on to count is never seen.
        counters = [] if is_refused else sorted(map(shown, self._task.counters.items()))
        if isinstance(out, native.PairList):
            return Outcome(errors, list(map(shown, out.take())), counters, [], out.emitted_bytes)
        frames = list(out.take(everything=True)) if isinstance(out, native.Writer) else [(0, out.take())]
        pairs = [shown(pair, seen={}) for _, frame in frames for pair in native.read_pairs(frame)]
        return Outcome(errors, pairs, counters, frames, out.emitted_bytes)

    def _read(self, records, source):
        if source == "objects":
            return deepcopy(records)
        framer = native.Framer(PLENTY, PLENTY, keyed=source == "groups")
        if source == "frame":
            framer.add_pairs(records)
            frame = framer.take()
            return (self._is_compiled and evaluator.frame_records(frame)) or native.read_pairs(frame)
        framer.add_pairs((key, value) for key, values in records for value in values)
        table = native.Table()
        table.add(framer.take())
        return native.Groups(table.in_order(), PLENTY)


def _run_with_plain_pickles(loop):
    """Run a loop up to a pause. A value that needs pickle is written as a pickle of its description.

    A real pickle's bytes depend on which equal strings are one object. That has a test of its own.
    """

    def plain_pickle(value):
        is_for_a_recipe = isinstance(value[0] if type(value) is tuple and value else value, type)
        return dumps(value) if is_for_a_recipe else pickle.dumps(shown(value, seen={}))

    dumps, pickling.dumps = pickling.dumps, plain_pickle
    try:
        return loop.run()
    finally:
        pickling.dumps = dumps


def shown(value, depth=0, seen=None):
    """Return a text that tells apart any two values which differ in a type, an order or a digit.

    With `seen`, it also tells a list, dict or set that comes twice from two that are equal.
    """
    if type(value) is int:
        return str(value) if value.bit_length() < 200 else hex(value)
    if not isinstance(value, tuple | list | set | frozenset | dict):
        return ascii(value)
    if depth == 40:
        return "..."
    if seen is not None and isinstance(value, list | set | dict):
        if id(value) in seen:
            return f"container {seen[id(value)]} again"
        seen[id(value)] = len(seen)
    items = value.items() if isinstance(value, dict) else value
    return f"{type(value).__name__}({', '.join(shown(item, depth + 1, seen) for item in items)})"


def assert_alike(expected, found, about=""):
    """Fail with the first difference between two outcomes."""
    for name in ("errors", "pairs", "counters", "frames"):
        for one, other in zip_longest(getattr(expected, name), getattr(found, name)):
            assert one == other, f"{name} differ\nCPython:  {one!r:.3000}\ncompiled: {other!r:.3000}\n{about}"
    assert expected.emitted_bytes == found.emitted_bytes, about


def compare(text, records, *, is_reducer=False, source="objects", collectors=tuple(COLLECTORS)):
    """Assert that the `code` of a module does the same both ways. Return the evaluator's share of one run."""
    with module_of(text) as fresh:
        python = Runner(fresh()["code"], is_compiled=False, is_reducer=is_reducer)
        compiled = Runner(fresh()["code"], is_compiled=True, is_reducer=is_reducer)
        for collector in collectors:
            expected, found = (each.run(records, source, collector) for each in (python, compiled))
            assert_alike(expected, found, f"from {source} to {collector}, in\n{text}")
    return Share(compiled.share.compiled // len(collectors), compiled.share.reasons)


def json_lines_as_objects(data, fields):
    """Return the values that the evaluator's scanner finds in some lines, or None if it declines them."""
    lines = evaluator.line_records(data, None)
    records = lines and evaluator.json_records(lines, "path", fields, None)
    return [value for _, value in records] if records and len(records) == len(lines) else None


def arrow_cells_as_objects(layout, offset, count, valid, data, ends):
    """Return the cells that the evaluator reads from the buffers of an Arrow array."""
    records = evaluator.RowRecords("path", ("cell",), 1, count)
    records.fill_from_arrow(0, layout, offset, valid, data, ends)
    return [row["cell"] for _, row in records]


def frame_as_objects(frame):
    """Return the pairs that the evaluator reads from a frame, or None if it declines it."""
    records = evaluator.frame_records(frame)
    return records and list(records)
