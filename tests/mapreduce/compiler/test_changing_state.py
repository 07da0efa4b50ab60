"""Compiled code sees whatever other code has changed between two records."""

import json
import re
import threading

import pytest

from mapreduce import Items, Mapper, MapReduce, Reducer, mapreduce
from mapreduce.formats import JsonLines, Reader
from tests.support.both_ways import both_ways
from tests.support.evaluator import compare, switch_checks_off
from tests.support.jobs import collect
from tests.support.programs import write

STATE = {"now": 0}


@pytest.fixture(autouse=True)
def unchecked(work, monkeypatch):
    switch_checks_off(monkeypatch)


CHANGES = {
    "a global": ("X = 1", "X", "X = n"),
    "a global's type": ("X = 1", "X", "X = [n] if n % 2 else str(n)"),
    "a new global": ("", "X if n > 3 else 0", "X = n"),
    "a deleted global": ("X = 1", "X", "globals().pop('X', 0)"),
    "a list": ("X = [0]", "X[-1], len(X)", "X.append(n)"),
    "an equal item": ("X = [0]", "X[0]", "X[0] = -0.0 if n % 2 else False"),
    "a long list": ("X = [0] * 3000", "X[5]", "X[5] = n"),
    "a set": ("X = set(range(20, 40))", "n - 1 in X", "X.add(n)"),
    "a dict's order": ("X = {'a': 1, 'b': 1}", "list(X)", "X[min(X, key=list(X).index)] = X.pop(list(X)[0])"),
    "a nested list": ("X = {'a': [[0]]}", "X['a'][0][-1]", "X['a'][0].append(n)"),
    "a list in a tuple": ("X = ([0], 1)", "X[0][-1]", "X[0].append(n)"),
    "a Counter": ("X = Counter()", "X['a']", "X['a'] += 1"),
    "a helper": ("def X(): return 0", "X()", "X = lambda: 5"),
    "a helper's code": ("def X(): return 0", "X()", "X.__code__ = (lambda: 5).__code__"),
    "a helper's default": ("def X(a=0): return a", "X()", "X.__defaults__ = (n,)"),
    "what a default holds": ("def X(a=[0]): return a[-1]", "X()", "X.__defaults__[0].append(n)"),
    "a closure": ("X = (lambda a: lambda: a)(0)", "X()", "X.__closure__[0].cell_contents = n"),
    "a built-in": ("", "len('ab')", "globals()['len'] = str"),
    "a pattern": ("X = re.compile('[a-z]+')", "X.findall('a1')", r"X = re.compile(r'\d+')"),
    "a pattern's text": ("X = '[a-z]+'", "re.findall(X, 'a1')", r"X = r'\d+'"),
    "an attribute": ("", "self.a", "self.a = n"),
    "a class's attribute": ("", "self.a", "type(self).a = n"),
    "an attribute that becomes a property": ("", "self.a", "type(self).a = property(lambda _: next(TICKS))"),
    "an object": ("class Box: a = 0\nX = Box()", "X.a", "X = Box(); X.a = n"),
    "a method's object": (
        "class Box:\n    def __init__(self, a): self.a = a\n    def get(self): return self.a\nX = Box(0).get",
        "X()",
        "X = Box(n).get",
    ),
    "an attribute that is a method": (
        "class Box:\n    def __init__(self, a): self.a = a\n    def get(self): return self.a\n"
        "X = Box(0); X.f = Box(0).get",
        "X.f()",
        "X.f = Box(n).get",
    ),
}


@pytest.mark.parametrize(("start", "reading", "change"), CHANGES.values(), ids=CHANGES)
def test_a_branch_that_is_left_to_python_changes(start, reading, change):
    module = f"""{start}
TICKS = itertools.count()
def change(self, n):
    global X
    with memoryview(b""):
        {change}
class Code(Mapper):
    a = 0
    def map(self, key, n):
        if n % 3 == 0:
            change(self, n)
        elif n > 3 or {"X" in start or "X" not in reading}:
            yield key, ({reading})
code = Code()
"""
    assert compare(module, list(enumerate(range(1, 12))), collectors=["pairs"]).compiled


def reads_state(key, _):
    yield key % 2, STATE["now"]


def last_state(ran):
    return max(int(number) for text in ran.seen[:-2] for number in re.findall(r"\d+", text.partition(",")[2]))


def step(*arguments, **options):
    def make():
        STATE["now"] = 0
        return MapReduce(*arguments, split_size="1MB", **options)  # so that a task has many records

    return make


class SetUpForEachFile(Mapper):
    def setup(self):
        self.name = self.context.path
        STATE["now"] += 1

    def map(self, key, line):
        yield line, (self.name, STATE["now"])


def test_setup_changes_state():
    for name in "abc":
        write(f"in/{name}.txt", "1\n2\n")
    assert both_ways(step("in", SetUpForEachFile())).ways == {"compiled": 6}


class Ticking(Reader):
    def read(self, stream, path):
        for STATE["now"] in range(5):
            yield 0, 0


class Parses(Mapper):
    def parse(self, lines):
        return enumerate(map(self._noted, lines))

    def _noted(self, line):
        self.last = line
        return line

    last = ""

    def map(self, key, line):
        yield line, self.last


def test_a_reader_changes_state():
    write("in.txt", "a\n")
    assert both_ways(step("in.txt", reads_state, reader=Ticking())).ways == {"compiled": 5}


def test_parse_changes_state():
    write("in.txt", "a\nb\nc\nd\ne\nf\n")
    assert both_ways(step("in.txt", Parses())).ways == {"compiled": 6}


class Ticks(Reducer):
    def reduce(self, key, values):
        STATE["now"] += 1
        with memoryview(b""):
            return max(values)


def test_a_combiner_changes_state():
    write("in.txt", "\n" * 20_000)
    ran = both_ways(step("in.txt", reads_state, collect, combiner=Ticks(), memory=1))
    assert last_state(ran) > 0


def reads_state_by_line(key, _):
    yield key, STATE["now"]


def ticks_and_routes(key):
    STATE["now"] += 1
    return 0


def test_a_partitioner_changes_state():
    write("in.txt", "\n" * 50)
    ran = both_ways(step("in.txt", reads_state_by_line, collect, partitioner=ticks_and_routes, partitions=2))
    assert last_state(ran) > 0


def ticks_and_passes_on(key, value):
    STATE["now"] += 1
    yield key, value


def test_a_fused_step_changes_state():
    write("in.txt", "\n" * 50)
    both_ways(lambda: MapReduce(step("in.txt", reads_state)(), ticks_and_passes_on))


class WaitsForAThread(Mapper):
    def setup(self):
        self.is_ready = False
        threading.Timer(0.02, setattr, (self, "is_ready", True)).start()

    def map(self, key, value):
        while not self.is_ready:
            pass
        yield key, value


@pytest.mark.timeout(20)
def test_a_loop_sees_what_a_thread_sets():
    assert len(both_ways(step(Items(range(3)), WaitsForAThread())).seen) == 5


class CountsFloats(Mapper):
    def map(self, key, amount):
        self.context.count("total", amount)


def test_counts_are_added_in_their_order():
    amounts = [2**29] * 3 + [2**53, 1, 1, 0.5, 1, 1, True, -(2**53)]
    write("in.jsonl", "".join(f"{json.dumps(amount)}\n" for amount in amounts))
    both_ways(step("in.jsonl", CountsFloats(), reader=JsonLines()))


def test_integers_are_added_one_by_one_to_a_float_that_python_has_counted():
    module = """
        class Code(Mapper):
            def map(self, key, amount):
                if key == 0:
                    self.context.count("total", amount + 0 * len(globals()))
                else:
                    self.context.count("total", amount)
        code = Code()
    """
    compare(module, list(enumerate([2.0**53, *[1] * 9])), collectors=["pairs"])


def ignores(key, value):
    return []


def copies(key, value):
    return [(key, value)]


handle = ignores


class ReplacesItsHelper(Mapper):
    def setup(self):
        global handle
        handle = copies

    def map(self, key, value):
        return handle(key, value)


def test_lines_are_numbered_for_a_helper_that_setup_puts_in_place(monkeypatch):
    monkeypatch.setitem(globals(), "handle", ignores)
    write("in.txt", "x\n" * 1000)
    result = mapreduce(MapReduce("in.txt", ReplacesItsHelper(), split_size=500), cluster="inline")
    assert [number for number, _ in result] == list(range(1, 1001))


def test_fields_are_made_for_a_helper_that_setup_puts_in_place(monkeypatch):
    monkeypatch.setitem(globals(), "handle", ignores)
    write("in.jsonl", '{"a": 1, "b": 2}\n')
    [(_, row)] = mapreduce(MapReduce("in.jsonl", ReplacesItsHelper(), reader=JsonLines()), cluster="inline")
    assert row == {"a": 1, "b": 2}
