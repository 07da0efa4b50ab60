"""A reducer is folded on the map side only where the job's bytes stay the same."""

import json

import pytest

from mapreduce import Items, MapReduce, Reducer
from mapreduce.analysis.integers import emits_integers
from mapreduce.analysis.summaries import Use, only_gives, uses_of_values
from tests.support.both_ways import both_ways
from tests.support.corners import INTEGERS
from tests.support.evaluator import module_of, switch_checks_off
from tests.support.jobs import add
from tests.support.programs import write


@pytest.fixture(autouse=True)
def small_jobs_fold(work, monkeypatch):
    monkeypatch.setattr("mapreduce.planning.rules.folding.LEAST_INPUT_BYTES", 0)
    switch_checks_off(monkeypatch)


def function_of(parameters, body):
    return f"def code({parameters}):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize(
    "body",
    [
        "yield key, 1",
        "return [(word, len(word) * -2) for word in line.split()]",
        "n = 0\nfor word in line:\n    n += int(word) // 2\nyield key, n if n else 7",
        "out = []\nout.append((key, int(line) % 3))\nreturn out",
    ],
)
def test_a_mapper_that_emits_only_integers_is_known(body):
    with module_of(function_of("key, line", body)) as fresh:
        assert emits_integers(fresh()["code"])


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"yield key, {value}"
            for value in ["1.0", "True", "line", "1 / 1", "2 ** -1", "1 * line", "1 or 0.5 and 1"]
        ),
        "yield key, 1\nyield key, 0.5",
        "yield from [(key, 0.5)]",
        "n = 1\nn /= 2\nyield key, n",
        "n = 1\nn, _ = 0.5, 0\nyield key, n",
        "n = 1\n[(n := 0.5) for _ in 'a']\nyield key, n",
        "n = 1\nreturn [(key, n) for n in [0.5]]",
        "n = 1\ndef halve():\n    nonlocal n\n    n = 0.5\nhalve()\nyield key, n",
        "if not line:\n    line = 1\nyield key, line",
        "int = float\nyield key, int(line)",
        "from builtins import float as int\nyield key, int(line)",
        "out = []\nother = out\nother.append((key, 0.5))\nreturn out",
        "out = []\nout += [(key, 0.5)]\nreturn out",
        "out = [(key, 1)]\nout[0] = key, 0.5\nreturn out",
        "out = []\ndef pairs():\n    return out\npairs().append((key, 0.5))\nreturn out",
        "def half(_=(yield key, 0.5)):\n    pass\nyield key, 1",
    ],
)
def test_a_mapper_that_may_emit_something_else_is_never_taken_for_one(body):
    with module_of(function_of("key, line", body)) as fresh:
        assert not emits_integers(fresh()["code"])


def numbers(_, line):
    key, number = line.split()
    yield key, int(number)


def reals(_, line):
    key, number = line.split()
    yield key, float(number)


def equal_keys(_, line):
    key, number = line.split()
    yield (1.0, True, 1, (0.0,), (-0.0,), (False,))[len(number) % 6], len(key)


def write_numbers():
    write(
        "in.txt",
        "".join(f"{'abc'[place % 3]} {number}\n" for place, number in enumerate(INTEGERS * 2)) + "z -5\n",
    )


FOLDED = {
    "return sum(values)": {Use.SUM},
    "yield key, sum(values) / len(values)\nyield (key, 1), sum(v for v in values)": {Use.SUM, Use.LEN},
    "return min(values), max(values), len(values), max([v for v in values])": {Use.MIN, Use.MAX, Use.LEN},
    "return max(values) - min(values)": {Use.MIN, Use.MAX},
    "return len(values) if key != 'a' else None": {Use.LEN},
    "return sum(2 for _ in values), len(values)": {Use.LOOP, Use.LEN},
    "total = 5\nfor v in values:\n    total += v\nreturn total": {Use.SUM},
    "n = 0\nfor v in values:\n    n = n + 1\nreturn n": {Use.LOOP},
    "best = values[0]\nfor v in values:\n    if v < best:\n        best = v\nreturn best": {Use.MIN},
    "best = None\nfor v in values:\n    if best is None or v >= best:\n        best = v\nreturn best": {
        Use.MAX
    },
    "best = 0\nfor v in values:\n    best = max(v, best)\nreturn best": {Use.MAX},
    "return 1 // (sum(values) + 5)": {Use.SUM},
}
NOT_FOLDED = [
    "return sum(values), max(values)",
    "return sum(values), values[0]",
    "return sum(values, 0.5)",
    "return max(values, key=abs)",
    "return sum(v for v in values if v)",
    "return sum(v * v for v in values)",
    "return sum(0.1 for v in values)",
    "return sum(values), len(locals()['values'])",
    "sum = list\nreturn sum(values)",
    "total = 0.0\nfor v in values:\n    total += v\nreturn total",
    "total = 0\nfor v in values:\n    total += v\nreturn total, v",
    "total = 0\nfor v in values:\n    total += total\nreturn total",
    "best = 0\nfor v in values:\n    if v != best:\n        best = v\nreturn best",
    "first = values[0]\nbest = 0\nfor v in values:\n    best = max(v, best)\nreturn first, best",
]


@pytest.mark.parametrize("body", [*FOLDED, *NOT_FOLDED])
def test_a_reducer_gives_the_same_bytes_whether_it_is_folded_or_not(body):
    write_numbers()
    with module_of(function_of("key, values", body)) as fresh:
        reducer = fresh()["code"]
        assert uses_of_values(reducer) == FOLDED.get(body)
        ran = both_ways(lambda: MapReduce("in.txt", numbers, reducer, "out", overwrite=True, split_size=300))
    assert ("folded" in ran.ways) == (body in FOLDED) or "ZeroDivisionError" in ran.seen[0]


@pytest.mark.parametrize(
    "options", [{}, {"memory": 1, "partitions": 3, "split_size": 100}, {"combiner": add}], ids=",".join
)
@pytest.mark.parametrize("mapper", [numbers, equal_keys, reals])
def test_integers_are_folded_and_floats_never(mapper, options):
    write_numbers()
    ran = both_ways(lambda: MapReduce("in.txt", mapper, add, "out", overwrite=True, **options))
    assert ("folded" in ran.ways) == (mapper is not reals)


@pytest.mark.parametrize(
    ("body", "is_needless"),
    [
        ("return sum(values)", True),
        ("'''Add.'''\nyield key, sum(values)", True),
        ("total = 0\nfor v in values:\n    total += v\nreturn total", True),
        ("total = 1\nfor v in values:\n    total += v\nreturn total", False),
        ("yield 'other', sum(values)", False),
        ("return sum(values) + 1", False),
        ("return max(values)", False),
        ("return len(values)", False),
    ],
)
def test_a_combiner_is_dropped_only_if_it_does_what_the_fold_does(body, is_needless):
    write_numbers()
    with module_of(function_of("key, values", body)) as fresh:
        combiner = fresh()["code"]
        assert only_gives(combiner, Use.SUM) == is_needless
        ran = both_ways(lambda: MapReduce("in.txt", numbers, add, combiner=combiner))
    assert ("folded" in ran.ways) == is_needless


class ChoosesInSetup(Reducer):
    def setup(self):
        self.reduce = self._each

    def reduce(self, key, values):
        return sum(values)

    def _each(self, key, values):
        return list(values)


def test_a_reducer_that_its_setup_replaces_gets_the_values_themselves():
    write_numbers()
    both_ways(lambda: MapReduce("in.txt", numbers, ChoosesInSetup()))


def test_one_input_of_floats_keeps_all_from_being_folded():
    write_numbers()
    ran = both_ways(lambda: MapReduce({"in.txt": numbers, Items(["a 0.1"]): reals}, reducer=add))
    assert ran.ways.keys() == {"compiled"}


def test_a_bad_record_leaves_nothing_in_a_fold():
    write("in.txt", "a 1\na x\nb\na 2\n")
    assert "folded" in both_ways(lambda: MapReduce("in.txt", numbers, add, skip_bad_records=2)).ways


def keyed_by_json(_, line):
    yield json.loads(line), 1


@pytest.mark.parametrize("key", ["[]", "NaN", "{}", "null", '"\\ud800"'])
def test_an_odd_key_is_taken_or_refused_as_without_folding(key):
    write("in.txt", f"1\n{key}\n{key}\n")
    both_ways(lambda: MapReduce("in.txt", keyed_by_json, add, split_size="1MB"))


@pytest.mark.parametrize(
    "options", [{"partitioner": ord, "partitions": 2}, {"sort_key": str.swapcase}], ids=["routed", "sorted"]
)
def test_a_folded_job_keeps_its_partitions_and_order(options):
    write_numbers()
    assert (
        "folded"
        in both_ways(lambda: MapReduce("in.txt", numbers, add, "out", overwrite=True, **options)).ways
    )
